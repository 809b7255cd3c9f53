import random

import pytest
import torch
from helpers import GPT2

from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.fast.cache import KVCache
from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError
from cotstudy.records import Request

ENGINES = ["fast", "reference"]


def load(model, engine="fast"):
    return LocalBackend(str(model), None, EngineSettings(engine, "cpu")).load()


def plain_score(model, tokenizer, request):
    """The tokens to score are found from their text here, and from their offsets in the engine."""
    tokens = tokenizer.encode(request.prompt + request.continuation)
    ends = [len(tokenizer.decode(tokens[: index + 1])) for index in range(len(tokens))]
    scored = [index for index, end in enumerate(ends) if end > len(request.prompt)]
    rows = model(torch.tensor([tokens])).logits[0].log_softmax(-1)
    total = sum(rows[index - 1, tokens[index]].item() for index in scored)
    is_first = all(rows[index - 1].argmax() == tokens[index] for index in scored)
    return total, is_first, [ends[index] - len(request.prompt) for index in scored]


def check_scores(engine, requests):
    made, checkpoint = dict(engine.generate(requests)), engine.checkpoint
    model = checkpoint.load_model("float32")
    for request in (each for each in requests if each.continuation):
        total, is_first, ends = plain_score(model, checkpoint.tokenizer, request)
        score = made[request]
        assert score.log_probability == pytest.approx(total, abs=1e-3)
        assert (score.is_first_choice, score.token_ends) == (is_first, ends)
        assert (score.text, score.stop_reason) == (request.continuation, "stop")
        assert len(score.token_seconds) == len(ends)
    return made


def trace(problems, points, answers=(" 7.", " 12.")):
    chains = [
        (
            f"Shared words.\nQ: {number} pens?\nA:",
            [f" Step {n} of {number}." for n in range(points)],
        )
        for number in range(problems)
    ]
    requests = [
        Request(f"{question}{''.join(chain[:point])} The answer is", continuation=answer)
        for question, chain in chains
        for point in range(points + 1)
        for answer in answers
    ]
    random.Random(0).shuffle(requests)
    return requests


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("model", [GPT2, "HuggingFaceTB/SmolLM2-135M"])
def test_real_models_agree_with_a_plain_forward_pass(model, engine):
    requests = [
        Request("9 - 5 = 4. The answer is", continuation=" 1234."),
        Request("9 - 5 = 4. The ans", continuation="wer is"),  # one token spans the join
        Request("9 - 5 = 4. The answer is ", continuation="four"),
        Request("one, two, three, four,", continuation=" five,"),
    ]
    made = check_scores(load(model, engine), requests)
    assert made[requests[1]].token_ends == [3, 6]
    assert (made[requests[0]].is_first_choice, made[requests[3]].is_first_choice) == (False, True)


@pytest.mark.slow
@pytest.mark.parametrize("engine", ENGINES)
def test_scores_mix_with_generations(tiny_model, engine):
    loaded, written = load(tiny_model, engine), Request("Shared words.\nQ: 1 pens?\nA:", 12)
    alone = dict(loaded.generate([written]))[written]
    ignores_stops = Request("Shared", 2, stop=("\n",), temperature=1.0, continuation=" a\nb</s>c")
    made = check_scores(loaded, [written, ignores_stops, *trace(2, 1)])
    assert (made[written].text, made[written].log_probability) == (alone.text, None)


@pytest.mark.slow
@pytest.mark.parametrize(("slots", "step_tokens"), [(110, 256), (120, 7), (400, 32)])
def test_a_tight_cache_changes_no_score(tiny_model, slots, step_tokens):
    fast = load(tiny_model)
    fast.cache = fast.model.cache = KVCache(fast.checkpoint.config, slots, "cpu", torch.float32)
    fast.step_sizes = fast.step_sizes._replace(largest=step_tokens)
    check_scores(fast, trace(3, 3, answers=("x", " a longer answer.")))
    assert fast.cache.free_slot_count == slots - len(fast.prefix)


@pytest.mark.slow
@pytest.mark.parametrize("answers", [("7", "8"), (" 7.", " 12.")])
def test_a_trace_reads_each_chain_once(tiny_model, monkeypatch, answers):
    fast, fed, requests = load(tiny_model), [], trace(5, 23, answers)
    forward = fast.model.forward

    def counting(prefix, feeds):
        fed.extend(token for feed in feeds for token in feed.tokens)
        return forward(prefix, feeds)

    monkeypatch.setattr(fast.model, "forward", counting)
    assert len(list(fast.generate(requests))) == len(requests)
    beginnings = {each.prompt[: end + 1] for each in requests for end in range(len(each.prompt))}
    assert len(fed) <= len(beginnings) + sum(len(each.continuation) for each in requests)


@pytest.mark.parametrize(
    ("prompt", "cause"), [("", "token of the prompt"), ("x" * 1025, "context")]
)
def test_a_text_that_cannot_be_scored(tiny_model, prompt, cause):
    with pytest.raises(StudyError, match=cause):
        list(load(tiny_model).generate([Request(prompt, continuation="y")]))
