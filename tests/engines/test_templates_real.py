"""Real chat templates on a real llama.cpp and a real vLLM, with a tiny random model."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
import transformers
from helpers import wait_for
from real_templates import FAMILIES, Family, answer, first_draft, plan_for, template_path

from cotstudy.engines.server.providers.llama_cpp import LlamaCpp
from cotstudy.records import Segment
from cotstudy.thinking import join_thinking
from tools.bench.llama import FLOAT32_CACHE, free_port, llama_server, write_gguf

pytestmark = pytest.mark.slow

SHORT = "thinking: true, decoding: {max_new_tokens: 6, temperature: 0}"
MISTRAL = "mistral_medium_3_5"  # Only llama.cpp knows its tags.
THOUGHT = "Hm, no </think> yet.\n\n"


@pytest.fixture(scope="module")
def random_llama(tmp_path_factory):
    """A model of one layer, whose every word depends on the whole prompt."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.add_tokens(["<|channel>", "<channel|>"], special_tokens=True)
    tokenizer.chat_template = template_path("qwen3").read_text()
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=128,
        intermediate_size=128,
        num_hidden_layers=1,
        num_attention_heads=2,
        max_position_embeddings=1024,
        tie_word_embeddings=True,
    )
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(config)
    for parameter in model.parameters():
        if parameter.ndim > 1:
            torch.nn.init.normal_(parameter, std=0.3)
    folder = tmp_path_factory.mktemp("llama")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    config_path = folder / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"rope_theta": 1e4}))
    write_gguf(folder, folder / "model.gguf")
    return folder


def with_chain(start, is_closed):
    """Adds thinking as a server's reasoning parser gives it."""
    text, block = join_thinking(THOUGHT, "", is_closed)
    return start.add(Segment(text, generated=True, thinking_block=block))


@contextmanager
def llama_plan(folder, template_name, keys):
    if not shutil.which("llama-server"):
        pytest.skip("no llama-server on the PATH")
    port = free_port()
    flags = f"{FLOAT32_CACHE} --chat-template-file {template_path(template_name)}"
    with llama_server(folder / "model.gguf", port, threads=1, slots=1, extra_flags=flags):
        yield plan_for(f"name: m, endpoint: 'http://127.0.0.1:{port}/v1'", keys)


def test_llama_cpp_shows_the_special_token_that_closes_gemmas_thinking(random_llama):
    tag_id = json.loads((random_llama / "config.json").read_text())["vocab_size"] - 1
    only_the_tag = f"request: {{logit_bias: [[{tag_id}, 100]]}}"
    with llama_plan(random_llama, "gemma4", f"{SHORT}, prefill: So, {only_the_tag}") as plan:
        reply = answer(plan, first_draft(plan).continued())
    assert reply.thinking == "<think>So<channel|>"


@pytest.mark.parametrize(
    "name", ["qwen3", "deepseek_r1_distill", "deepseekv3_v5", "gptoss", "gemma4", MISTRAL]
)
def test_llama_cpp_continues_inside_the_thinking(random_llama, monkeypatch, name):
    family = FAMILIES.get(name, Family("[/INST]", "", "[THINK]", "[/THINK]", None))
    keys = SHORT.replace("true", "high") if name == MISTRAL else SHORT
    keys += ", request: {grammar: 'root ::= [a-z ]+'}"  # llama.cpp fails on half a character.
    prompts = []
    text_fields = LlamaCpp.text_fields

    def note_prompt(provider, request, settings):
        body = text_fields(provider, request, settings)
        shown = body
        if "messages" in body:
            shown = provider.remote.call_native_api("apply-template", **body, **settings)
        prompts.append(shown["prompt"])
        return body

    monkeypatch.setattr(LlamaCpp, "text_fields", note_prompt)
    with llama_plan(random_llama, name, keys) as plan:
        start = first_draft(plan)
        for draft, ending in [
            (start.add("So"), "So"),
            (with_chain(start, is_closed=False), THOUGHT),
            (with_chain(start, is_closed=True), THOUGHT + family.closing_tag),
            (start.add("<think></think>"), "\n" * (name == MISTRAL) + family.closing_tag),
        ]:
            reply = answer(plan, draft.continued())
            assert prompts[-1].endswith(family.thinking + ending)
            assert reply.is_thinking == draft.is_thinking
            assert reply.last.text
            assert "think>" not in reply.last.text


@pytest.fixture
def vllm_endpoint(random_llama):
    port = free_port()
    # The CPU build's `vllm` command cannot find its own version, so its Python is run instead.
    python = Path(shutil.which("vllm")).resolve().with_name("python")
    flags = f"--model {random_llama} --served-model-name m --host 127.0.0.1 --port {port}"
    flags += " --dtype float32 --enforce-eager --max-num-seqs 8 --reasoning-parser qwen3"
    environment = os.environ | {
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_CPU_KVCACHE_SPACE": "1",  # GiB
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    }
    command = [python, "-m", "vllm.entrypoints.openai.api_server", *flags.split()]
    log = Path("vllm.log")
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, stdout=output, stderr=output) as server,
    ):
        try:
            wait_for(
                lambda: server.poll() is not None or "startup complete" in log.read_text(), 900
            )
            assert server.poll() is None, log.read_text()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.mark.skipif(not shutil.which("vllm"), reason="no vllm on the PATH")
def test_vllm_continues_as_the_local_engine_does(random_llama, vllm_endpoint):
    served = plan_for(f"name: m, endpoint: '{vllm_endpoint}'", SHORT)
    local = plan_for(f"name: {random_llama}", SHORT)
    texts = []
    for words in "So", "<think>\nHm.\n\n", "<think>\nHm.</think>", "<think>\nHm.\n</think>\n\nIt":
        served_reply = answer(served, first_draft(served).add(words).continued())
        local_reply = answer(local, first_draft(local).add(words).continued())
        assert served_reply.last.text == local_reply.last.text
        texts.append(served_reply.last.text)
    assert len(set(texts)) == len(texts)
