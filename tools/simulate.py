"""Simulates how often the verdicts are wrong, for a table of docs/statistics.md.

Run it as `python -m tools.simulate [TRIALS]`. A figure that is a sum over few outcomes is exact.
*Discordance* is the share of problems on which one run is right and the other is wrong.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

from cotstudy.stats.bounds import ALPHA, sample_size_to_see_run_ons
from cotstudy.stats.estimates import ratio
from cotstudy.stats.paired import AmountDifferences, Differences, outcomes
from cotstudy.stats.power import detectable, problems_needed, smallest_difference

SIZES = (20, 60, 500)  # problems in a study
NO_DIFFERENCE = 0
ONE_TEST = 1  # the size of a family that needs no adjustment for multiple testing
MARGIN = 0.05
TRIALS = 1000
TRUE_DIFFERENCES = (0, MARGIN)
DISCORDANCES = (0.06, 0.5)
NEGLIGIBLE_PROBABILITY = 1e-6


class SimulatedTest(NamedTuple):
    """One paired test's data, and the true difference from which they were drawn."""

    differences: Differences
    true_difference: float


Rng = np.random.Generator
DrawTest = Callable[[Rng, int, float], SimulatedTest]  # takes a size and a true difference
DrawFamily = Callable[[Rng, int], list[SimulatedTest]]  # tests that are Holm-adjusted together


@lru_cache(maxsize=20_000)
def yes_no_differences(gains: int, losses: int, size: int, alpha_share: float = 1) -> Differences:
    """Return the paired differences of `size` problems, of which so many were gained and lost."""
    values = np.repeat([1, -1, 0], [gains, losses, size - gains - losses])
    return Differences(values, alpha_share=alpha_share)


def draw_yes_no(rng: Rng, size: int, discordance: float, true_difference: float) -> SimulatedTest:
    """Draw a test of a yes-no measure, on `size` problems.

    `discordance` is the share of problems on which the two runs disagree. It is raised if it is
    too small to give the true difference between their means.
    """
    discordance = max(discordance, abs(true_difference))
    gain_rate = (discordance + true_difference) / 2
    loss_rate = (discordance - true_difference) / 2
    gains, losses, _ = rng.multinomial(size, [gain_rate, loss_rate, 1 - discordance])
    return SimulatedTest(yes_no_differences(gains, losses, size), true_difference)


def yes_no_with_discordance(discordance: float) -> DrawTest:
    return lambda rng, size, true_difference: draw_yes_no(rng, size, discordance, true_difference)


def draw_shares(rng: Rng, size: int, true_difference: float) -> SimulatedTest:
    """Simulate a score between 0 and 1 on `size` problems, for a condition and its control.

    The scores are skewed, and a higher mean also spreads them more widely.
    """
    control_mean = 0.2
    condition_mean = control_mean + true_difference
    concentration = 4  # of the beta distributions; a low one spreads the values widely
    control = rng.beta(concentration * control_mean, concentration * (1 - control_mean), size)
    condition = rng.beta(concentration * condition_mean, concentration * (1 - condition_mean), size)
    return SimulatedTest(Differences(condition - control), true_difference)


def draw_signed(rng: Rng, size: int, true_difference: float) -> SimulatedTest:
    """Draw a test of a measure between -1 and 1, which is mostly near zero but has long tails."""
    control, condition = rng.laplace(0, 0.08, (2, size)).clip(-0.7, 0.7)
    return SimulatedTest(Differences(condition + true_difference - control, 2), true_difference)


def draw_rare_jumps(rng: Rng, size: int, usual_change: float) -> SimulatedTest:
    """Simulate how a score between 0 and 1 differs between two runs, on each of `size` problems.

    The difference is close to `usual_change` on most problems, but is 1 on one in twenty.
    """
    small_changes = usual_change + rng.normal(0, 0.01, size)
    changes = np.where(rng.random(size) < 0.05, 1, small_changes)
    return SimulatedTest(Differences(changes), true_difference=0.05 + 0.95 * usual_change)


def draw_skewed_gain(rng: Rng, size: int) -> SimulatedTest:
    """Simulate each problem's probability of an answer, before and after a chain of thought.

    The probability is small before the chain, and 0 or 1 after it. A probability of 0.03 becomes 1
    in 3% of cases, so the differences are very skewed but their true mean is zero.
    """
    before = rng.beta(2, 60, size)
    after = rng.random(size) < before
    return SimulatedTest(Differences(after - before), true_difference=0)


def draw_lengths(rng: Rng, size: int, true_difference: float) -> SimulatedTest:
    """Simulate long-tailed token counts on `size` problems, for a condition and its control.

    `true_difference` is relative: with 0.1, the condition uses 10% more tokens on average.
    """
    log_mean_by_problem = 5 + rng.normal(0, 0.5, size)
    control, condition = rng.lognormal(log_mean_by_problem, 0.7, (2, size))
    differences = AmountDifferences(condition * (1 + true_difference), control)
    return SimulatedTest(differences, true_difference)


def draw_run_ons(rng: Rng, size: int) -> SimulatedTest:
    """Simulate the token counts of two runs with the same mean, where one has rare, long replies.

    The control's replies have about 100 tokens. The condition's replies usually have about 50, but
    one in twenty runs on to 1,000.
    """
    control = rng.normal(100, 10, size)
    is_very_long = rng.random(size) < 0.05
    usual_mean = 50 / 0.95  # So the mean of all is 0.05 * 1000 + 0.95 * usual_mean = 100.
    condition = np.where(is_very_long, 1000, rng.normal(usual_mean, 10, size))
    return SimulatedTest(AmountDifferences(condition, control), true_difference=0)


def _draw_grades(rng: Rng, size: int, accuracies: list[list[float]]) -> np.ndarray:
    """Draw 1 or 0 for each model, condition and problem. An easy problem is easy for all runs."""
    shared_difficulty = rng.normal(size=size)
    luck = rng.normal(size=(*np.shape(accuracies), size))
    # The scaled sum is standard normal, so its quantile is uniform, and each accuracy holds.
    quantiles = stats.norm.cdf((shared_difficulty + luck) / np.sqrt(2))
    return (quantiles < np.array(accuracies)[..., None]).astype(int)


def draw_model_tests(rng: Rng, size: int, true_difference: float) -> list[SimulatedTest]:
    """Draw four paired tests of accuracy: two models against a baseline, under two conditions.

    Both models are better than the baseline by `true_difference`.
    """
    baseline_accuracies = [0.05, 0.3]
    other_accuracies = [accuracy + true_difference for accuracy in baseline_accuracies]
    accuracies = [baseline_accuracies, other_accuracies, other_accuracies]
    baseline_grades, *other_models = _draw_grades(rng, size, accuracies)
    tests = []
    for model in other_models:
        for changes in model - baseline_grades:  # For one condition, -1, 0 or 1 on each problem.
            differences = yes_no_differences((changes > 0).sum(), (changes < 0).sum(), size)
            tests.append(SimulatedTest(differences, true_difference))
    return tests


def draw_gain_tests(rng: Rng, size: int, true_difference: float) -> list[SimulatedTest]:
    """Simulate three models, and compare how much accuracy each gains from a condition.

    Return two paired tests: the second model's gain against the first model's, and the third's
    against the first's. Both truly gain `true_difference` more than the first model.
    """
    # Each model has an accuracy under the control, and one under the condition.
    accuracies = [[0.02, 0.22], [0.3, 0.5 + true_difference], [0.7, 0.9 + true_difference]]
    grades = _draw_grades(rng, size, accuracies)
    control_grades, condition_grades = grades.swapaxes(0, 1)
    first_gains, *other_gains = condition_grades - control_grades
    largest_difference = 2  # A problem's gain is -1, 0 or 1.
    return [
        SimulatedTest(Differences(gains - first_gains, largest_difference), true_difference)
        for gains in other_gains
    ]


def _yes_no_family(discordance: float, true_differences: Iterable[float]) -> DrawFamily:
    return lambda rng, size: [
        draw_yes_no(rng, size, discordance, difference) for difference in true_differences
    ]


def _family_of_one(draw_test: Callable[..., SimulatedTest], *settings: float) -> DrawFamily:
    return lambda rng, size: [draw_test(rng, size, *settings)]


# Each row of the table reports the worst of its scenarios.
FAMILIES: dict[str, list[DrawFamily]] = {
    "Six yes-no tests": [
        *(
            _yes_no_family(discordance, [difference] * 6)
            for discordance, difference in product(DISCORDANCES, TRUE_DIFFERENCES)
        ),
        _yes_no_family(0.15, TRUE_DIFFERENCES * 3),
    ],
    "Models and their gains": [
        partial(draw_family, true_difference=difference)
        for draw_family in (draw_model_tests, draw_gain_tests)
        for difference in TRUE_DIFFERENCES
    ],
    "A share or a signed measure": [
        _family_of_one(draw_test, difference)
        for draw_test in (draw_shares, draw_signed)
        for difference in TRUE_DIFFERENCES
    ],
    "A share with rare jumps": [
        _family_of_one(draw_rare_jumps, 0),
        _family_of_one(draw_rare_jumps, -1 / 19),  # The small losses cancel the jumps.
        _family_of_one(draw_skewed_gain),
    ],
    "Tokens": [_family_of_one(draw_lengths, difference) for difference in TRUE_DIFFERENCES],
    "Tokens with rare run-ons": [_family_of_one(draw_run_ons)],
}


class EquationScenario(NamedTuple):
    """How a model's chains write equations, for the interval of the share that is true."""

    true_rate: float
    correlation: float  # between the equations of one chain, from 0 to 1
    mean_per_chain: float


EQUATION_SCENARIOS = (
    EquationScenario(0.1, 0.3, 2),
    EquationScenario(0.5, 0.3, 2),
    EquationScenario(0.95, 0.6, 5),
    EquationScenario(0.03, 0.3, 0.5),
)


def is_false_claim(outcome: str, true_difference: float) -> bool:
    """Tell whether a test's outcome claims something untrue. "undecided" claims nothing."""
    true_difference = round(true_difference, 9)  # Float error must not move it off 0 or the margin.
    is_true_by_claim = {
        "higher": true_difference > 0,
        "lower": true_difference < 0,
        "within margin": abs(true_difference) < MARGIN,
    }
    return not is_true_by_claim.get(outcome, True)


def _outcome_alone(differences: Differences) -> str:
    (outcome,) = outcomes([differences], MARGIN)
    return outcome


def false_claim_rate(draw_family: DrawFamily, size: int, trials: int) -> float:
    """Return the share of simulated studies that make at least one false claim.

    `draw_family` draws one study's tests, each with its true difference. The tests are judged
    together, with a correction for their number.
    """
    rng = np.random.default_rng(size)
    wrong_studies = 0
    for _ in range(trials):
        family, true_differences = zip(*draw_family(rng, size), strict=True)
        wrong_studies += any(map(is_false_claim, outcomes(family, MARGIN), true_differences))
    return wrong_studies / trials


def _possible_results(
    size: int, discordance: float, true_difference: float
) -> Iterator[tuple[Differences, float]]:
    """Yield every result of a yes-no test with its probability, except the vanishingly rare.

    `discordance` is the chance that the two runs disagree on a problem, by a gain or by a loss.
    """
    discordance = max(discordance, true_difference)
    gain_if_discordant = (1 + true_difference / discordance) / 2
    counts = np.arange(size + 1)
    # Rows count the discordant problems, and columns the gains among them.
    discordant_probabilities = stats.binom.pmf(counts, size, discordance)[:, None]
    gain_probabilities = stats.binom.pmf(counts, counts[:, None], gain_if_discordant)
    probabilities = discordant_probabilities * gain_probabilities
    for discordant, gains in np.argwhere(probabilities > NEGLIGIBLE_PROBABILITY):
        yield yes_no_differences(gains, discordant - gains, size), probabilities[discordant, gains]


def exact_false_claim_rate(size: int, discordance: float, true_difference: float) -> float:
    """Return the probability that one paired test of right-or-wrong grades makes a false claim.

    `discordance` is the share of the `size` problems on which the two runs disagree.
    """
    return sum(
        probability
        for differences, probability in _possible_results(size, discordance, true_difference)
        if is_false_claim(_outcome_alone(differences), true_difference)
    )


def exact_power(size: int, tests: int, discordance: float) -> float:
    """Return the probability of detecting the smallest difference that we call detectable.

    Two runs are graded right or wrong on `size` problems, and `discordance` is the share on which
    they disagree. The significance level is divided among `tests` tests.
    """
    stated_difference = smallest_difference(size, tests, discordance)
    assert stated_difference, "too few problems for any difference"
    return sum(
        probability
        for differences, probability in _possible_results(size, discordance, stated_difference)
        if differences.p < ALPHA / tests
    )


def stated_power(draw_test: DrawTest, size: int, trials: int) -> float:
    """Return how often a second study detects the difference that a first one calls detectable."""
    rng = np.random.default_rng(size)
    detections = 0
    for _ in range(trials):
        first_study = draw_test(rng, size, NO_DIFFERENCE)
        stated_difference = detectable(first_study.differences, ONE_TEST)
        assert stated_difference, "too few problems for any difference"
        second_study = draw_test(rng, size, stated_difference)
        detections += _outcome_alone(second_study.differences) == "higher"
    return detections / trials


def decision_rate(draw_test: DrawTest, size: int, trials: int) -> float:
    """Check our advice on how many problems an undecided study needs: return how often it works.

    Each undecided study is followed by a larger one of the advised size, which should reach a
    verdict. The larger study is resampled from the first, as the advice assumes that the first is
    typical. Return NaN if no study is undecided.
    """
    rng = np.random.default_rng(size)
    decisions = []
    for _ in range(trials):
        first_study = draw_test(rng, size, MARGIN / 2).differences
        if _outcome_alone(first_study) == "undecided":
            advised_size = problems_needed(first_study, ONE_TEST, MARGIN)
            larger_study = Differences(rng.choice(first_study.values, advised_size))
            decisions.append(_outcome_alone(larger_study) != "undecided")
    return float(np.mean(decisions)) if decisions else np.nan


def coverage(scenario: EquationScenario, size: int, trials: int) -> float:
    """Return how often the confidence interval for the share of true equations holds the truth.

    Each of `size` chains has a random number of equations, and its own chance of getting one
    right, so that the equations of one chain are correlated.
    """
    rng = np.random.default_rng(size)
    rate = scenario.true_rate
    concentration = 1 / scenario.correlation - 1  # of the beta distribution of the chains' rates
    is_covered = []
    for _ in range(trials):
        # NumPy's geometric distribution starts at 1, but a chain may have no equation.
        equation_counts = rng.geometric(1 / (scenario.mean_per_chain + 1), size) - 1
        chain_rates = rng.beta(rate * concentration, (1 - rate) * concentration, size)
        true_counts = rng.binomial(equation_counts, chain_rates)
        if estimate := ratio(list(zip(true_counts, equation_counts, strict=True))):
            is_covered.append(estimate.low <= rate <= estimate.high)
    return float(np.mean(is_covered))


def markdown_table(headings: list[str], rows: Mapping[str, Iterable[float]]) -> str:
    """Write a table of labelled rows. A figure up to 1 is a share, and a larger one a count."""
    lines = [headings, ["---"] * len(headings)]
    for label, figures in rows.items():
        cells = [f"{figure:.0f}" if figure > 1 else f"{figure:.1%}" for figure in figures]
        lines.append([label, *cells])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def worst_cases(size: int, trials: int) -> dict[str, float]:
    """Return the worst result of each check of our statistics, by the label of its table row.

    Each check simulates several scenarios with `size` problems. The worst result is the highest
    rate of false claims, or the lowest coverage or power. The last two rows check our report's
    advice on the smallest detectable difference, and on how many problems a study needs.
    """
    column = {}
    column["False claim: one yes-no test (exact)"] = max(
        exact_false_claim_rate(size, discordance, difference)
        for discordance, difference in product(DISCORDANCES, TRUE_DIFFERENCES)
    )
    for label, families in FAMILIES.items():
        column[label] = max(false_claim_rate(family, size, trials) for family in families)

    fewer_trials = trials // 4  # The remaining rows are slow, and need less precision.
    column["A rate's interval contains the true rate"] = min(
        coverage(scenario, size, fewer_trials) for scenario in EQUATION_SCENARIOS
    )
    draws = [*map(yes_no_with_discordance, DISCORDANCES), draw_shares]
    column["The difference called detectable is detected"] = min(
        stated_power(draw_test, size, fewer_trials) for draw_test in [*draws, draw_signed]
    )
    column["The advised number of problems gives a verdict"] = min(
        decision_rate(draw_test, size, fewer_trials) for draw_test in draws
    )
    return column


def main(trials: int = TRIALS) -> None:
    """Print the table of worst cases, and then the error rate when a few replies are very long."""
    columns = [worst_cases(size, trials) for size in SIZES]
    headings = ["Worst case", *(f"{size} problems" for size in SIZES)]
    rows = {label: [column[label] for column in columns] for label in columns[0]}
    print(markdown_table(headings, rows))

    # A run-on is a rare, very long reply. A small sample may have missed one, so the test of token
    # counts makes an allowance for that. `size` is the number of problems at which the test drops
    # this allowance, and so is where false claims are likeliest.
    size = sample_size_to_see_run_ons(ALPHA)
    rate = false_claim_rate(_family_of_one(draw_run_ons), size, trials)
    print(f"Rare run-ons give {rate:.1%} at {size} problems, where their allowance ends.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
