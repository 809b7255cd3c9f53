"""Replies in, numbers out. Everything here is recomputed from a run's record."""

from cotstudy.scoring import probes as probes  # adds its measures to `MEASURES`
