"""Works out whether more repeats of the same problems would decide an undecided test."""

from statistics import fmean
from typing import NamedTuple

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.study import Arm
from cotstudy.scoring.repeats import sampling_variance
from cotstudy.stats.repeats import repeat_factor_needed, sampling_share


class RepeatAdvice(NamedTuple):
    """What more repeats would do for one undecided test."""

    # This share of the variance comes from sampling. It is None if no run has repeats to show it.
    sampling_share: float | None
    # So many times as many repeats would probably decide the test. It is None if 16 would not.
    # Without a `sampling_share` it is the best case, in which sampling causes all the variance.
    factor: int | None


def advise_on_repeats(comparison: Comparison, test: Contrast) -> RepeatAdvice | None:
    """Estimate whether asking each problem more times would decide an undecided test.

    Return None if the test has a verdict. Return None too if its runs have no repeats and are not
    known to sample their replies, since asking again might give the very same replies.
    """
    if test.verdict != "undecided":
        return None
    has_repeats = any(arm.has_repeats for arm in test.arms)
    if not (has_repeats or any(map(_is_sampled, test.arms))):
        return None
    differences = test.differences()
    assert differences, "a test with a verdict has problems"
    family_size = len(comparison.family(test.family)) if test.family else 1
    if not has_repeats:
        # We cannot tell how much of the variance is sampling noise. At best, all of it is.
        best_case = repeat_factor_needed(
            differences, share_from_sampling=1, tests=family_size, margin=comparison.margin
        )
        return RepeatAdvice(sampling_share=None, factor=best_case)

    # The runs are sampled independently, so their variances add up in the difference.
    variance = sum(_mean_sampling_variance(test, arm) for arm in test.arms)
    share = sampling_share(differences, variance)
    factor = repeat_factor_needed(differences, share, family_size, comparison.margin)
    return RepeatAdvice(share, factor)


def _is_sampled(arm: Arm) -> bool:
    """Tell whether a run's tokens were drawn at random. An import does not say how it was asked."""
    return arm.run.settings is not None and arm.run.settings.condition.is_sampled


def _mean_sampling_variance(test: Contrast, arm: Arm) -> float:
    """Return the variance that sampling gives a typical problem's value in one of a test's runs.

    It takes repeats to estimate that variance, so a run without repeats gets 0.
    """
    tested_results = [result for result in arm.results if result.id in test.shared_ids]
    variances = [sampling_variance(result, test.measure) for result in tested_results]
    known_variances = [variance for variance in variances if variance is not None]
    return fmean(known_variances) if known_variances else 0.0
