"""Takes an experiment to another store, as one file."""

from cotstudy.running.bundle.export import export_experiment
from cotstudy.running.bundle.file import is_bundle
from cotstudy.running.bundle.merge import merge_bundle, restore_received

__all__ = ["export_experiment", "is_bundle", "merge_bundle", "restore_received"]
