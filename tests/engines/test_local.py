import os
from dataclasses import replace

import pytest
import torch
from helpers import GPT2, PENCILS, PENCILS_CHAIN, prompt_of

from cotstudy.engines.base import Failure
from cotstudy.engines.local import linear
from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.decoding import continue_loop, continue_match
from cotstudy.engines.local.fast.attention import MaskedStep, SplitStep
from cotstudy.engines.local.fast.cache import Cache
from cotstudy.engines.local.fast.engine import FastEngine
from cotstudy.errors import StudyError
from cotstudy.prompts.exemplars import wei2022
from cotstudy.records import Request
from cotstudy.settings import Options, ProblemSet
from cotstudy.tasks.sets import load_problems

EIGHT = ProblemSet(source="arithmetic", steps=(1, 2), per_step=4, seed=1)
QUESTIONS = [problem.question for problem in load_problems([EIGHT]).problems]
REQUESTS = [Request(f"Shared words.\nQ: {question}\nA:", 20, ("\n",)) for question in QUESTIONS]
LLAMA = {"num_key_value_heads": 2, "intermediate_size": 48}


def load(model, engine="fast", device="cpu", **options):
    return LocalBackend(str(model), None, Options(engine, device, **options)).load()


def texts(engine, requests=REQUESTS):
    made = dict(engine.generate(requests))
    return [(made[r].text, made[r].stop_reason, made[r].token_ends) for r in requests]


@pytest.fixture(scope="module")
def expected(tiny_model):
    found = texts(load(tiny_model, "reference"))
    assert len({text for text, *_ in found}) > len(found) / 2  # or equality would prove little
    return found


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("gpt_neox", {"intermediate_size": 48}),
        ("llama", LLAMA),
        ("mistral", LLAMA | {"sliding_window": None}),
        ("qwen2", LLAMA),
        ("qwen3", LLAMA | {"head_dim": 16}),
        ("gptj", {"rotary_dim": 4}),
        ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    ],
)
def test_each_family_takes_the_fast_path(save_random_model, family, settings):
    model = save_random_model(family, **settings)
    fast = load(model)
    assert isinstance(fast, FastEngine)
    reference, scored = load(model, "reference"), [Request("Sam has 9", continuation=" pencils.")]
    assert texts(fast, REQUESTS[:4]) == texts(reference, REQUESTS[:4])
    ours, exact = (next(each.generate(scored))[1].log_probability for each in (fast, reference))
    assert ours == pytest.approx(exact, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gpt_neo", {"attention_types": [[["global", "local"], 1]], "window_size": 8}),
        ("mistral", LLAMA | {"sliding_window": 8}),
        ("bloom", {}),
        ("gemma2", LLAMA | {"head_dim": 8}),
        ("mamba", {}),
        ("llama", LLAMA | {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    ],
)
def test_other_attention_falls_back(save_random_model, family, settings, caplog):
    backend = LocalBackend(str(save_random_model(family, **settings)), None, Options(device="cpu"))
    assert backend.source["engine"] == "reference"
    assert caplog.text.count("reference engine is used") == 1
    request, checkpoint = Request("Sam has 9 pencils.", 8), backend.checkpoint
    prompt = torch.tensor([checkpoint.encode(request.prompt)])
    plain = checkpoint.load_model("float32").generate(prompt, max_new_tokens=8, do_sample=False)
    wanted = checkpoint.tokenizer.decode(plain[0, prompt.shape[1] :], skip_special_tokens=True)
    assert texts(backend.load(), [request])[0][0].rstrip("�") == wanted.rstrip("�")


@pytest.mark.slow
@pytest.mark.parametrize("model", [GPT2, "EleutherAI/pythia-160m", "HuggingFaceTB/SmolLM2-135M"])
def test_real_checkpoints(model):
    prompt = prompt_of(wei2022()[1:2])
    requests = [
        Request(prompt.request(question).prompt, 10, prompt.stop) for question in QUESTIONS[:2]
    ]
    assert texts(load(model), requests) == texts(load(model, "reference"), requests)


@pytest.mark.skipif(not os.environ.get("COTSTUDY_TEST_LARGE"), reason="set COTSTUDY_TEST_LARGE=1")
@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_the_pencils_transcript(engine):
    request = Request(prompt_of(wei2022()).request(PENCILS).prompt, stop=("\n",))
    assert texts(load(f"{GPT2}-large", engine), [request])[0][0] == f" {PENCILS_CHAIN}"


@pytest.mark.slow
def test_a_loop_goes_through_in_blocks(monkeypatch):
    request, fast, steps = Request("one two one two one two one", 40), load(GPT2), []
    forward = fast.model.forward
    monkeypatch.setattr(fast.model, "forward", lambda *step: steps.append(step) or forward(*step))
    assert texts(fast, [request]) == texts(load(GPT2, "reference"), [request])
    assert len(steps) < 20


def test_drafts_continue_the_period():
    assert continue_loop([9, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1]) == [2, 3, 1, 2, 3]
    assert continue_loop(list(range(30))) == []


def test_bolder_drafts_follow_the_longest_match():
    assert continue_match([1, 2, 3, 4, 5, 6, 9, 2, 7, 1, 2]) == (2, [3, 4, 5])
    assert continue_match([1, 2, 3]) == continue_match([1]) == (0, [])


@pytest.mark.parametrize(("slots", "step_tokens"), [(150, 256), (200, 7), (400, 32)])
def test_a_tight_cache_changes_nothing(tiny_model, expected, slots, step_tokens):
    fast = load(tiny_model)
    fast.cache = fast.model.cache = Cache(fast.checkpoint.config, slots, "cpu", torch.float32)
    fast.step_tokens = step_tokens
    assert texts(fast) == expected
    assert fast.cache.free == slots - len(fast.prefix)
    assert isinstance(dict(fast.generate([Request("x" * slots)])).popitem()[1], Failure)


@pytest.mark.parametrize(("family", "settings"), [("gpt2", {}), ("llama", LLAMA)])
@pytest.mark.parametrize(
    ("step_kind", "can_pack"),
    [(SplitStep, linear.can_pack()), (SplitStep, False), (MaskedStep, False)],
    ids=["no compiler", "arm without a compiler", "gpu"],
)
def test_the_paths_of_other_machines(
    save_random_model, family, settings, step_kind, can_pack, monkeypatch
):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(linear, "can_pack", lambda: can_pack)
    model = save_random_model(family, **settings)
    fast = load(model)
    assert fast.model.step_kind is SplitStep
    fast.model.step_kind = step_kind
    assert texts(fast, REQUESTS[:4]) == texts(load(model, "reference"), REQUESTS[:4])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@pytest.mark.parametrize(("family", "settings"), [("gpt2", {}), ("llama", LLAMA)])
def test_on_a_gpu(save_random_model, family, settings):
    model = save_random_model(family, **settings)
    assert texts(load(model, device="cuda")) == texts(load(model, "reference", "cuda"))


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_cudnn_attention_is_off_only_while_the_model_runs(tiny_model, engine):
    loaded, seen = load(tiny_model, engine), set()
    model = loaded.model.model if engine == "fast" else loaded.model
    model.register_forward_hook(lambda *_: seen.add(torch.backends.cuda.cudnn_sdp_enabled()))
    texts(loaded, REQUESTS[:1])
    assert seen == {False}
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_running_out_of_device_memory_is_explained(tiny_model):
    backend = LocalBackend(str(tiny_model), None, Options(device="cpu"))
    with pytest.raises(StudyError, match="lower --memory"), backend.start():
        raise torch.OutOfMemoryError


@pytest.mark.parametrize("machine", ["this one", "no compiler", "no instructions"])
def test_sixteen_bit_arithmetic_is_close_to_float32(tiny_model, expected, machine, monkeypatch):
    if machine == "no compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    if machine == "no instructions":
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    found = texts(load(tiny_model, dtype="bfloat16"))
    alike = [ours[0][:3] == exact[0][:3] for ours, exact in zip(found, expected, strict=True)]
    assert sum(alike) >= 0.75 * len(alike)


def test_a_cpu_without_bfloat16_says_that_it_is_slower(tiny_model, monkeypatch, caplog):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    LocalBackend(str(tiny_model), None, Options(device="cpu", dtype="bfloat16")).prepare(REQUESTS)
    assert "will be slower than float32" in caplog.text


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_bfloat16_chooses_from_float32_logits_and_is_keyed_apart(tiny_model, engine):
    """The reference engine's layers are also a GPU's."""
    backend = LocalBackend(str(tiny_model), None, Options(engine, "cpu", "bfloat16"))
    loaded, seen = backend.load(), []
    model = loaded.model.model if engine == "fast" else loaded.model
    model.lm_head.register_forward_hook(lambda _layer, _inputs, logits: seen.append(logits))
    texts(loaded, REQUESTS[:1])
    assert seen[-1].dtype == torch.float32
    assert not torch.equal(seen[-1], seen[-1].bfloat16().float())
    assert backend.source["logits"] == "float32"  # which release 1's keys lack
    assert "logits" not in LocalBackend(str(tiny_model), None, Options(engine, "cpu")).source


def test_samples_depend_on_neither_engine_nor_batch(tiny_model):
    requests = [
        replace(REQUESTS[0], temperature=1.0, top_k=20, top_p=0.9, sample=n) for n in range(5)
    ]
    fast = load(tiny_model)
    together = texts(fast, requests + REQUESTS)[:5]
    assert len({text for text, *_ in together}) == 5
    assert together == [texts(fast, [request])[0] for request in requests]
    assert together == texts(load(tiny_model, "reference"), requests)


def test_samples_read_their_problem_once(tiny_model, monkeypatch):
    fast, fed = load(tiny_model), []
    forward = fast.model.forward

    def counting(prefix, feeds):
        fed.extend(token for feed in feeds for token in feed.tokens)
        return forward(prefix, feeds)

    monkeypatch.setattr(fast.model, "forward", counting)
    first = [replace(request, max_new_tokens=1, temperature=1.0) for request in REQUESTS]
    texts(fast, [replace(request, sample=n) for request in first for n in range(10)])
    assert len(fed) <= sum(len(request.prompt) + 10 for request in first)


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_every_tick_of_the_clock_is_charged(tiny_model, engine, monkeypatch):
    """On a clock that moves only while the model computes, so that nothing here is timed."""
    loaded, ticks = load(tiny_model, engine), []
    model = loaded.model.model if engine == "fast" else loaded.model
    model.register_forward_hook(lambda *_: ticks.append(1))
    monkeypatch.setattr(f"{type(loaded).__module__}.perf_counter", lambda: len(ticks))
    made = [generation for _, generation in loaded.generate(REQUESTS)]
    charged = sum(each.prompt_seconds + sum(each.token_seconds) for each in made)
    assert charged == pytest.approx(len(ticks), rel=1e-4)
    assert all(each.prompt_seconds > 0 for each in made)


def test_the_models_own_penalty_is_ignored(save_random_model, expected):
    model = save_random_model()
    (model / "generation_config.json").write_text('{"repetition_penalty": 9.0, "do_sample": true}')
    assert texts(load(model, "reference")) == expected


def test_sixteen_bit_storage_changes_nothing_for_such_a_checkpoint(save_random_model, tiny_model):
    model = save_random_model("llama", dtype=torch.bfloat16, **LLAMA)
    assert texts(load(model, weights="bfloat16")) == texts(load(model, "reference"))
    assert "rounded_to" not in LocalBackend(str(model), None, Options(weights="bfloat16")).source
    assert LocalBackend(str(tiny_model), None, Options(weights="float16")).source["rounded_to"]
