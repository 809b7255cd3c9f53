"""The chat, Messages and Responses APIs of one real llama-server must give the same replies."""

import json
import shutil

import pytest

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.server.backend import ServerBackend
from cotstudy.records import Reply, Request, Segment
from tools.bench.llama import FLOAT32_CACHE, free_port, llama_server, write_gguf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on the PATH"),
    pytest.mark.xdist_group("apis"),
]

# SmolLM2 knows neither thinking nor tools. This template opens the thinking, and shows it calls.
TEMPLATE = (
    "{% for tool in tools or [] %}Tool: {{ tool.function.name }}\n{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n{% endif %}"
    "{{ m.content }}{% for call in m.tool_calls or [] %}<tool_call>\n"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "\n</tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking %}<think>\n{% endif %}{% endif %}"
)
QUESTION = (("system", "Be exact."), ("user", "What is the capital of France?"))
OTHER_APIS = ["messages", "responses"]


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("apis")
    checkpoint = Checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")
    checkpoint.download()
    write_gguf(checkpoint.folder, folder / "model.gguf")
    (folder / "template.jinja").write_text(TEMPLATE)
    flags = f"{FLOAT32_CACHE} --chat-template-file {folder / 'template.jinja'}"
    port = free_port()
    with llama_server(folder / "model.gguf", port, threads=1, slots=1, extra_flags=flags):
        yield f"http://127.0.0.1:{port}/v1"
    (folder / "model.gguf").unlink()


def generate(endpoint, api, limit, messages=QUESTION, **settings):
    backend = ServerBackend("m", endpoint, None, chat=True, api=api)
    request = backend.render(Request("", limit, messages=messages, **settings))
    backend.prepare([request])
    with backend.start() as engine:
        [(_request, generation)] = engine.generate([request])
    return generation


def outcome(generation):
    return generation.text, generation.stop_reason, generation.tokens, generation.prompt_tokens


@pytest.mark.parametrize(
    ("settings", "beginning", "stop_reason"),
    [
        ({"limit": 20, "thinking": False}, "The capital of France is Paris.", "stop"),
        ({"limit": 5, "thinking": True}, "<think>", "length"),
    ],
)
def test_every_api_gives_the_same_reply(endpoint, settings, beginning, stop_reason):
    in_chat = generate(endpoint, "chat", **settings)
    assert in_chat.text.startswith(beginning)
    assert in_chat.stop_reason == stop_reason
    for api in OTHER_APIS:
        assert outcome(generate(endpoint, api, **settings)) == outcome(in_chat), api


@pytest.mark.parametrize("api", OTHER_APIS)
def test_the_servers_own_budget_ends_the_thinking(endpoint, api):
    generation = generate(endpoint, api, 16, thinking=True, thinking_budget=6)
    assert generation.thinking_block.is_closed
    thinking = generation.text[: generation.thinking_block.end]
    assert thinking.startswith("<think>") and "The capital" in thinking
    assert "Paris" not in thinking


@pytest.mark.parametrize("api", ["chat", *OTHER_APIS])
def test_a_real_tool_call_is_the_final_part(endpoint, api):
    city = {"type": "string", "enum": ["Paris"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    function = {"name": "weather", "description": "Gives the weather.", "parameters": schema}
    fields = {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
    call = {"name": "weather", "arguments": {"city": "Paris"}}
    example = ("assistant", f"<tool_call>\n{json.dumps(call)}\n</tool_call>")
    messages = (("user", "Is it raining?"), example, ("user", "Is it raining?"))
    generation = generate(endpoint, api, 48, messages, thinking=False, fields=json.dumps(fields))
    assert json.loads(Reply([Segment.of(generation)]).final_part) == call
    assert generation.stop_reason == "stop"
