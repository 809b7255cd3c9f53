import logging
import platform
import sys
from dataclasses import replace
from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file

from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import GIB, container_limits, memory_in_use
from cotstudy.engines.local.memory_plan import MemoryPlan, Workload
from cotstudy.engines.local.streaming import StreamedLinear
from cotstudy.engines.local.weights import Precision, load_model
from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError
from cotstudy.records import Request

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux streams weights")
slow = partial(pytest.param, marks=pytest.mark.slow)
REQUESTS = [Request(f"Shared words, then {words}", 12) for words in ("one", "two more", "3")]
WIDE = {"hidden_size": 64, "num_hidden_layers": 3}
LLAMA = WIDE | {"num_key_value_heads": 2, "intermediate_size": 160}


class FakeKernels:
    multiplies_bfloat16 = False


def texts(engine):
    return {request: made.text for request, made in engine.generate(REQUESTS)}


def plan(folder, gib, requests=500, **shape):
    """For a model of that shape, whose weights are never made."""
    checkpoint = Checkpoint(str(folder))
    checkpoint.config.update(shape)
    precision = Precision(EngineSettings(device="cpu"), "cpu")
    return MemoryPlan(checkpoint, precision, Workload(requests, 800, 160), int(gib * GIB), GIB // 2)


@on_linux
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_six_billion_model_is_planned_within_the_budget(save_random_model, dtype):
    folder = save_random_model("gpt_neox", dtype=dtype, intermediate_size=48)
    shape = {"hidden_size": 4096, "intermediate_size": 16384, "num_hidden_layers": 32}
    small, middle, large = (plan(folder, gib, **shape) for gib in (5, 12, 40))
    for memory_plan in small, middle, large:
        assert not memory_plan.refusal
        assert memory_plan.peak_bytes <= memory_plan.allowed_bytes
    assert (
        len(small.streamed_layers) > len(middle.streamed_layers) > len(large.streamed_layers) == 0
    )
    assert small.storage_dtype == str(dtype).removeprefix("torch.")  # never rounded to fit
    assert small.batch_size > 10
    assert "minutes if all 500 replies" in small.streaming_note
    assert large.streaming_note is None
    assert "needs at least 2." in plan(folder, 2, **shape).refusal


@on_linux
def test_int8_is_offered_where_it_would_end_the_streaming(save_random_model):
    folder = save_random_model("llama", dtype=torch.bfloat16, **LLAMA)
    shape = {"hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36}
    roomy, tight = (plan(folder, gib, **shape) for gib in (4.5, 3))
    roomy, tight = (
        replace(b, precision=replace(b.precision, kernels=FakeKernels)) for b in (roomy, tight)
    )
    assert "int8 would save all that reading: the weights then take 2.4 GiB" in roomy.streaming_note
    assert "int8" not in tight.streaming_note
    int8 = Precision(EngineSettings(dtype="int8"), "cpu", FakeKernels)
    assert "float32, which reads weights from disk" in replace(tight, precision=int8).refusal


def save_as(folder, layout):
    tensors = load_file(folder / "model.safetensors")
    if layout == "sharded":
        model = Checkpoint(str(folder)).load_model("auto")
        model.save_pretrained(folder, max_shard_size="100KB")
    elif layout != "one file":
        is_zip = layout == "bin"
        torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=is_zip)
    if layout != "one file":
        (folder / "model.safetensors").rename(folder / "unused")
    return folder


def tight_backend(folder, monkeypatch, **options):
    """Its budget lacks a third of the weights, whatever else this process holds."""
    monkeypatch.setattr("cotstudy.engines.local.backend.memory_in_use", lambda _: 0)
    backend = LocalBackend(str(folder), None, EngineSettings(device="cpu", **options))
    backend.prepare(REQUESTS)
    memory_plan = backend._plan_memory()
    weights = memory_plan._weight_bytes(options.get("dtype") or memory_plan.checkpoint.saved_dtype)
    memory = memory_plan._needed_bytes(weights * 2 // 3, batch=1)
    return LocalBackend(str(folder), None, EngineSettings(device="cpu", memory=memory, **options))


@pytest.mark.slow
@on_linux
@pytest.mark.parametrize(
    ("family", "settings", "dtype", "layout", "options"),
    [
        ("gpt2", WIDE, torch.float32, "one file", {}),
        slow("gpt2", WIDE, torch.float16, "bin", {}),
        slow("gptj", WIDE | {"rotary_dim": 4}, torch.float32, "bin", {}),
        slow("llama", LLAMA, torch.bfloat16, "sharded", {}),
        slow("llama", LLAMA, torch.bfloat16, "one file", {"dtype": "bfloat16"}),
        slow("llama", LLAMA, torch.float16, "one file", {"engine": "reference"}),
    ],
)
def test_streaming_changes_no_text(
    save_random_model, family, settings, dtype, layout, options, monkeypatch, caplog
):
    caplog.set_level(logging.INFO, "cotstudy")
    folder = save_as(save_random_model(family, dtype=dtype, **settings), layout)
    roomy = LocalBackend(str(folder), None, EngineSettings(device="cpu", **options))
    expected, tight = texts(roomy.load()), tight_backend(folder, monkeypatch, **options)
    tight.prepare(REQUESTS)
    assert "of its weights from disk" in caplog.text
    engine = tight.load()
    model = engine.model if options.get("engine") else engine.model.model
    streamed = [layer for layer in model.modules() if isinstance(layer, StreamedLinear)]
    assert len(streamed) == len(tight._plan_memory().streamed_layers) > 3
    assert texts(engine) == expected
    assert tight.source == roomy.source


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["old bin", "mixed types"])
def test_weights_that_cannot_be_mapped_are_refused(save_random_model, layout, monkeypatch):
    folder = save_random_model(dtype=torch.float16, **WIDE)
    if layout == "old bin":
        save_as(folder, layout)
    else:
        tensors = load_file(folder / "model.safetensors")
        tensors = {name: each.float() if "ln_" in name else each for name, each in tensors.items()}
        save_file(tensors, folder / "new")
        (folder / "new").replace(folder / "model.safetensors")
    with pytest.raises(StudyError, match="needs at least"):
        tight_backend(folder, monkeypatch).prepare(REQUESTS)


def test_layers_that_cannot_stay_narrow_are_counted_wide(save_random_model):
    checkpoint = Checkpoint(str(save_random_model("falcon", dtype=torch.float16)))
    precision = Precision(EngineSettings("reference"), "cpu")
    model = load_model(checkpoint, precision, "float16")
    tensors = [*model.parameters(), model.lm_head.weight]
    held = {tensor.data_ptr(): tensor.nbytes for tensor in tensors}
    memory_plan = MemoryPlan(checkpoint, precision, Workload(), allowed_bytes=2**32, bytes_in_use=0)
    assert memory_plan._weight_bytes("float16") == sum(held.values())


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's malloc_trim")
def test_freed_memory_is_given_back_to_stay_in_the_budget(tiny_model):
    budget = memory_in_use("cpu") + 2**30
    engine = LocalBackend(str(tiny_model), None, EngineSettings(device="cpu", memory=budget)).load()
    pieces = []
    while memory_in_use("cpu") < budget + 2**26:
        pieces += [b"x" * 2**16 for _ in range(256)]
    pieces = pieces[::256]  # these keep the heap from shrinking by itself
    assert memory_in_use("cpu") > budget
    list(engine.generate([Request("One and", max_new_tokens=2)]))
    assert memory_in_use("cpu") < budget


def test_container_limits(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/memory.max").write_text("max\n")
    (tmp_path / "a/memory.max").write_text("5000\n")
    (tmp_path / "cgroup").write_text("0::/a/b\n")
    assert container_limits(tmp_path / "cgroup", tmp_path) == [5000]


def test_a_high_limit_plans_for_a_batch_and_for_one_long_reply():
    usual, high = Workload(500, 100, 1024), Workload(500, 100, 8000)
    assert (high.slots_needed(1), high.slots_needed(32)) == (8200, usual.slots_needed(32))


@pytest.mark.slow
def test_a_flexible_limit_shrinks_until_the_model_fits(save_random_model, monkeypatch):
    monkeypatch.setattr("cotstudy.engines.local.backend.memory_in_use", lambda _: 0)
    folder = str(save_random_model("llama", max_position_embeddings=100_000, **LLAMA))
    memory_plan = replace(
        LocalBackend(folder, None, EngineSettings(device="cpu"))._plan_memory(),
        workload=Workload(1, 1024, 3000),
    )
    memory = memory_plan._needed_bytes(memory_plan._weight_bytes("float32"), batch=1)
    tight = LocalBackend(folder, None, EngineSettings(device="cpu", memory=memory))
    assert 1500 < tight.longest_reply < 4000
    assert tight.prepare([Request("Hi", tight.longest_reply)]).memory_bytes <= memory
