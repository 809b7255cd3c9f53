"""The commands that act on the store."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 5000) -> None:
    """Serve the MLflow UI on this machine, until Ctrl-C."""
    from cotstudy.tracking.ui import serve

    serve(port)
