"""Words what the figures of runs with repeats or imported scores mean, and what repeats can do."""

from collections.abc import Iterator, Sequence
from typing import Any

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.repeats import advise_on_repeats
from cotstudy.compare.study import listed
from cotstudy.report.wording import format_range, whole_percent


def format_count(count: float) -> str:
    """Format a count of problems as "12", or as "12.4" where repeats make it a fraction."""
    rounded = round(count, 6)  # A sum of shares may miss a whole number by a hair.
    if rounded % 1 == 0:
        return f"{rounded:.0f}"
    return f"{rounded:.1f}" if rounded > 1 else f"{rounded:.2g}"


def describe_how_scored(comparison: Comparison) -> Iterator[str]:
    """Yield a sentence if the scores were imported, and one if they are means over repeats."""
    gradings = [arm.results[0].grading for arm in comparison.arms]
    score_names = {grading.score_name for grading in gradings}
    # Runs that were scored in different ways get a warning elsewhere.
    if len(score_names) == 1 and None not in score_names:
        yield f"Accuracy is the imported score “{gradings[0].score_name}”."
    if any(arm.has_repeats for arm in comparison.arms):
        repeat_counts = format_range(len(result.repeats) for result in comparison.results)
        yield f"A problem's score and cost are its means over {repeat_counts} repeats."


def describe_more_repeats(comparison: Comparison, tests: Sequence[Contrast]) -> Iterator[str]:
    """Yield a sentence on whether asking each problem more times would decide these tests.

    The tests are undecided, and the previous sentence has said how many more problems would decide
    "it". Yield nothing if the runs have no repeats and are not known to be sampled, since asking
    again might give the same replies.
    """
    advice_by_test = {
        test: advice for test in tests if (advice := advise_on_repeats(comparison, test))
    }
    if not advice_by_test:
        return
    # A factor of 4 means that four times as many repeats would decide the test.
    factors = {test: advice.factor for test, advice in advice_by_test.items() if advice.factor}
    shares = [
        advice.sampling_share
        for advice in advice_by_test.values()
        if advice.sampling_share is not None
    ]
    on_noise = ""
    if shares:
        on_noise = f"sampling causes {format_range(shares, whole_percent)} of the noise"
    if not factors:
        # Repeats reduce only the noise of sampling. If that is most of the noise, the reason why
        # they would not help is rather that there are few problems.
        is_sampling_noise_minor = bool(shares) and max(shares) < 0.5
        reason = f" ({on_noise})" if is_sampling_noise_minor else ""
        yield f"More repeats are unlikely to decide it{reason}."
        return

    what = "it"
    if len(factors) < len(tests):
        what = f"it for {listed(comparison.name_of(test.arm) for test in factors)}"
    if on_noise:
        factor_range = format_range(factors.values())
        yield f"About {factor_range} times as many repeats would decide {what} too ({on_noise})."
    else:
        yield f"Repeats might decide {what} too: try repeats: {max(factors.values())}."


def repeats_json(comparison: Comparison, test: Contrast) -> dict[str, Any]:
    """Return the keys of a test's JSON that say what asking each problem more often would do.

    "sampling_share" is the share of the variance that comes from sampling the replies. A
    "repeats_factor" of 4 means that four times as many repeats would probably decide the test. Both
    are null unless the test is undecided and its runs have repeats.
    """
    advice = advise_on_repeats(comparison, test)
    if advice is None or advice.sampling_share is None:
        return {"sampling_share": None, "repeats_factor": None}
    return {"sampling_share": advice.sampling_share, "repeats_factor": advice.factor}
