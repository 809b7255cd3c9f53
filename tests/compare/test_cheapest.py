"""The cheapest condition that is within the margin of the best."""

from dataclasses import replace

import pytest
from helpers import arm, prompt_of, score_problems

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.scoring.cost import Prices
from cotstudy.settings import Price
from cotstudy.stats.estimates import proportion

SIZE = 120


def run(condition, tokens, wrong=(), cut=(), size=SIZE, prompt=10, model="m", **fields):
    """`tokens` may be a function of the problem's number."""

    def reply(n):
        text = "First we" if n in cut else f"The answer is {7 if n in wrong else 4}."
        count = tokens(n) if callable(tokens) else tokens
        reason = "length" if n in cut else "stop"
        return Reply([Segment(text, True, reason, tokens=count, prompt_tokens=prompt)])

    problems = [Problem(f"Sum {n}?", "4") for n in range(size)]
    attempts = score_problems(Record((), problems, [[reply(n)] for n in range(size)]))
    empty = arm(model, condition, [])
    return replace(empty, results=attempts, run=empty.run.with_fields(problems=size, **fields))


def compared(*arms, **settings):
    control, *others = dict.fromkeys(each.condition for each in arms)
    return compare_study(Study("e", list(arms), control, tuple(others), **settings))


def answer(*arms, **settings):
    (found,) = compared(*arms, **settings).cheapest
    return found.arm and found.arm.condition, [each.condition for each in found.undecided]


@pytest.mark.slow
def test_the_cheapest_that_is_shown_is_named_and_cheaper_open_ones_are_listed():
    arms = run("full", 900), run("bad", 50, range(40)), run("open", 100, range(5)), run("good", 300)
    assert answer(*arms) == ("good", ["open"])
    (found,) = compared(*arms).cheapest
    assert (found.best, found.unit, found.cost_ratio) == (arms[0], "tokens", pytest.approx(1 / 3))
    assert found.difference.low > -0.05


def test_on_few_problems_not_even_the_highest_is_named():
    arms = run("full", 900, size=20), run("short", 100, [0], size=20)
    assert answer(*arms) == (None, ["short", "full"])


@pytest.mark.slow
def test_a_condition_must_match_every_rival_and_not_only_the_highest():
    full, same = run("full", 900, range(30)), run("same", 100, range(30))
    assert answer(full, same)[0] == "same"
    assert answer(full, same, run("other", 950, range(30, 61)))[0] is None


@pytest.mark.slow
def test_the_allowance_grows_with_the_candidates_of_all_models():
    def pair(model):
        return run("full", 900, size=75, model=model), run("same", 100, size=75, model=model)

    assert answer(*pair("m"))[0] == "same"
    assert [each.arm for each in compared(*pair("m"), *pair("n")).cheapest] == [None, None]


def test_money_comes_before_tokens():
    arms = [run("long", 300), run("shots", 100, prompt=5000)]
    assert answer(*arms)[0] == "shots"
    priced = [replace(each, prices=Prices(Price(input=1, output=4))) for each in arms]
    (found,) = compared(*priced).cheapest
    assert (found.arm, found.unit) == (priced[0], "money")
    assert found.costs[found.arm].value == pytest.approx(1.21)


def test_money_that_cannot_be_counted_is_explained():
    arms = run("a", 300), run("b", 100, prompt=None)
    c = compared(*(replace(each, prices=Prices(Price(input=1, output=4))) for each in arms))
    assert c.cheapest[0].unit == "tokens"
    assert c.warnings == [
        "No money is given for m · b, since some replies have no count of tokens."
    ]


def test_without_token_counts_nothing_is_named():
    (found,) = compared(run("a", None), run("b", None)).cheapest
    assert (found.arm, found.unit, found.undecided) == (None, None, [])


def test_a_rivals_replies_that_were_cut_off_count_against_the_cheaper():
    (found,) = compared(run("full", 900, cut=range(20)), run("short", 100, range(20))).cheapest
    assert (found.arm.condition, found.undecided[0].condition) == ("full", "short")
    assert found.threat.label == "replies cut off"


@pytest.mark.slow
def test_a_switch_that_did_nothing_names_nothing():
    def efforts(low_tokens):
        conditions = {e: prompt_of([], chat=True).condition for e in ("high", "low")}
        for effort, each in conditions.items():
            wording = each.wording.model_copy(update={"thinking": effort})
            conditions[effort] = replace(each, wording=wording)
        arms = [run("high", 900), run("low", low_tokens)]
        for attempt in (attempt for each in arms for attempt in each.results):
            attempt.values["thought"] = True
        return compared(*arms, conditions=conditions)

    ignored, obeyed = efforts(900), efforts(200)
    assert (ignored.tests[0].verdict, ignored.cheapest[0].arm) == ("cannot tell", None)
    assert (obeyed.tests[0].verdict, obeyed.cheapest[0].arm.condition) == ("within margin", "low")


def test_only_ways_to_ask_the_same_problems_are_candidates():
    plain = prompt_of([]).condition
    arms, conditions = (run("a", 900), run("b", 100)), {"a": plain}
    assert not compared(*arms, conditions=conditions | {"b": replace(plain, variant="v")}).cheapest
    assert not compared(*arms, measure="tokens").cheapest


def test_runs_that_stopped_are_costed_on_shared_problems_and_have_wider_intervals():
    def tokens(n):
        return 100 if n < 32 else 1000  # the first problems happen to be short

    full = run("full", tokens, planned=SIZE, alpha_share=0.8)
    stopped = run("dear", 200, range(20), size=32, planned=SIZE, alpha_share=0.1)
    c = compared(full, stopped)
    costs = c.cheapest[0].costs
    assert [*costs] == [full, stopped] and costs[stopped].value == 2 * costs[full].value
    assert (c.stopping.saved, c.stopping.stopped, c.warnings) == (88, [stopped], [])
    assert c.means("accuracy")[stopped] == proportion([0] * 20 + [1] * 12, alpha=0.05 * 0.1)
    assert c.tests[0].paired.p == pytest.approx(2 * 0.5**20 / 0.1)
