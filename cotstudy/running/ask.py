"""`cotstudy ask`: one question, outside any run."""

from rich.text import Text

from cotstudy.chains.marks import marked
from cotstudy.chains.numbers import readable
from cotstudy.cli.terminal import out, say
from cotstudy.errors import StudyError
from cotstudy.experiment.resolved import Experiment
from cotstudy.records import Problem
from cotstudy.report.wording import printable
from cotstudy.running.plan import Plan, open_backend
from cotstudy.scoring.attempt import Attempt, score
from cotstudy.settings import Options

MARKS = {
    "plain": ("", ""),
    "true": ("green", " [true]"),
    "false": ("red", " [false: {}]"),
    "leak": ("magenta", " [from {}]"),
}


def ask_once(experiment: Experiment, question: str, trust_remote_code: bool) -> Attempt:
    if not question.strip():
        raise StudyError("The question is empty.")
    model, (condition,) = experiment.models[0], experiment.conditions.values()
    backend = open_backend(model, Options(experiment.engine, trust_remote_code=trust_remote_code))
    plan = Plan(model, backend, condition, [Problem(question.strip())])
    plan.check_context()
    rounds = plan.rounds(store=None)
    backend.prepare(list(rounds.pending))
    with backend.start() as engine:
        list(rounds.generate(engine))
    return score(plan.record(rounds))[0]


def print_item(attempt: Attempt) -> None:
    """The reply as written, then again with its marks, then what follows from it."""
    chain, line = attempt.chain, Text()
    pieces = marked(chain)
    for piece in pieces:
        if piece.kind == "loop":
            line.append(f" [loop {piece.note}]", "yellow")
        else:
            style, note = MARKS[piece.kind]
            line.append(printable(piece.text) + note.format(piece.note), style)
    say(f"Reply: {chain.text.strip()}\n")
    if any(piece.kind != "plain" for piece in pieces):
        out.print(Text("Marked:") + line + "\n", soft_wrap=True)
    for label, value in ("Answer", chain.answer), ("With the calculator", chain.calculator_answer):
        say(f"{label}: {'none' if value is None else readable(value)}")
    for leak in chain.leaks:
        for source in leak.sources:
            question = chain.context.exemplars[source - 1].partition("\n")[0]
            say(f'Leak: "{leak.phrase}", from exemplar {source}: {question}')
