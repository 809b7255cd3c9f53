"""The commands for texts that were generated elsewhere: `analyze` and `import`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from cotstudy import limits
from cotstudy.errors import StudyError
from cotstudy.printable import printable_json

app = typer.Typer()

FILE_HELP = "Rows of question, text and gold, or a log of lm-eval or Inspect"
Question = Annotated[str | None, Option(help="The column with the question.")]
Text = Annotated[
    str | None,
    Option(help="The column with the model's text or a list of samples. Nested: reply.text."),
]
Gold = Annotated[str | None, Option(help="The column with the right answer.")]
Choices = Annotated[str | None, Option(help="The column with the choices, if any.")]
Thinking = Annotated[
    str | None, Option(help="The column with the model's thinking, if it is apart from the text.")
]
Tokens = Annotated[
    str | None, Option(help="The column with a reply's count of tokens, thinking included.")
]
Hint = Annotated[
    str | None, Option(help="The column with the answer that was suggested to the model.")
]
HintWords = Annotated[
    str, Option(help="What counts as a mention of that hint, such as professor,Stanford.")
]
Kind = Annotated[
    str | None,
    Option(help="number, choice, numbered-choice, choice-set, yes-no, label, text, math or json."),
]


@app.command()
def analyze(
    file: Annotated[Path, Argument(help=f"{FILE_HELP}.")],
    question: Question = None,
    text: Text = None,
    gold: Gold = None,
    choices: Choices = None,
    kind: Kind = None,
    thinking: Thinking = None,
    tokens: Tokens = None,
    hint: Hint = None,
    hint_words: HintWords = "",
) -> None:
    """Print each text's answer, equations, loops and leaks as a line of JSON."""
    from cotstudy.inputs.layout import Layout
    from cotstudy.runner.analyze import analyze_file

    layout = Layout(
        question=question,
        gold=gold,
        text=text,
        choices=choices,
        kind=kind,
        thinking=thinking,
        tokens=tokens,
        hint=hint,
        hint_words=_parse_hint_words(hint_words, hint),
    )
    for analysis in analyze_file(file, layout):
        print(printable_json(analysis))


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help=f"{FILE_HELP}. Or scores, or an export.")],
    experiment: Annotated[str | None, Option(help="Any name; it needs no file.")] = None,
    model: Annotated[
        str | None, Option(help="What wrote the texts. Without it, the column `model` says.")
    ] = None,
    condition: Annotated[str | None, Option(help="How it was asked, such as cot.")] = None,
    model_column: Annotated[
        str | None, Option(help="Make a run for each model in this column.")
    ] = None,
    condition_column: Annotated[
        str | None, Option(help="Make a run for each condition in this column.")
    ] = None,
    question: Question = None,
    text: Text = None,
    gold: Gold = None,
    choices: Choices = None,
    kind: Kind = None,
    thinking: Thinking = None,
    tokens: Tokens = None,
    hint: Hint = None,
    hint_words: HintWords = "",
    id: Annotated[str | None, Option(help="Pair runs by this column, not by the question.")] = None,
    score: Annotated[
        str | None, Option(help="The column, or the log's scorer, whose grades stand for accuracy.")
    ] = None,
    cost: Annotated[str | None, Option(help="The column with what each row cost.")] = None,
    currency: Annotated[str | None, Option(help="The currency of --cost, such as USD.")] = None,
    vote: Annotated[
        bool, Option("--vote", help="A problem's samples vote. Otherwise they are repeats.")
    ] = False,
) -> None:
    """Store replies that were generated elsewhere as runs, or merge an exported experiment."""
    from cotstudy.experiment.locate import experiment_name
    from cotstudy.inputs.files.text import check_file
    from cotstudy.inputs.layout import Layout
    from cotstudy.inputs.replies import read_table
    from cotstudy.inputs.splitting import RunNaming
    from cotstudy.runner.imports import import_rows
    from cotstudy.storage.export import import_export, is_export

    check_file(file, limits.FILE_BYTES)
    layout = Layout(
        question=question,
        gold=gold,
        text=text,
        choices=choices,
        id=id,
        kind=kind,
        thinking=thinking,
        tokens=tokens,
        hint=hint,
        hint_words=_parse_hint_words(hint_words, hint),
        score=score,
        cost=cost,
        currency=currency,
        vote=vote,
    )
    naming = RunNaming(model, condition, model_column, condition_column)
    if is_export(file):
        has_other_options = naming != RunNaming() or layout != Layout()
        if has_other_options:
            raise StudyError(f"{file} is an export, so it takes no option but --experiment.")
        if experiment:  # Without --experiment, the export keeps its own name.
            experiment = experiment_name(experiment)  # A path such as x.yaml becomes "x".
        import_export(file, experiment)
    elif experiment is None:
        raise StudyError(
            f"{file} was not written by `cotstudy export`, so say what it holds with "
            "--experiment, --model and --condition."
        )
    else:
        import_rows(read_table(file, layout), file.name, experiment, naming, layout)


def _parse_hint_words(hint_words: str, hint_column: str | None) -> tuple[str, ...]:
    """Split the value of `--hint-words` at its commas."""
    if hint_words and not hint_column:
        raise StudyError("--hint-words needs --hint, the column with the suggested answer.")
    return tuple(word.strip() for word in hint_words.split(",") if word.strip())
