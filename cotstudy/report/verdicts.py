"""The adjusted tests' verdicts as sentences. Tests that say the same share one."""

from collections import defaultdict
from collections.abc import Iterator

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.contrasts import UP, Contrast
from cotstudy.report.reasons import reason, remedy
from cotstudy.report.wording import (
    control_name,
    counted,
    listed,
    measure_words,
    model_name,
    name_of,
    p_value,
    span,
)
from cotstudy.stats.bounds import ALPHA

Group = list[Contrast]
MOST_NAMED = 4  # tests whose figures one sentence lists


def verdicts(c: Comparison) -> list[str]:
    """Each condition against the control; or, if only models differ, each against the first."""
    if not (tests := [test for test in c.tests if test.primary]):
        return _model_sentences(c) or [f"Nothing can be tested: {_why_untested(c)}."]
    same = [note.facts for note in c.notes if note.kind == "same prompt"]
    telling = [test for test in tests if (test.condition, test.control) not in same]
    sentences = [_of_conditions(c, group, tests) for group in _groups(c, telling)]
    return sentences + [
        f"{first} and {second} ask exactly the same, so comparing them says nothing about prompts."
        for first, second in same
    ]


def model_verdicts(c: Comparison) -> list[str]:
    """Each model against the first, unless `verdicts` says it."""
    return _model_sentences(c) if any(test.primary for test in c.tests) else []


def _why_untested(c: Comparison) -> str:
    if all(run.condition != c.control for run in c.runs):
        return f"the control, {c.control}, has no finished run"
    if len(c.runs) == 1:
        return f"only the control, {c.control}, has a finished run"
    if not any(c.measure in run.measures for run in c.runs):
        return f"{c.measure} applies to none of the replies"
    return f"{c.control} and the runs set against it share no problem where {c.measure} is measured"


def _model_sentences(c: Comparison) -> list[str]:
    """Under one condition, and in what each model gains."""
    families = [[t for t in c.model_tests if t.family == name] for name in ("models", "gains")]
    return [_of_models(c, group, tests) for tests in families for group in _groups(c, tests)]


def _is_held_back(test: Contrast, margin: float) -> bool:
    """Whether its interval, which is not adjusted, would give another verdict."""
    is_inside = -margin < test.paired.low and test.paired.high < margin
    is_apart = test.paired.p < ALPHA
    if test.is_finding or test.doubt:
        return False
    return is_apart or (is_inside and test.verdict == "undecided")


def _groups(c: Comparison, tests: Group) -> Iterator[Group]:
    """Every model of a group has the same verdict under every condition of it."""
    by_condition = defaultdict(list)
    by_models: dict[tuple[object, ...], Group] = defaultdict(list)
    for test in tests:
        is_chain = _is_the_chain(c, [test], tests)
        kind = (
            test.verdict,
            _is_held_back(test, c.margin),
            is_chain,
            bool(test.left_out),
            test.doubt,
        )
        by_condition[kind, test.condition].append(test)
    for (kind, _), group in by_condition.items():
        by_models[kind, *(test.model for test in group)] += group
    yield from sorted(by_models.values(), key=lambda group: not group[0].is_finding)


def _of_conditions(c: Comparison, group: Group, family: Group) -> str:
    test, label, control = group[0], measure_words(c), control_name(c)
    if test.control_model != test.model:  # two runs that the user named
        claim = _differing(c, group, [name_of(c, test)], f"{control} in {label}")
        return claim + _ending(c, group, family)
    names, is_chain = [each.condition for each in group], _is_the_chain(c, group, family)
    if test.is_finding:
        claim = _differing(c, group, names, f"{control} in {label}")
        is_judged = test.verdict in ("helps", "hurts")
        if is_chain:
            effect = test.verdict if is_judged else f"{test.verdict} {label}"
            claim = f"the chain {effect}; {claim}"
        elif is_judged:
            claim += f", and so {_verb(test.verdict, names)}"
    else:
        subject = "the chain" if is_chain else listed(names)
        against = "" if is_chain else f", against {control}"
        changes = f"{subject} {_verb('changes', names)} {label}"
        claim = f"{_cannot_tell(test)} whether {changes}{against}"
        if test.verdict == "within margin":
            claim = f"{changes} by less than {_margin(c)}{against}"
    return f"{listed(model_name(c, t.model) for t in group)}: {claim}{_ending(c, group, family)}"


def _of_models(c: Comparison, group: Group, family: Group) -> str:
    test, label = group[0], measure_words(c)
    models = [model_name(c, each.model) for each in group]
    first, conditions = model_name(c, test.control_model), listed(t.condition for t in group)
    if test.family == "models":
        start, other = f"Under {conditions}", f"{first} in {label}"
    else:
        cause = "the chain" if _is_the_chain(c, group, family) else conditions
        start, other = f"In the effect of {cause} on {label}", first
    return f"{start}: {_differing(c, group, models, other)}{_ending(c, group, family)}"


def _differing(c: Comparison, group: Group, names: list[str], other: str) -> str:
    subject = listed(names)
    if group[0].is_finding:
        return f"{subject} {_verb('is', names)} {_gap(group)} {other}"
    differs = f"{subject} {_verb('differs', names)} from {other}"
    if group[0].verdict == "within margin":
        return f"{differs} by less than {_margin(c)}"
    return f"{_cannot_tell(group[0])} whether {differs}"


def _cannot_tell(test: Contrast) -> str:
    return "cannot tell" if test.doubt else "too few problems to tell"


def _ending(c: Comparison, group: Group, family: Group) -> str:
    """The end of a sentence: a single test's evidence, and what limits the verdict."""
    test, text = group[0], "."
    if test.doubt:  # its evidence would only mislead
        return f". That is because {reason(c, test.doubt)}. {remedy(test.doubt)}"
    if len(group) == 1:
        text = f" ({_evidence(test)})."
    if test.is_finding and all(max(-t.paired.low, t.paired.high) < c.margin for t in group):
        text += f" That is less than the margin of {_margin(c)}."
    if _is_held_back(test, c.margin):
        alone = "be decided" if test.verdict == "undecided" else "show a small difference"
        text += f" Without Holm's adjustment for {len(family)} tests, it would {alone}."
    if test.left_out:
        text += " The replies decide which problems count, so this may be an effect of selection."
    if test.verdict == "undecided":
        text += f" {_needed(c, group)}; {_missed(group)}."
    return text


def _needed(c: Comparison, group: Group) -> str:
    """Each test needs its own number, which depends on the difference that it saw."""
    sizes = [test.problems_needed or 0 for test in group]
    if len(set(sizes)) == 1:
        return f"About {sizes[0]:,} problems would decide it"
    if len(group) > MOST_NAMED:
        return f"From about {min(sizes):,} to {max(sizes):,} problems would decide each"
    names = [name_of(c, test) for test in group]
    if len({test.model for test in group}) == 1:
        names = [test.condition for test in group]
    elif len({test.condition for test in group}) == 1:
        names = [model_name(c, test.model) for test in group]
    others = [f"{size:,} for {name}" for size, name in zip(sizes[1:], names[1:], strict=True)]
    return "About " + listed([f"{sizes[0]:,} problems would decide it for {names[0]}", *others])


def _evidence(test: Contrast) -> str:
    """A finding's sentence has given its size already."""
    result, p = test.paired, p_value(test.holm_p)
    size = "" if test.is_finding else f"{100 * result.difference:+.1f} points; "
    interval = f"95% interval {100 * result.low:+.1f} to {100 * result.high:+.1f}"
    holm = f"Holm p < {p[1:]}" if p.startswith("<") else f"Holm p = {p}"
    return f"{size}{interval}; {holm}; {counted(result.problems, 'problem')}"


def _missed(group: Group) -> str:
    sizes = [each.detectable for each in group if each.detectable]
    if len(sizes) < len(group):
        return "with so few, no outcome could be significant"
    missed = span((100 * size for size in sizes), ".1f")
    return f"a true difference under {missed} points could well have been missed"


def _is_the_chain(c: Comparison, group: Group, family: Group) -> bool:
    """With several kinds of chain in a study, or in a sweep, "the chain" would not say which."""
    swept = {point.condition for sweep in c.sweeps for point in sweep.points}
    is_alone = len({t.condition for t in family if t.adds_chain}) == 1
    return group[0].adds_chain and is_alone and group[0].condition not in swept


def _gap(group: Group) -> str:
    sizes = span((100 * abs(each.paired.difference) for each in group), ".1f")
    return f"{sizes} points {'above' if group[0].verdict in UP else 'below'}"


def _margin(c: Comparison) -> str:
    return "1 point" if c.margin == 0.01 else f"{100 * c.margin:g} points"


def _verb(singular: str, subjects: list[str]) -> str:
    plural = "are" if singular == "is" else singular.removesuffix("s")
    return singular if len(set(subjects)) == 1 else plural
