"""Replies in, numbers out. Everything here is recomputed from a run's record."""
