"""Tables of paired tests and of predictions."""

from collections.abc import Iterable

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.predictions import PredictionResult
from cotstudy.compare.study import Note
from cotstudy.report.reasons import REASONS, reason, remedy
from cotstudy.report.tables.cells import count, interval, measured, number, p_cell
from cotstudy.report.tables.table import Cell, Count, Row, Table
from cotstudy.report.wording import claim, control_name, listed, model_name, name_of, points
from cotstudy.scoring.measures import MEASURES
from cotstudy.stats.estimates import Estimate

DIFFERENCE = "Difference in points (95%)"
JUDGED = (DIFFERENCE, "p", "Holm p", "Verdict")


def verdicts(c: Comparison) -> Table:
    """The main table, narrow enough for a terminal."""
    chosen, against = [test for test in c.tests if test.primary], control_name(c)
    if not chosen and c.model_tests:  # only the models differ
        chosen = [test for test in c.model_tests if test.family == "models"]
        against = model_name(c, chosen[0].control_model)
    tests = {(test.model, test.condition): test for test in chosen}
    rows: list[Row] = []
    for run in c.runs:
        test, mean = tests.get((run.model, run.condition)), run.measures.get(c.measure)
        tested: Row = [_difference(test), _verdict(test)] if test else ["", ""]
        rows.append([name_of(c, run), number(mean.value if mean else None), *tested])
    title = f"{MEASURES[c.measure].label.capitalize()}, against {against}"
    columns = ["Run", "Accuracy" if c.measure == "accuracy" else "Mean", DIFFERENCE, "Verdict"]
    return Table("verdicts", title, columns, rows).without_empty_columns()


def primary(c: Comparison) -> Table:
    rows: list[Row] = [[name_of(c, t), *_counts(t), *_judged(t)] for t in c.tests if t.primary]
    title = f"Primary tests against {control_name(c)}: {MEASURES[c.measure].label}"
    test = (
        "McNemar's exact test"
        if MEASURES[c.measure].scale == "yes-no"
        else "Gaffke's bound, as a test"
    )
    note = f"{test}, paired by problem. Holm's adjustment runs over these rows."
    return Table("tests", title, ["Run", *_count_columns(c, c.measure), *JUDGED], rows, note)


def models(c: Comparison) -> Table:
    return _of_models(c, "models", "Model against model")


def gains(c: Comparison) -> Table:
    return _of_models(c, "gains", f"Model against model, in the gain over {c.control}")


def _of_models(c: Comparison, family: str, title: str) -> Table:
    rows: list[Row] = [
        [name_of(c, test), model_name(c, test.control_model), *_judged(test)]
        for test in c.model_tests
        if test.family == family
    ]
    title += f": {MEASURES[c.measure].label}"
    note = "Paired by problem. Holm's adjustment runs over these rows."
    return Table(family, title, ["Run", "Against", *JUDGED], rows, note)


def calculator(c: Comparison) -> Table:
    name = "calculator_accuracy"
    tests = {
        (t.model, t.condition): t for t in c.tests if (t.measure, t.problem_set) == (name, None)
    }
    rows: list[Row] = []
    for run in c.runs:
        if run.true_equations and name in run.measures:
            test = tests.get((run.model, run.condition))
            changes = [count(run, number, tag) for tag, number in run.calculator.items()]
            tested: Row = [*_counts(test), *_judged(test)] if test else [""] * (2 + len(JUDGED))
            own = measured(run, name), interval(run.measures[name])
            rows.append([name_of(c, run), *own, *changes, *tested])
    columns = ["Run", "Correct", "Accuracy (95%)", "Made right", "Made wrong"]
    columns += [*_count_columns(c, name), *JUDGED]
    title = "With the calculator afterwards (exploratory)"
    note = _reasons(c, (test.doubt for test in tests.values() if test.family == "calculator"))
    return Table("calculator", title, columns, rows, note).without_empty_columns()


def exploratory(c: Comparison) -> Table:
    tests = [test for test in c.tests if test.family is None]
    rows: list[Row] = [
        [
            *(name_of(c, test), test.measure, test.problem_set or "all"),
            *(*_counts(test), _difference(test), p_cell(test.paired.p)),
            _verdict(test) if test.doubt else "",
        ]
        for test in tests
    ]
    counts = _count_columns(c, *(test.measure for test in tests))
    columns = ["Run", "Measure", "Problems", *counts, DIFFERENCE, "p", "Caution"]
    title = f"Other tests against {control_name(c)} (exploratory, unadjusted)"
    note = _reasons(c, (test.doubt for test in tests))
    return Table("exploratory", title, columns, rows, note).without_empty_columns()


def predictions(c: Comparison) -> Table:
    rows: list[Row] = [
        [claim(each.prediction), model_name(c, each.model), _found(each), _outcome(each)]
        for each in c.predictions
    ]
    columns = ["Prediction", "Model", "Found (95%)", "Verdict"]
    note = _reasons(c, (each.doubt for each in c.predictions))
    return Table("predictions", "Predictions", columns, rows, note)


def _reasons(c: Comparison, doubts: Iterable[Note | None]) -> str:
    """For the tables whose tests have no sentence of their own."""
    sentences = (f"Cannot tell, because {reason(c, d)}. {remedy(d)}" for d in doubts if d)
    return " ".join(dict.fromkeys(sentences))


def _found(result: PredictionResult) -> Cell:
    if result.value is None or result.low is None or result.high is None:
        return Cell("")
    if result.prediction.threshold is not None:
        return interval(Estimate(result.value, result.low, result.high, 0, 0))
    numbers = {"value": result.value, "low": result.low, "high": result.high}
    text = "{:+.1f} points ({:+.1f} to {:+.1f})".format(*(100 * n for n in numbers.values()))
    return Cell(text, numbers=numbers)


def _outcome(result: PredictionResult) -> str:
    why = " after Holm's adjustment" if result.fails_holm else _label(result.doubt)
    buts = ["the runs select different problems"] * bool(result.left_out)
    buts += ["it was written after the run"] * result.afterwards
    return f"{result.verdict}{why}" + (f", but {listed(buts)}" if buts else "")


def _label(doubt: Note | None) -> str:
    return f" ({REASONS[doubt.kind].label})" if doubt else ""


def _count_columns(c: Comparison, *measures: str) -> list[str]:
    if all(measure.endswith("accuracy") for measure in measures):
        return [f"Right only in {control_name(c)}", "Right only in this run"]
    return ["Problems with a lower value", "Problems with a higher value"]


def _counts(test: Contrast) -> list[Count]:
    counts = {"lower": test.paired.only_control, "higher": test.paired.only_condition}
    return [
        Count(str(number), test.model, test.condition, f"{side}:{test.measure}", test.problem_set)
        for side, number in counts.items()
    ]


def _difference(test: Contrast) -> Cell:
    ends = {"value": test.paired.difference, "low": test.paired.low, "high": test.paired.high}
    return Cell(points(test.paired), numbers={key: 100 * end for key, end in ends.items()})


def _judged(test: Contrast) -> Row:
    return [_difference(test), p_cell(test.paired.p), p_cell(test.holm_p), _verdict(test)]


def _verdict(test: Contrast) -> str:
    if test.is_finding and test.model != test.control_model:  # a model neither helps nor hurts
        return "higher" if test.paired.difference > 0 else "lower"
    return test.verdict + _label(test.doubt)
