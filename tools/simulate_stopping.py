"""Whole studies that may stop early, and that name their cheapest condition.

`python -m tools.simulate_stopping [TRIALS]` prints these tables of docs/statistics.md.
"""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cotstudy.stats.paired import Differences, near_the_best, near_the_best_p, outcomes
from cotstudy.stats.stopping import BLOCK, alpha_share, next_sizes
from tools.simulate import MARGIN, TRIALS, counted, is_false, markdown

TOTAL = 500


@dataclass(frozen=True)
class Scenario:
    """The conditions' true gains over the control, the cheapest first. The control costs most."""

    gains: Sequence[float]
    noise: float = 0.1  # the share of problems on which two equally good runs differ
    is_nested: bool = False  # each loses the problems that a better one does, as budgets do

    @property
    def truth(self) -> dict[str, float]:
        return {str(place): gain for place, gain in enumerate(self.gains)} | {"control": 0}

    def studies(self, trials: int) -> Iterator["Study"]:
        rng, gains = np.random.default_rng(0), np.array(self.gains)[:, None]
        lost, won = self.noise / 2 - gains.clip(max=0), self.noise / 2 + gains.clip(min=0)
        for _ in range(trials):
            control = rng.random(TOTAL) < 0.5
            luck = rng.random((1 if self.is_nested else len(gains), TOTAL))
            answers = control ^ (luck < 2 * np.where(control, lost, won))
            yield Study(self.truth, np.vstack([answers, control]).astype(int))


class Study:
    """The `Evidence` that `run --until-decided` stops on, without a model."""

    control, margin = "control", MARGIN

    def __init__(self, truth: dict[str, float], answers: np.ndarray) -> None:
        self.truth, self.answers = truth, dict(zip(truth, answers, strict=True))
        self.conditions = [*truth][:-1]
        self.sizes, self.may_stop = dict.fromkeys(truth, TOTAL), False

    def until_decided(self) -> "Study":
        self.sizes, self.may_stop = dict.fromkeys(self.truth, 0), True
        while wanted := next_sizes(self.sizes, TOTAL, self):
            self.sizes |= wanted
        return self

    def differences(self, name: str, other: str = control, among: float = 1) -> Differences:
        size = min(self.sizes[name], self.sizes[other])
        gaps = self.answers[name][:size] - self.answers[other][:size]
        share = alpha_share(size, TOTAL) if self.may_stop else 1
        return counted(int((gaps > 0).sum()), int((gaps < 0).sum()), size, share / among)

    def is_decided(self, condition: str) -> bool:
        alone = self.differences(condition, among=len(self.conditions))
        return outcomes([alone], MARGIN) != ["undecided"]

    def by_cost(self) -> list[str]:
        return [*self.truth]

    def lead(self, condition: str, rival: str) -> Differences:
        return self.differences(condition, rival, among=len(self.truth) / 2)

    def verdicts(self) -> Sequence[str]:
        return outcomes([self.differences(name) for name in self.conditions], MARGIN)

    def claims_falsely(self) -> bool:
        return any(map(is_false, self.verdicts(), self.truth.values()))

    def named(self) -> str | None:
        def p(name: str) -> float:
            leads = (self.differences(name, rival) for rival in self.truth if rival != name)
            return near_the_best_p(leads, MARGIN)

        return next(iter(near_the_best({name: p(name) for name in self.truth})), None)

    def is_near(self, name: str) -> bool:
        return round(max(self.truth.values()) - self.truth[name], 9) < MARGIN

    def names_falsely(self) -> bool:
        return (name := self.named()) is not None and not self.is_near(name)

    def names_the_cheapest(self) -> bool:
        return self.named() == next(filter(self.is_near, self.truth))


GAINS = 0, 0.02, 0.03, 0.04, 0.05, 0.08, 0.14, 0.35
WRONG = {
    "1 test, no difference": Scenario([0], 0.5),
    "1 test, at the margin": Scenario([-MARGIN], 0.02),
    "6 tests, no difference": Scenario([0] * 6, 0.5),
    "6 tests, at the margin": Scenario([-MARGIN] * 6, 0.02),
    "6 tests, three of each": Scenario([-MARGIN] * 3 + [0] * 3, 0.04),
    "6 tests, one 5 points above the rest": Scenario([0] * 5 + [MARGIN], 0.02),
}
BUDGETS = Scenario([-0.3, -0.15, -0.07, -0.01, 0], 0.01, is_nested=True)


def one_test(gain: float, trials: int, noise: float = 0.1) -> np.ndarray:
    """How often the gain is found without stopping, and with; problems used; interval holds."""
    rows = []
    for study in Scenario([gain], noise).studies(trials):
        whole, stopped = study.verdicts(), study.until_decided().verdicts()
        found = study.differences("0").summary()
        claims = (verdicts[0] in ("higher", "lower") for verdicts in (whole, stopped))
        rows.append([*claims, study.sizes["0"], found.low <= gain <= found.high])
    return np.mean(rows, axis=0)


def errors(scenario: Scenario, trials: int) -> np.ndarray:
    """False claims with stopping, or in a plain run after it; false names without, and with."""
    rows = []
    for study in scenario.studies(trials):
        claim, name = study.claims_falsely(), study.names_falsely()
        stopped = study.until_decided().claims_falsely()
        rows.append([stopped, stopped or claim, name, study.names_falsely()])
    return np.mean(rows, axis=0)


def savings(scenario: Scenario, trials: int) -> np.ndarray:
    """The right condition is named without stopping, and with; the share of problems asked."""
    rows = []
    for study in scenario.studies(trials):
        whole, stopped = study.names_the_cheapest(), study.until_decided().names_the_cheapest()
        rows.append([whole, stopped, np.mean([*study.sizes.values()]) / TOTAL])
    return np.mean(rows, axis=0)


def raising_the_limit(trials: int) -> float:
    """False claims from the plain test, if it is made after each block until it shows one."""

    def ever_claims(study: Study) -> bool:
        sizes = ({"0": size, "control": size} for size in range(BLOCK, TOTAL, BLOCK))
        return any(study.claims_falsely() for study.sizes in sizes)

    return float(np.mean([*map(ever_claims, WRONG["1 test, no difference"].studies(trials))]))


def main(trials: int = TRIALS) -> None:
    names = "Claims, plain run", "Claims, stopping", "Problems asked", "Interval holds the gain"
    figures = np.transpose([one_test(gain, trials) for gain in GAINS])
    heads = ["True gain, points", *(f"{100 * gain:g}" for gain in GAINS)]
    print(markdown(heads, dict(zip(names, figures, strict=True))), flush=True)
    heads = ["Studies", "False claim, stopping", "Or in a plain run after it"]
    heads += ["Wrong name, plain run", "Wrong name, stopping"]
    print(markdown(heads, {name: errors(each, trials) for name, each in WRONG.items()}), flush=True)
    heads = ["Study", "Right name, plain run", "Right name, stopping", "Problems asked"]
    print(markdown(heads, {"Five budgets": savings(BUDGETS, trials)}))
    print(f"A gain of 14 with 25% noise asks {one_test(0.14, trials, 0.25)[2]:.0f} problems.")
    print(f"Raising --limit a block at a time gives {raising_the_limit(trials):.1%} false claims.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
