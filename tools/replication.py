"""Our baseline beside the figures of the 2022 home experiment, each judged by its interval."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import stats

from cotstudy.compare.study import Arm, Study
from cotstudy.report.tables import Table
from cotstudy.report.wording import format_p_value, format_with_interval
from cotstudy.scoring.cost import seconds_in
from cotstudy.scoring.rows import Result
from cotstudy.stats.estimates import Estimate, proportion, ratio
from cotstudy.stats.paired import Differences, Paired, subtract

MODELS = {"small": "gpt2", "medium": "gpt2-medium", "large": "gpt2-large"}
ALL_SIZES = "all sizes"
PROBLEMS = 500
COLUMNS = ["Measure", "GPT-2", "Original", "Ours", "Ours (95% interval)", "Verdict"]
TableRow = list[str]


class OriginalCount(NamedTuple):
    """A count that the original reports, and the tallies of `original_counts.py` that match it."""

    label: str
    condition: str
    numerator: str
    denominator: str | None  # Without one, the count is out of all problems.
    by_size: dict[str, tuple[int, int]]  # the original's numerator and denominator


ORIGINAL_COUNTS = [
    OriginalCount(
        "Correct, standard",
        "standard",
        "correct",
        None,
        {"small": (16, 500), "medium": (12, 500), "large": (19, 500)},
    ),
    OriginalCount(
        "Correct, cot",
        "cot",
        "correct",
        None,
        {"small": (4, 500), "medium": (11, 500), "large": (10, 500)},
    ),
    OriginalCount("Chains that hit the limit", "cot", "hit_limit", None, {"small": (215, 500)}),
    OriginalCount(
        "True equations of the form a - b = c",
        "cot",
        "plain_equations_true",
        "plain_equations",
        {"small": (7, 292), "medium": (68, 1078), "large": (80, 550)},
    ),
    OriginalCount(
        "Answer equals the last written result",
        "cot",
        "answers_equal_written_result",
        "answers_after_equation",
        {"small": (188, 189), "medium": (393, 414), "large": (360, 362)},
    ),
    OriginalCount(
        "Answer equals the last expression's true value",
        "cot",
        "answers_equal_true_value",
        "answers_after_equation",
        {"small": (6, 189), "medium": (42, 414), "large": (57, 362)},
    ),
    OriginalCount(
        '1-step chains with a stray "2 more"',
        "cot",
        "one_step_two_more",
        "one_step",
        {"medium": (22, 100), "large": (19, 100)},
    ),
    OriginalCount(
        "1-step standard answers copied",
        "standard",
        "one_step_copied",
        "one_step",
        {"medium": (100, 100)},
    ),
    OriginalCount(
        "1-step chains with the right expression",
        "cot",
        "one_step_right_expression",
        "one_step",
        {"large": (28, 100)},
    ),
    OriginalCount(
        "Of those, with a wrong result",
        "cot",
        "one_step_wrong_result",
        "one_step_right_expression",
        {"large": (26, 28)},
    ),
    OriginalCount(
        "1-step chains whose right step a later one spoils",
        "cot",
        "one_step_spoiled",
        "one_step",
        {"large": (2, 100)},
    ),
    OriginalCount(
        "Correct cot, with a right step",
        "cot",
        "correct_with_right_step",
        "correct",
        {ALL_SIZES: (1, 25)},
    ),
    OriginalCount(
        "Correct cot, no equation",
        "cot",
        "correct_without_equation",
        "correct",
        {ALL_SIZES: (7, 25)},
    ),
    OriginalCount(
        "Correct cot, by other steps",
        "cot",
        "correct_by_wrong_steps",
        "correct",
        {ALL_SIZES: (17, 25)},
    ),
]
# The original's other figures. All but the ratios of times are GPT-2 small's.
RIGHT_ONLY_IN_STANDARD = 15
RIGHT_ONLY_IN_COT = 3
SECONDS_IN_LOOPS = 1418
SECONDS_IN_CHAINS = 1899
COT_TIME_OVER_STANDARD = {"small": 8.6, "large": 3.6}


def replication(study: Study) -> Table:
    """Tabulate our figures beside those of the 2022 study of GPT-2 that we replicate.

    The experiment named `timing` gets rows on generation time. Any other experiment gets rows on
    accuracy and on what the chains of thought contain.
    """
    if study.name == "timing":
        rows = [*_time_ratio_rows(study), *_loop_time_rows(study)]
    else:
        rows = [*_accuracy_test_rows(study), *_count_rows(study), *_unmeasured_rows(study)]
    return Table("replication", "Beside the original", COLUMNS, rows)


def verdict(ours: Estimate, original_count: int, original_total: int) -> str:
    """Judge whether our estimate of a share replicates the original study's count.

    It does if the original share lies in our confidence interval. It contradicts the original if
    the two intervals do not overlap. The 1e-9 allows for rounding at an interval's end.
    """
    original = proportion([1] * original_count + [0] * (original_total - original_count))
    if ours.low - 1e-9 <= original.value <= ours.high + 1e-9:
        return "replicated"
    if ours.high < original.low or original.high < ours.low:
        return "contradicted"
    return "inconclusive"


def _gpt2_run(study: Study, size: str, condition: str) -> Arm:
    """Return the scored run of one size of GPT-2 under one condition, or exit if there is none."""
    arm = study.arm(f"openai-community/{MODELS[size]}", condition)
    if arm is None:
        raise SystemExit(f"GPT-2 {size} has no run of {condition}. Run `make {study.name}` first.")
    return arm


def _count_rows(study: Study) -> Iterator[TableRow]:
    """Yield a row for each count that the original study reports, with ours beside it."""
    for count in ORIGINAL_COUNTS:
        for size, (original_count, original_total) in count.by_size.items():
            if ours := _our_share(study, count, size):
                yield [
                    count.label,
                    size,
                    f"{original_count}/{original_total}",
                    f"{ours.count:.0f}/{ours.denominator:.0f}",
                    format_with_interval(ours),
                    verdict(ours, original_count, original_total),
                ]


def _our_share(study: Study, figure: OriginalCount, size: str) -> Estimate | None:
    """Estimate from our runs a share that the original study reports, or None without data.

    An example is the share of GPT-2's equations that are true. Each reply has tallies, such as its
    true equations and all its equations. `figure` names the tally to sum as the numerator, and the
    tally to sum as the denominator. If it names no denominator, each problem counts as 1. `size` is
    one size of GPT-2, or `ALL_SIZES`.
    """
    sizes = list(MODELS) if size == ALL_SIZES else [size]
    pairs = []  # each problem's numerator and denominator
    for model_size in sizes:
        for result in _gpt2_run(study, model_size, figure.condition).results:
            tallies = result.row.tallies["original"]  # counted by the original study's rules
            numerator = tallies.get(figure.numerator) or 0
            denominator = (tallies.get(figure.denominator) or 0) if figure.denominator else 1
            pairs.append((numerator, denominator))

    if any(denominator > 1 for _, denominator in pairs):
        # One chain's equations are not independent, so they need a ratio's wider interval.
        return ratio(pairs)
    outcomes = [numerator for numerator, denominator in pairs if denominator]  # each 0 or 1
    return proportion(outcomes) if outcomes else None


def _accuracy_test_rows(study: Study) -> Iterator[TableRow]:
    """Yield a row for each size of GPT-2, with a paired test of cot against standard prompts.

    Each row says whether we replicate the original study. That study found that a chain of thought
    (cot) lowers the accuracy of GPT-2 small, and found no significant difference for the other
    sizes.
    """
    # The original's test for GPT-2 small is rebuilt from the counts that it published.
    ties = PROBLEMS - RIGHT_ONLY_IN_STANDARD - RIGHT_ONLY_IN_COT
    original_differences = [-1] * RIGHT_ONLY_IN_STANDARD + [1] * RIGHT_ONLY_IN_COT + [0] * ties
    original_small = Differences(original_differences).summary()
    for size in MODELS:
        cot = _gpt2_run(study, size, "cot").values("accuracy")
        standard = _gpt2_run(study, size, "standard").values("accuracy")
        ours = Differences(list(subtract(cot, standard).values())).summary()
        if size == "small":
            original_cell = _discordant_counts(original_small)
            outcome = _verdict_on_loss(ours, original_small)
        else:
            original_cell = "not significant"
            outcome = "replicated" if ours.low <= 0 <= ours.high else "contradicted"
        yield [
            "Right only in standard : only in cot",
            size,
            original_cell,
            _discordant_counts(ours),
            format_with_interval(Estimate(ours.difference, ours.low, ours.high), sign="+"),
            outcome,
        ]


def _discordant_counts(test: Paired) -> str:
    return f"{test.only_control}:{test.only_condition}, p = {format_p_value(test.p)}"


def _verdict_on_loss(ours: Paired, original: Paired) -> str:
    """Judge the original study's finding that a chain of thought loses accuracy.

    It is replicated if our interval is all below zero, and contradicted if it is all above theirs.
    """
    if ours.high < 0:
        return "replicated"
    return "contradicted" if ours.low > original.high else "inconclusive"


def _unmeasured_rows(study: Study) -> Iterator[TableRow]:
    """Yield table rows, for each size of GPT-2, on two figures that the original study lacks.

    The first is how many answers would be right by chance, found by shuffling the model's answers
    among the problems. The second is the accuracy after a calculator corrects the arithmetic in
    each chain of thought. The last cell, the verdict, stays empty.
    """
    for size in MODELS:
        chance_counts = []
        for condition in ("standard", "cot"):
            run = _gpt2_run(study, size, condition)
            chance_rate = run.estimates["chance", "shuffled"].value
            chance_counts.append(f"{chance_rate * len(run.results):.1f}")
        label = "Correct by chance, standard ; cot"
        yield [label, size, "not measured", " ; ".join(chance_counts), "", ""]
    for size in MODELS:
        ours = _gpt2_run(study, size, "cot").estimates["measures", "calculator_accuracy"]
        label = "Correct, cot with calculator"
        yield [
            label,
            size,
            "not run",
            f"{ours.count:.0f}/{ours.denominator}",
            format_with_interval(ours),
            "",
        ]


def _time_ratio_rows(study: Study) -> Iterator[TableRow]:
    """Yield how many times longer cot takes than standard, in the original study and in ours."""
    for size, original_ratio in COT_TIME_OVER_STANDARD.items():
        cot_seconds = map(_seconds, _gpt2_run(study, size, "cot").results)
        standard_seconds = map(_seconds, _gpt2_run(study, size, "standard").results)
        ours = _ratio_of_times(list(zip(cot_seconds, standard_seconds, strict=True)))
        our_cells = _time_cells(ours, original_ratio, number_format="{:.1f}x")
        yield ["Time, cot over standard", size, f"{original_ratio}x", *our_cells]


def _loop_time_rows(study: Study) -> Iterator[TableRow]:
    """Yield two table rows on the share of GPT-2 small's time that is spent repeating itself.

    The original study reports time in loops without defining it. One row counts only the repeated
    tokens. The other counts the whole time of each chain that reached the token limit.
    """
    results = _gpt2_run(study, size="small", condition="cot").results
    total_seconds = [_seconds(result) for result in results]
    seconds_by_definition = {
        "looping tokens": [result.reading.cost["loop_seconds"] for result in results],
        "chains that hit the limit": [
            _seconds(result) if result.reading.values["cut_off"] else 0.0 for result in results
        ],
    }
    original_cell = f"{SECONDS_IN_LOOPS} s/{SECONDS_IN_CHAINS} s"
    for definition, loop_seconds in seconds_by_definition.items():
        ours = _ratio_of_times(list(zip(loop_seconds, total_seconds, strict=True)))
        our_cells = _time_cells(ours, SECONDS_IN_LOOPS / SECONDS_IN_CHAINS, number_format="{:.0%}")
        yield [f"Time in loops, read as {definition}", "small", original_cell, *our_cells]


def _time_cells(ours: Estimate, original: float, number_format: str) -> list[str]:
    """Write three table cells on our ratio of two times, and compare it with the original's.

    An example is ["860 s/100 s", "8.6x (8.1x to 9.0x)", "replicated"]. The original study gives no
    interval for its ratio, so the verdict depends only on whether our interval contains it.
    """
    value, low, high = map(number_format.format, (ours.value, ours.low, ours.high))
    outcome = "replicated" if ours.low <= original <= ours.high else "contradicted"
    numerator_seconds = ours.count
    seconds_cell = f"{numerator_seconds:.0f} s/{ours.denominator:.0f} s"
    return [seconds_cell, f"{value} ({low} to {high})", outcome]


def _seconds(result: Result) -> float:
    return seconds_in(result.reading.cost)


def _ratio_of_times(pairs: list[tuple[float, float]]) -> Estimate:
    """Estimate a ratio of summed times from each problem's numerator and denominator.

    A time has no upper bound, so the interval is a bootstrap over problems, and approximate.
    """
    # Sorting keeps the seeded bootstrap from depending on the order of the problems.
    numerators, denominators = np.array(sorted(pairs)).T
    low, high = stats.bootstrap(
        (numerators, denominators),
        lambda above, below, axis: above.sum(axis) / below.sum(axis),
        paired=True,
        method="percentile",
        n_resamples=2000,
        rng=np.random.default_rng(0),
    ).confidence_interval
    numerator = numerators.sum()
    denominator = denominators.sum()
    return Estimate(numerator / denominator, low, high, numerator, denominator)
