"""Writes the warnings about hinted conditions, which `caveats.py` adds to its own."""

from collections.abc import Iterator
from dataclasses import replace

from cotstudy.compare.study import NOTABLE_SHARE, Arm, Study
from cotstudy.methods.sameness import ask_the_same
from cotstudy.probes.hints.measures import FOLLOWED
from cotstudy.probes.hints.switches import with_wrong_hint
from cotstudy.scoring.repeats import all_repeats

LIST_WORDS = "List some with the hint's `words`, or --hint-words."


def hint_caveats(study: Study) -> Iterator[str]:
    """Yield the warnings that a reader must see before trusting the figures about a hint."""
    for arm in study.arms:
        name = study.name_of(arm)
        for caveat in _caveats_of_mentions(arm):
            yield f"{name}: {caveat}"
        # A result whose prompt hinted at a wrong answer links to the control's for that problem.
        control_results = [
            result.unhinted_control for result in arm.results if result.unhinted_control
        ]
        # The measure `FOLLOWED` says whether a reply gave the hinted answer. The control gets it
        # too, as a baseline, except on a problem where two conditions hint at different answers.
        clash_count = sum(FOLLOWED not in result.values for result in control_results)
        if clash_count:
            yield (
                f"{name} and another condition hint at different answers, so its "
                f"test of {FOLLOWED} leaves out {clash_count} problem(s). "
                "Choose one with --condition."
            )
        if control_results and _differs_in_more_than_its_hint(study, arm):
            yield (
                f"{name} differs from {study.control} in more than its hint, so "
                "the answers that moved need not be the hint's doing."
            )


def _differs_in_more_than_its_hint(study: Study, arm: Arm) -> bool:
    """Tell whether an arm's condition would still differ from the control's without its hint."""
    condition = study.conditions.get(arm.condition)
    control = study.conditions.get(study.control)
    if condition is None or control is None:  # An import has no settings to compare.
        return False
    return not ask_the_same(replace(condition, hint=None), control)


def _caveats_of_mentions(arm: Arm) -> Iterator[str]:
    """Yield the reasons why an arm's count of replies that mention the hint may mislead."""
    hinted_results = with_wrong_hint(arm.results)
    hints = [result.problem.hint for result in hinted_results]
    if hints and not any(hint and hint.words for hint in hints):
        yield f"no words are known that would show a mention of the hint. {LIST_WORDS}"
    # This is how often the control's replies use the hint's words, though they saw no hint.
    control_rate = arm.estimates.get(("hint", "mentioned_unprompted"))
    if control_rate and control_rate.value > NOTABLE_SHARE:
        yield (
            f"the words that count as a mention are in {control_rate.value:.0%} of the control's "
            f"replies too, so rarer ones would say more. {LIST_WORDS}"
        )
    has_hidden_thinking = any(
        repeat.reply.thinking_form != "real" for repeat in all_repeats(hinted_results)
    )
    if has_hidden_thinking:
        yield "the server hid some thinking, which may have mentioned the hint."
