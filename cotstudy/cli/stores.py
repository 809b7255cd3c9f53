"""The commands that act on the store."""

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
    from cotstudy.experiment.locate import experiment_name
    from cotstudy.tracking.ui import serve

    serve(port, experiment and experiment_name(experiment))


@app.command()
def export(
    experiment: flags.Experiment,
    file: Annotated[Path, typer.Argument(help="Any name, such as baseline.cotstudy.")],
) -> None:
    """Write an experiment, its runs and their generations to one file, for `import` elsewhere."""
    from cotstudy.running.bundle import export_experiment

    export_experiment(experiment, file)
