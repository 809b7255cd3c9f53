import os
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from helpers import GPT2, PENCILS, PENCILS_CHAIN, prompt_of

from cotstudy.engines.base import Failure, Unfinished
from cotstudy.engines.local import linear, machine
from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.decoding import continue_loop, continue_match
from cotstudy.engines.local.fast import scheduler
from cotstudy.engines.local.fast.attention import MaskedStep, SplitStep
from cotstudy.engines.local.fast.cache import KVCache
from cotstudy.engines.local.fast.engine import FastEngine
from cotstudy.engines.local.fast.families import WINDOW_FINDERS
from cotstudy.engines.local.fast.llama_layer import LlamaLayer
from cotstudy.engines.local.fast.order import starting_order
from cotstudy.engines.local.fast.packed import Feed
from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError
from cotstudy.prompts.exemplars import wei2022
from cotstudy.records import Request
from cotstudy.settings import ProblemSet
from cotstudy.tasks.sets import load_problems

EIGHT = ProblemSet(source="arithmetic", steps=(1, 2), per_step=4, seed=1)
QUESTIONS = [problem.question for problem in load_problems([EIGHT]).problems]
REQUESTS = [Request(f"Shared words.\nQ: {question}\nA:", 20, ("\n",)) for question in QUESTIONS]
LLAMA = {"num_key_value_heads": 2, "intermediate_size": 48}
GEMMA = LLAMA | {"head_dim": 8, "sliding_window": 8, "query_pre_attn_scalar": 3}
GEMMA |= {"tie_word_embeddings": False}  # or it repeats the prompt's last token
PHI = LLAMA | {"pad_token_id": 0}
ALTERNATING = {"layer_types": ["sliding_attention", "full_attention"]}


def load(model, engine="fast", device="cpu", **options):
    return LocalBackend(str(model), None, EngineSettings(engine, device, **options)).load()


def texts(engine, requests=REQUESTS):
    made = dict(engine.generate(requests))
    return [(made[r].text, made[r].stop_reason, made[r].token_ends) for r in requests]


@pytest.fixture(scope="module")
def expected(tiny_model):
    found = texts(load(tiny_model, "reference"))
    assert len({text for text, *_ in found}) > len(found) / 2  # or equality would prove little
    return found


def longrope(switch):
    factors = {"short_factor": [1.0, 1.5, 2.0], "long_factor": [3.0, 5.0, 9.0]}
    rope = {"rope_type": "longrope", "partial_rotary_factor": 0.75, **factors}
    return PHI | {"rope_parameters": rope, "original_max_position_embeddings": switch}


# The prompts have 100 to 150 tokens, of which 17 are shared. The windows end within each part.
FAMILY_CASES = [
    ("gemma2", GEMMA | {"attn_logit_softcapping": 1.0, "final_logit_softcapping": 9.0}),
    ("gemma3_text", GEMMA | ALTERNATING),
    ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    ("gpt_neo", {"attention_types": [[["global", "local"], 1]], "window_size": 90}),
    ("gpt_neox", {"intermediate_size": 48}),
    ("gptj", {"rotary_dim": 4}),
    ("granite", LLAMA | {"attention_multiplier": 0.6, "residual_multiplier": 0.8}),
    ("llama", LLAMA),
    ("mistral", LLAMA | {"sliding_window": 8}),
    ("olmo2", LLAMA),
    ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    ("phi3", PHI | {"sliding_window": 90}),
    ("phi3", longrope(switch=12)),
    ("phi3", longrope(switch=len(REQUESTS[0].prompt) + 5)),
    ("qwen2", LLAMA | ALTERNATING | {"use_sliding_window": True, "sliding_window": 8}),
    ("qwen3", LLAMA | {"head_dim": 16}),
    ("smollm3", LLAMA | {"no_rope_layers": [1, 0], "pad_token_id": 0}),
]
QUICK = {"gemma2", "gpt2", "gpt_neo", "smollm3"}


def test_every_family_has_a_case():
    assert {family for family, _ in FAMILY_CASES} == WINDOW_FINDERS.keys()


@pytest.mark.parametrize(
    ("family", "settings"),
    [pytest.param(*c, marks=[pytest.mark.slow] * (c[0] not in QUICK)) for c in FAMILY_CASES],
)
def test_each_family_takes_the_fast_path(save_random_model, family, settings):
    model = save_random_model(family, **settings)
    fast = load(model)
    assert isinstance(fast, FastEngine)
    assert_equals_generate(fast, load(model, "reference"))


def assert_equals_generate(fast, reference):
    assert texts(fast, REQUESTS[:4]) == texts(reference, REQUESTS[:4])
    scored = [replace(each, continuation=" Sam has 9 pencils.") for each in REQUESTS[:2]]
    ours, exact = (dict(each.generate(scored)) for each in (fast, reference))
    for each in scored:
        assert ours[each].log_probability == pytest.approx(exact[each].log_probability, abs=1e-3)


@pytest.mark.slow
def test_the_text_of_a_gemma_that_can_see_takes_the_fast_path(save_random_model):
    text = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 257}
    vision = text | {"intermediate_size": 8, "image_size": 8, "patch_size": 4}
    parts = {"text_config": text | GEMMA | ALTERNATING, "vision_config": vision}
    model = save_random_model("gemma3", mm_tokens_per_image=4, tie_word_embeddings=False, **parts)
    fast = load(model)
    assert isinstance(fast, FastEngine)
    assert_equals_generate(fast, load(model, "reference"))


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("bloom", {}),
        ("mamba", {}),
        ("llama", LLAMA | {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    ],
)
def test_other_attention_falls_back(save_random_model, family, settings, caplog):
    backend = LocalBackend(
        str(save_random_model(family, **settings)), None, EngineSettings(device="cpu")
    )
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
def test_smollm3_thinks_as_it_does_under_generate():
    name = "HuggingFaceTB/SmolLM3-3B"
    render = LocalBackend(name, None, EngineSettings(device="cpu")).render
    requests = [render(Request("", 24, messages=(("user", each),))) for each in QUESTIONS[3:5]]
    found = texts(load(name), requests)
    assert found[0][0].startswith("<think>")
    assert found == texts(load(name, "reference", weights="bfloat16"), requests)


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


@pytest.mark.slow
@pytest.mark.parametrize(("slots", "step_tokens"), [(150, 256), (200, 7), (400, 32)])
def test_a_tight_cache_changes_nothing(tiny_model, expected, slots, step_tokens):
    fast = load(tiny_model)
    fast.cache = fast.model.cache = KVCache(fast.checkpoint.config, slots, "cpu", torch.float32)
    fast.step_sizes = fast.step_sizes._replace(largest=step_tokens)
    assert texts(fast) == expected
    assert fast.cache.free_slot_count == slots - len(fast.prefix)
    assert isinstance(dict(fast.generate([Request("x" * slots)])).popitem()[1], Failure)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "settings"), [FAMILY_CASES[n] for n in (0, 2, 8)])
@pytest.mark.parametrize(
    ("step_class", "has_onednn"),
    [(SplitStep, linear.can_use_onednn()), (SplitStep, False), (MaskedStep, False)],
    ids=["no compiler", "arm without a compiler", "gpu"],
)
def test_the_paths_of_other_machines(
    save_random_model, family, settings, step_class, has_onednn, monkeypatch
):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setattr(linear, "can_use_onednn", lambda: has_onednn)
    model = save_random_model(family, **settings)
    fast = load(model)
    if family != "gemma2":  # whose cap needs the masked step anyway
        assert fast.model.step_class is SplitStep
        fast.model.step_class = step_class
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
    backend = LocalBackend(str(tiny_model), None, EngineSettings(device="cpu"))
    with pytest.raises(StudyError, match="lower memory"), backend.start():
        raise torch.OutOfMemoryError


@pytest.mark.parametrize("cpu", ["this one", "no compiler", "no instructions"])
def test_sixteen_bit_arithmetic_is_close_to_float32(tiny_model, expected, cpu, monkeypatch):
    if cpu == "no compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    if cpu == "no instructions":
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    found = texts(load(tiny_model, dtype="bfloat16"))
    alike = [ours[0][:3] == exact[0][:3] for ours, exact in zip(found, expected, strict=True)]
    assert sum(alike) >= 0.75 * len(alike)


def test_a_cpu_without_bfloat16_says_that_it_is_slower(tiny_model, monkeypatch, caplog):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    LocalBackend(str(tiny_model), None, EngineSettings(device="cpu", dtype="bfloat16")).prepare(
        REQUESTS
    )
    assert "will be slower than float32" in caplog.text


@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_bfloat16_chooses_from_float32_logits_and_is_keyed_apart(tiny_model, engine):
    """The reference engine's layers are also a GPU's."""
    backend = LocalBackend(str(tiny_model), None, EngineSettings(engine, "cpu", "bfloat16"))
    loaded, seen = backend.load(), []
    model = loaded.model.model if engine == "fast" else loaded.model
    model.lm_head.register_forward_hook(lambda _layer, _inputs, logits: seen.append(logits))
    texts(loaded, REQUESTS[:1])
    assert seen[-1].dtype == torch.float32
    assert not torch.equal(seen[-1], seen[-1].bfloat16().float())
    assert backend.source["logits"] == "float32"  # which release 1's keys lack
    assert "logits" not in LocalBackend(str(tiny_model), None, EngineSettings(engine, "cpu")).source


@pytest.mark.slow
def test_samples_depend_on_neither_engine_nor_batch(tiny_model):
    requests = [
        replace(REQUESTS[0], temperature=1.0, top_k=20, top_p=0.9, sample=n) for n in range(5)
    ]
    fast = load(tiny_model)
    together = texts(fast, requests + REQUESTS)[:5]
    assert len({text for text, *_ in together}) == 5
    assert together == [texts(fast, [request])[0] for request in requests]
    assert together == texts(load(tiny_model, "reference"), requests)


def tokens_fed(fast, monkeypatch):
    fed, forward = [], fast.model.forward

    def counting(prefix, feeds):
        fed.extend(token for feed in feeds for token in feed.tokens)
        return forward(prefix, feeds)

    monkeypatch.setattr(fast.model, "forward", counting)
    fast.step_sizes = fast.step_sizes._replace(memory_bound=0)  # no guesses from n-grams
    return fed


def test_samples_read_their_problem_once(tiny_model, monkeypatch):
    fed = tokens_fed(fast := load(tiny_model), monkeypatch)
    first = [replace(request, max_new_tokens=1, temperature=1.0) for request in REQUESTS]
    texts(fast, [replace(request, sample=n) for request in first for n in range(10)])
    assert len(fed) <= sum(len(request.prompt) + 10 for request in first)


@pytest.mark.slow
@pytest.mark.parametrize("slots", [160, 300, 5000])
def test_a_later_pass_goes_on_from_the_slots_of_the_first(tiny_model, slots, monkeypatch):
    fed, made = tokens_fed(fast := load(tiny_model), monkeypatch), {}
    fast.cache = fast.model.cache = KVCache(fast.checkpoint.config, slots, "cpu", torch.float32)
    first = [Request(request.prompt, 4) for request in REQUESTS]
    later = {each: [Request(each.prompt + word, 4) for word in (" So", " Or")] for each in first}
    for request, generation in fast.generate(first):
        made[request] = generation.text
        fast.follow([*later.get(request, []), Request("Not after the prefix.")])
    assert fast.cache.free_slot_count == slots - len(fast.prefix)
    assert len(fed) < sum(len(each.prompt) + 20 for each in first) or slots < 300
    everything = first + [each for own in later.values() for each in own]
    assert made == {request: each.text for request, each in load(tiny_model).generate(everything)}


@pytest.mark.slow
def test_long_replies_are_admitted_by_the_lengths_that_they_reach(tiny_model, monkeypatch):
    fed = tokens_fed(fast := load(tiny_model), monkeypatch)
    fast.cache = fast.model.cache = KVCache(fast.checkpoint.config, 700, "cpu", torch.float32)
    requests = [Request(f"{n}:", 600, ("a", "e"), temperature=9.0) for n in range(60)]
    needed = sum(3 + len(ends) for *_, ends in texts(fast, requests))
    read_again = len(fed) - needed
    fed.clear()
    for estimate in "_expected_growth", "_cautious_growth":  # Admit whatever prompt fits.
        monkeypatch.setattr(scheduler, estimate, lambda *_: scheduler.LEAST_GROWTH)
    texts(fast, requests)
    assert read_again < 0.7 * (len(fed) - needed)


@pytest.mark.slow
@pytest.mark.parametrize("temperature", [0.0, 1.0])
def test_unfinished_replies_go_on_as_if_unbroken(tiny_model, temperature, monkeypatch):
    monkeypatch.setattr("cotstudy.engines.local.fast.engine.REPORT_SECONDS", -1)
    requests, fast = (
        [Request(r.prompt, 30, temperature=temperature) for r in REQUESTS],
        load(tiny_model),
    )
    outcomes = list(fast.generate(requests))
    halves = {r: o for r, o in outcomes if isinstance(o, Unfinished) and len(o.tokens) <= 15}
    times = {request: list(half.token_seconds) for request, half in halves.items()}
    fast.unfinished = halves.get
    resumed = dict(fast.generate(requests))
    for request, whole in dict(outcomes).items():
        assert (resumed[request].text, resumed[request].token_ends) == (
            whole.text,
            whole.token_ends,
        )
        kept = resumed[request].token_seconds[: len(times[request])]
        assert kept == pytest.approx(times[request], abs=1e-6)


def test_int8_is_close_to_float32_and_keyed_apart(tiny_model, expected):
    backend = LocalBackend(str(tiny_model), None, EngineSettings(device="cpu", dtype="int8"))
    found = texts(fast := backend.load())
    alike = [ours[0][:3] == exact[0][:3] for ours, exact in zip(found, expected, strict=True)]
    assert sum(alike) >= 0.75 * len(alike)
    assert backend.source["dtype"] == backend.params()["weights"] == "int8"
    assert backend.source["rounding"] == "hadamard"
    assert fast.cache.keys.dtype == torch.float16
    assert fast.model.model.lm_head.rough.weight.dtype == torch.uint8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "settings", "cache_dtype"),
    [
        ("llama", {"head_dim": 16}, torch.int8),
        ("llama", {"head_dim": 16, "attention_bias": True}, torch.float16),
        ("llama", {"head_dim": 8}, torch.float16),
        ("qwen3", {"head_dim": 16}, torch.float16),
    ],
)
def test_int8_scores_as_float32_does_in_either_cache(
    save_random_model, family, settings, cache_dtype
):
    model = save_random_model(family, **LLAMA, **settings)
    int8 = load(model, dtype="int8")
    assert int8.cache.keys.dtype == cache_dtype
    scored = [replace(request, continuation=" Sam has 9 pencils.") for request in REQUESTS]
    exact = dict(load(model, "reference").generate(scored))
    for request, generation in int8.generate(scored):
        assert generation.log_probability == pytest.approx(exact[request].log_probability, rel=0.02)


def test_a_whole_llama_layer_gives_the_logits_of_its_parts(save_random_model, monkeypatch):
    model = save_random_model("qwen3", **LLAMA, head_dim=8)
    feeds = [Feed(list(range(40)), np.arange(40), logit_count=40)]
    whole = load(model).model
    assert isinstance(whole.model.model.layers[0].forward, LlamaLayer)
    monkeypatch.setattr("cotstudy.engines.local.fast.llama_layer.FAMILIES", set())
    assert np.array_equal(whole.forward(0, feeds), load(model).model.forward(0, feeds))


def test_long_replies_start_by_length_and_related_prompts_stay_together(tiny_model):
    fast = load(tiny_model)
    instructions = "Think it over with great care, and then give the answer. "
    passage = "A passage that two of the questions share, word for word. "
    expected = [
        Request(instructions + "Z" * 90, 600),
        Request(instructions + passage + "A?", 600),
        Request(instructions + passage + "Z" * 50, 600),
        Request(instructions + "B" * 70, 600),
        Request(instructions + "B" * 70 + " The answer is", 20),
        Request(instructions + "Y?", 600),
        Request("Be brief. " + "Z" * 80, 600),
        Request("A" * 300, 20),
    ]
    decoders = [fast._start_decoder(request) for request in reversed(expected)]
    assert [decoder.request for decoder in starting_order(decoders)] == expected


@pytest.mark.slow
def test_long_replies_that_would_not_fit_wait_once_a_step_is_efficient(tiny_model, monkeypatch):
    fed = tokens_fed(fast := load(tiny_model), monkeypatch)
    fast.step_sizes = fast.step_sizes._replace(efficient=2)
    fast.cache = fast.model.cache = KVCache(fast.checkpoint.config, 1300, "cpu", torch.float32)
    requests = [Request(f"{number}:", 520, temperature=9.0) for number in range(10)]
    needed = sum(3 + len(token_ends) for *_, token_ends in texts(fast, requests))
    assert needed > 1300  # or all would have fitted at once
    assert len(fed) <= needed  # No reply was preempted and read again.


def test_int8_is_refused_where_it_cannot_run(tiny_model, monkeypatch):
    with pytest.raises(StudyError, match="needs the fast engine"):
        load(tiny_model, "reference", dtype="int8")
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(StudyError, match="needs a C compiler"):
        load(tiny_model, dtype="int8")


def test_a_core_is_left_to_another_program_and_taken_back(monkeypatch):
    threads, seconds = [2], [0, 0, 0]
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    monkeypatch.setattr(machine, "process_time", lambda: seconds[0])
    monkeypatch.setattr(machine, "_core_seconds", lambda: tuple(seconds))
    fair, seen = machine.FairThreads(), []
    for worked_waited_idle in (2, 0.05, 0), (1.5, 0.5, 0), (1, 0, 0), (1, 0, 1), (2, 0, 6):
        seconds[:] = map(sum, zip(seconds, worked_waited_idle, strict=True))
        fair.adjust()
        seen.append(threads[-1])
    assert seen == [2, 1, 1, 2, 2]


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fast", "reference"])
def test_every_tick_of_the_clock_is_charged(tiny_model, engine, monkeypatch):
    """On a clock that moves only while the model computes, so that nothing here is timed."""
    loaded, ticks = load(tiny_model, engine), []
    model = loaded.model.model if engine == "fast" else loaded.model
    model.register_forward_hook(lambda *_: ticks.append(1))
    monkeypatch.setattr(f"{type(loaded).__module__}.perf_counter", lambda: len(ticks))
    made = dict(loaded.generate(REQUESTS)).values()
    charged = sum(each.prompt_seconds + sum(each.token_seconds) for each in made)
    assert charged == pytest.approx(len(ticks), rel=1e-4)
    assert all(each.prompt_seconds > 0 for each in made)


@pytest.mark.slow
def test_the_models_own_penalty_is_ignored(save_random_model, expected):
    model = save_random_model()
    (model / "generation_config.json").write_text('{"repetition_penalty": 9.0, "do_sample": true}')
    assert texts(load(model, "reference")) == expected


@pytest.mark.slow
def test_sixteen_bit_storage_changes_nothing_for_such_a_checkpoint(save_random_model, tiny_model):
    model = save_random_model("llama", dtype=torch.bfloat16, **LLAMA)
    assert texts(load(model, weights="bfloat16")) == texts(load(model, "reference"))
    assert (
        "rounded_to"
        not in LocalBackend(str(model), None, EngineSettings(weights="bfloat16")).source
    )
    assert LocalBackend(str(tiny_model), None, EngineSettings(weights="float16")).source[
        "rounded_to"
    ]


@pytest.mark.slow
def test_gemmas_embedding_is_float32_though_its_table_stays_in_a_16_bit_file(save_random_model):
    folder = save_random_model("gemma3_text", **GEMMA | ALTERNATING)
    transformers.AutoModelForCausalLM.from_pretrained(folder).bfloat16().save_pretrained(folder)
    settings = EngineSettings(device="cpu", weights="float32")
    model = LocalBackend(str(folder), None, settings).load().model.model
    assert model.get_input_embeddings()(torch.tensor([1])).dtype == torch.float32
