"""The commands for texts that were made elsewhere."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cotstudy.errors import StudyError

app = typer.Typer()

ROWS = "Rows of question, text and gold, or a log of lm-eval or Inspect"
Question = Annotated[str | None, Option(help="The column with the question.")]
Text = Annotated[
    str | None,
    Option(help="The column with the model's text or a list of samples. Nested: reply.text."),
]
Gold = Annotated[str | None, Option(help="The column with the right answer.")]
Choices = Annotated[str | None, Option(help="The column with the choices, if any.")]
Kind = Annotated[
    str | None, Option(help="number, choice, yes-no, text or math. The last two must be named.")
]


@app.command()
def analyze(
    file: Annotated[Path, Argument(help=f"{ROWS}.")],
    question: Question = None,
    text: Text = None,
    gold: Gold = None,
    choices: Choices = None,
    kind: Kind = None,
) -> None:
    """Print each text's answer, equations, loops and leaks as a line of JSON."""
    from cotstudy.running.analyze import analyze_file
    from cotstudy.tasks.rows import Layout

    for analysis in analyze_file(file, Layout(question, gold, text, choices, kind=kind)):
        print(json.dumps(analysis))


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help=f"{ROWS}. Or an export, which takes no options.")],
    experiment: Annotated[str | None, Option(help="Any name; it needs no file.")] = None,
    model: Annotated[str | None, Option(help="What wrote the texts.")] = None,
    condition: Annotated[str | None, Option(help="How it was asked, such as cot.")] = None,
    question: Question = None,
    text: Text = None,
    gold: Gold = None,
    choices: Choices = None,
    kind: Kind = None,
    id: Annotated[str | None, Option(help="Pair runs by this column, not by the question.")] = None,
) -> None:
    """Make a run of generations that were made elsewhere, or merge an exported experiment."""
    from cotstudy.experiment.locate import experiment_name
    from cotstudy.running.imports import import_file
    from cotstudy.tasks.rows import Layout

    layout = Layout(question, gold, text, choices, id, kind)
    if experiment is None or model is None or condition is None:
        raise StudyError(
            f"{file} was not written by `cotstudy export`, so say what it holds with all of "
            "--experiment, --model and --condition."
        )
    import_file(file, experiment_name(experiment), model, condition, layout)
