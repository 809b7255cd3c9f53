"""The MLflow UI as one process on loopback. `mlflow ui` starts a dozen, and takes gigabytes."""

import json
import logging
import os
import socket
import sys
import warnings
from pathlib import Path
from typing import Any

import uvicorn

from cotstudy.errors import StudyError, suggest
from cotstudy.redaction import without_login
from cotstudy.storage.tracking.location import artifacts_folder, remote_uri, tracking_uri
from cotstudy.storage.tracking.tracker import Tracker
from cotstudy.storage.tracking.views import VIEW, browser_defaults

log = logging.getLogger(__name__)

HOST = "127.0.0.1"


def serve(port: int, experiment: str | None = None) -> None:
    """Serve the UI until Ctrl-C, and print its links. For a remote server, only print those."""
    remote = remote_uri() or ""
    if remote.startswith("http"):
        links = _links(without_login(remote).rstrip("/"), experiment)
        log.info(f"Your runs are on a server with its own UI: {links}")
        return
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise StudyError(
            f"Port {port} is taken, or not yours to use. Try: cotstudy ui --port {port + 1}"
        ) from error
    with listener:
        links = _links(f"http://{HOST}:{port}", experiment)
        _Server(links).run([listener])


class _Server(uvicorn.Server):
    """A web server for the UI, which prints its links once it is up.

    Any earlier, they would invite a Ctrl-C that breaks a half-built event loop.
    """

    def __init__(self, links: str) -> None:
        super().__init__(uvicorn.Config(_web_app(), log_level="error"))
        self.links = links

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info(f"MLflow UI: {self.links}\nCtrl-C stops it.")


def _web_app() -> Any:
    """Return MLflow's ASGI app, configured as `mlflow ui` would, but without the job runner."""
    uri = tracking_uri()
    os.environ["_MLFLOW_SERVER_FILE_STORE"] = uri
    os.environ["_MLFLOW_SERVER_REGISTRY_STORE"] = uri
    os.environ["_MLFLOW_SERVER_ARTIFACT_ROOT"] = artifacts_folder().as_uri()
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    # Block the import of the login plugin. We need none, and the first requests would race for it.
    sys.modules["mlflow.server.auth"] = None  # type: ignore[assignment]
    with warnings.catch_warnings(action="ignore"):
        from mlflow.server import app as flask_app
        from mlflow.server.fastapi_app import app

    def index_page() -> str:
        return _page_with_defaults(Path(f"{flask_app.static_folder}/index.html"))

    flask_app.view_functions["serve"] = index_page  # in place of MLflow's own view of that page
    return app


def _page_with_defaults(index_html: Path) -> str:
    """Return the UI's page, with a script that stores our settings where the browser has none."""
    experiment_ids = list(Tracker().experiment_names().keys())
    defaults = json.dumps(browser_defaults(experiment_ids))
    script = f"for (const [key, value] of Object.entries({defaults})) localStorage[key] ??= value"
    return index_html.read_text("utf-8").replace("</head>", f"<script>{script}</script></head>")


def _links(address: str, experiment: str | None) -> str:
    """Return links to the experiments' tables of runs in the UI at `address`, one on each line.

    If `experiment` is given, only that one is linked. Otherwise every experiment with cotstudy runs
    is linked, the most recently run first. If there is none, return the bare address.
    """
    tracker = Tracker()
    names_by_id = tracker.experiment_names()
    our_runs = [run for run in reversed(tracker.runs()) if run.is_from_cotstudy]
    ids_by_name = {names_by_id[run.experiment_id]: run.experiment_id for run in our_runs}
    if experiment is None:
        linked_names = list(ids_by_name)
    elif (our_name := tracker.our_experiment_name(experiment)) in ids_by_name:
        linked_names = [our_name]
    else:
        advice = "Nothing has been run in this folder."
        if ids_by_name:
            advice = suggest(experiment, sorted(ids_by_name))
        raise StudyError(f"MLflow has no runs of '{experiment}'. {advice}")

    query = f"workflowType=machine_learning&viewStateShareKey={VIEW}"
    lines = [
        f"\n  {name}: {address}/#/experiments/{ids_by_name[name]}/runs?{query}"
        for name in linked_names
    ]
    return "".join(lines) or address
