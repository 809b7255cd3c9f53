"""The MLflow UI as one process on loopback. `mlflow ui` starts a dozen, and takes gigabytes."""

import logging
import os
import socket
import sys
import warnings
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.tracking.location import artifact_root, remote_uri, tracking_uri
from cotstudy.tracking.tracker import Tracker
from cotstudy.tracking.views import VIEW

log = logging.getLogger(__name__)

HOST = "127.0.0.1"


def serve(port: int) -> None:
    remote = remote_uri() or ""
    if remote.startswith("http"):
        log.info(f"Your runs are on a server with its own UI: {_link(remote.rstrip('/'))}")
        return
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise StudyError(
            f"Port {port} is taken, or not yours to use. Try: cotstudy ui --port {port + 1}"
        ) from error
    import uvicorn

    with listener:
        link = _link(f"http://{HOST}:{port}")
        server = uvicorn.Server(uvicorn.Config(_web_app(), log_level="error"))
        log.info(f"MLflow UI: {link}\nCtrl-C stops it.")
        server.run([listener])


def _web_app() -> Any:
    """MLflow's server, told what its own launcher would tell it, without the job runner."""
    uri = tracking_uri()
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = os.environ["_MLFLOW_SERVER_REGISTRY_STORE"] = uri
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = artifact_root()
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    # We have no logins, and the first requests would race each other to import the plugin for them.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server.fastapi_app import app

    return app


def _link(address: str) -> str:
    """To the run table of the experiment that was last run."""
    runs = Tracker().runs()
    query = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    return f"{address}/#/experiments/{runs[-1].experiment_id}/runs?{query}" if runs else address
