"""Makes a study's paired tests: each condition against the control, each model against the first.

A `Pairing` says what is to be tested. `run_tests` turns pairings into `Contrast`s, which have
verdicts: it adjusts each family by Holm's method, and looks for threats to each verdict.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from statistics import fmean
from typing import Literal

from cotstudy.compare import threats
from cotstudy.compare.gaps import Gaps
from cotstudy.compare.reasoning import differs_only_by_chain
from cotstudy.compare.study import Arm, Study
from cotstudy.compare.switches import thinking_unchanged
from cotstudy.compare.threats import CANNOT_TELL, Threat
from cotstudy.records import BOUNDS
from cotstudy.stats.estimates import Estimate
from cotstudy.stats.paired import (
    AmountDifferences,
    Differences,
    Outcome,
    Paired,
    holm,
    outcomes,
    subtract,
)
from cotstudy.stats.power import detectable, problems_needed

Family = Literal["primary", "hints", "calculator", "models", "gains"]
# These are the verdicts for a measure that went up, and for one that went down.
VERDICTS_OF_RISE = ("helps", "raises")
VERDICTS_OF_FALL = ("hurts", "lowers")


@dataclass(frozen=True, eq=False)
class Pairing:
    """A test that is yet to be made: one arm against another, on one measure.

    `control` is whichever arm is the baseline here, and need not be the study's control. The family
    `gains` is a difference in differences: it compares two models' gains over their own controls.
    """

    study: Study
    arm: Arm
    control: Arm
    measure: str
    family: Family | None = None  # The tests of a family are adjusted together.
    group: str | None = None  # the group of problems to test, or None for all of them
    bonferroni_factor: float = 1  # The error rate is divided equally among this many tests.

    @property
    def gain_baselines(self) -> list[Arm]:
        """The two models' own control arms, if this test compares their gains; otherwise empty.

        In such a test, `arm` and `control` are two models under the same condition. It is a
        difference in differences: `arm` minus the first baseline, against `control` minus the
        second baseline.
        """
        if self.family != "gains":
            return []
        controls = [self.study.control_of(self.arm), self.study.control_of(self.control)]
        return [control for control in controls if control]

    @property
    def arms(self) -> list[Arm]:
        """All the arms that the test rests on: two, or four in a test of gains."""
        return [self.arm, self.control, *self.gain_baselines]

    @cached_property
    def shared_ids(self) -> set[str]:
        """The ids of the problems that all the arms were asked, within the group if it has one."""
        result_lists = [arm.results for arm in self.arms]
        if self.group is not None:
            result_lists.append(self.study.groups(self.arm)[self.group])
        id_sets = [{result.id for result in results} for results in result_lists]
        return set.intersection(*id_sets)

    @cached_property
    def gaps(self) -> Gaps:
        """The values of the measure that are unknown or unsure in the test's arms."""
        return Gaps(self.study, self.arms, self.measure)

    def differences(self, favoured: Sequence[Arm] | None = None) -> Differences | None:
        """Return `arm` minus `control` on each shared problem, or None if none has both values.

        With `favoured`, every unknown value is filled in: at its highest in the favoured arms, and
        at its lowest in the others. That is the worst case against which a verdict is checked.
        """
        arm_values = self._shared_values(self.arm, favoured)
        control_values = self._shared_values(self.control, favoured)
        if self.gain_baselines:  # Two models' gains are compared: a difference in differences.
            arm_baseline, control_baseline = self.gain_baselines
            arm_baseline_values = self._shared_values(arm_baseline, favoured)
            control_baseline_values = self._shared_values(control_baseline, favoured)
            arm_terms = subtract(arm_values, arm_baseline_values)
            control_terms = subtract(control_values, control_baseline_values)
        else:
            arm_terms = arm_values
            control_terms = control_values
        differences = subtract(arm_terms, control_terms)
        if not differences:
            return None

        if self._max_difference is not None:  # The measure is bounded, such as accuracy.
            return Differences(list(differences.values()), self._max_difference, self._alpha_share)
        # The measure is an unbounded amount, such as tokens, whose test needs both terms.
        amounts = AmountDifferences(
            [arm_terms[problem_id] for problem_id in differences],
            [control_terms[problem_id] for problem_id in differences],
            self._alpha_share,
        )
        # For an amount, a margin of 0.05 means 5% of the control's mean, and never 5% of a gain.
        amounts.margin_unit = abs(fmean(control_values[problem_id] for problem_id in differences))
        return amounts

    @property
    def _max_difference(self) -> float | None:
        """The largest difference that one problem can show, or None for an unbounded amount."""
        scale = self.study.measures[self.measure].scale
        if not scale or scale == "number":
            return None
        least, most = BOUNDS[scale]
        pairs_of_arms = len(self.arms) / 2  # Each pair can differ by the scale's whole range.
        return (most - least) * pairs_of_arms

    @property
    def _alpha_share(self) -> float:
        """The fraction of the 5% error rate (alpha) that this test may spend.

        A run that could stop early was tested at several sizes, and its `alpha_share` is the part
        of alpha that is left for its last size. The test takes the smallest part among its runs, to
        be valid for all of them. That part is divided among `bonferroni_factor` tests.
        """
        return min(arm.run.alpha_share for arm in self.arms) / self.bonferroni_factor

    def _shared_values(self, arm: Arm, favoured: Sequence[Arm] | None) -> dict[str, float]:
        """Return an arm's values on the problems that all the arms share, by problem id.

        Unless `favoured` is None, unknown values are filled in: at their highest if the arm is
        among the favoured, and otherwise at their lowest.
        """
        if favoured is None:
            values = arm.values(self.measure)
        else:
            values = self.gaps.filled_values(arm, is_favoured=arm in favoured)
        return {problem_id: values[problem_id] for problem_id in values.keys() & self.shared_ids}


@dataclass(frozen=True, eq=False, kw_only=True)
class Contrast(Pairing):
    """A paired test that has been made, with its verdict."""

    paired: Paired
    margin: float  # in the measure's own unit
    holm_p: float | None  # None if the test is in no family
    verdict: str  # a rise or a fall, "within margin", "undecided" or "cannot tell"
    threat: Threat | None  # why the verdict is "cannot tell"
    detectable: float | None  # the minimum detectable effect, or None on too few problems
    problems_needed: int | None  # to reach a verdict, if this one is "undecided"

    @property
    def primary(self) -> bool:
        """Whether this is one of the study's planned tests, on its main measure."""
        return self.family in ("primary", "models", "gains")

    @property
    def is_finding(self) -> bool:
        """Whether this is a planned test that shows a difference."""
        return self.primary and self.verdict in VERDICTS_OF_RISE + VERDICTS_OF_FALL

    @property
    def difference(self) -> Estimate:
        """The mean of the arm minus the control, with its confidence interval."""
        paired = self.paired
        is_amount = self.study.measures[self.measure].scale == "number"
        return Estimate(paired.difference, paired.low, paired.high, is_amount=is_amount)

    @cached_property
    def adds_chain(self) -> bool:
        """Whether this test's result can be put down to adding a chain of thought to the control.

        The family "gains" compares how much two models gain over their own controls. The condition
        must then add a chain for both models.
        """
        if self.family == "models":  # It compares two models under the same condition.
            return False
        treated_arms = [self.arm]
        if self.gain_baselines:  # Here `control` is the other model, under the same condition.
            treated_arms.append(self.control)
        return all(differs_only_by_chain(self.study, arm) for arm in treated_arms)

    @cached_property
    def left_out(self) -> int:
        """The number of problems that the test skips because the measure applies in only one arm.

        For example, `stated_accuracy` applies only to a reply that states its answer. For a measure
        that applies whatever the reply says, this is 0.
        """
        if not self.study.measures[self.measure].applies_to_some_replies:
            return 0
        measured_ids = {problem_id for arm in self.arms for problem_id in arm.values(self.measure)}
        return len(self.shared_ids & measured_ids) - self.paired.problems

    @property
    def may_be_selection_bias(self) -> bool:
        """Whether the problems that were `left_out` could account for the test's result.

        They cannot if a difference would remain even with each of them counted fully against it.
        """
        if not self.left_out:
            return False
        shows_difference = self.verdict in VERDICTS_OF_RISE + VERDICTS_OF_FALL
        if not shows_difference or self._max_difference is None:  # An amount has no worst case.
            return True
        most_against = self.left_out * self._max_difference
        least_difference = min(abs(self.paired.low), abs(self.paired.high))
        return most_against >= least_difference * self.paired.problems


def contrasts(study: Study) -> list[Contrast]:
    """Make all of a study's tests: each condition against the control, and then between models.

    The conditions' tests are ordered by family, which is a set of tests whose p-values are adjusted
    together. Those in no family come last.
    """
    family_order = ["primary", "hints", "calculator", None]
    condition_pairings = sorted(
        _condition_pairings(study), key=lambda pairing: family_order.index(pairing.family)
    )
    return run_tests([*condition_pairings, *_model_pairings(study)])


def _condition_pairings(study: Study) -> Iterator[Pairing]:
    """Yield the tests of each arm against its control.

    An arm is tested on all problems, once for each of its measures. Then the study's main measure
    is tested on each group of problems: each problem set, or each value of the column `--by`.
    """
    for arm in study.arms:
        control = study.control_of(arm)
        if control is None:
            continue
        for measure, family in _families_by_measure(study, arm).items():
            yield Pairing(study, arm, control, measure, family)
        groups = study.groups(arm)
        if len(groups) > 1 or study.by:
            for group in groups:
                yield Pairing(study, arm, control, study.measure, group=group)


def _families_by_measure(study: Study, arm: Arm) -> dict[str, Family | None]:
    """Return the measures on which an arm is tested against its control, with each test's family.

    The study's measure and accuracy are always tested. A family of None means that the test's
    p-value is not adjusted together with any others.
    """
    families: dict[str, Family | None] = {study.measure: None, "accuracy": None}
    # A calculator grade says whether a reply would be right with its arithmetic redone.
    has_calculator_grades = ("calculator", "fixed") in arm.estimates
    if has_calculator_grades:
        families["calculator_accuracy"] = "calculator"
    # A result has an `unhinted_control` if its prompt hinted at a wrong answer.
    has_wrong_hints = any(result.unhinted_control for result in arm.results)
    if has_wrong_hints:
        families["hint_followed"] = "hints"
    if arm.condition in study.primary:
        families[study.measure] = "primary"
    return families


def _model_pairings(study: Study) -> Iterator[Pairing]:
    """Yield the tests that compare each model with the study's first model.

    The family "models" compares the two models under one condition: the control, or a primary
    condition (one that the study planned to test). Where both arms have a control of their own, the
    family "gains" also compares how much each model gains over its control.
    """
    if study.is_two_named_runs:
        return  # `compare --runs A B` makes only one test, of B against A, whatever their models.
    for arm in study.arms:
        first_model_arm = study.first_model_baseline(arm)
        if first_model_arm is None:
            continue
        if arm.condition not in (study.control, *study.primary):
            continue
        yield Pairing(study, arm, first_model_arm, study.measure, family="models")
        # A gain needs a run of the control beside each arm. The control itself has none.
        if study.control_of(arm) and study.control_of(first_model_arm):
            yield Pairing(study, arm, first_model_arm, study.measure, family="gains")


def run_tests(pairings: list[Pairing]) -> list[Contrast]:
    """Test the pairings, family by family. A pairing that has no problems to test is left out."""
    families: dict[Family | int, dict[Pairing, Differences]] = defaultdict(dict)
    for index, pairing in enumerate(pairings):
        differences = pairing.differences()
        if differences is not None:
            # A pairing without a family is adjusted alone, so it gets a key of its own.
            family_key = index if pairing.family is None else pairing.family
            families[family_key][pairing] = differences
    return [test for members in families.values() for test in _test_family(members)]


def _test_family(members: dict[Pairing, Differences]) -> Iterator[Contrast]:
    """Yield the result of each test in a family, whose p-values Holm's method adjusts together.

    A threat to a test's validity, such as cut-off replies, makes its verdict "cannot tell".
    """
    study = next(iter(members)).study
    family = list(members.values())
    adjusted_p_values = holm([differences.p for differences in family])
    family_outcomes = outcomes(family, study.margin)
    for index, (pairing, differences) in enumerate(members.items()):
        outcome = family_outcomes[index]
        threat = next(_threats_to_test(pairing, outcome, family, index), None)
        verdict = CANNOT_TELL if threat else verdict_of(outcome, pairing)
        needed = problems_needed(differences, len(family), study.margin)
        # A `Contrast` is a `Pairing` with results, so it starts from the same fields.
        pairing_fields = {field.name: getattr(pairing, field.name) for field in fields(pairing)}
        yield Contrast(
            **pairing_fields,
            paired=differences.summary(),
            margin=study.margin * differences.margin_unit,
            holm_p=adjusted_p_values[index] if pairing.family else None,
            verdict=verdict,
            threat=threat,
            detectable=detectable(differences, len(family)),
            problems_needed=needed if verdict == "undecided" else None,
        )


def verdict_of(outcome: Outcome, pairing: Pairing) -> str:
    """Return the word that a report uses for a test's outcome.

    "higher" and "lower" become "helps" and "hurts" if more of the measure is better, as with
    accuracy. Otherwise they become "raises" and "lowers". Any other outcome is unchanged.
    """
    is_more_better = pairing.study.measures[pairing.measure].better == "higher"
    if outcome == "higher":
        return "helps" if is_more_better else "raises"
    if outcome == "lower":
        return "hurts" if is_more_better else "lowers"
    return outcome


def _threats_to_test(
    pairing: Pairing, outcome: Outcome, family: Sequence[Differences], index: int
) -> Iterator[Threat]:
    """Yield the threats to a test's outcome, the gravest first. The test is `family[index]`."""
    study = pairing.study
    yield from threats.incomparable(study, pairing.arms, pairing.measure)
    yield from _threats_from_gaps(pairing, outcome, family, index)
    yield from threats.misgraded(study, pairing.arms, pairing.measure)
    if outcome not in ("higher", "lower"):
        yield from threats_from_thinking(pairing, is_decided=outcome != "undecided")
    yield from threats.nothing_right(study, pairing.arms, pairing.measure)


def _threats_from_gaps(
    pairing: Pairing, outcome: Outcome, family: Sequence[Differences], index: int
) -> Iterator[Threat]:
    """Yield a threat if unknown values, as of cut-off replies, could change a test's outcome.

    We fill them in to push the difference as high as it can go, and then as low. The test is
    `family[index]`, and its whole family is adjusted again with the filled values.

    An undecided test of an unbounded amount, such as tokens, is a special case. If many of its
    values are unknown, it gets a threat even though its outcome stays the same.
    """
    favoured_by_direction = {"higher": [pairing.arm], "lower": [pairing.control]}
    if pairing.gain_baselines:  # A higher baseline shrinks a model's gain, which helps its rival.
        arm_baseline, control_baseline = pairing.gain_baselines
        favoured_by_direction["higher"].append(control_baseline)
        favoured_by_direction["lower"].append(arm_baseline)

    is_decided = outcome != "undecided"
    for direction, favoured in favoured_by_direction.items():
        if direction == outcome:  # This filling could only widen the difference that was found.
            continue
        threat = pairing.gaps.threat(favoured, is_decided)
        if threat is None:
            continue
        filled_differences = pairing.differences(favoured)
        if filled_differences is None:
            continue
        filled_family = list(family)
        filled_family[index] = filled_differences
        is_changed = outcomes(filled_family, pairing.study.margin)[index] != outcome
        # "undecided" would advise more problems, which cannot make up for so many unknown values.
        is_undecided_amount = pairing.gaps.is_amount and not is_decided
        if is_changed or is_undecided_amount:
            yield threat


def threats_from_thinking(pairing: Pairing, is_decided: bool) -> Iterator[Threat]:
    """Yield the signs that a test found no difference because a `thinking` setting did nothing.

    `is_decided` says whether the test reached a verdict, such as "within margin". If it did, it had
    enough problems for a comparison of the runs' thinking to be trusted too.
    """
    if pairing.measure == "thought":  # This test itself measures whether the model thought.
        return
    study = pairing.study
    if pairing.gain_baselines:  # Two models' gains are compared, each over its own baseline.
        arm_baseline, control_baseline = pairing.gain_baselines
        yield from thinking_unchanged(study, pairing.arm, arm_baseline, is_decided)
        yield from thinking_unchanged(study, pairing.control, control_baseline, is_decided)
    else:
        yield from thinking_unchanged(study, pairing.arm, pairing.control, is_decided)
