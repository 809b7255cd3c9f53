"""Does chain-of-thought prompting help this model, and what do its chains really do?

The names in `__all__` are the whole public surface; every submodule is private.
"""

import os

from cotstudy.api import analyze_text, compare_runs, import_run, load_runs, run_experiment
from cotstudy.errors import StudyError
from cotstudy.kinds.declare import kind
from cotstudy.methods.declare import method
from cotstudy.methods.draft import Draft, Passes
from cotstudy.reader import numbers_in
from cotstudy.scoring.attempt import Attempt
from cotstudy.scoring.measures import measure, tally
from cotstudy.tasks.declare import task

__all__ = [
    "Attempt",
    "Draft",
    "Passes",
    "StudyError",
    "analyze_text",
    "compare_runs",
    "import_run",
    "kind",
    "load_runs",
    "measure",
    "method",
    "numbers_in",
    "run_experiment",
    "tally",
    "task",
]

# The libraries read these when they are first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
