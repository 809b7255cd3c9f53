"""Does chain-of-thought prompting help this model, and what do its chains really do?

The names in `__all__` are the whole public surface; every submodule is private.
"""

import os

from cotstudy.api import analyze_text, compare_runs, load_runs, run_experiment
from cotstudy.errors import StudyError
from cotstudy.methods.declare import method
from cotstudy.scoring.measures import measure
from cotstudy.tasks.declare import kind, task

__all__ = ["StudyError", "analyze_text", "compare_runs", "load_runs", "run_experiment"]
__all__ += ["kind", "measure", "method", "task"]

# The libraries read these when they are first imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
