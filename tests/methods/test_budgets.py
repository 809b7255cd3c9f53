"""Budgets that force the answer, with a model whose tokens are words, and a real engine."""

import re
from dataclasses import replace
from itertools import accumulate

import pytest
from helpers import PENCILS, as_stored, cli, prompt_of, score_problems, write

from cotstudy import compare_runs, load_runs
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.methods.dialogue import start_dialogues
from cotstudy.methods.driver import DialogueDriver
from cotstudy.records import Generation, Problem, Record
from cotstudy.storage.tracking.tracker import Tracker

THOUGHT = (
    "<think> Sam has 9 and loses 5 so 4 wait yes 4 </think> He has 9 - 5 = 4. The answer is 4."
)
PROBLEM = Problem(PENCILS, "4")


def ask(budget, chain=THOUGHT, answers=(" 4.",), largest=None, chunk=1, opens="", **settings):
    """The attempt and the requests. Each token takes a second, and so does each that is read."""
    counts = {key: settings.pop(key) for key in ("served", "unseen_tokens") if key in settings}
    prompt = prompt_of([], **{"chat": True} | settings)
    condition = replace(prompt.condition, budget=budget, largest_budget=largest)
    requests, texts = [], iter(answers)

    def model(request):
        requests.append(request)
        tokens = re.findall(r"\s*\S+", next(texts) if "answer is" in request.prompt else chain)
        reason = "length" if len(tokens) >= request.max_new_tokens else "stop"
        tokens, read = tokens[: request.max_new_tokens], 100 + len(request.prompt.split())
        ends = list(accumulate(map(len, tokens)))[::-1][::chunk][::-1]
        counted = counts | {"prompt_tokens": read, "tokens": len(tokens) if counts else None}
        return Generation("".join(tokens), reason, ends, [1.0] * len(ends), read, "", **counted)

    dialogues = start_dialogues(
        replace(prompt, condition=condition, chat_opening_tag=opens), PROBLEM
    )
    record = as_stored(Record((), [PROBLEM], [[DialogueDriver(dialogues, model).replies[0]]]))
    return score_problems(record)[0], requests


def test_the_thinking_is_cut_closed_and_answered():
    attempt, (chain, answer) = ask(4)
    assert attempt.text == "<think> Sam has 9\n</think>\n\nThe answer is \\boxed{ 4."
    assert attempt.text[: attempt.reply.budget_end] == "<think> Sam has 9"
    assert [attempt.values[name] for name in ("accuracy", "cut_off", "tokens")] == [True, False, 5]
    assert (chain, answer.max_new_tokens) == (ask(None)[1][0], 32)


@pytest.mark.parametrize("budget", [12, 13, 100])
def test_thinking_that_ends_within_the_budget_leaves_the_reply_as_it_is(budget):
    attempt, requests = ask(budget)
    assert (attempt.reply, len(requests)) == (ask(None)[0].reply, 1)
    assert attempt.reply.budget_end is None


@pytest.mark.parametrize(
    ("chain", "settings", "budget", "text"),
    [
        ("He has 9 - 5 = 4.", {}, 3, "He has 9\nThe answer is \\boxed{ 4."),
        ("He has 9 - 5 = 4.", {}, 7, "He has 9 - 5 = 4."),
        ("He has 9.", {}, 0, "\nThe answer is \\boxed{ 4."),
        ("<think> </think> He has 9.", {}, 3, "<think> </think> He\nThe answer is \\boxed{ 4."),
        (THOUGHT, {}, 0, "<think>\n</think>\n\nThe answer is \\boxed{ 4."),
        ("[THINK] a b [/THINK] 4", {}, 2, "[THINK] a\n[/THINK]\n\nThe answer is \\boxed{ 4."),
        (
            "a b </think> 4",
            {"opens": "<think>"},
            1,
            "<think>a\n</think>\n\nThe answer is \\boxed{ 4.",
        ),
        ("a b </think> 4", {"opens": "<think>"}, 2, "<think>a b </think> 4"),
        (" a b c", {"prefill": "So"}, 2, "So a b\nThe answer is \\boxed{ 4."),
        (" a b c", {"chat": False}, 2, " a b\nThe answer is 4."),
        ("a b c", {"answer_phrase": "My answer is {answer}"}, 1, "a\nMy answer is 4."),
    ],
)
def test_each_form_of_reply_is_cut_in_its_own_way(chain, settings, budget, text):
    assert ask(budget, chain, **settings)[0].text == text


@pytest.mark.parametrize(("budget", "truths"), [(6, []), (7, []), (17, [False])])
def test_an_equation_that_the_budget_cut_is_no_slip(budget, truths):
    chain = "<think> 9 - 5 = 10 - 6. And 2 + 2 = 5 and so on and on"
    attempt, _ = ask(budget, chain)
    assert [each.true for each in attempt.attempt().chain.equations] == truths


def test_only_a_limit_that_came_before_the_budget_cuts_off():
    limit = {"decoding": {"max_new_tokens": 6}}
    assert [ask(n, **limit)[0].values["cut_off"] for n in (5, 6, 7)] == [False, False, True]
    loop = "<think> " + "He has five pens now. " * 9
    assert ask(50, loop, decoding={"max_new_tokens": 41})[0].correct


def test_an_answer_is_bounded_and_may_stand_on_the_next_line():
    rambling = ask(4, answers=[" 4. But" + " so" * 50])[0]
    assert [rambling.values[name] for name in ("accuracy", "cut_off", "tokens")] == [
        True,
        False,
        36,
    ]
    assert ask(4, "a b c d e", answers=[":", "4"], chat=False)[0].text.endswith("is:\n4")


def test_a_budget_is_charged_what_it_would_cost_alone():
    local, served = ask(4)[0].cost, ask(4, served="m")[0].cost
    words = len(["</think>", "The", "answer", "is", "\\boxed{"])
    assert (local["prompt_tokens"], local["prompt_seconds"]) == (100 + words, 100 + words)
    assert served["prompt_tokens"] == served["prompt_seconds"] == 100 + 100 + 4 + words
    assert local["useful_seconds"] == served["useful_tokens"] == 4 + 1


def test_chunks_of_several_tokens_are_counted_or_refused():
    chain = "<think>" + " word" * 299
    attempt = ask(100, chain, chunk=4, served="m")[0]
    kept = attempt.reply.segments[0]
    assert 96 <= len(kept.text.split()) <= 100 and abs(kept.tokens - len(kept.text.split())) <= 1
    with pytest.raises(StudyError, match="too many tokens in one chunk"):
        ask(100, chain, chunk=300, served="m")
    with pytest.raises(StudyError, match="does not show"):
        ask(100, "It is 4.", served="m", unseen_tokens=200)


def test_without_an_unlimited_condition_thinking_stops_near_the_largest_budget():
    thinks_long, ends_long = "<think>" + " hm" * 500, THOUGHT + " Yes" * 500
    for chain, budget, limits in (thinks_long, 4, [36, 32]), (ends_long, 20, [36, 16_384]):
        attempt, requests = ask(budget, chain, largest=20)
        assert [each.max_new_tokens for each in requests] == limits
        assert attempt.reply == ask(budget, chain)[0].reply


def experiment(conditions, model="m", more=""):
    write(
        "experiments/e.yaml",
        f"models: [{{name: {model}, chat_template: true}}]\n{more}"
        f"problems: [{{source: arithmetic, steps: [1], per_step: 3}}]\nconditions: {conditions}",
    )
    return load_experiment("e")


def test_only_conditions_that_ask_the_same_chain_share_it():
    short = "short: {exemplars: none, sweep: {budget: [0, 8]}}"
    for other, largest in ("", None), ("instruction: Hm", 8), ("method: two-pass", 8):
        conditions = experiment(f"{{{short}, other: {{exemplars: none, {other}}}}}").conditions
        assert [each.largest_budget for each in conditions.values()] == [largest, largest, None]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [("budget: 8, method: calculator", "cannot have a budget"), ("budget: -1", "budget.tokens: ")],
)
def test_a_budget_that_makes_no_sense_is_refused(keys, cause):
    with pytest.raises(StudyError, match=cause):
        experiment(f"{{c: {{exemplars: none, {keys}}}}}")


@pytest.mark.slow
def test_a_local_models_budgets_all_cut_one_chain(store, save_random_model):
    folder = save_random_model()
    write(folder / "chat_template.jinja", "{{ messages[-1].content }}<think>")
    conditions = "{all: {exemplars: none}, short: {exemplars: none, sweep: {budget: [5, 20]}}}"
    experiment(conditions, folder, "decoding: {max_new_tokens: 16}\n")
    assert "budget of 20 is over the limit of 16" in cli("run", "e", code=1).err
    experiment(conditions, folder, "decoding: {max_new_tokens: 24}\n")
    cli("run", "e")
    rows = load_runs("e").set_index(["condition", "id"]).sort_index()
    for (condition, problem), text in rows.text.drop("all").items():
        chain, _, _ = text.partition("</think>")
        assert chain != text and rows.text["all", problem].startswith(chain), condition
    assert rows.cut_off.all()  # A random model never ends its reply.
    assert {run.params.get("budget") for run in Tracker().runs()} == {None, "5", "20"}
    assert all(run["cost"]["tokens/prompt"] for run in compare_runs("e")["runs"])
    experiment(conditions.replace("5", "6"), folder, "decoding: {max_new_tokens: 24}\n")
    assert cli("run", "e").err.count("up to date") == 2
