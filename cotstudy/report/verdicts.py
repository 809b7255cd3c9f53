"""Words the tests of conditions and of models as verdicts, each a claim with its evidence.

Tests with the same outcome share a verdict, so that a study of many models stays short.
`answer.py` decides where these verdicts are shown.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cotstudy.compare.caveats import duplicate_conditions
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import VERDICTS_OF_RISE, Contrast
from cotstudy.compare.reasoning import is_direct_control, settings_ask_for_chain, writes_chains
from cotstudy.compare.study import listed
from cotstudy.compare.threats import Threat
from cotstudy.report.loops import loop_sentences
from cotstudy.report.wording import (
    counted,
    format_difference,
    format_interval,
    format_margin,
    format_p_value,
    format_range,
    format_value,
    format_with_interval,
    interval_name,
    measures_an_amount,
)
from cotstudy.stats.bounds import ALPHA

MAX_TESTS_LISTED = 4  # A sentence about more tests than this gives only the extremes.


class Verdict(NamedTuple):
    """A conclusion in words, and the figures or reasons that support it."""

    claim: str
    evidence: str = ""

    def __str__(self) -> str:
        return f"{self.claim} {self.evidence}".strip()


def explain_threat(threat: Threat) -> str:
    """Return the sentences that follow "cannot tell": the reason, and what to do about it."""
    return f"That is because {threat.reason}. {threat.remedy}"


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

    "Models A and B: x and y help" must hold for all four pairs. So the tests are first grouped
    by condition, and two conditions are merged only if they have the same models.
    """
    by_condition = defaultdict(list)
    for test in tests:
        # Tests are worded alike only if they agree in all of these.
        wording_key = (
            test.verdict,
            _is_changed_by_holm(test),
            _may_call_condition_the_chain(comparison, test),
            bool(test.left_out),  # whether problems were skipped, for lack of a value in one run
            test.threat,  # any flaw in the runs that keeps the test from deciding
        )
        by_condition[wording_key, test.arm.condition].append(test)

    by_models: dict[tuple[object, ...], list[Contrast]] = defaultdict(list)
    for (wording_key, _), condition_tests in by_condition.items():
        models = tuple(test.arm.model for test in condition_tests)
        by_models[wording_key, models] += condition_tests

    groups = [VerdictGroup(comparison, group_tests) for group_tests in by_models.values()]
    return sorted(groups, key=lambda group: not group.first_test.is_finding)


def _is_changed_by_holm(test: Contrast) -> bool:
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
        measure = comparison.measures[comparison.measure]
        self.measure_name = measure.phrase or measure.label

    def claim_about_conditions(self) -> str:
        """Say how the group's conditions compare with the control."""
        test = self.first_test
        if test.control.model != test.arm.model:  # The user named two runs of different models.
            run_name = self.comparison.name_of(test.arm)
            baseline = f"{self.comparison.control_name} in {self.measure_name}"
            return self._difference_clause([run_name], baseline)
        if test.is_finding:
            claim = self._describe_significant_effect()
        else:
            claim = self._describe_no_significant_effect()
        return f"{listed(self.models)}: {claim}"

    def _describe_significant_effect(self) -> str:
        """Word a significant effect, such as "the chain helps; cot is 9.0 points above ...".

        The verdict is "helps" or "hurts" if the measure has a better direction, as accuracy has.
        "The chain" stands for the one condition that adds a chain of thought to the control.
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
        """Word the lack of a finding, such as "cannot tell whether the chain changes accuracy"."""
        predicate = f"{_conjugate('changes', self.conditions)} {self.measure_name}"
        if self.is_about_the_chain:
            return self._hedge(f"the chain {predicate}")
        clause = self._hedge(f"{listed(self.conditions)} {predicate}")
        return f"{clause}, against {self.comparison.control_name}"

    def claim_about_models(self) -> str:
        """Say how the group's models compare with the first model.

        The family "models" compares their scores, and "gains" how much each gains over its control.
        """
        first_model = self.comparison.short_model_names[self.first_test.control.model]
        conditions = listed(self.conditions)
        if self.first_test.family == "models":
            clause = self._difference_clause(self.models, f"{first_model} in {self.measure_name}")
            return f"Under {conditions}: {clause}"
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
            direction = f"{self._format_sizes([abs(test.paired.difference)])} {direction}"
        return f"{listed(subjects)} {_conjugate('is', subjects)} {direction} {baseline}"

    def _hedge(self, claim: str) -> str:
        """Turn a claim such as "A differs from B" into what tests without a difference can say.

        Either the difference is shown to be too small to matter ("within margin"), or a flaw in the
        runs (a `threat`) keeps the tests from deciding, or there are too few problems.
        """
        if self.first_test.verdict == "within margin":
            return f"{claim} by less than {format_margin(self.comparison)}"
        if self.first_test.threat:
            return f"cannot tell whether {claim}"
        return f"too few problems to tell whether {claim}"

    def _format_sizes(self, differences: Iterable[float]) -> str:
        """Format the range of some differences in the measure, such as "3.0 to 5.5 points"."""
        unit = "" if self.is_amount else " points"
        return format_range(differences, lambda value: format_value(value, self.is_amount)) + unit

    def verdict(self, claim: str) -> Verdict:
        """Return a claim together with its evidence: the tests' statistics, and any caveats.

        A single test's statistics follow in brackets, within the claim's sentence. If the tests
        have a `threat`, a flaw in the runs that keeps them from deciding, the evidence only
        explains that flaw.
        """
        if threat := self.first_test.threat:
            return Verdict(f"{claim}.", explain_threat(threat))  # The numbers would only mislead.
        if len(self.tests) > 1:
            evidence = [self._statistics_of_several_tests(), *self._caveats()]
            return Verdict(f"{claim}.", " ".join(evidence))
        evidence = [f"({self._statistics_of_one_test()}).", *self._caveats()]
        return Verdict(claim, " ".join(evidence))

    def _test_names(self) -> list[str]:
        """Name each test by what varies within the group: its model, its condition, or both."""
        varying_names = [names for names in (self.models, self.conditions) if len(set(names)) > 1]
        return [" · ".join(parts) for parts in zip(*varying_names, strict=True)]

    def _statistics_of_several_tests(self) -> str:
        """Return a sentence that lists each test's difference with its confidence interval.

        Of many tests, only the lowest and the highest are given. Each keeps its own interval, since
        a bare range such as "2 to 9" would be mistaken for a confidence interval.
        """
        test_names = dict(zip(self.tests, self._test_names(), strict=True))
        ascending = sorted(self.tests, key=lambda test: test.paired.difference)
        entries = [
            f"{test_names[test]} {format_with_interval(test.difference, sign='+')}"
            for test in ascending
        ]
        if len(entries) <= MAX_TESTS_LISTED:
            listing = ", ".join(entries)
        else:
            listing = f"from {entries[0]} to {entries[-1]}"
        unit = "" if self.is_amount else " in points"
        return f"Differences{unit}, with {interval_name(self.is_amount)}s: {listing}."

    def _statistics_of_one_test(self) -> str:
        """List the only test's difference, interval, adjusted p-value and number of problems."""
        test = self.first_test
        statistics = []
        if not test.is_finding:  # A finding's claim has given the difference already.
            statistics.append(format_difference(test.difference))
        statistics.append(
            f"{interval_name(self.is_amount)} {format_interval(test.difference, sign='+')}"
        )
        holm_p = format_p_value(test.holm_p or 0)  # A test with a verdict always has one.
        if holm_p.startswith("<"):  # A tiny one is formatted as "<0.0001".
            statistics.append(f"Holm p < {holm_p.removeprefix('<')}")
        else:
            statistics.append(f"Holm p = {holm_p}")
        statistics.append(counted(test.paired.problems, "problem"))
        return "; ".join(statistics)

    def _caveats(self) -> Iterator[str]:
        """Yield the sentences that keep a reader from taking the verdict for more than it is."""
        first_test = self.first_test
        is_undecided = first_test.verdict == "undecided"
        if first_test.is_finding and all(map(_is_interval_within_margin, self.tests)):
            yield f"That is less than the margin of {format_margin(self.comparison)}."
        if _is_changed_by_holm(first_test):
            unadjusted = "be decided" if is_undecided else "show a small difference"
            family_size = len(self.comparison.family(first_test.family))
            yield f"Without Holm's adjustment for {family_size} tests, it would {unadjusted}."
        yield from loop_sentences(self.tests)
        if first_test.left_out:  # The measure applied to some problems in only one of the runs.
            yield "The replies decide which problems count, so this may be an effect of selection."
        if all(map(_could_be_misread_as_chain_not_mattering, self.tests)):
            yield "The control wrote chains too, so this does not compare a chain with none."
        if is_undecided and all(test.problems_needed for test in self.tests):
            yield f"{self._problems_needed_clause()}; {self._missed_difference_clause()}."

    def _problems_needed_clause(self) -> str:
        """Say how many problems each undecided test would need to reach a verdict.

        The estimate assumes that the observed difference is the true one.
        """
        counts = [test.problems_needed or 0 for test in self.tests]  # The caller excludes None.
        if len(set(counts)) == 1:
            return f"About {counts[0]:,} problems would decide it"
        if len(counts) > MAX_TESTS_LISTED:
            return f"From about {format_range(counts)} problems would decide each"
        (first_count, first_name), *others = zip(counts, self._test_names(), strict=True)
        clauses = [f"{first_count:,} problems would decide it for {first_name}"]
        clauses += [f"{count:,} for {name}" for count, name in others]
        return f"About {listed(clauses)}"

    def _missed_difference_clause(self) -> str:
        """Say how large a true difference the tests could have missed, for lack of power.

        `test.detectable` is a test's minimum detectable effect. It is None if there are too few
        problems for any outcome to be significant.
        """
        detectable_sizes = [test.detectable for test in self.tests if test.detectable]
        if not detectable_sizes:
            return "with so few, no outcome could be significant"
        if len(detectable_sizes) < len(self.tests):
            return "some have so few that no outcome could be significant"
        if min(detectable_sizes) >= 1 and not self.is_amount:  # That is 100 points or more.
            return "even a large difference could well have been missed"
        sizes = self._format_sizes(detectable_sizes)
        return f"a true difference under {sizes} could well have been missed"


def _conjugate(singular_verb: str, subjects: list[str]) -> str:
    """Make a verb such as "is" or "helps" agree with the number of distinct subjects."""
    if len(set(subjects)) == 1:
        return singular_verb
    return "are" if singular_verb == "is" else singular_verb.removesuffix("s")
