"""Connects `run --until-decided` to the very tests that `compare` will make of its runs.

`InterimEvidence` answers the stopping rule's questions, and `Stopping` sums up what was saved.
"""

from typing import NamedTuple

from cotstudy.compare.cheapest import candidates_for_cheapest
from cotstudy.compare.contrasts import VERDICTS_OF_FALL, VERDICTS_OF_RISE, Pairing, run_tests
from cotstudy.compare.costs import costs_of, is_significantly_cheaper
from cotstudy.compare.study import Arm, Study
from cotstudy.stats.paired import Differences


class Stopping(NamedTuple):
    """What `--until-decided` did. Problems are summed over the runs that it made."""

    asked: int  # the number of problems that were asked
    planned: int  # the number that would have been asked without stopping
    stopped: list[Arm]  # the arms that stopped before their last problem

    @property
    def saved(self) -> int:
        """The number of problems that stopping early left unasked."""
        return self.planned - self.asked


def summarize_stopping(study: Study) -> Stopping | None:
    """Count the problems that `--until-decided` asked, and those that it had planned to ask.

    That flag stops a run early once its test has a verdict. Return None if no run was made with it.
    """
    arms = [arm for arm in study.arms if arm.could_stop_early]
    if not arms:
        return None
    return Stopping(
        asked=sum(arm.run.problems for arm in arms),
        planned=sum(arm.run.planned or 0 for arm in arms),
        stopped=[arm for arm in arms if arm.run.problems != arm.run.planned],
    )


class InterimEvidence:
    """What one model's unfinished runs show, in the form of `stats.stopping.Evidence`.

    The rest of a family may belong to models that are yet to run. So each test is held to the
    strictest of Holm's levels, at which it stands whatever the others show.
    """

    def __init__(self, study: Study, model_count: int, tests: int) -> None:
        """Take the study of one model, and the size of the whole experiment.

        `model_count` and `tests` are the experiment's numbers of models and of primary tests. A
        primary test is a planned test of one condition against the control. The two numbers set how
        finely the error rate is divided.
        """
        self.study = study
        self.model_count = model_count
        self.test_count = tests
        self.control = study.control
        self.margin = study.margin
        self.arms = {arm.condition: arm for arm in study.arms}

    def is_decided(self, condition: str) -> bool:
        """Tell whether the test against the control shows a difference, or `within margin`."""
        tests = run_tests([self._pairing(condition, self.control, self.test_count)])
        return any(
            test.verdict in (*VERDICTS_OF_RISE, *VERDICTS_OF_FALL, "within margin")
            for test in tests
        )

    def by_cost(self) -> list[str]:
        """Return the conditions that could be named as the cheapest, the cheapest first.

        A condition ranks ahead of the control only if a paired test shows that it costs less. A
        lower mean cost alone is not enough.
        """
        model = self.study.arms[0].model
        arms = candidates_for_cheapest(self.study, model)
        if not arms:
            return []
        unit, costs = costs_of(arms)  # The unit is money or tokens, or None if neither is known.
        arms_by_cost = list(costs)  # The dict has the cheapest arm first.
        control = self.arms.get(self.control)
        if unit is None or control is None or control not in costs:
            return [arm.condition for arm in arms_by_cost]
        cheaper_arms = [arm for arm in arms_by_cost if is_significantly_cheaper(arm, control, unit)]
        # An arm that is listed twice here keeps its earlier place.
        ranking = dict.fromkeys([*cheaper_arms, control, *arms_by_cost])
        return [arm.condition for arm in ranking]

    def lead(self, condition: str, rival: str) -> Differences | None:
        """Return the paired differences of the condition minus the rival, in the worst case.

        Unknown values are filled in to favour the rival. Return None if the two runs share no
        problem.
        """
        candidate_count = self.model_count * len(self.arms)  # All of these share the error rate.
        # The p-value will be two-sided, but the claim is one-sided, so its level is doubled.
        bonferroni_factor = candidate_count / 2
        pairing = self._pairing(condition, rival, bonferroni_factor)
        return pairing.differences(favoured=[self.arms[rival]])

    def _pairing(self, condition: str, rival: str, bonferroni_factor: float) -> Pairing:
        """Pair two conditions on the study's measure, with the error rate divided by the factor."""
        return Pairing(
            self.study,
            arm=self.arms[condition],
            control=self.arms[rival],
            measure=self.study.measure,
            bonferroni_factor=bonferroni_factor,
        )
