import platform
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from transformers import PretrainedConfig

from cotstudy.engines.local.fast.attention import KernelStep, MaskedStep
from cotstudy.engines.local.fast.cache import KVCache
from cotstudy.engines.local.fast.families import INT8_CACHE_HEAD_SIZES
from cotstudy.engines.local.kernels import FLAGS, NATIVE_TARGET, _load_library, load_kernels
from cotstudy.engines.local.linear import Int8Head, KernelLinear, ScreenedHead

OLDER_CPUS = ["-march=haswell", "-march=x86-64"] if platform.machine() == "x86_64" else []
slow = partial(pytest.param, marks=pytest.mark.slow)
TARGETS = [NATIVE_TARGET, *map(slow, OLDER_CPUS)]
# Those of the families that the fast engine takes, and sizes that fill no vector or register block.
HEAD_SIZES = [32, 48, 64, 80, 96, 100, 112, 128, 160, 256, 2, 21]


def kernels_for(head_size=8, target=NATIVE_TARGET, cached=torch.float32):
    torch.manual_seed(0)
    return load_kernels(head_size, cached, target) or pytest.skip("no C compiler")


def test_a_compiler_that_fails_is_no_error(monkeypatch, caplog):
    caplog.set_level("INFO", "cotstudy")
    monkeypatch.setenv("CC", "false")
    assert load_kernels(8) is None
    assert "slower without a C compiler" in caplog.text


@pytest.mark.parametrize(
    ("head_size", "target", "cached"),
    [(8, NATIVE_TARGET, torch.float32), (8, NATIVE_TARGET, torch.float16)]
    + [slow(size, NATIVE_TARGET, torch.float32) for size in HEAD_SIZES]
    + [slow(size, NATIVE_TARGET, torch.float16) for size in (21, 128)]
    + [slow(21, target, kind) for target in OLDER_CPUS for kind in (torch.float32, torch.float16)],
)
def test_attention_equals_torchs(head_size, target, cached):
    kernels, random = kernels_for(head_size, target, cached), np.random.default_rng(0)
    cases = (0, 1, 6, 0), (1, 5, 2, 0), (77, 17, 1, 0), (130, 40, 6, 0), (30, 9, 3, 2.0)
    for prefix, tokens, key_heads, cap in cases:
        heads = {"num_attention_heads": 6, "num_key_value_heads": key_heads, "hidden_size": 6}
        config = PretrainedConfig(num_hidden_layers=1, head_dim=head_size, **heads)
        cache = KVCache(config, prefix + 50, "cpu", cached)
        seen = [prefix + random.permutation(50)[: random.integers(1, 51)] for _ in range(tokens)]
        step, queries = (cache, prefix, seen, config), 3 * torch.randn(6, tokens, head_size)
        keys, values, rest = (
            cache.keys[0].normal_(),
            cache.values[0].normal_(),
            (head_size**-0.5, cap),
        )
        expected = MaskedStep(*step).attend(queries, keys.float(), values.float(), *rest)
        unused = np.setdiff1d(np.arange(prefix, cache.keys.shape[2]), np.concatenate(seen))
        keys[:, unused] = values[:, unused] = torch.nan
        found = KernelStep(kernels, *step).attend(queries, keys, values, *rest)
        torch.testing.assert_close(found, expected, atol=3e-5, rtol=0)


@pytest.mark.parametrize(
    ("head_size", "target"),
    [slow(size, NATIVE_TARGET) for size in INT8_CACHE_HEAD_SIZES]
    + [slow(16, target) for target in OLDER_CPUS],
)
def test_attention_over_an_int8_cache_is_within_two_percent(head_size, target):
    kernels = kernels_for(head_size, target, torch.int8)
    heads = {"num_attention_heads": 8, "num_key_value_heads": 2, "hidden_size": 8}
    config = PretrainedConfig(num_hidden_layers=1, head_dim=head_size, **heads)
    prefix, length = 70, 160
    keys, values = torch.randn(2, 2, length, head_size)
    queries = torch.randn(8, length - prefix, head_size)
    values[..., 3] *= 30  # an outlier, as real heads have

    def attend(make_step, dtype):
        cache = KVCache(config, length, "cpu", dtype)
        cached_keys, cached_values = cache.layers[0]
        writing = make_step(cache, 0, [np.array([slot]) for slot in range(length)], config)
        writing.store(keys, cached_keys)
        writing.store(values, cached_values)
        visible = [np.arange(prefix, last + 1) for last in range(prefix, length)]
        step = make_step(cache, prefix, visible, config)
        return step.attend(queries, cached_keys, cached_values, head_size**-0.5, 0)

    expected = attend(MaskedStep, torch.float32)
    error = attend(partial(KernelStep, kernels), torch.int8) - expected
    assert error.norm() < 0.02 * expected.norm()


def test_a_float16_cache_rounds_as_torch_does():
    exact = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16).float()
    ties = (exact + exact.roll(1)) / 2
    numbers = torch.cat([exact, ties, exact * 1.0003, exact * 0.9997]).view(1, -1, 8)
    heads = {"num_attention_heads": 1, "hidden_size": 8}
    config = PretrainedConfig(num_hidden_layers=1, **heads)
    slot_count = numbers.shape[1]
    cache = KVCache(config, slot_count, "cpu", torch.float16)
    slots = np.arange(slot_count)[:, None]
    step = KernelStep(kernels_for(cached=torch.float16), cache, 0, slots, config)
    step.store(numbers, cache.keys[0])
    stored = cache.keys[0, :, :slot_count]
    torch.testing.assert_close(stored, numbers.half(), atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.float16])
def test_products_equal_torchs(stored, target):
    kernels = kernels_for(21 if target != NATIVE_TARGET else 8, target)
    has_pairs = stored == torch.bfloat16 and kernels.multiplies_bfloat16
    for tokens, width, height in (1, 2, 1), (7, 34, 65), (23, 600, 130), (300, 64, 64):
        weight, bias = torch.randn(height, width).to(stored), torch.randn(height)
        inputs = torch.randn(1, tokens, width)
        for products in [torch.float32] + [stored] * has_pairs:
            expected = F.linear(inputs.to(products).float(), weight.float(), bias)
            for laid_out, pack in (weight, True), (weight, False), (weight.T.contiguous().T, False):
                layer = KernelLinear(laid_out, bias, products, kernels, pack)
                torch.testing.assert_close(layer(inputs), expected, atol=2e-4, rtol=0)
            assert torch.equal(layer(inputs[:, -1:]), layer(inputs)[:, -1:])  # whatever the batch
            for layer.activation, function in ("gelu", nn.GELU("tanh")), ("swish", F.silu):
                torch.testing.assert_close(layer(inputs), function(expected), atol=2e-4, rtol=0)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.float16])
def test_integer_products_are_within_a_percent_or_so(stored, target):
    kernels = kernels_for(21 if target != NATIVE_TARGET else 8, target)
    for tokens, width, height in (5, 3, 40), (7, 35, 65), (23, 960, 130), (300, 128, 64):
        weight, bias = torch.randn(height, width).to(stored), torch.randn(height)
        layer, inputs = (
            KernelLinear(weight, bias, torch.int8, kernels, True),
            torch.randn(tokens, width),
        )
        expected = F.linear(inputs, weight.float(), bias)
        # Three numbers transform into a few repeated ones, whose errors do not average out.
        tolerance = 0.012 if width > 3 else 0.016
        assert (layer(inputs) - expected).norm() < tolerance * expected.norm()
        assert torch.equal(layer(inputs[-1:]), layer(inputs)[-1:])  # whatever the batch


@pytest.mark.parametrize("target", TARGETS)
def test_integer_products_survive_extremes(target):
    def product(weight, inputs):
        kernels = kernels_for(21 if target != NATIVE_TARGET else 8, target)
        return KernelLinear(weight, None, torch.int8, kernels, True)(inputs)

    signs = torch.cat([torch.ones(1, 256), -torch.ones(1, 256), torch.randn(30, 256).sign()])
    torch.testing.assert_close(product(signs, signs), signs @ signs.T, atol=2.5, rtol=0.02)
    weight, inputs = torch.randn(64, 256), torch.randn(4, 256)
    weight[:, 5], inputs[:, 5] = 0, 50  # an outlier, which one scale for a row would not survive
    expected = inputs @ weight.T
    assert (product(weight, inputs) - expected).norm() < 0.04 * expected.norm()
    assert not product(weight, torch.zeros(1, 256)).any()
    for broken in torch.nan, torch.inf:
        inputs[0, 77] = broken
        assert product(weight, inputs).isnan().all(1).tolist() == [True, False, False, False]


def test_every_float16_is_widened_exactly():
    numbers = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.float16)
    for weight in F.pad(numbers[:, None], (0, 1)), F.pad(numbers[:, None], (1, 0)):
        layer = KernelLinear(weight, None, torch.float32, kernels_for(), pack=True)
        found = layer(torch.ones(2))
        torch.testing.assert_close(found, numbers.float(), atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("stored", [torch.float32, torch.bfloat16, torch.float16])
def test_screening_chooses_as_float32_does_where_bfloat16_would_not(stored):
    if not (kernels := kernels_for()).multiplies_bfloat16:
        pytest.skip("no bfloat16 instructions")
    # Every row has the same sum, so what decides is a noise that rounding to bfloat16 removes.
    weight = torch.randn(64).to(stored)[torch.rand(1000, 64).argsort()]
    head, hidden = ScreenedHead(weight, None, kernels), 1 + torch.randn(1, 50, 64) / 500
    exact = head(hidden)
    torch.testing.assert_close(exact, hidden @ weight.float().T)
    head.is_greedy = True
    assert (head.rough(hidden).argmax(-1) != exact.argmax(-1)).sum() > 10
    assert torch.equal(head(hidden).argmax(-1), exact.argmax(-1))


def test_an_int8_head_chooses_as_float32_does_where_its_rounding_would_not():
    kernels = kernels_for()
    weight = torch.randn(64) + torch.randn(1000, 64) / 100  # The rows differ by little.
    hidden = torch.randn(1, 50, 64)
    choices = (hidden @ weight.T).argmax(-1)
    head = Int8Head(weight, None, kernels)
    assert (head.rough(hidden).argmax(-1) != choices).sum() > 10
    assert torch.equal(head(hidden).argmax(-1), choices)


def test_a_truncated_library_is_built_again(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "get_dir", lambda: str(tmp_path / "hub"))
    monkeypatch.setattr("cotstudy.engines.local.kernels.SOURCE", tmp_path / "small.c")
    monkeypatch.setattr("ctypes.CDLL", lambda path: Path(path).read_bytes())
    (tmp_path / "small.c").write_text("int one = 1;")
    whole = _load_library.__wrapped__("cc", FLAGS) or pytest.skip("no C compiler")
    next(tmp_path.glob("cotstudy/*.so")).write_bytes(whole[:2000])
    assert _load_library.__wrapped__("cc", FLAGS) == whole
