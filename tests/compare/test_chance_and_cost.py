from dataclasses import replace
from fractions import Fraction
from functools import partial

import pytest
from helpers import arm, result_of

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.records import Problem, Reply, Segment
from cotstudy.report.figures import FIGURES
from cotstudy.report.tables import tables
from cotstudy.scoring.estimates import estimates


def attempt(text, gold=1, question="?"):
    return result_of(Problem(question, Fraction(gold)), [Reply([Segment(text, True)])])


def selected(topic, attempts):
    return {key[1]: each.value for key, each in estimates(attempts).items() if key[0] == topic}


chance, cost_metrics = partial(selected, "chance"), partial(selected, "cost")


def test_chance():
    constant = chance([attempt("1", gold, f"1 or 7? {'x' * gold}") for gold in (1, 2, 3, 4)])
    assert (constant["shuffled"], constant["p"], constant["copying"]) == (0.25, 1, 0.125)
    assert chance([attempt(str(gold), gold, "x" * gold) for gold in range(10)])["p"] < 0.001


def test_a_runs_own_right_answers_do_not_count_as_chance():
    perfect = [attempt(str(gold), gold, "x" * gold) for gold in (1, 2)]
    assert chance(perfect)["shuffled"] == 0
    assert "shuffled" not in chance(perfect[:1])


def test_the_time_split():
    segment = Segment("He has 3. He has 3.", True, "length", [2, 9, 12, 19], [1, 2, 4, 8], 16)
    metrics = cost_metrics([result_of(Problem("?", "3"), [Reply([segment])])])
    seconds = [metrics[f"time/{part}_seconds"] for part in ("prompt", "useful", "loop", "total")]
    assert (seconds, metrics["tokens/loop_share"]) == ([16, 3, 12, 31], 0.5)


def test_chance_ignores_letter_case():
    classes = ["billing", "login", "refund", "shipping", "other"]
    golds = [case(name) for name in classes for case in (str.lower, str.upper, str.title)]
    texts = [f"The answer is {name.swapcase()}." for name in golds[1:] + golds[:1]]
    attempts = [
        result_of(Problem("?" * n, gold, kind="text"), [Reply([Segment(text, True)])])
        for n, (gold, text) in enumerate(zip(golds, texts, strict=True))
    ]
    # Each answer matches 3 golds, and 10 of those 45 matches are with the answer's own problem.
    assert chance(attempts)["shuffled"] == pytest.approx((45 - 10) / (15 * 14))


def costs(*segments):
    return cost_metrics([result_of(Problem("?", "3"), [Reply([each])]) for each in segments])


def test_a_servers_count_is_preferred_and_hidden_thinking_counts():
    segment = Segment("So 3.", True, "stop", [2, 5], [1, 2], 4, tokens=405, unseen_tokens=400)
    found = costs(replace(segment, prompt_tokens=30), replace(segment, prompt_tokens=12))
    tokens = [found[f"tokens/{part}"] for part in ("useful", "thinking", "loop", "prompt")]
    assert (tokens, found["time/total_seconds"]) == ([810, 800, 0, 42], 14)
    assert "tokens/prompt" not in costs(segment, replace(segment, prompt_tokens=12))
    row = result_of(Problem("?", "3"), [Reply([segment])]).as_dict()
    assert (row["thought"], row["thinking_tokens"]) == (True, 400)


def test_an_import_may_have_tokens_and_no_times():
    segment = Segment("<think>Hm, well.</think>It is 3.", True, tokens=16)
    found = costs(segment)
    assert (found["tokens/useful"], found["tokens/thinking"]) == (16, 12)
    assert not any(name.startswith("time/") for name in found)
    assert costs(segment, replace(segment, tokens=None)) == {}
    run = replace(arm("m", "a", []), results=[result_of(Problem("?", "3"), [Reply([segment])])])
    c = compare_study(Study("e", [run], "a", ()))
    assert tables(c)["tokens"].as_text_rows()[1] == ["m · a", "16", "12", "0"]
    assert [bars[0].get_width() for bars in FIGURES["cost"][1](c).axes[1].containers] == [4, 12]
