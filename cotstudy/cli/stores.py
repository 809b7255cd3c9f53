"""The commands that act on the store: `ui` and `export`."""

from pathlib import Path
from typing import Annotated

import typer

from cotstudy.cli import flags

app = typer.Typer()


@app.command()
def ui(
    experiment: Annotated[
        str | None, typer.Argument(help="Print only this experiment's link.")
    ] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
) -> None:
    """Serve the MLflow UI on this machine, until Ctrl-C."""
    from cotstudy.storage.run_store import name_in_store
    from cotstudy.storage.run_writer import open_tracker
    from cotstudy.storage.tracking.ui import serve

    open_tracker()  # This rebuilds a lost database before the UI reads it.
    try:
        if experiment:  # The user may have typed a file's path, and the link needs its MLflow name.
            experiment = name_in_store(experiment, tracker=None)
        serve(port, experiment)
    finally:
        open_tracker()  # This records what was deleted in the UI, in case the database is lost.


@app.command()
def export(
    experiment: flags.Experiment,
    file: Annotated[Path, typer.Argument(help="Any name, such as baseline.cotstudy.")],
    owner: flags.Owner = None,
) -> None:
    """Write an experiment's runs to one file, for `import` elsewhere."""
    from cotstudy.storage.export import export_experiment

    export_experiment(experiment, file, owner)
