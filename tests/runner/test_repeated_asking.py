"""`repeats`: how often each problem is asked, and with which random draws."""

from dataclasses import replace

import pytest
from scripted_backend import ScriptedBackend, experiment_with, finished, plans_of

from cotstudy.methods.sameness import ask_the_same
from cotstudy.runner.provenance import run_params

SAMPLED = "decoding: {temperature: 1, max_new_tokens: 50}\n"


def requests_of(conditions, more):
    backend = ScriptedBackend()
    records = [finished(plan) for plan in plans_of(conditions, more, backend)]
    return records, backend.requests


def test_each_repeat_is_a_whole_vote_with_draws_of_its_own():
    vote = "{c: {exemplars: none, method: {name: vote, samples: 2}}}"
    (record,), requests = requests_of(vote, SAMPLED + "repeats: 3")
    assert [reply.repeat for reply in record.replies[0]] == [0, 0, 1, 1, 2, 2]
    assert len(set(requests)) == 6 * len(record.problems)
    params = run_params(plans_of(vote, SAMPLED + "repeats: 3")[0])
    assert (params["repeats"], params["samples"]) == ("3", "2")


@pytest.mark.parametrize("keys", ["", "budget: 3", "method: two-pass"])
def test_more_repeats_reuse_the_requests_of_fewer(keys):
    one, two, three = (
        set(requests_of(f"{{c: {{exemplars: none, repeats: {count}, {keys}}}}}", SAMPLED)[1])
        for count in (1, 2, 3)
    )
    assert one < two < three
    assert len(three) == 3 * len(one)


def test_a_greedy_condition_is_asked_once_and_the_user_is_told(caplog):
    conditions = "{greedy: {exemplars: none}, hot: {exemplars: none, decoding: {temperature: 1}}}"
    (greedy, hot), _ = requests_of(conditions, "repeats: 4")
    assert (len(greedy.replies[0]), len(hot.replies[0])) == (1, 4)
    assert "is greedy in greedy, so repeats would be identical" in caplog.text


def test_a_method_that_chooses_its_own_draws_gets_others_in_each_repeat():
    resample = "{c: {exemplars: none, method: resample}}"
    once = set(requests_of(resample, "")[1])
    twice = set(requests_of(resample, "repeats: 2")[1])
    sampled = [request for request in once if request.temperature]
    assert sampled and len(twice - once) == len(sampled)


def test_repeats_are_part_of_what_a_condition_asks():
    conditions = "{a: {exemplars: none}, b: {exemplars: none, repeats: 2}}"
    first, second = experiment_with(conditions, SAMPLED + "repeats: 5").conditions.values()
    assert (first.repeats, second.repeats) == (5, 2)
    assert not ask_the_same(first, second)
    assert ask_the_same(first, replace(second, repeats=5))
