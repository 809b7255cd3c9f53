"""Checkpoints that would give a wrong text without an error, and sound ones that resemble them."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file

from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError
from cotstudy.records import Request

PLAIN_SOURCE = {"model", "dtype", "device", "engine"}
SMALL = {"num_key_value_heads": 2, "intermediate_size": 48, "head_dim": 8}
ASKED = Request("Sam has 9 pencils.", 8)


def backend(model, engine="fast", **options):
    return LocalBackend(str(model), None, EngineSettings(engine, "cpu", **options))


def answer(model, request=ASKED, **options):
    return dict(backend(model, **options).load().generate([request]))[request]


def with_tensors(model, tensors):
    path = model / "model.safetensors"
    saved = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(saved | tensors, path, {"format": "pt"})
    return model


def with_config(model, **settings):
    path = model / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return model


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fast", "reference"])
@pytest.mark.parametrize("settings", [{}, {"temperature": 1.0}, {"continuation": "x"}])
def test_nan_is_an_error(save_random_model, engine, settings):
    damage = {"transformer.h.0.ln_1.weight": torch.full([32], torch.nan)}
    with pytest.raises(StudyError, match="NaN"):
        answer(with_tensors(save_random_model(), damage), Request("Hi", **settings), engine=engine)


def test_an_adapter_is_refused(save_random_model):
    model = save_random_model()
    (model / "adapter_config.json").write_text('{"peft_type": "LORA"}')
    with pytest.raises(StudyError, match="merge_and_unload"):
        backend(model)


def test_an_unknown_quantization_is_refused(save_random_model):
    with pytest.raises(StudyError, match="quant_method 'home-made'"):
        backend(with_config(save_random_model(), quantization_config={"quant_method": "home-made"}))


@pytest.mark.parametrize(
    "key", ["transformer.h.0.mlp.c_fc.weight_scale", "transformer.h.1.mlp.c_fc.lora_A.weight"]
)
def test_unused_weights_inside_a_layer_are_refused(save_random_model, key):
    with pytest.raises(StudyError, match=key):
        answer(with_tensors(save_random_model(), {key: torch.ones(1)}))


@pytest.mark.parametrize(
    ("key", "is_named"),
    [
        ("v_head.summary.weight", True),
        ("transformer.h.2.mlp.c_fc.weight", True),
        ("transformer.h.0.attn.masked_bias", False),
        ("transformer.h.0.attn.bias", False),
    ],
)
def test_other_unused_tensors_are_named_unless_harmless(save_random_model, caplog, key, is_named):
    answer(with_tensors(save_random_model(), {key: torch.ones(1)}))
    assert (key in caplog.text) == is_named


@pytest.mark.slow
def test_end_tokens_that_only_the_config_lists(save_random_model):
    model = save_random_model()
    assert set(backend(model).source) == PLAIN_SOURCE
    assert answer(model).stop_reason == "length"
    with_config(model, eos_token_id=list(range(257)))
    assert set(backend(model).source) == PLAIN_SOURCE  # generation_config.json comes first
    (model / "generation_config.json").unlink()
    assert set(backend(model).source) == PLAIN_SOURCE | {"eos_tokens"}
    assert (answer(model).stop_reason, answer(model).text) == ("eos", "")


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, "bfloat16"])
@pytest.mark.parametrize(("family", "settings"), [("gemma2", SMALL), ("xglm", {"ffn_dim": 48})])
def test_sixteen_bit_weights_round_no_constant(save_random_model, family, settings, weights):
    narrow = backend(save_random_model(family, dtype=torch.bfloat16, **settings), weights=weights)
    tokens = torch.tensor(narrow.checkpoint.encode(ASKED.prompt))
    logits = narrow.checkpoint.load_model("float32")(tokens[None]).logits[0, :-1]
    expected = logits.log_softmax(-1).gather(1, tokens[1:, None]).sum().item()
    scored = Request(ASKED.prompt[:1], continuation=ASKED.prompt[1:])
    found = dict(narrow.load().generate([scored]))[scored].log_probability
    assert found == pytest.approx(expected, abs=1e-4)
    assert set(narrow.source) == PLAIN_SOURCE | {"constants"}


@pytest.mark.parametrize(
    ("family", "dtype"), [("gemma2", torch.float32), ("llama", torch.bfloat16)]
)
def test_models_without_rounded_constants_keep_their_keys(save_random_model, family, dtype):
    assert set(backend(save_random_model(family, dtype=dtype, **SMALL)).source) == PLAIN_SOURCE


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gemma3", {"text_config": {"max_position_embeddings": 777}}),
        ("qwen3_5", {"text_config": {"max_position_embeddings": 777}}),
        ("mpt", {"max_seq_len": 777}),
        ("gpt2", {"n_positions": 777}),
    ],
)
def test_the_context_is_found(save_random_model, family, settings):
    model = save_random_model()
    (model / "config.json").write_text(json.dumps({"model_type": family, **settings}))
    assert backend(model).context == 777
