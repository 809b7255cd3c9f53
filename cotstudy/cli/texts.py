"""The commands for texts that were made elsewhere."""

import json
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def analyze(file: Annotated[Path, typer.Argument(help="Rows of question, text and gold.")]) -> None:
    """Print each text's answer, equations, loops and leaks as a line of JSON."""
    from cotstudy.running.analyze import analyze_file

    for analysis in analyze_file(file):
        print(json.dumps(analysis))


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="Rows of question, text and gold, or lm-eval's.")],
    experiment: Annotated[str, typer.Option(help="Any name; it needs no file.")],
    model: Annotated[str, typer.Option(help="What wrote the texts.")],
    condition: Annotated[str, typer.Option(help="How it was asked, such as standard or cot.")],
) -> None:
    """Make a run of generations that were made elsewhere."""
    from cotstudy.experiment.locate import experiment_name
    from cotstudy.running.imports import import_file

    import_file(file, experiment_name(experiment), model, condition)
