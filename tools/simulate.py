"""How often the verdicts are wrong, by simulation: a table of docs/statistics.md.

`python -m tools.simulate [TRIALS]`. Where a figure is a sum over few outcomes, it is exact.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from itertools import product

import numpy as np
from scipy import stats

from cotstudy.stats.bounds import ALPHA, enough_for_run_ons
from cotstudy.stats.estimates import ratio
from cotstudy.stats.paired import AmountDifferences, Differences, outcomes
from cotstudy.stats.power import detectable, problems_needed, smallest_difference

SIZES, MARGIN, TRIALS = (20, 60, 500), 0.05, 1000
Rng = np.random.Generator
Test = tuple[Differences, float]  # with its true difference
Draw = Callable[[Rng, int, float], Test]  # of a size, with a true difference
Family = Callable[[Rng, int], list[Test]]


@lru_cache(maxsize=20_000)
def counted(gains: int, losses: int, size: int, alpha_share: float = 1) -> Differences:
    values = np.repeat([1, -1, 0], [gains, losses, size - gains - losses])
    return Differences(values, alpha_share=alpha_share)


def yes_no(rng: Rng, size: int, discordance: float, true: float) -> Test:
    share = max(discordance, abs(true))
    gains, losses, _ = rng.multinomial(size, [(share + true) / 2, (share - true) / 2, 1 - share])
    return counted(gains, losses, size), true


def discordant(share: float) -> Draw:
    return lambda rng, size, true: yes_no(rng, size, share, true)


def shares(rng: Rng, size: int, true: float) -> Test:
    """Skewed, and varying more as they grow."""
    first, second = (rng.beta(4 * mean, 4 * (1 - mean), size) for mean in (0.2, 0.2 + true))
    return Differences(second - first), true


def signed(rng: Rng, size: int, true: float) -> Test:
    """Mostly near zero, with long tails."""
    first, second = rng.laplace(0, 0.08, (2, size)).clip(-0.7, 0.7)
    return Differences(second + true - first, 2), true


def rare_jumps(rng: Rng, size: int, usual: float) -> Test:
    """A share that moves a little on most problems, and by 1 on one in twenty."""
    small = usual + rng.normal(0, 0.01, size)
    return Differences(np.where(rng.random(size) < 0.05, 1, small)), 0.05 + 0.95 * usual


def skewed_gain(rng: Rng, size: int) -> Test:
    """A probability that is small before the chain, and after it all or nothing."""
    before = rng.beta(2, 60, size)
    return Differences((rng.random(size) < before) - before), 0


def lengths(rng: Rng, size: int, true: float) -> Test:
    """Counts of tokens, with a long tail. Their true difference is a share of the control's."""
    first, second = rng.lognormal(5 + rng.normal(0, 0.5, size), 0.7, (2, size))
    return AmountDifferences(second * (1 + true), first), true


def run_ons(rng: Rng, size: int) -> Test:
    """Most replies are shorter than the control's 100 tokens, and one in twenty runs to 1,000."""
    first = rng.normal(100, 10, size)
    second = np.where(rng.random(size) < 0.05, 1000, rng.normal(50 / 0.95, 10, size))
    return AmountDifferences(second, first), 0


def _answers(rng: Rng, size: int, rates: list[list[float]]) -> np.ndarray:
    """Right or wrong, by model, condition and problem. An easy problem is easy for all."""
    ease = (rng.normal(size=size) + rng.normal(size=(*np.shape(rates), size))) / np.sqrt(2)
    return (stats.norm.cdf(ease) < np.array(rates)[..., None]).astype(int)


def models(rng: Rng, size: int, true: float) -> list[Test]:
    first, *others = _answers(rng, size, [[0.05, 0.3], *[[0.05 + true, 0.3 + true]] * 2])
    pairs = (each for other in others for each in other - first)
    return [(counted((d > 0).sum(), (d < 0).sum(), size), true) for d in pairs]


def gains(rng: Rng, size: int, true: float) -> list[Test]:
    answers = _answers(rng, size, [[0.02, 0.22], [0.3, 0.5 + true], [0.7, 0.9 + true]])
    first, *others = answers[:, 1] - answers[:, 0]
    return [(Differences(other - first, 2), true) for other in others]


def _several(discordance: float, *truths: float) -> Family:
    return lambda rng, size: [yes_no(rng, size, discordance, true) for true in truths]


def _alone(draw: Callable[..., Test], *settings: float) -> Family:
    return lambda rng, size: [draw(rng, size, *settings)]


TRUTHS, DISCORDANCES = (0, MARGIN), (0.06, 0.5)
FAMILIES: dict[str, list[Family]] = {
    "Six yes-no tests": [
        *(_several(share, *[true] * 6) for share, true in product(DISCORDANCES, TRUTHS)),
        _several(0.15, *TRUTHS * 3),
    ],
    "Models and their gains": [
        partial(draw, true=true) for draw, true in product((models, gains), TRUTHS)
    ],
    "A share or a signed measure": [
        _alone(draw, true) for draw, true in product((shares, signed), TRUTHS)
    ],
    "A share with rare jumps": [
        _alone(rare_jumps, 0),
        _alone(rare_jumps, -1 / 19),
        _alone(skewed_gain),
    ],
    "Tokens": [_alone(lengths, true) for true in TRUTHS],
    "Tokens with rare run-ons": [_alone(run_ons)],
}
# The true rate, how alike a chain's equations are (0 to 1), and the mean number in a chain.
RATES = (0.1, 0.3, 2), (0.5, 0.3, 2), (0.95, 0.6, 5), (0.03, 0.3, 0.5)


def is_false(outcome: str, true: float) -> bool:
    true = round(true, 9)
    claims = {"higher": true > 0, "lower": true < 0, "within margin": abs(true) < MARGIN}
    return not claims.get(outcome, True)


def false_claims(family: Family, size: int, trials: int) -> float:
    """The share of studies with at least one."""
    rng, wrong = np.random.default_rng(size), 0
    for _ in range(trials):
        tests, truths = zip(*family(rng, size), strict=True)
        wrong += any(map(is_false, outcomes(tests, MARGIN), truths))
    return wrong / trials


def _likely(size: int, discordance: float, true: float) -> Iterator[tuple[Differences, float]]:
    """Every outcome of a yes-no test with its probability, but for the vanishingly rare."""
    share, counts = max(discordance, true), np.arange(size + 1)
    chances = stats.binom.pmf(counts, size, share)[:, None] * stats.binom.pmf(
        counts, counts[:, None], (1 + true / share) / 2
    )
    for differing, up in zip(*np.nonzero(chances > 1e-6), strict=True):
        yield counted(up, differing - up, size), chances[differing, up]


def exact_false_claims(size: int, discordance: float, true: float) -> float:
    possible = _likely(size, discordance, true)
    return sum(p for each, p in possible if is_false(outcomes([each], MARGIN)[0], true))


def exact_power(size: int, tests: int, discordance: float) -> float:
    """How often the difference that is stated for this discordance is found."""
    stated = smallest_difference(size, tests, discordance)
    assert stated, "too few problems for any difference"
    return sum(p for each, p in _likely(size, discordance, stated) if each.p < ALPHA / tests)


def stated_power(draw: Draw, size: int, trials: int) -> float:
    """A first study states a difference. How often does a second find it, if it is true?"""
    rng, found = np.random.default_rng(size), 0
    for _ in range(trials):
        stated = detectable(draw(rng, size, 0)[0], 1)
        assert stated, "too few problems for any difference"
        found += outcomes([draw(rng, size, stated)[0]], MARGIN) == ["higher"]
    return found / trials


def decided(draw: Draw, size: int, trials: int) -> float:
    """How often an undecided study is decided by the problems it asks for, if it saw the truth."""
    rng, results = np.random.default_rng(size), []
    for _ in range(trials):
        first, _ = draw(rng, size, MARGIN / 2)
        if outcomes([first], MARGIN) == ["undecided"]:
            second = Differences(rng.choice(first.values, problems_needed(first, 1, MARGIN)))
            results.append(outcomes([second], MARGIN) != ["undecided"])
    return float(np.mean(results or np.nan))


def coverage(rate: float, alike: float, length: float, size: int, trials: int) -> float:
    """How often the interval of a rate over equations holds the true rate."""
    rng, held, weight = np.random.default_rng(size), [], 1 / alike - 1
    for _ in range(trials):
        written = rng.geometric(1 / (length + 1), size) - 1
        true = rng.binomial(written, rng.beta(rate * weight, (1 - rate) * weight, size))
        if found := ratio(list(zip(true, written, strict=True))):
            held.append(found.low <= rate <= found.high)
    return float(np.mean(held))


def markdown(heads: list[str], rows: Mapping[str, Iterable[float]]) -> str:
    def cell(figure: float) -> str:
        return f"{figure:.0f}" if figure > 1 else f"{figure:.1%}"

    lines = [heads, ["---"] * len(heads), *([name, *map(cell, rows[name])] for name in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def worst_cases(size: int, trials: int) -> Iterator[tuple[str, float]]:
    exact = (exact_false_claims(size, *each) for each in product(DISCORDANCES, TRUTHS))
    yield "False claim: one yes-no test (exact)", max(exact)
    for name, families in FAMILIES.items():
        yield name, max(false_claims(family, size, trials) for family in families)
    trials //= 4  # these are slow, and need less precision
    held = (coverage(rate, alike, length, size, trials) for rate, alike, length in RATES)
    yield "A rate's interval holds it", min(held)
    draws = [*map(discordant, DISCORDANCES), shares]
    found = (stated_power(draw, size, trials) for draw in [*draws, signed])
    yield "The stated difference is found", min(found)
    yield "The stated problems decide", min(decided(draw, size, trials) for draw in draws)


def main(trials: int = TRIALS) -> None:
    columns = [dict(worst_cases(size, trials)) for size in SIZES]
    heads = ["Worst case", *(f"{size} problems" for size in SIZES)]
    print(markdown(heads, {name: [each[name] for each in columns] for name in columns[0]}))
    fewest = enough_for_run_ons(ALPHA)
    run_on = false_claims(_alone(run_ons), fewest, trials)
    print(f"Rare run-ons give {run_on:.1%} at {fewest} problems, where their allowance ends.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
