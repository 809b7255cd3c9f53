"""What a sample can show. Each of a family's `tests` is held to the strictest of Holm's levels."""

import math
from functools import cache

import numpy as np
from scipy import optimize, special

from cotstudy.stats.bounds import ALPHA, weighted_sum_tail
from cotstudy.stats.paired import Differences

POWER = 0.8


def can_be_significant(problems: int, tests: float) -> bool:
    """Whether even a gain on every problem would count as a difference."""
    return 2 * 0.5**problems < ALPHA / tests


@cache
def smallest_difference(problems: int, tests: float, discordance: float = 0.5) -> float | None:
    """The true difference that McNemar's exact test finds four times in five, if any does.

    The two runs differ on a share `discordance` of the problems, or on as many as the difference
    needs. The default is the most for unrelated runs; real ones differ less, and so show more.
    """
    if not can_be_significant(problems, tests):
        return None

    def power(difference: float) -> float:
        share = max(discordance, difference)
        reach = 6 * math.sqrt(problems * share * (1 - share)) + 1  # beyond it, nothing is likely
        fewest, most = max(1, int(problems * share - reach)), int(problems * share + reach)
        differing = np.arange(fewest - 1, min(problems, most) + 1)
        chances, differing = np.diff(special.bdtr(differing, problems, share)), differing[1:]
        too_few = _most_gains_by_chance(differing, ALPHA / tests / 2)
        return special.bdtrc(too_few, differing, (1 + difference / share) / 2) @ chances

    return optimize.brentq(lambda difference: power(difference) - POWER, 1e-9, 1, xtol=1e-4)


def _most_gains_by_chance(differing: np.ndarray, level: float) -> np.ndarray:
    """Of so many problems that differ, the most gains that are not significant at this level."""
    guess = (differing / 2 - special.ndtri(level) * np.sqrt(differing) / 2).astype(int)
    gains = np.minimum(guess + 1, differing)  # the normal approximation, which is now too high
    while (is_high := (gains > 0) & (special.bdtrc(gains - 1, differing, 0.5) <= level)).any():
        gains = gains - is_high
    return gains


def detectable(differences: Differences, tests: float) -> float | None:
    """`smallest_difference`, if the runs differ as often and by as much as they did here.

    How much they differ is itself an estimate, so it is raised by its standard error.
    """
    tests /= differences.alpha_share
    sizes, problems = abs(differences.values), len(differences.values)
    typical = float(sizes @ sizes / sizes.sum()) if sizes.any() else 1.0
    share = min(1.0, float(sizes.mean()) / typical)
    share = min(1.0, share + math.sqrt(share * (1 - share) / problems))
    counted = smallest_difference(problems, tests, math.ceil(share * 1000) / 1000)
    if counted is None or differences.is_yes_no:
        return counted
    # Two standard errors here, since a share's spread also tends to grow with its mean.
    noise = (differences.values - differences.values.mean()) * (1 + 2 / math.sqrt(2 * problems))
    reach = max(differences.rise, differences.fall)

    def excess(seen: float) -> float:
        return weighted_sum_tail(np.append(-seen - noise, reach)) - ALPHA / tests / 2

    if excess(reach) > 0:
        return float(reach)
    least_seen = optimize.brentq(excess, 0, reach, xtol=1e-4)
    bad_luck = special.ndtri(POWER) * noise.std(ddof=1) / math.sqrt(problems)
    return min(reach, max(typical * counted, float(least_seen + bad_luck)))


def problems_needed(differences: Differences, tests: int, margin: float) -> int | None:
    """Roughly how many problems in all would give a verdict, if the true difference is as seen."""
    values, level = differences.values, ALPHA / tests / 2
    noise = -special.ndtri([level, 1 - POWER]).sum() * values.std()

    def to_clear(gap: float, unseen: float) -> float:
        """Solves gap = noise / sqrt(n) + unseen / n."""
        return ((noise + math.sqrt(noise**2 + 4 * unseen * gap)) / (2 * gap)) ** 2

    seen, margin, ways = abs(values.mean()), margin * differences.whole, []
    extreme = -math.log(level) * differences.reach  # how far the bound's one more value pulls
    if seen > 0:  # to show a difference
        all_one_way = -math.log2(level) * len(values) / np.count_nonzero(values)
        ways.append(max(to_clear(seen, 1 if differences.is_yes_no else extreme), all_one_way))
    if seen < margin:  # to show that it is within the margin
        ways.append(to_clear(margin - seen, extreme))
    if not ways:  # both runs are at zero throughout, and no share of zero is a margin
        return None
    needed = max(min(ways), len(values) + 1, differences.enough)
    step = 10 ** max(0, math.floor(math.log10(needed)) - 1)  # up to two significant digits
    return math.ceil(needed / step) * step
