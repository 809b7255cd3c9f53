"""MLflow's runs, as one store sees them."""

from cotstudy.storage.file import RUN_FILE_NAME
from cotstudy.storage.owners import Owner
from cotstudy.storage.tracking.tracker import MlflowRun, Tracker


class RunTracker(Tracker):
    """A tracker that knows who we are, who logged each run, and where a run's file is.

    It reads today's format. The migration extends it to earlier ones, so no other module has to.
    """

    def __init__(self, owner: Owner) -> None:
        super().__init__()
        self.owner = owner

    def who_logged(self, mlflow_run: MlflowRun) -> str:
        """Return the name of the store that logged the run, such as `ana-3f9a1c`."""
        # "owner" names the store that made the run. That store also logged it, unless the run
        # came in an export, and only then is there a "logged_by".
        return mlflow_run.tags.get("logged_by") or mlflow_run.tags.get("owner", "")

    def run_file(self, mlflow_run: MlflowRun, experiment: str) -> bytes | None:
        """Return the content of the run's `run.json`, or None if it is missing.

        Only the subclass `UpgradingTracker` uses `experiment`: it builds the file for a run that an
        old release logged without one, and the file must name its experiment.
        """
        return self.read(mlflow_run.id, RUN_FILE_NAME)
