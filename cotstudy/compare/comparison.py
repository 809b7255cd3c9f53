"""All that a study shows, as two tables: estimates and tests.

The terminal's text, `--json` and the report's page all select from a `Comparison`.
"""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from functools import cached_property
from typing import Any, NamedTuple

from cotstudy.compare.caveats import caveats
from cotstudy.compare.cheapest import Cheapest, find_cheapest
from cotstudy.compare.contrasts import Contrast, Family, contrasts
from cotstudy.compare.costs import time_ratio
from cotstudy.compare.joins import join_to_controls
from cotstudy.compare.mixtures import Cascade, Mixture, find_cascades, find_mixture
from cotstudy.compare.predictions import PredictionOutcome, prediction_outcomes
from cotstudy.compare.recommendation import SEED_KEYS, Decision, decide
from cotstudy.compare.stopping import Stopping, summarize_stopping
from cotstudy.compare.study import Arm, Study
from cotstudy.scoring.estimates import Key
from cotstudy.scoring.rows import values
from cotstudy.stats.estimates import Estimate, estimate


class SweepResult(NamedTuple):
    """One model's mean of the study's measure at each value of a swept setting."""

    model: str
    name: str  # of the condition that was swept
    key: str  # the setting that varies, such as "decoding.seed"
    points: list[tuple[str, Arm, Estimate]]  # the setting's value as written, its arm and its mean

    @property
    def spread(self) -> dict[str, float] | None:
        """The spread of the runs' means in a sweep over random seeds, or None for any other sweep.

        Seeds have no order, so a curve of the mean against the seed would say nothing. One seed
        alone has no spread, and also gets None.
        """
        means = [mean.value for _, _, mean in self.points]
        if self.key not in SEED_KEYS or len(means) < 2:
            return None
        return {
            "mean": statistics.fmean(means),
            "standard_deviation": statistics.stdev(means),
            "lowest": min(means),
            "highest": max(means),
        }


class Comparison(Study):
    """A study with its estimates, tests and conclusions, each computed when it is first needed."""

    @cached_property
    def estimates(self) -> dict[Key, Estimate]:
        """Every arm's estimates, under keys such as (arm, "measures", "accuracy")."""
        estimates = {}
        for arm in self.arms:
            for key, figure in [*arm.estimates.items(), *self._estimates_in_study(arm)]:
                if figure is not None:
                    estimates[(arm, *key)] = figure
        return estimates

    def _estimates_in_study(self, arm: Arm) -> Iterator[tuple[Key, Estimate | None]]:
        """Yield the estimates of a run that need the whole study, and not only the run's results.

        One is its mean in each group of problems, since only the study knows the groups of `--by`.
        The other is its time divided by its control's, since only the study knows the control.
        """
        scale = self.measures[self.measure].scale
        if self.by:
            for group, results in self.groups(arm).items():
                group_values = values(self.measure, results).values()
                # The interval is wider if the run could stop early: its `alpha_share` is under 1.
                yield ("by_group", group), estimate(group_values, scale, arm.run.alpha_share)
        control = self.control_of(arm)
        if control and (ratio := time_ratio(arm, control)):
            yield ("time_over_control",), Estimate(ratio)

    def estimates_on(self, topic: str, arm: Arm | None = None) -> dict[Key, Estimate]:
        """Return the estimates on a topic, for one arm or for all, without the topic in their keys.

        For example, `estimates_on("measures")` has keys such as (arm, "accuracy").
        """
        return {
            (key_arm, *rest_of_key): figure
            for (key_arm, key_topic, *rest_of_key), figure in self.estimates.items()
            if key_topic == topic and (arm is None or arm is key_arm)
        }

    def estimate_of(self, arm: Arm, *key: Any) -> Estimate | None:
        """Return one of an arm's estimates, or None if the arm has no such estimate.

        The key is a topic followed by names within it. For example, `estimate_of(arm, "measures",
        "accuracy")` is the arm's mean accuracy with its interval.
        """
        return self.estimates.get((arm, *key))

    def means(self, name: str) -> dict[Arm, Estimate]:
        """Return the mean of the named measure, for each arm that has it."""
        return {arm: mean for arm in self.arms if (mean := self.estimate_of(arm, "measures", name))}

    def leak_counts_by_exemplar(self, arm: Arm, phrase: str) -> dict[str, float]:
        """Count the problems whose reply copies this phrase, by the exemplar that it came from.

        The commonest source comes first. A problem with repeats counts by the share of them that
        copy the phrase.
        """
        return {
            source: count.value
            for (_, leaked_phrase, source), count in self.estimates_on("leak_sources", arm).items()
            if leaked_phrase == phrase
        }

    @cached_property
    def tests(self) -> list[Contrast]:
        """All the paired tests, with their verdicts."""
        return contrasts(self)

    def family(self, *names: Family | None) -> list[Contrast]:
        """Return the tests of the named families. None selects the tests that are in no family."""
        return [test for test in self.tests if test.family in names]

    @cached_property
    def cheapest(self) -> list[Cheapest]:
        """Each model's answer to which condition is the cheapest that is near the best."""
        return find_cheapest(self)

    @cached_property
    def decision(self) -> Decision | None:
        """The choice among all models and conditions, or None if there are no alternatives."""
        return decide(self)

    @cached_property
    def mixture(self) -> Mixture | None:
        """A setting for each group of `--by`, if one can be recommended."""
        return find_mixture(self, self.decision)

    @cached_property
    def cascades(self) -> list[Cascade]:
        """Each run of the method `escalate`, beside the fixed setting that costs as much."""
        return list(find_cascades(self, self.decision))

    @cached_property
    def stopping(self) -> Stopping | None:
        """What `--until-decided` saved, or None if it made none of these runs."""
        return summarize_stopping(self)

    @cached_property
    def prediction_outcomes(self) -> list[PredictionOutcome]:
        """The outcome of each prediction, for each model that it covers."""
        return list(prediction_outcomes(self, self.tests))

    @cached_property
    def test_caveats(self) -> list[str]:
        """The reasons to be wary of the runs and of their tests."""
        return list(caveats(self, self.family("primary")))

    @property
    def warnings(self) -> list[str]:
        """The notes on which runs were chosen, and then the caveats about their tests."""
        return [*self.notes, *self.test_caveats]

    @cached_property
    def sweeps(self) -> list[SweepResult]:
        """The result of each sweep for each model, with its points in the file's order.

        A sweep is a series of conditions that vary one setting, such as a token budget.
        """
        means = self.means(self.measure)
        points_by_sweep = defaultdict(list)
        for model in self.short_model_names:
            for condition_name, condition in self.conditions.items():
                sweep = condition.sweep
                arm = self.arm(model, condition_name)
                if sweep and arm in means:
                    point = (sweep.value, arm, means[arm])
                    points_by_sweep[model, sweep.name, sweep.key].append(point)
        return [
            SweepResult(model, name, key, points)
            for (model, name, key), points in points_by_sweep.items()
        ]


def compare_study(study: Study) -> Comparison:
    """Join each run to its control by problem, and return the study as a `Comparison`."""
    study = join_to_controls(study)
    return Comparison(**{field.name: getattr(study, field.name) for field in fields(study)})
