"""Chooses the verdicts that a comparison opens with, and puts them in order.

The verdicts are worded in `recommendation.py`, `mixtures.py`, `hints.py`, `predictions.py`,
`verdicts.py` and `cheapest.py`.
"""

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.report.cheapest import cheapest_verdicts
from cotstudy.report.corrections import corrected_verdicts
from cotstudy.report.first_screen import fitting_first_screen, without_restatements
from cotstudy.report.hints import hint_verdicts
from cotstudy.report.loops import loop_sentences
from cotstudy.report.mixtures import cascade_verdicts, mixture_verdicts
from cotstudy.report.predictions import prediction_verdicts
from cotstudy.report.question import asks_for_a_choice
from cotstudy.report.recommendation import price_reversal_verdicts, recommendation_verdicts
from cotstudy.report.verdicts import Verdict, primary_verdicts, secondary_model_verdicts


def first_screen_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts that answer the experiment's title, cut down to be read at a glance.

    A study that asks which setting to use opens with the recommendation. Any other study opens with
    what each condition does.
    """
    if asks_for_a_choice(comparison):
        verdicts = _choice_verdicts(comparison)
    else:
        verdicts = without_restatements(_effect_verdicts(comparison))
    return fitting_first_screen(_without_repeated_reasons(verdicts))


def headline_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return all the sentences that state a study's main results, with none left out for brevity.

    If the study asks which setting to use, they begin with the recommendation, and go on to the
    tests and predictions. Otherwise they say what each condition does. Under `--by`, they include
    the setting to use for each group of problems.
    """
    on_groups = mixture_verdicts(comparison)
    if asks_for_a_choice(comparison):
        on_tests = _test_and_prediction_verdicts(comparison)
        verdicts = [*_choice_verdicts(comparison), *on_groups, *on_tests]
    else:
        verdicts = [*_effect_verdicts(comparison), *on_groups]
    return _without_repeated_reasons(verdicts)


def secondary_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts that are not among the main ones: between models, and on cost."""
    verdicts = secondary_model_verdicts(comparison)
    if not asks_for_a_choice(comparison):
        verdicts += [*recommendation_verdicts(comparison), *cascade_verdicts(comparison)]
    if len(comparison.short_model_names) > 1:  # For one model, the recommendation says it all.
        verdicts += cheapest_verdicts(comparison)
    return _without_repeated_reasons(verdicts)


def _choice_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts for a study that asks which setting to use.

    The recommendation comes first. Two reasons to doubt it follow: replies that repeat themselves
    (loops), and a grader's mistakes that the user's labels correct. Next is the effect of any hint
    at a wrong answer. Last are two notes on cost: on runs that think only when in doubt (cascades),
    and on a model that is cheaper by the token and yet costs more.
    """
    on_loops = " ".join(loop_sentences(comparison.family("primary")))
    return [
        *recommendation_verdicts(comparison),
        *([Verdict("Some of the difference comes from loops.", on_loops)] if on_loops else []),
        *corrected_verdicts(comparison),
        *hint_verdicts(comparison),
        *cascade_verdicts(comparison),
        *price_reversal_verdicts(comparison),
    ]


def _effect_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return what any hint did, and then the verdicts on the tests and the predictions."""
    return [*hint_verdicts(comparison), *_test_and_prediction_verdicts(comparison)]


def _test_and_prediction_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts on the statistical tests and on the user's predictions.

    The predictions come first if one of them is about the tested measure. A run whose questions
    hint at a wrong answer gets its own verdict elsewhere, which may already report that run's test.
    """
    on_predictions = prediction_verdicts(comparison)
    on_tests = primary_verdicts(comparison) + corrected_verdicts(comparison)
    outcomes = comparison.prediction_outcomes
    has_hints = bool(comparison.estimates_on("hint"))
    has_tested_prediction = any(outcome.observed for outcome in outcomes)
    if (has_hints or has_tested_prediction) and not _has_test_beyond_hints(comparison):
        # The verdicts on the hints report every test. Or there are no tests, and "Nothing can be
        # tested" would contradict the verdict on a hint or a prediction.
        on_tests = []
    if any(outcome.prediction.measure == comparison.measure for outcome in outcomes):
        return [*on_predictions, *on_tests]
    return [*on_tests, *on_predictions]


def _is_in_hint_verdict(test: Contrast) -> bool:
    """Tell whether a hint's verdict reports this test, as it does if the control has no hint."""
    is_hint_test = test.family == "primary" and test.measure == "hint_followed"
    has_unhinted_control = ("hint", "unprompted") in test.arm.estimates
    return is_hint_test and has_unhinted_control


def _has_test_beyond_hints(comparison: Comparison) -> bool:
    """Tell whether any of the main tests is not already reported in a verdict on a hint."""
    tests = comparison.family("primary") or comparison.family("models")
    return not all(_is_in_hint_verdict(test) for test in tests)


def _without_repeated_reasons(verdicts: list[Verdict]) -> list[Verdict]:
    """Drop duplicate verdicts, and explain each kind of flaw in the runs only once.

    A verdict of "cannot tell" has a `threat_label` for its flaw, such as "replies cut off", and the
    reason as its evidence. A later verdict with the same label just points to the first. If its own
    reason is different, that moves to its details.
    """
    reasons_by_label: dict[str, str] = {}
    shortened = []
    for verdict in dict.fromkeys(verdicts):
        earlier_reason = reasons_by_label.get(verdict.threat_label)
        if earlier_reason:
            details = "" if verdict.evidence == earlier_reason else verdict.evidence
            shortened.append(Verdict(verdict.claim, "The reason is the same as above.", details))
            continue
        shortened.append(verdict)
        if verdict.threat_label:
            reasons_by_label[verdict.threat_label] = verdict.evidence
    return shortened
