"""Defines the tables of the statistical tests, and the table of the predictions."""

from collections.abc import Iterable
from dataclasses import replace

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast, Family
from cotstudy.compare.predictions import PredictionOutcome
from cotstudy.compare.study import Arm
from cotstudy.compare.threats import Threat
from cotstudy.report.tables.columns import (
    Column,
    count_column,
    estimate_rows_by_key,
    mean_cell,
    mean_column,
    problem_count_cell,
    with_sample_size,
)
from cotstudy.report.tables.estimates import APPROXIMATE_NOTE
from cotstudy.report.tables.table import CountCell, Table, TableRow, interval_cell, number_cell
from cotstudy.report.verdicts import is_changed_by_holm
from cotstudy.report.wording import (
    EXPLORATORY,
    capitalized,
    caveat_clause,
    format_difference,
    format_interval,
    format_p_value,
    measures_an_amount,
)

HOLM_NOTE = "Holm's adjustment runs over these rows."


def verdict_table(comparison: Comparison) -> Table:
    """Tabulate each run's mean and its verdict against the control, narrow enough for a terminal.

    If only the models differ, the verdicts are against the first model.
    """
    tests = comparison.family("primary")
    baseline = comparison.control_name
    model_tests = comparison.family("models")
    if model_tests and not tests:
        tests = model_tests
        baseline = comparison.short_model_names[model_tests[0].control.model]

    measure = comparison.measures[comparison.measure]
    is_accuracy_measure = measure.is_accuracy
    mean_heading = "Accuracy" if is_accuracy_measure else "Mean"
    rows: dict[Arm, TableRow] = {arm: {"Run": comparison.name_of(arm)} for arm in comparison.arms}
    for arm, mean in comparison.means(comparison.measure).items():
        rows[arm][mean_heading] = with_sample_size(mean_cell(mean), mean, arm)
    for test in tests:
        cells = _result_cells(test)
        del cells["p"], cells["Holm p"]
        rows[test.arm] |= cells
    title = capitalized(measure.label)
    if tests:
        title += f", against {baseline}"
    # Without the note, a verdict would seem to contradict the interval beside it.
    note = ""
    if any(map(is_changed_by_holm, tests)):
        note = f"The verdicts allow for making {len(tests)} tests, and the intervals do not."
    return Table.from_rows("verdicts", title, list(rows.values()), note)


def detail_tables(comparison: Comparison) -> list[Table]:
    """Return a table for each family of tests, and one for the predictions."""
    gains_title = f"Model against model, in the gain over {comparison.control}"
    return [
        _primary_table(comparison),
        _models_table(comparison, "models", "Model against model"),
        _models_table(comparison, "gains", gains_title),
        _calculator_table(comparison),
        _exploratory_table(comparison),
        _predictions_table(comparison),
    ]


def _primary_table(comparison: Comparison) -> Table:
    """Tabulate the tests of each primary condition against the control, with their p-values."""
    measure = comparison.measures[comparison.measure]
    is_yes_no = comparison.is_yes_no(comparison.measure)
    # Gaffke's bound is a confidence bound on the mean of bounded values, of any distribution.
    test_name = "McNemar's exact test" if is_yes_no else "Gaffke's bound, as a test"
    note = f"{test_name}, paired by problem. {HOLM_NOTE}"
    if measures_an_amount(comparison):
        note += f" {APPROXIMATE_NOTE}"
    rows = [_test_row(comparison, test, naming_cells={}) for test in comparison.family("primary")]
    title = f"Primary tests against {comparison.control_name}: {measure.label}"
    return Table.from_rows("tests", title, rows, note)


def _models_table(comparison: Comparison, family: Family, title: str) -> Table:
    """Tabulate the tests that compare each model with the first model.

    The family "models" compares their scores, and "gains" how much each gains over its control.
    """
    rows = []
    for test in comparison.family(family):
        if test.control.condition == test.arm.condition:
            baseline = comparison.short_model_names[test.control.model]
        else:
            baseline = comparison.name_of(test.control)
        rows.append(_test_row(comparison, test, naming_cells={"Against": baseline}))
    title_with_measure = f"{title}: {comparison.measures[comparison.measure].label}"
    return Table.from_rows(family, title_with_measure, rows, f"Paired by problem. {HOLM_NOTE}")


def _calculator_table(comparison: Comparison) -> Table:
    """Tabulate each run's accuracy after a calculator has corrected its equations.

    A run has a row if the calculator was applied to it, and it wrote a false equation. The row
    also has the test of that accuracy against the control's, if there is one.
    """
    measure = "calculator_accuracy"
    columns = {
        "Correct": count_column(measure),
        "Accuracy (95%)": mean_column(measure),
        "Made right": Column(
            topic="calculator", name="fixed", make_cell=problem_count_cell, links_to_tag="fixed"
        ),
        "Made wrong": Column(
            topic="calculator", name="broken", make_cell=problem_count_cell, links_to_tag="broken"
        ),
    }
    rows = {
        arm: row
        for (arm,), row in estimate_rows_by_key(comparison, columns).items()
        # This count exists, even as zero, for exactly the runs that the calculator was applied to.
        if comparison.estimate_of(arm, "calculator", "fixed") is not None
        and (true_share := comparison.estimate_of(arm, "true_equations", "all"))
        and true_share.value < 1
    }
    tests = [
        test
        for test in comparison.family("primary", "calculator")
        if test.measure == measure and test.arm in rows
    ]
    for test in tests:
        rows[test.arm] |= _discordant_cells(comparison, test) | _result_cells(test)
    note = _threats_note(test.threat for test in tests)
    title = "With the calculator afterwards"
    return Table.from_rows("calculator", title, list(rows.values()), note)


def _exploratory_table(comparison: Comparison) -> Table:
    """Tabulate the tests that belong to no family, and so are not adjusted for multiple testing."""
    tests = comparison.family(EXPLORATORY)
    group_heading = f"By {comparison.by}" if comparison.by else "Problems"
    rows = []
    for test in tests:
        measure_label = comparison.measures[test.measure].label
        naming_cells: TableRow = {"Measure": measure_label, group_heading: test.group or "all"}
        rows.append(_test_row(comparison, test, naming_cells))
    title = f"Other tests against {comparison.control_name} (exploratory, unadjusted)"
    note = _threats_note(test.threat for test in tests)
    return Table.from_rows("exploratory", title, rows, note)


def _predictions_table(comparison: Comparison) -> Table:
    """Tabulate the predictions in the experiment's file, and whether each one held."""
    outcomes = comparison.prediction_outcomes
    rows = [_prediction_row(comparison, outcome) for outcome in outcomes]
    note = _threats_note(outcome.threat for outcome in outcomes)
    return Table.from_rows("predictions", "Predictions", rows, note)


def _test_row(comparison: Comparison, test: Contrast, naming_cells: TableRow) -> TableRow:
    """Return a test's row. `naming_cells` follow the run's name, to tell its tests apart."""
    return {
        "Run": comparison.name_of(test.arm),
        **naming_cells,
        **_discordant_cells(comparison, test),
        **_result_cells(test),
    }


def _discordant_cells(comparison: Comparison, test: Contrast) -> TableRow:
    """Return two cells that count the problems where a run is below, and above, its baseline.

    Each count links to its replies. The family "gains" gets no cells: it compares two models' gains
    over their controls, so each problem has four replies, and no one pair to link to.
    """
    if test.family == "gains":
        return {}
    is_between_models = test.family == "models"
    # The tests of a family share one table, and so its headings. These can say "right" only if
    # every test in the family is of a right-or-wrong measure.
    family = comparison.family(test.family)
    is_right_or_wrong = all(
        comparison.measures[name].is_accuracy and comparison.is_yes_no(name)
        for name in {member.measure for member in family}
    )
    if is_right_or_wrong:
        baseline = "that model" if is_between_models else comparison.control_name
        lower_heading = f"Right only in {baseline}"
        higher_heading = "Right only in this run"
    else:
        lower_heading = "Problems with a lower value"
        higher_heading = "Problems with a higher value"

    def count_cell(count: int, direction: str) -> CountCell:
        tag_prefix = "model:" if is_between_models else ""
        tag = f"{tag_prefix}{direction}:{test.measure}"
        return CountCell(str(count), test.arm, tag, test.group)

    return {
        lower_heading: count_cell(test.paired.only_control, "lower"),
        higher_heading: count_cell(test.paired.only_condition, "higher"),
    }


def _result_cells(test: Contrast) -> TableRow:
    """Return the cells with a test's difference, its p-values and its verdict.

    If a flaw in the runs keeps the test from deciding, the verdict is "cannot tell", followed by
    the flaw's name.
    """
    verdict = test.verdict + _threat_suffix(test.threat)
    is_between_models = test.arm.model != test.control.model
    if test.is_finding and is_between_models:
        # A significant difference usually reads "helps" or the like, which suits only a condition.
        verdict = "higher" if test.paired.difference > 0 else "lower"
    unit = "(approximate 95%)" if test.difference.is_amount else "in points (95%)"
    cells: TableRow = {
        f"Difference {unit}": interval_cell(test.difference, sign="+"),
        "p": number_cell(test.paired.p, format_p_value),
        "Holm p": number_cell(test.holm_p, format_p_value),
    }
    is_holm_adjusted = bool(test.family)
    if is_holm_adjusted:
        cells["Verdict"] = verdict
    else:  # An unadjusted test gets no verdict, only a warning if the runs have a flaw.
        cells["Caution"] = verdict if test.threat else ""
    return cells


def _prediction_row(comparison: Comparison, outcome: PredictionOutcome) -> TableRow:
    """Return a row with a prediction, what was measured for one model, and whether it held."""
    estimate = outcome.observed
    estimate_cell = interval_cell(estimate)
    # A prediction compares a condition either with a fixed threshold or with another condition.
    predicts_a_difference = outcome.prediction.threshold is None
    if estimate and predicts_a_difference:
        text = f"{format_difference(estimate)} ({format_interval(estimate, sign='+')})"
        estimate_cell = replace(interval_cell(estimate, sign="+"), text=text)
    # Say if the verdict is due to the adjustment for multiple tests, or to a flaw in the runs.
    reason = " after Holm's adjustment" if outcome.fails_holm else _threat_suffix(outcome.threat)
    return {
        "Prediction": outcome.claim,
        "Model": comparison.short_model_names[outcome.model],
        "Found (95%)": estimate_cell,
        "Verdict": f"{outcome.verdict}{reason}{caveat_clause(outcome)}",
    }


def _threat_suffix(threat: Threat | None) -> str:
    """Return a flaw's short name in brackets, to follow "cannot tell", or "" if there is none."""
    return f" ({threat.label})" if threat else ""


def _threats_note(threats: Iterable[Threat | None]) -> str:
    """Return the note below a table that explains its verdicts of "cannot tell".

    `threats` has the flaw that keeps each row from being decided, or None for a row without one.
    Each distinct flaw is explained once.
    """
    sentences = (
        f"Cannot tell, because {threat.reason}. {threat.remedy}" for threat in threats if threat
    )
    return " ".join(dict.fromkeys(sentences))
