"""Words the differences that the user's labels correct, and gives them as JSON.

The *labels* are the user's own grades of some replies. They reveal the mistakes of the grader, such
as a judge model, which graded all the replies.
"""

from typing import Any

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast, verdict_of
from cotstudy.compare.labels import Correction, correct_by_labels
from cotstudy.compare.threats import LABELS_DISAGREE
from cotstudy.report.verdicts import Verdict
from cotstudy.report.wording import format_interval, format_margin, format_value
from cotstudy.stats.estimates import Estimate


def correction_of(test: Contrast) -> Correction | None:
    """Correct a test's difference for the grader's mistakes, which the user's own grades reveal.

    Return None if there is no correction: if those grades (the labels) do not allow one, if the
    test is on one group of problems or of two models' gains over their controls, or if the runs
    have a flaw that labels cannot mend, such as cut-off replies.
    """
    has_other_flaw = test.threat is not None and test.threat.label != LABELS_DISAGREE
    if test.group is not None or test.family == "gains" or has_other_flaw:
        return None
    return correct_by_labels(test.study, test.arm, test.control, test.measure)


def corrected_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return a verdict for each main test that the user's own grades of some replies correct.

    The main tests are those against the control or, if there are none, those between models.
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
    """Give the difference as the user's labels correct it, beside the grader's uncorrected one.

    Further sentences may say which of the two to go by, and how many problems were labelled.
    """
    corrected = correction.corrected
    interval = format_interval(Estimate(corrected.difference, corrected.low, corrected.high), "+")
    sentences = [
        f"The difference is then {format_value(corrected.difference, sign='+')} points "
        f"(95% interval {interval}), where {correction.grader_name} alone gives "
        f"{format_value(corrected.uncorrected, sign='+')}."
    ]
    is_undecided = corrected.outcome(test.study.margin) == "undecided"
    is_grader_discredited = bool(test.threat)  # A test with any other threat is not corrected.
    if is_grader_discredited or corrected.is_bias_shown:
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
    """Return as JSON a test's difference as the user's labels correct it, or None if they do not.

    "biased" tells whether the grader's mistakes significantly favour one run, and "contradicts"
    whether the labels discredit the grader's verdict.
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
