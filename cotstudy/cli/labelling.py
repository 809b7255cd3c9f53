"""The command that writes replies for the user to label: `label`."""

from pathlib import Path
from typing import Annotated

import typer

from cotstudy.cli import flags
from cotstudy.settings import Selection

app = typer.Typer()


@app.command()
def label(
    experiment: flags.Experiment,
    file: Annotated[Path, typer.Argument(help="A new CSV file, such as labels.csv.")],
    count: Annotated[int, typer.Option(min=1, help="How many problems to draw.")] = 60,
    measure: Annotated[
        str | None, typer.Option(help="The judge or yes-no measure. By default the tested one.")
    ] = None,
    model: flags.Models = None,
    condition: flags.Conditions = None,
    problems: flags.Problems = None,
    limit: flags.Limit = None,
    chat: flags.Chat = False,
) -> None:
    """Write a sheet of random replies for you to label, to check a judge or measure against."""
    from cotstudy.compare.joins import join_to_controls
    from cotstudy.compare.pull import pull_study
    from cotstudy.report.label_sheet import write_label_sheet

    selection = Selection(
        models=model or (),
        conditions=condition or (),
        problems=problems,
        limit=limit,
        chat=chat,
        measure=measure,
    )
    write_label_sheet(join_to_controls(pull_study(experiment, selection)), file, count)
