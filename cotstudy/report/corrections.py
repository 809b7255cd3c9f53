"""Words the differences that the user's labels correct, and gives them as JSON."""

from typing import Any

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast, verdict_of
from cotstudy.compare.labels import Correction, correct_by_labels
from cotstudy.compare.threats import LABELS_DISAGREE
from cotstudy.report.verdicts import Verdict
from cotstudy.report.wording import format_interval, format_margin, format_value
from cotstudy.stats.estimates import Estimate


def correction_of(test: Contrast) -> Correction | None:
    """Correct a test's difference for the grader's mistakes, which the user's own labels reveal.

    Return None if the labels do not allow that. Return None too for a test on one group of
    problems, for a test of two models' gains over their controls, and for runs with a fault that
    labels cannot mend, such as cut-off replies.
    """
    has_other_fault = test.threat is not None and test.threat.label != LABELS_DISAGREE
    if test.group is not None or test.family == "gains" or has_other_fault:
        return None
    return correct_by_labels(test.study, test.arm, test.control, test.measure)


def corrected_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return a verdict for each of the main tests that the user's labels correct.

    The labels are grades that the user gave by hand, and they reveal a grader's mistakes. The main
    tests are those against the control or, if there are none, those between models.
    """
    verdicts = []
    for test in comparison.family("primary") or comparison.family("models"):
        if correction := correction_of(test):
            claim = _corrected_claim(comparison, correction)
            verdicts.append(Verdict(claim, _corrected_evidence(test, correction)))
    return verdicts


def _corrected_claim(comparison: Comparison, correction: Correction) -> str:
    """Say what a corrected difference shows, as in "Corrected by your labels, a is above b"."""
    run = comparison.name_of(correction.arm)
    measure = comparison.measures[comparison.measure]
    baseline = f"{comparison.name_of(correction.control)} in {measure.phrase or measure.label}"
    clauses = {
        "higher": f"{run} is above {baseline}",
        "lower": f"{run} is below {baseline}",
        "within margin": f"{run} differs from {baseline} by less than {format_margin(comparison)}",
        "undecided": f"{run} is not shown to differ from {baseline}",
    }
    return f"Corrected by your labels, {clauses[correction.corrected.outcome(comparison.margin)]}."


def _corrected_evidence(test: Contrast, correction: Correction) -> str:
    """Give the corrected difference beside the uncorrected one, and say which to go by.

    The uncorrected difference comes from a grader, such as a judge model. The user labelled replies
    by hand, and those labels correct it for the grader's mistakes. A test has a `threat` here if
    the labels discredit the grader's verdict.
    """
    corrected = correction.corrected
    interval = format_interval(Estimate(corrected.difference, corrected.low, corrected.high), "+")
    sentences = [
        f"The difference is then {format_value(corrected.difference, sign='+')} points "
        f"(95% interval {interval}), where {correction.grader_name} alone gives "
        f"{format_value(corrected.uncorrected, sign='+')}."
    ]
    is_undecided = corrected.outcome(test.study.margin) == "undecided"
    if test.threat or corrected.is_bias_shown:
        sentences.append("Go by the corrected figure.")
    elif is_undecided and test.verdict != "undecided":
        sentences.append(
            "Your labels neither confirm nor overrule the uncorrected verdict, "
            f"so it is only as good as {correction.grader_name}."
        )
    if corrected.labelled_problems < corrected.problems:
        sentences.append(
            f"You labelled {corrected.labelled_problems:,} of the {corrected.problems:,} problems, "
            "which must be a random part."
        )
        if is_undecided:
            sentences.append("More labels would narrow the interval.")
    return " ".join(sentences)


def corrected_json(test: Contrast) -> dict[str, Any] | None:
    """Return a test's corrected difference for `compare --json`, or None if it has none.

    The user's own labels of some replies correct the difference for a grader's mistakes. "biased"
    tells whether those mistakes significantly favour one run, and "contradicts" whether the labels
    discredit the grader's verdict.
    """
    correction = correction_of(test)
    if correction is None:
        return None
    corrected = correction.corrected
    margin = test.study.margin
    return {
        "difference": corrected.difference,
        "low": corrected.low,
        "high": corrected.high,
        "verdict": verdict_of(corrected.outcome(margin), test),
        "labelled": corrected.labelled_problems,
        "biased": corrected.is_bias_shown,
        "contradicts": corrected.contradicts_measure(margin),
    }
