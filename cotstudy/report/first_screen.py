"""Decides how much of the verdicts fits on the first screen, which is to be read at a glance."""

import re
from collections.abc import Sequence

from cotstudy.report.verdicts import ComparedPair, Verdict

MOST_NUMBERS = 11  # With the number of problems under the title, that makes a dozen.
MOST_VERDICTS = 4
NUMBER = re.compile(
    r"(?<![\w.,-])"  # not inside a name, such as "budget-64" or "gpt2"
    r"[-+]?\d+(?:[.,]\d+)*"  # "12", "-0.5" or "1,000"
    r"(?![\w-])"
)


def count_numbers(text: str) -> int:
    """Count the numbers in a text. Digits inside a name, such as "gpt2", do not count."""
    return len(NUMBER.findall(text))


def without_restatements(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Leave out each verdict that only reports differences which earlier verdicts have reported.

    For example, "cot is 9 points above standard" adds nothing after a prediction of just that.
    """
    reported_pairs: set[ComparedPair] = set()
    new_verdicts = []
    for verdict in verdicts:
        # `pairs` is empty if a verdict says more than the differences, as with a caveat.
        is_restatement = bool(verdict.pairs) and verdict.pairs <= reported_pairs
        if not is_restatement:
            new_verdicts.append(verdict)
        reported_pairs |= verdict.pairs
    return new_verdicts


def fitting_first_screen(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Shorten the first few verdicts so that their text has at most `MOST_NUMBERS` numbers.

    A verdict has a claim, evidence and statistical details. Every verdict loses its details. The
    first verdict is the report's answer, so its claim and evidence are always kept, even if they
    alone have too many numbers.

    The other verdicts are taken in order, until a claim does not fit. Each verdict that was taken
    then keeps its evidence too, if that still fits. A text without numbers always fits.
    """
    if not verdicts:
        return []
    answer, *others = verdicts[:MOST_VERDICTS]
    numbers_left = MOST_NUMBERS - count_numbers(f"{answer.claim} {answer.evidence}")
    fitting = []
    for verdict in others:
        numbers_in_claim = count_numbers(verdict.claim)
        if numbers_in_claim > max(0, numbers_left):
            break
        numbers_left -= numbers_in_claim
        fitting.append(verdict)

    shortened = [Verdict(answer.claim, answer.evidence)]
    for verdict in fitting:
        numbers_in_evidence = count_numbers(verdict.evidence)
        if numbers_in_evidence <= max(0, numbers_left):
            numbers_left -= numbers_in_evidence
            shortened.append(Verdict(verdict.claim, verdict.evidence))
        else:
            shortened.append(Verdict(verdict.claim))
    return shortened
