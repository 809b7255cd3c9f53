"""A verdict says when loops account for its difference, and is silent when they do not."""

import pytest
from scripted_runs import compared, reply, right, run, wrong

from cotstudy.report.verdicts import primary_verdicts

LOOP = "<think>" + "He has five pens now. " * 12


def replies(loops=(), mistakes=()):
    def reply_to(number):
        if number in loops:
            return reply(LOOP, "length")
        return wrong(number) if number in mistakes else right(number)

    return reply_to


def verdict_on(control, other):
    comparison = compared(run("long", control, size=60), run("short", other, size=60))
    assert comparison.tests[0].is_finding
    return str(primary_verdicts(comparison)[0])


def test_loops_that_a_condition_rescues_are_named():
    verdict = verdict_on(replies(loops=range(9), mistakes=range(9, 12)), replies())
    assert "Loops account for 15.0 of the 20.0 points: 15% of the replies of m · long" in verdict


def test_loops_that_a_condition_causes_are_named():
    assert "of m · short repeat themselves" in verdict_on(replies(), replies(loops=range(9)))


@pytest.mark.parametrize(
    ("control", "other"),
    [
        (replies(mistakes=range(12)), replies()),
        (replies(loops=range(6), mistakes=range(6, 20)), replies()),
        (replies(loops=range(20), mistakes=range(20, 30)), replies(mistakes=range(20))),
        (replies(loops=range(20), mistakes=range(20, 30)), replies(loops=range(20))),
        (replies(loops=range(30), mistakes=range(30, 57)), replies(mistakes=range(20, 57))),
    ],
    ids=[
        "no loops",
        "a small part",
        "on problems that both fail",
        "on both sides",
        "in a run that fails without them too",
    ],
)
def test_loops_that_explain_little_are_not_blamed(control, other):
    assert "Loops" not in verdict_on(control, other)
