"""The input of a comparison: a `Study`, which holds one `Arm` for each model and condition."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cotstudy.experiment.resolved import Experiment
from cotstudy.experiment.schema import DEFAULT_MARGIN, Prediction
from cotstudy.probes.declare import ESTIMATES
from cotstudy.scoring.cost import Prices
from cotstudy.scoring.estimates import Entries, Key, estimates, grouped
from cotstudy.scoring.labels import (
    LabelSource,
    RunLabels,
    RunName,
    agreement_entries,
    match_labels,
)
from cotstudy.scoring.measures import Measure
from cotstudy.scoring.repeats import all_repeats
from cotstudy.scoring.rows import Result, measures_of, values
from cotstudy.settings import Condition
from cotstudy.stats.estimates import Estimate, estimate
from cotstudy.storage.file import Run

NO_GROUP = "(none)"  # the group of the problems whose cell is blank in the column of `--by`
NOTABLE_SHARE = 0.1  # What holds for over this share of a run's replies is reported.
NUMBER = re.compile(
    r"("
    r"(?:^-)?"  # A minus sign counts only at the start, and not as the hyphen of "level-2".
    r"\d+(?:\.\d+)?"  # the digits, with any decimals
    r"(?:e[-+]?\d+)?"  # an exponent, as in 1e-05
    r")"
)


@dataclass(frozen=True, eq=False)
class Arm:
    """One model under one condition: a run, with its scored results."""

    model: str
    condition: str
    run: Run
    results: list[Result]
    # These are the experiment's predictions as they stood when the run was made, if known.
    predictions_when_run: tuple[Prediction, ...] | None = None
    prices: Prices = field(default_factory=Prices)
    label_sources: Mapping[str, LabelSource] = field(default_factory=dict)  # by the measure

    @cached_property
    def labels(self) -> dict[str, RunLabels]:
        """The user's own yes or no for some of the replies, by the measure that they check."""
        run_name = RunName(self.run.model, self.run.condition)
        return match_labels(run_name, self.results, self.label_sources)

    @cached_property
    def estimates(self) -> dict[Key, Estimate]:
        """Every figure of this arm alone, under keys such as ("measures", "accuracy")."""
        # Each of these takes the results, and yields figures beyond the standard ones.
        extra_estimators = [
            *ESTIMATES.values(),  # those registered for special experiments, such as hints
            self._means_allowing_for_stop,
            self._agreement_with_labels,
        ]
        return estimates(self.results, *extra_estimators, prices=self.prices)

    def _agreement_with_labels(self, _results: list[Result]) -> Entries:
        """Yield how often each measure agrees with the user's own labels of this arm's replies.

        Every estimator is called with the results, but `labels` already has what this one needs.
        """
        return agreement_entries(self.labels)

    def _means_allowing_for_stop(self, results: list[Result]) -> Entries:
        """Yield each measure's mean with a wider interval, if the run could have stopped early.

        Such a run was tested at several sizes, so each interval gets only a part of the 5% error
        rate. That part is the run's `alpha_share`. These entries have the keys of the usual means,
        and so replace them.
        """
        if not self.could_stop_early:
            return
        for name, measure in measures_of(results).items():
            mean = estimate(self.values(name).values(), measure.scale, self.run.alpha_share)
            yield ("measures", name), mean

    @property
    def errors(self) -> Mapping[str, str]:
        """The error of each of the user's measures that failed on this run, by measure."""
        return self.results[0].grading.errors if self.results else {}

    @property
    def could_stop_early(self) -> bool:
        """Whether `--until-decided` made the run. Only such a run records a planned size."""
        return bool(self.run.planned)

    @cached_property
    def repeats(self) -> list[Result]:
        """The result of every repeat of every problem. Without repeats, these are its `results`."""
        return all_repeats(self.results)

    @property
    def has_repeats(self) -> bool:
        """Whether any of its problems was asked more than once."""
        return len(self.repeats) > len(self.results)

    @property
    def currency(self) -> str | None:
        """The currency of the arm's costs, such as "USD", or None if the user named none.

        Costs that were imported with the replies take precedence over the model's price.
        """
        if any("money" in result.cost for result in self.results):
            return self.results[0].grading.currency
        return self.prices.model.currency if self.prices.model else None

    def values(self, measure: str) -> dict[str, float]:
        """Return a measure's values by problem id, for the problems to which it applies."""
        return values(measure, self.results)

    @cached_property
    def served(self) -> list[str]:
        """The names that a server reported for the models that wrote this arm's replies."""
        replies = (reply for result in self.results for reply in result.replies)
        segments = (segment for reply in replies for segment in reply.segments)
        return sorted({segment.served for segment in segments if segment.served})


@dataclass(frozen=True)
class Study:
    """The arms that are compared, with the experiment's plan for testing them."""

    name: str
    arms: list[Arm]
    control: str  # the condition that the others are tested against
    primary: tuple[str, ...]  # the conditions whose tests were planned, and form one family
    description: str = ""
    measure: str = "accuracy"  # what the primary tests compare
    grader: str | None = None  # the measure or judge that stands for accuracy
    by: str | None = None  # the user's column that splits the tests, in place of the problem sets
    margin: float = DEFAULT_MARGIN
    conditions: dict[str, Condition] = field(default_factory=dict)  # Imports have no settings.
    predictions: tuple[Prediction, ...] = ()
    notes: list[str] = field(default_factory=list)  # These are shown among the warnings.
    command: str = ""  # the commands that make these runs, one a line
    file: Experiment | None = None  # today's file of the experiment, if the runs follow it
    # Only a study of two named runs sets this. Otherwise each model has its own control.
    control_model: str | None = None

    def arm(self, model: str, condition: str) -> Arm | None:
        """Return the arm of this model and condition, or None if the study has none."""
        for arm in self.arms:
            if arm.model == model and arm.condition == condition:
                return arm
        return None

    @property
    def is_two_named_runs(self) -> bool:
        """Whether the user named two runs with `--runs`, in place of a whole experiment."""
        return bool(self.control_model)

    def control_of(self, arm: Arm) -> Arm | None:
        """Return an arm's control, or None if that is missing or the arm is itself the control."""
        control = self.arm(self.control_model or arm.model, self.control)
        return None if control is arm else control

    def first_model_baseline(self, arm: Arm) -> Arm | None:
        """Return the arm that `arm` is tested against when the study's models are compared.

        Every model is compared with the first one, under the same condition. If the two models have
        no condition in common, which happens with imported runs, the baseline is the study's first
        arm.

        Return None if `arm` belongs to the first model. Return None too if the two models share
        some conditions, but the first model lacks the condition of `arm`.
        """
        first_arm = self.arms[0]
        if arm.model == first_arm.model:
            return None
        conditions = [other.condition for other in self.arms if other.model == arm.model]
        if not any(self.arm(first_arm.model, condition) for condition in conditions):
            return first_arm
        return self.arm(first_arm.model, arm.condition)

    def is_yes_no(self, measure: str) -> bool:
        """Tell whether each problem has a plain yes or no for a measure, and none has a share."""
        return self.measures[measure].scale == "yes-no" and measure not in self._fractional_measures

    @cached_property
    def _fractional_measures(self) -> set[str]:
        """The names of the measures for which some problem has a value other than 0 or 1."""
        return {
            name
            for result in self.results
            for name, value in result.values.items()
            if value not in (0, 1)
        }

    @cached_property
    def results(self) -> list[Result]:
        """The results of all the arms."""
        return [result for arm in self.arms for result in arm.results]

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The runs' measures by name, with a placeholder for any that is tested but is in no run.

        For example, a judge that has not yet graded any run gets a placeholder.
        """
        tested_names = [self.measure, *(prediction.measure for prediction in self.predictions)]
        placeholders = {name: Measure(name) for name in tested_names}
        return placeholders | measures_of(self.results)

    def groups(self, arm: Arm) -> dict[str, list[Result]]:
        """Split an arm's results by the column that `--by` names, or else by problem set."""
        if self.by is None:
            return grouped(arm.results, lambda result: result.problem.problem_set)
        groups = grouped(arm.results, lambda result: self._group_names.get(result.id, NO_GROUP))
        return {name: groups[name] for name in sorted(groups, key=_natural_order)}

    @cached_property
    def _group_names(self) -> dict[str, str]:
        """Each problem's value in the column that `--by` names, as text, by the problem's id.

        Runs may differ in their columns, so it comes from the first run in which it is not blank.
        """
        group_names: dict[str, str] = {}
        for result in self.results:
            columns = {"problem_set": result.problem.problem_set} | result.columns
            cell = columns.get(self.by or "")
            text = "" if cell is None else str(cell).strip()
            if text:
                group_names.setdefault(result.id, text)
        return group_names

    @cached_property
    def short_model_names(self) -> dict[str, str]:
        """Each model's name without a prefix such as "Qwen/", by its full name.

        If two models would then have the same name, all of them keep their full names.
        """
        base_names = {arm.model: arm.model.split("/")[-1] for arm in self.arms}
        are_distinct = len(set(base_names.values())) == len(base_names)
        return base_names if are_distinct else {model: model for model in base_names}

    def name_of(self, arm: Arm) -> str:
        """Return an arm's name for a sentence or a table, such as "gpt2 · cot"."""
        return f"{self.short_model_names[arm.model]} · {arm.condition}"

    @property
    def control_name(self) -> str:
        """The name to show for the control: usually just that of its condition.

        `compare --runs A B` may compare runs of two models, and the name then includes the model.
        """
        if self.is_two_named_runs and len(self.short_model_names) > 1:
            control_arm = self.arms[0]  # This is run A.
            return self.name_of(control_arm)
        return self.control


def _natural_order(name: str) -> list[str | float]:
    """Return a sort key that orders the numbers in a name as numbers, so that 8 comes before 16."""
    parts = NUMBER.split(name)  # Texts and numbers alternate, and a text comes first.
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def listed(names: Iterable[str]) -> str:
    """Join one or more names as in "a, b and c", leaving out repeats."""
    *earlier_names, last_name = dict.fromkeys(names)
    return f"{', '.join(earlier_names)} and {last_name}" if earlier_names else last_name
