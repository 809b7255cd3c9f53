"""Holds real chat templates to the prompts that a local model should get."""

import random
import shutil
from itertools import accumulate

import pytest
from real_templates import (
    ANALYSIS,
    FAMILIES,
    FINAL,
    first_draft,
    plan_and_failures,
    plan_for,
    template_path,
)

from cotstudy.records import Generation, Segment
from cotstudy.thinking import join_thinking, split_prefill, true_thought_end

SWITCHABLE = [name for name, family in FAMILIES.items() if family.when_off is not None]
ALWAYS_THINKING = [name for name in FAMILIES if name not in SWITCHABLE]
USUAL_CLOSING = "\n</think>\n\n"
CLOSINGS = {"gptoss": FINAL, "gemma4": "\n<channel|>", "gemma4_v10": "\n<channel|>"}


@pytest.fixture
def model(tiny_model):
    def with_template(name):
        shutil.copytree(tiny_model, name, dirs_exist_ok=True)
        shutil.copy(template_path(name), f"{name}/chat_template.jinja")
        return f"name: ./{name}"

    return with_template


@pytest.fixture(scope="module")
def tiny_model(save_random_model):
    return save_random_model(n_positions=4096)  # SmolLM3's system prompt is long.


def prompt_of(plan, draft):
    return plan.backend.render(draft.continued().request).prompt


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_with_thinking_on_our_words_and_a_cut_chain_are_inside_it(model, name):
    family = FAMILIES[name]
    closing = CLOSINGS.get(name, USUAL_CLOSING)
    plan = plan_for(model(name), "thinking: true")
    start = first_draft(plan)
    assert prompt_of(plan, start).endswith(family.turn + family.template_opening)

    begun = start.add("So")
    assert begun.is_thinking
    assert prompt_of(plan, begun).endswith(f"{family.thinking}So")
    assert not start.close_thinking().is_thinking

    chain = start.add(Segment(f"{family.model_opening}Hm.\n\nSo", generated=True))
    cut_chain = chain.cut(-len("So"))
    assert prompt_of(plan, cut_chain).endswith(f"{family.thinking}Hm.\n\n")
    assert prompt_of(plan, chain.close_thinking()).endswith(f"{family.thinking}Hm.\n\nSo{closing}")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3", "deepseek_r1_distill", "gptoss", "gemma4"])
def test_a_budget_closes_the_thinking_with_the_models_own_tag(model, name):
    family = FAMILIES[name]
    plan = plan_for(model(name), "thinking: true, budget: 3")
    tokens = [family.model_opening + "a", " b", " c", " d", " e"]
    token_ends = list(accumulate(map(len, tokens)))
    chain = Generation("".join(tokens), "length", token_ends, [0.0] * len(tokens), 0, "cpu")
    [first_request] = plan.replay_cache(None).pending
    [second_request] = plan.replay_cache(None, {first_request: chain}).pending
    thought = second_request.prompt.rpartition(family.thinking)[2]
    assert thought.removesuffix(family.closing_tag) in ("a b c", "a b c d")
    assert thought.endswith(family.closing_tag)


@pytest.mark.parametrize("name", SWITCHABLE)
def test_with_thinking_off_a_prefill_begins_the_answer(model, name):
    family = FAMILIES[name]
    plan = plan_for(model(name), "thinking: false, prefill: It is")
    assert plan.first_request().prompt.endswith(f"{family.turn}{family.when_off}It is")
    assert "<|think|>" not in plan.first_request().prompt
    assert not first_draft(plan).is_thinking


@pytest.mark.parametrize("name", ALWAYS_THINKING)
def test_a_model_that_always_thinks_cannot_be_told_not_to(model, name):
    _, [failure] = plan_and_failures(model(name), "thinking: false")
    assert "always thinks" in failure


@pytest.mark.parametrize(
    "name", ["qwen3_instruct_2507", "deepseekv3_v3", "llama3_2", "mistral_medium_3_5"]
)
def test_thinking_is_refused_where_it_would_change_nothing(model, name):
    _, [failure] = plan_and_failures(model(name), "thinking: true")
    assert "no switch for thinking" in failure


@pytest.mark.parametrize(
    ("name", "keys", "ending"),
    [
        ("gptoss", "prefill: So", f"assistant{ANALYSIS}So"),
        ("gptoss", "prefill: <think>So", f"assistant{ANALYSIS}So"),
        ("gptoss", "prefill: </think>It is", f"assistant{ANALYSIS}{FINAL}It is"),
        ("gptoss", f"prefill: '{ANALYSIS}So'", f"assistant{ANALYSIS}So"),
        ("gemma4", "prefill: So", "<|turn>model\nSo"),
        ("qwen3", "prefill: So", "assistant\nSo"),
        ("qwen3", "prefill: <think>So, thinking: true", "assistant\n<think>So"),
        ("deepseek_r1_distill", "prefill: <think>So", "｜><think>\nSo"),
        ("deepseekv3_v5", "prefill: So", "｜></think>So"),
    ],
)
def test_a_prefill_is_written_in_the_models_own_tags(model, name, keys, ending):
    assert plan_for(model(name), keys).first_request().prompt.endswith(ending)


def test_an_effort_reaches_the_template_or_is_refused(model):
    prompt = plan_for(model("gptoss"), "thinking: low, prefill: So").first_request().prompt
    assert "Reasoning: low" in prompt
    assert prompt.endswith(f"{ANALYSIS}So")
    for name in "qwen3", "gemma4", "deepseek_r1_distill", "deepseekv3_v5":
        _, [failure] = plan_and_failures(model(name), "thinking: low")
        assert "takes no effort" in failure


def test_a_pass_that_switches_thinking_off_moves_the_prefill_to_the_answer(model):
    plan = plan_for(model("gemma4"), "thinking: true, prefill: So")
    request = first_draft(plan).add(" then").continued(thinking=False).request
    assert plan.backend.render(request).prompt.endswith("<|turn>model\nSo then")


def test_a_prefill_is_split_where_the_server_ended_the_thinking():
    rng = random.Random(0)
    words = ["a", " ", "\n", "</think>", "<think>", "<channel|>", "[/THINK]"]
    for _ in range(300):
        thought = "(" + "".join(rng.choices(words, k=5)) + ")"
        final_part = rng.choice([None, "".join(rng.choices(words, k=3))])
        text, block = join_thinking(thought, final_part, is_closed=final_part is not None)
        parts = split_prefill(text, true_thought_end(text, block))
        assert (parts.thought, parts.final_part) == (thought, final_part)
