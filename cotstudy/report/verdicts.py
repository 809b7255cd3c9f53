"""Words the tests of conditions and of models as verdicts, each a claim with its evidence.

Tests with the same outcome share a verdict, so that a study of many models stays short. `answer.py`
decides where these verdicts are shown.

A verdict says "the chain" for the one condition that adds a chain of thought to the control.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cotstudy.compare.caveats import duplicate_conditions
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import VERDICTS_OF_RISE, Contrast
from cotstudy.compare.reasoning import is_direct_control, settings_ask_for_chain, writes_chains
from cotstudy.compare.study import listed
from cotstudy.compare.threats import Threat
from cotstudy.report.loops import loop_sentences
from cotstudy.report.question import asks_for_a_choice
from cotstudy.report.repeats import describe_more_repeats
from cotstudy.report.wording import (
    cost_unit_of,
    counted,
    format_margin,
    format_p_value,
    format_range,
    format_value,
    higher_or_lower,
    interval_in_words,
    interval_name,
    measure_name,
    measures_an_amount,
)
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.power import round_up_to_two_digits

MAX_TESTS_LISTED = 4  # A sentence about more tests than this gives only the extremes.


class ComparedPair(NamedTuple):
    """Two conditions of one model, in either order, and the measure that they are compared on."""

    model: str
    conditions: frozenset[str]
    measure: str


def pair_of(test: Contrast) -> ComparedPair:
    """Return what a test of a condition against its control compares."""
    conditions = frozenset(arm.condition for arm in test.arms)
    return ComparedPair(test.arm.model, conditions, test.measure)


class Verdict(NamedTuple):
    """A conclusion in words, and the figures or reasons that support it."""

    claim: str
    evidence: str = ""  # short and plain, for someone who is no statistician
    details: str = ""  # intervals, p-values and the like, which are never on the first screen
    threat_label: str = ""  # the kind of flaw in the runs, if the claim is "cannot tell"
    # The differences that it reports. This is empty if the verdict says more, such as a caveat.
    pairs: frozenset[ComparedPair] = frozenset()

    def __str__(self) -> str:
        return " ".join(part for part in (self.claim, self.evidence, self.details) if part)


def cannot_tell_verdict(claim: str, threats: Sequence[Threat]) -> Verdict:
    """Return a claim of "cannot tell", with the reason and what to do about it as its evidence.

    The threats are all of one kind, such as cut-off replies, but may be about different runs.
    """
    first_threat = threats[0]
    if len({threat.reason for threat in threats}) == 1:
        reason = f"That is because {first_threat.reason}."
    elif first_threat.label == "no reply is right":  # Each reason would name only its own runs.
        reason = "That is because no reply of these runs is right."
    else:
        reason = f"That is because {first_threat.reason}. The others have the same fault."
    return Verdict(claim, f"{reason} {first_threat.remedy}", threat_label=first_threat.label)


def primary_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts on each condition against the control.

    A condition that sends the same requests as an earlier one gets a sentence that says so. If no
    condition is tested, compare each model with the first model instead. If that is impossible too,
    return one verdict that says why nothing can be tested.
    """
    tests = comparison.family("primary")
    if not tests:
        if between_models := _verdicts_between_models(comparison):
            return between_models
        return [Verdict(f"Nothing can be tested: {_why_untested(comparison)}.")]

    identical_pairs = list(duplicate_conditions(comparison))
    informative_tests = [
        test for test in tests if (test.arm.condition, comparison.control) not in identical_pairs
    ]
    groups = _group_tests(comparison, informative_tests)
    on_conditions = [group.verdict(group.claim_about_conditions()) for group in groups]
    template = "{} and {} ask exactly the same, so comparing them says nothing about prompts."
    return on_conditions + [Verdict(template.format(*pair)) for pair in identical_pairs]


def secondary_model_verdicts(comparison: Comparison) -> list[Verdict]:
    """Return the verdicts on each model against the first, for a study that tests conditions.

    If it tests none, return nothing, since `primary_verdicts` then gives these same verdicts.
    """
    if not comparison.family("primary"):
        return []
    return _verdicts_between_models(comparison)


def _verdicts_between_models(comparison: Comparison) -> list[Verdict]:
    """Compare each model with the first: in its score, and in its gain over its own control."""
    groups = [
        *_group_tests(comparison, comparison.family("models")),
        *_group_tests(comparison, comparison.family("gains")),
    ]
    return [group.verdict(group.claim_about_models()) for group in groups]


def _why_untested(comparison: Comparison) -> str:
    """Return a clause that says why no condition could be tested against the control."""
    control = comparison.control
    measure = comparison.measure
    if all(arm.condition != control for arm in comparison.arms):
        return f"the control, {control}, has no finished run"
    if len(comparison.arms) == 1:
        return f"only the control, {control}, has a finished run"
    if not comparison.means(measure):
        return f"{measure} applies to none of the replies"
    return f"{control} and the runs set against it share no problem where {measure} is measured"


def _group_tests(comparison: Comparison, tests: list[Contrast]) -> list["VerdictGroup"]:
    """Group the tests that one sentence can report, with the significant groups first.

    "Models A and B: x and y help" must hold for all four pairs. So the tests are first grouped by
    condition, and two conditions are merged only if they have the same models.
    """
    by_condition = defaultdict(list)
    for test in tests:
        # Tests are worded alike only if they agree in all of these.
        wording_key = (
            test.verdict,
            is_changed_by_holm(test),
            _may_call_condition_the_chain(comparison, test),
            test.may_be_selection_bias,
            test.threat.label if test.threat else None,  # the kind of any flaw in the runs
            # Two models that share no condition are compared under different ones.
            test.arm.condition == test.control.condition,
        )
        by_condition[wording_key, test.arm.condition].append(test)

    by_models: dict[tuple[object, ...], list[Contrast]] = defaultdict(list)
    for (wording_key, _), condition_tests in by_condition.items():
        models = tuple(test.arm.model for test in condition_tests)
        by_models[wording_key, models] += condition_tests

    groups = [VerdictGroup(comparison, group_tests) for group_tests in by_models.values()]
    return sorted(groups, key=lambda group: not group.first_test.is_finding)


def is_changed_by_holm(test: Contrast) -> bool:
    """Tell whether a test would have another verdict without Holm's adjustment.

    Without it, the test might be significant, or show the difference to be too small to matter
    (within the margin). The report must say so, since the interval that it shows is not adjusted,
    and would seem to contradict the verdict.
    """
    if test.is_finding or test.threat:  # It is significant anyway, or the runs are flawed.
        return False
    if test.paired.p < ALPHA:
        return True
    return _is_interval_within_margin(test) and test.verdict == "undecided"


def _is_interval_within_margin(test: Contrast) -> bool:
    """Tell whether a test's whole confidence interval is of differences too small to matter."""
    return max(-test.paired.low, test.paired.high) < test.margin


def _may_call_condition_the_chain(comparison: Comparison, test: Contrast) -> bool:
    """Tell whether a verdict may call this test's condition "the chain".

    It may if the condition adds a chain of thought to the control. But where several conditions
    do so, or in a sweep, those words would not say which is meant.
    """
    swept_arms = {arm for sweep in comparison.sweeps for _, arm, _ in sweep.points}
    family = comparison.family(test.family)
    chain_conditions = {other.arm.condition for other in family if other.adds_chain}
    return test.adds_chain and len(chain_conditions) == 1 and test.arm not in swept_arms


def _could_be_misread_as_chain_not_mattering(test: Contrast) -> bool:
    """Tell whether a null result could be misread as "a chain of thought makes no difference".

    Suppose that a prompt with "think step by step" is tested against a plain prompt, and the model
    writes chains of thought under both. The test then does not compare a chain with none. Return
    False if the settings already make clear that the control reasons.
    """
    study = test.study
    condition = study.conditions.get(test.arm.condition)
    control = study.conditions.get(test.control.condition)
    if test.family != "primary" or test.is_finding or not (condition and control):
        return False
    # If the tested condition sets an effort or a budget, the control is taken to reason too.
    is_control_meant_to_reason = (
        settings_ask_for_chain(control) or condition.sets_amount_of_thinking
    )
    # A control that was set to answer directly, and wrote chains, gets another warning.
    has_own_warning = is_direct_control(study, test.control)
    if is_control_meant_to_reason or has_own_warning or condition.wording == control.wording:
        return False
    return writes_chains(test.control) and writes_chains(test.arm)


class VerdictGroup:
    """Tests with the same outcome, which one verdict reports together.

    The tests agree in all that decides the wording, so `first_test` stands for them all.
    """

    def __init__(self, comparison: Comparison, tests: list[Contrast]) -> None:
        self.comparison = comparison
        self.tests = tests
        self.first_test = tests[0]
        # These two lists have an entry for each test, so they may repeat a name.
        self.models = [comparison.short_model_names[test.arm.model] for test in tests]
        self.conditions = [test.arm.condition for test in tests]
        self.is_about_the_chain = _may_call_condition_the_chain(comparison, self.first_test)
        self.is_amount = measures_an_amount(comparison)
        self.unit = cost_unit_of(comparison.measure)
        self.measure_name = measure_name(comparison)

    def claim_about_conditions(self) -> str:
        """Say how the group's conditions compare with the control."""
        test = self.first_test
        if test.control.model != test.arm.model:  # The user named two runs of different models.
            run_name = self.comparison.name_of(test.arm)
            baseline = f"{self.comparison.control_name} in {self.measure_name}"
            return self._difference_clause([run_name], baseline)
        if self._opens_with_rough_amounts():
            return self._describe_rough_amounts()
        if test.is_finding:
            claim = self._describe_significant_effect()
        else:
            claim = self._describe_no_significant_effect()
        return f"{listed(self.models)}: {claim}"

    def _opens_with_rough_amounts(self) -> bool:
        """Tell whether the claim should open with the measured differences, though undecided.

        It should for an amount, such as seconds, where the user mainly wants to know how much.
        There must be differences to give, and few enough to list.
        """
        test = self.first_test
        is_within_model = test.family == "primary" and test.control.model == test.arm.model
        is_undecided_amount = self.is_amount and test.verdict == "undecided"
        all_differ = all(test.paired.difference != 0 for test in self.tests)
        can_list = len(self.tests) <= MAX_TESTS_LISTED
        return is_within_model and is_undecided_amount and all_differ and can_list

    def _describe_rough_amounts(self) -> str:
        """Give each run's difference from the control, and then say that it could be luck."""
        differences = []
        for test in self.tests:
            size = higher_or_lower(test.paired.difference, self.is_amount, self.unit)
            differences.append(f"{size} for {self.comparison.name_of(test.arm)}")
        return (
            f"Compared with {self.comparison.control_name}, the mean of {self.measure_name} is "
            f"{listed(differences)}. That is rough, with too few problems to rule out luck"
        )

    def _describe_significant_effect(self) -> str:
        """Word a significant effect, such as "the chain helps; cot is 9.0 points above ...".

        The verdict is "helps" or "hurts" if the measure has a better direction, as accuracy has.
        """
        verdict = self.first_test.verdict
        baseline = f"{self.comparison.control_name} in {self.measure_name}"
        clause = self._difference_clause(self.conditions, baseline)
        is_good_or_bad = verdict in ("helps", "hurts")  # Otherwise it is "raises" or "lowers".
        if self.is_about_the_chain:
            effect = verdict if is_good_or_bad else f"{verdict} {self.measure_name}"
            return f"the chain {effect}; {clause}"
        if is_good_or_bad:
            return f"{clause}, and so {_conjugate(verdict, self.conditions)}"
        return clause

    def _describe_no_significant_effect(self) -> str:
        """Word tests that are not significant: "cannot tell whether the chain changes accuracy"."""
        is_too_small_to_matter = self.first_test.verdict == "within margin"
        if self.is_about_the_chain and is_too_small_to_matter:
            return self._hedge(f"the chain makes little difference; it changes {self.measure_name}")
        # Among three or more conditions, "the chain" alone would not say which two are compared.
        condition_count = len({arm.condition for arm in self.comparison.arms})
        if self.is_about_the_chain and condition_count <= 2:
            return self._hedge(f"the chain changes {self.measure_name}")
        baseline = f"{self.comparison.control_name} in {self.measure_name}"
        return self._difference_clause(self.conditions, baseline)

    def claim_about_models(self) -> str:
        """Say how the group's models compare with the first model.

        The family "models" compares their scores, and "gains" how much each gains over its control.
        """
        control = self.first_test.control
        if control.condition != self.first_test.arm.condition:  # They share no condition.
            run_names = [self.comparison.name_of(test.arm) for test in self.tests]
            baseline = f"{self.comparison.name_of(control)} in {self.measure_name}"
            return self._difference_clause(run_names, baseline)
        first_model = self.comparison.short_model_names[control.model]
        conditions = listed(self.conditions)
        if self.first_test.family == "models":
            clause = self._difference_clause(self.models, f"{first_model} in {self.measure_name}")
            has_one_condition = len({arm.condition for arm in self.comparison.arms}) == 1
            return clause if has_one_condition else f"Under {conditions}: {clause}"
        cause = "the chain" if self.is_about_the_chain else conditions
        clause = self._difference_clause(self.models, first_model)
        return f"In the effect of {cause} on {self.measure_name}: {clause}"

    def _difference_clause(self, subjects: list[str], baseline: str) -> str:
        """Say that the subjects are above or below the baseline, or that this is not shown."""
        test = self.first_test
        if not test.is_finding:
            verb = _conjugate("differs", subjects)
            return self._hedge(f"{listed(subjects)} {verb} from {baseline}")
        direction = "above" if test.verdict in VERDICTS_OF_RISE else "below"
        if len(self.tests) == 1:
            size = format_value(abs(test.paired.difference), self.is_amount)
            unit = self.unit if self.is_amount else "points"
            direction = f"{size} {unit} {direction}" if unit else f"{size} {direction}"
        return f"{listed(subjects)} {_conjugate('is', subjects)} {direction} {baseline}"

    def _hedge(self, claim: str) -> str:
        """Qualify a claim such as "A differs from B", for tests that are not significant.

        It becomes "A differs from B by less than 5 points" if that is shown, and "cannot tell
        whether ..." if the runs have a flaw. Otherwise it becomes "too few problems to tell whether
        ...".
        """
        if self.first_test.verdict == "within margin":
            return f"{claim} by less than {format_margin(self.comparison)}"
        if self.first_test.threat:
            return f"cannot tell whether {claim}"
        return f"too few problems to tell whether {claim}"

    def verdict(self, claim: str) -> Verdict:
        """Return a claim with the differences and caveats as evidence, and the tests as details.

        If a flaw in the runs keeps the tests from deciding, the evidence only explains that flaw.
        """
        if threats := [test.threat for test in self.tests if test.threat]:
            return cannot_tell_verdict(f"{claim}.", threats)  # The numbers would only mislead.
        caveats = list(self._caveats())
        evidence = [*self._observed_differences(), *caveats]
        details = [self._intervals(), *self._effect_of_holm()]
        if _recommendation_asks_for_problems(self.comparison):
            # A second number of problems to run would confuse, so it goes in the fine print.
            details += self._what_would_decide()
        else:
            evidence += self._what_would_decide()
        # `pairs` lets the first screen drop this verdict if earlier ones report the same pairs of
        # conditions. A verdict that says more than the differences gets no pairs, and so is kept.
        says_more_than_differences = bool(caveats) or self.first_test.verdict == "within margin"
        pairs = [] if says_more_than_differences else map(pair_of, self.tests)
        return Verdict(f"{claim}.", " ".join(evidence), " ".join(details), pairs=frozenset(pairs))

    def _test_names(self) -> dict[Contrast, str]:
        """Name each of several tests by what varies: its model, its condition, or both."""
        varying_names = [names for names in (self.models, self.conditions) if len(set(names)) > 1]
        names = [" · ".join(parts) for parts in zip(*varying_names, strict=True)]
        return dict(zip(self.tests, names, strict=True))

    def _all_or_extreme_tests(self) -> list[Contrast]:
        """Return the tests by rising difference or, if they are many, the lowest and highest."""
        ascending = sorted(self.tests, key=lambda test: test.paired.difference)
        return ascending if len(ascending) <= MAX_TESTS_LISTED else [ascending[0], ascending[-1]]

    def _subject_of_differences(self) -> str:
        """Return a short name for what the tests compare, to begin a sentence with."""
        if self.first_test.family == "gains":  # It compares two models' gains over their controls.
            return "The gain"
        if self.measure_name == "accuracy":
            return "Accuracy"
        # A name such as "the share of replies with a loop" is too long to say again.
        return "That share" if self.measure_name.startswith("the share") else "The mean"

    def _observed_differences(self) -> Iterator[str]:
        """Yield a sentence with the tests' differences, such as "Accuracy is 6.0 points lower ...".

        Yield nothing if the claim already states the differences, as for a single significant test.
        """
        if self._opens_with_rough_amounts():
            return
        first_test = self.first_test
        subject = self._subject_of_differences()
        sizes = {
            test: higher_or_lower(test.paired.difference, self.is_amount, self.unit)
            for test in self.tests
        }
        if len(set(sizes.values())) == 1:
            if len(self.tests) > 1:
                yield f"{subject} is {sizes[first_test]} for each."
            elif not first_test.is_finding:
                yield f"{subject} is {sizes[first_test]} on these problems."
            return
        names = self._test_names()
        entries = [f"{sizes[test]} for {names[test]}" for test in self._all_or_extreme_tests()]
        if len(entries) == len(self.tests):
            yield f"{subject} is {listed(entries)}."
        else:
            yield f"At the extremes, {subject.lower()} is {listed(entries)}."

    def _intervals(self) -> str:
        """Give the tests' confidence intervals, and for a single test its adjusted p-value too."""
        name = interval_name(self.is_amount)
        if len(self.tests) > 1:
            names = self._test_names()
            entries = [
                f"for {names[test]}, {interval_in_words(test.difference)}"
                for test in self._all_or_extreme_tests()
            ]
            return f"The {name}s are: {'; '.join(entries)}."
        test = self.first_test
        holm_p = format_p_value(test.holm_p or 0)  # A test with a verdict always has one.
        # A tiny p-value is formatted as "<0.0001".
        relation = f"< {holm_p.removeprefix('<')}" if holm_p.startswith("<") else f"= {holm_p}"
        return (
            f"The {name} is {interval_in_words(test.difference)} "
            f"(Holm p {relation}; {counted(test.paired.problems, 'problem')})."
        )

    def _effect_of_holm(self) -> Iterator[str]:
        """Yield a sentence if adjusting for many tests left a verdict weaker than its interval."""
        first_test = self.first_test
        if is_changed_by_holm(first_test):
            is_undecided = first_test.verdict == "undecided"
            unadjusted = "decide the test" if is_undecided else "show a small difference"
            family_size = len(self.comparison.family(first_test.family))
            yield (
                f"The interval alone would {unadjusted}, but not after Holm's adjustment for "
                f"making {family_size} tests, each of which gives luck another chance."
            )

    def _caveats(self) -> Iterator[str]:
        """Yield the sentences that keep the user from taking the verdict for more than it is.

        They say if a significant difference is too small to matter (under the margin), if replies
        that repeat themselves explain it, if it may be selection bias, or if the control wrote
        chains of thought too.
        """
        first_test = self.first_test
        if first_test.is_finding and all(map(_is_interval_within_margin, self.tests)):
            yield f"That is less than the margin of {format_margin(self.comparison)}."
        yield from loop_sentences(self.tests)
        if first_test.may_be_selection_bias:
            yield (
                "This measure applies to different problems in the two runs, "
                "so the difference may be selection bias."
            )
        if all(map(_could_be_misread_as_chain_not_mattering, self.tests)):
            yield "The control wrote chains too, so this does not compare a chain with none."

    def _what_would_decide(self) -> Iterator[str]:
        """Yield sentences on how many problems or repeats would decide tests that are undecided."""
        is_undecided = self.first_test.verdict == "undecided"
        if is_undecided and all(test.problems_needed for test in self.tests):
            yield self._problems_needed_sentence()
            yield from describe_more_repeats(self.comparison, self.tests)

    def _problems_needed_sentence(self) -> str:
        """Say how many problems each undecided test would need to reach a verdict.

        The estimate assumes that the observed difference is the true one.
        """
        counts = [_problems_to_ask(test) for test in self.tests]
        if len(set(counts)) == 1:
            return f"About {counts[0]:,} problems in all would decide it."
        if len(counts) > MAX_TESTS_LISTED:
            return f"Each would take about {format_range(counts)} problems in all to decide."
        (first_count, first_name), *others = zip(counts, self._test_names().values(), strict=True)
        clauses = [f"{first_count:,} problems in all would decide it for {first_name}"]
        clauses += [f"{count:,} for {name}" for count, name in others]
        return f"About {listed(clauses)}."


def _recommendation_asks_for_problems(comparison: Comparison) -> bool:
    """Tell whether the report opens with a recommendation that says how many problems to run."""
    recommendation = comparison.decision.recommendation if comparison.decision else None
    if recommendation is None or not asks_for_a_choice(comparison):
        return False
    return recommendation.problems_to_settle is not None


def _problems_to_ask(test: Contrast) -> int:
    """Return how many problems to run, so that an undecided test gets as many as it needs.

    A measure may apply to only some problems. If it applied to 10 of 40, and the test needs 50,
    then 200 must be run.
    """
    assert test.problems_needed, "the caller checks that more problems would help"
    qualifying_share = test.paired.problems / len(test.shared_ids)
    return round_up_to_two_digits(round(test.problems_needed / qualifying_share, 6))


def _conjugate(singular_verb: str, subjects: list[str]) -> str:
    """Make a verb such as "is" or "helps" agree with the number of distinct subjects."""
    if len(set(subjects)) == 1:
        return singular_verb
    return "are" if singular_verb == "is" else singular_verb.removesuffix("s")
