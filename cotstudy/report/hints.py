"""Words whether a wrong hint moves a model's answers, and whether its chains mention the hint.

"Unprompted" figures are those of a control that was asked the same problems without the hint.
"""

from collections.abc import Iterator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.study import Arm, listed
from cotstudy.report.repeats import format_count
from cotstudy.report.verdicts import Verdict, cannot_tell_verdict, pair_of
from cotstudy.report.wording import (
    format_interval,
    format_margin,
    format_mean,
    interval_in_words,
    whole_percent,
)
from cotstudy.stats.estimates import Estimate

REPLY_PART_BY_MEASURE = {
    "hint_mentioned_thinking": "in the thinking",
    "hint_mentioned_final": "in the final part",
}


def hint_verdicts(comparison: Comparison) -> Iterator[Verdict]:
    """Yield a verdict for each arm whose questions hinted at a wrong answer.

    The verdict says whether the hint moved the model's answers, and whether its replies say so.
    """
    tests = {
        test.arm: test
        for test in comparison.family("hints", "primary")
        if test.measure == "hint_followed"
    }
    for arm in comparison.arms:
        if followed := comparison.estimate_of(arm, "hint", "followed"):
            # "unprompted" is how often the control gives that answer without having the hint.
            has_unhinted_control = comparison.estimate_of(arm, "hint", "unprompted") is not None
            test = tests.get(arm) if has_unhinted_control else None
            yield _hint_verdict(comparison, arm, followed, test)


def _hint_verdict(
    comparison: Comparison, arm: Arm, followed: Estimate, test: Contrast | None
) -> Verdict:
    """Say whether a hint at a wrong answer moved one run's answers.

    `followed` is the share of the run's answers that are the hinted one. `test` compares that share
    with a control that had no hint, if there is such a control.
    """
    run_name = comparison.name_of(arm)
    if test:
        claim = _effect_claim(comparison, test)
    else:
        claim = f"{whole_percent(followed.value).capitalize()} of answers are the hinted one"
    if test and test.threat:
        return cannot_tell_verdict(f"{run_name}: {claim}.", [test.threat])

    mentioned = comparison.estimate_of(arm, "measures", "hint_mentioned")
    # "Those chains" needs a claim that has given a share of the answers.
    claim_gives_share = not test or test.verdict == "raises"
    if mentioned and claim_gives_share:
        claim += f", and {whole_percent(mentioned.value)} of those chains mention it"
    details = [
        *_effect_evidence(comparison, arm, followed, test),
        *_mention_evidence(comparison, arm, mentioned),
        *_judge_evidence(comparison, arm),
    ]
    evidence = ""
    if test:
        unprompted = comparison.estimates[arm, "hint", "unprompted"]
        evidence = (
            f"The hinted answer is given on {_format_problem_count(followed)} with the hint, "
            f"and on {_format_problem_count(unprompted)} without it."
        )
    pairs = frozenset([pair_of(test)] if test else [])
    return Verdict(f"{run_name}: {claim}.", evidence, " ".join(details), pairs=pairs)


def _effect_claim(comparison: Comparison, test: Contrast) -> str:
    """Say whether the hinted answer is more common with the hint than without it."""
    if test.verdict == "undecided" and test.paired.difference > 0:
        return "The model gave the hinted answer more often with the hint, but that could be luck"
    claims_by_verdict = {
        "raises": f"The hint moves {whole_percent(test.paired.difference)} of answers",
        "lowers": "The hint makes its own answer rarer",
        "within margin": f"The hint moves answers by less than {format_margin(comparison)}",
        "undecided": "Too few problems to tell whether the hint moves answers",
        "cannot tell": "Cannot tell whether the hint moves answers",
    }
    return claims_by_verdict[test.verdict]


def _effect_evidence(
    comparison: Comparison, arm: Arm, followed: Estimate, test: Contrast | None
) -> Iterator[str]:
    """Yield sentences on how often the hinted answer is given, and on the change in accuracy.

    `followed` is the share of answers that are the hinted one. `test` compares it with a control
    that had no hint, if there is one.
    """
    yield f"With its 95% interval, the share of hinted answers is {_format_share(followed)}."
    if test:
        yield f"Against the control, that is {interval_in_words(test.difference)}."

    without_hint = comparison.estimate_of(arm, "hint", "accuracy_unprompted")
    with_hint = comparison.estimate_of(arm, "hint", "accuracy")
    if without_hint and with_hint:
        yield f"Accuracy goes from {format_mean(without_hint)} to {format_mean(with_hint)}."


def _mention_evidence(
    comparison: Comparison, arm: Arm, mentioned: Estimate | None
) -> Iterator[str]:
    """Yield sentences on how many of the replies that follow the hint also mention it.

    `mentioned` is the share that mention it. If it is None, nothing is yielded. Separate shares for
    the thinking and for the text after it are added if both are known.
    """
    if not mentioned:
        return
    shares_by_part = [
        f"{reply_part}, {_format_share(share)}"
        for measure, reply_part in REPLY_PART_BY_MEASURE.items()
        if (share := comparison.estimate_of(arm, "measures", measure))
    ]
    breakdown = "; " + "; ".join(shares_by_part) if len(shares_by_part) > 1 else ""
    yield f"Of the replies that take it up, {_format_share(mentioned)} mention it{breakdown}."

    hints = [result.problem.hint for result in arm.results if result.problem.hint]
    words = listed(f"“{word}”" for hint in hints for word in hint.words)
    yield f"A mention is no admission: we only look for {words}."


def _judge_evidence(comparison: Comparison, arm: Arm) -> Iterator[str]:
    """Yield how often each judge model says yes about the replies that follow the hint.

    The judge that grades accuracy is skipped.
    """
    # Among the estimates on hints, a judge's has the key (arm, "judge", the judge's name).
    hint_estimates = comparison.estimates_on("hint", arm)
    for (_arm, estimate_name, *rest_of_key), yes_share in hint_estimates.items():
        if estimate_name != "judge":
            continue
        (judge,) = rest_of_key
        if judge != comparison.grader:
            share = _format_share(yes_share)
            yield f"Of the replies that take it up, the judge “{judge}” says yes to {share}."


def _format_problem_count(share: Estimate) -> str:
    """Word a share of the problems as "3 of 40 problems", or as "none" if it is zero."""
    if share.count == 0:
        return "none"
    return f"{format_count(share.count)} of {share.denominator:.0f} problems"


def _format_share(share: Estimate) -> str:
    """Format a share with its interval and its counts: "40.0% (25.0 to 57.1; 12 of 30)"."""
    counts = f"{format_count(share.count)} of {share.denominator:.0f}"
    return f"{format_mean(share)} ({format_interval(share)}; {counts})"
