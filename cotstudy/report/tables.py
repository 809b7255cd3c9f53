"""A comparison's tables, before they are printed, drawn or saved."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.summary import Summary
from cotstudy.printable import printable
from cotstudy.report.wording import claim, model_name, name_of, p_value, percent, points
from cotstudy.scoring.measures import MEASURES

LEAKS_SHOWN = 3  # for each run
REPLY_MEASURES = ("empty", "cut_off", "loop", "leak", "copied", "stated_accuracy")
CHAIN_MEASURES = ("right_expression", "right_step", "follows_chain", "wrong_reason")
EDIT_MEASURES = ("answer_moved", "answer_followed")


@dataclass(frozen=True)
class Count:
    """A cell that counts problems, with the filter that finds them in the explorer."""

    text: str
    model: str
    condition: str
    tag: str
    problem_set: str | None = None

    def __str__(self) -> str:
        return self.text


Rows = list[list[str | Count]]


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Count]]
    note: str = ""

    def as_text(self) -> list[list[str]]:
        return [[printable(str(cell)) for cell in row] for row in (self.columns, *self.rows)]

    def as_csv(self) -> str:
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_plain_for_a_spreadsheet, row) for row in self.as_text())
        return buffer.getvalue()

    def as_markdown(self) -> str:
        header, *rows = ([_plain_markdown(cell) for cell in row] for row in self.as_text())
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def _plain_for_a_spreadsheet(cell: str) -> str:
    cell = re.sub(r"^(\d+)/(\d+)$", r"\1 of \2", cell)  # 1/12 would become a date
    is_formula = re.match(r"\s*[=+\-@]", cell) and not re.fullmatch(r"[+-][\d.]+", cell)
    return f"'{cell}" if is_formula else cell


def _plain_markdown(cell: str) -> str:
    return re.sub(r"[\\`*\[\]<>|$&~]|\b_|_\b", r"\\\g<0>", cell).replace("\n", " ")


def tables(comparison: Comparison) -> dict[str, Table]:
    """Those that have rows, by name."""
    builders = (
        *(_accuracy, _primary, _calculator, _exploratory, _by_set, _votes),
        *(_replies, _chains, _edits, _errors, _leaks, _cost, _predictions),
    )
    return {table.name: table for build in builders if (table := build(comparison)).rows}


def _accuracy(c: Comparison) -> Table:
    rows: Rows = [
        [
            *(name_of(c, run), _measured(run, "accuracy"), percent(run.accuracy)),
            *(f"{run.chance.shuffled:.1%}", p_value(run.chance.p), f"{run.chance.copying:.1%}"),
        ]
        for run in c.runs
    ]
    columns = ["Run", "Correct", "Accuracy (95%)", "Shuffled", "p", "Copying"]
    note = (
        "Two kinds of chance: the run's answers shuffled among like problems, with the "
        "permutation p of doing no better; and a number copied from the question."
    )
    return Table("accuracy", "Accuracy", columns, rows, note)


def _test_columns(c: Comparison) -> list[str]:
    return [f"Only {c.control}", "Only this", "Points (95%)", "p"]


def _test_cells(test: Contrast) -> list[str | Count]:
    counts = {"lower": test.paired.only_control, "higher": test.paired.only_condition}
    links = [
        Count(str(count), test.model, test.condition, f"{side}:{test.measure}", test.problem_set)
        for side, count in counts.items()
    ]
    return [*links, points(test.paired), p_value(test.paired.p)]


def _primary(c: Comparison) -> Table:
    rows: Rows = [[name_of(c, t), *_test_cells(t), p_value(t.holm_p)] for t in c.tests if t.primary]
    title = f"Primary tests against {c.control}: {MEASURES[c.measure].label}"
    test = "A permutation test" if MEASURES[c.measure].scale != "yes-no" else "McNemar's exact test"
    note = f"{test}, paired by problem. Holm's adjustment runs over these rows."
    return Table("tests", title, ["Run", *_test_columns(c), "Holm p"], rows, note)


def _calculator(c: Comparison) -> Table:
    tests = {
        (test.model, test.condition): test
        for test in c.tests
        if test.measure == "calculator_accuracy" and test.problem_set is None
    }
    rows: Rows = []
    for run in c.runs:
        if run.true_equations:
            test = tests.get((run.model, run.condition))
            changes = [_count(run, count, tag) for tag, count in run.calculator.items()]
            tested = [*_test_cells(test), p_value(test.holm_p)] if test else [""] * 5
            accuracy = percent(run.measures["calculator_accuracy"])
            correct = _measured(run, "calculator_accuracy")
            rows.append([name_of(c, run), correct, accuracy, *changes, *tested])
    columns = ["Run", "Correct", "Accuracy (95%)", "Fixed", "Broken", *_test_columns(c), "Holm p"]
    return Table("calculator", "With the calculator afterwards (exploratory)", columns, rows)


def _exploratory(c: Comparison) -> Table:
    rows: Rows = [
        [name_of(c, test), test.measure, test.problem_set or "all", *_test_cells(test)]
        for test in c.tests
        if test.holm_p is None
    ]
    columns = ["Run", "Measure", "Problems", *_test_columns(c)]
    return Table("exploratory", "Other tests (exploratory, unadjusted)", columns, rows)


def _by_set(c: Comparison) -> Table:
    rows: Rows = [
        [name_of(c, run), name, _count(run, f"{e.count:.0f}/{e.of}", "accuracy", name), percent(e)]
        for run in c.runs
        for name, e in run.accuracy_by_set.items()
        if len(run.accuracy_by_set) > 1
    ]
    return Table("sets", "By problem set", ["Run", "Problems", "Correct", "Accuracy (95%)"], rows)


def _votes(c: Comparison) -> Table:
    rows: Rows = [
        [name_of(c, run), str(size), percent(estimate)]
        for run in c.runs
        for size, estimate in run.accuracy_by_votes.items()
    ]
    return Table("votes", "By number of samples", ["Run", "Samples", "Accuracy (95%)"], rows)


def _replies(c: Comparison) -> Table:
    rows: Rows = [
        [name_of(c, run), *(_measured(run, name) for name in REPLY_MEASURES)] for run in c.runs
    ]
    return Table("replies", "What the replies are like", ["Run", *_headings(REPLY_MEASURES)], rows)


def _chains(c: Comparison) -> Table:
    rows: Rows = [
        [
            *(name_of(c, run), f"{rate.count:.0f}/{rate.of:.0f}", percent(rate)),
            *(_measured(run, name) for name in CHAIN_MEASURES),
        ]
        for run in c.runs
        if (rate := run.true_equations.get("all"))
    ]
    columns = ["Run", "True equations", "Rate (95%)", *_headings(CHAIN_MEASURES)]
    note = "Equations leave out a loop's repeats, and their interval resamples problems."
    return Table("chains", "What the chains do", columns, rows, note)


def _edits(c: Comparison) -> Table:
    rows: Rows = []
    for run in c.runs:
        for name in EDIT_MEASURES:
            if estimate := run.measures.get(name):
                rows.append([name_of(c, run), name, _measured(run, name), percent(estimate)])
    return Table("edits", "After an edit", ["Run", "Measure", "Chains", "Share (95%)"], rows)


def _errors(c: Comparison) -> Table:
    rows: Rows = [
        [name_of(c, run), *(_count(run, n, f"error:{kind}") for kind, n in run.errors.items())]
        for run in c.runs
    ]
    note = " ".join(f"{kind.capitalize()}: {meaning}." for kind, meaning in ERROR_KINDS.items())
    return Table("errors", "Wrong answers by kind", ["Run", *_headings(ERROR_KINDS)], rows, note)


def _leaks(c: Comparison) -> Table:
    rows: Rows = [
        [
            *(name_of(c, run), leak.phrase, _count(run, leak.chains, f"leak:{leak.phrase}")),
            "; ".join(f"{source} ({count})" for source, count in leak.sources.items()),
        ]
        for run in c.runs
        for leak in run.leaks[:LEAKS_SHOWN]
    ]
    columns = ["Run", "Phrase", "Replies", "From exemplar (replies)"]
    return Table("leaks", "Commonest leaks", columns, rows)


def _cost(c: Comparison) -> Table:
    rows: Rows = [
        [
            name_of(c, run),
            *(
                f"{run.cost[f'time/{part}_seconds']:.0f}"
                for part in ("total", "prompt", "useful", "loop")
            ),
            *(f"{run.cost[f'{unit}/loop_share']:.0%}" for unit in ("time", "tokens")),
            f"{run.time_over_control:.1f}x" if run.time_over_control else "",
        ]
        for run in c.runs
        if run.cost
    ]
    columns = ["Run", "Total", "Prompt", "Useful", "Loop", "Loop time", "Loop tokens"]
    note = "Times are compared only for the same problems, machine and engine."
    return Table("cost", "Cost in seconds", [*columns, f"Over {c.control}"], rows, note)


def _predictions(c: Comparison) -> Table:
    rows: Rows = [
        [
            *(claim(result.prediction), model_name(c, result.model)),
            ""
            if result.value is None
            else f"{result.value:.1%} ({result.low:.1%} to {result.high:.1%})",
            result.verdict,
        ]
        for result in c.predictions
    ]
    return Table(
        "predictions", "Predictions", ["Prediction", "Model", "Found (95%)", "Verdict"], rows
    )


def _headings(names: Iterable[str]) -> list[str]:
    return [name.replace("_", " ").capitalize() for name in names]


def _measured(run: Summary, name: str) -> str | Count:
    estimate = run.measures.get(name)
    return _count(run, f"{estimate.count:.0f}/{estimate.of}", name) if estimate else ""


def _count(run: Summary, shown: object, tag: str, problem_set: str | None = None) -> Count:
    return Count(str(shown), run.model, run.condition, tag, problem_set)
