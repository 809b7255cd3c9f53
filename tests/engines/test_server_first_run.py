"""A first thinking experiment, with default settings, through the command on every server."""

import json
from contextlib import ExitStack
from functools import partial

import pytest
from helpers import cli, write, write_rows
from provider_servers import (
    ANSWER_TOKENS,
    THINKING_TOKENS,
    be_anthropic,
    be_gemini,
    be_llama_cpp,
    be_openai,
    be_openrouter,
    be_sglang,
    be_thinking_ollama,
    be_vllm,
    pose_as_hosts,
)
from scripted_server import scripted_server

pytestmark = pytest.mark.slow

PROBLEMS = [
    {"question": "What is 2 + 2?", "answer": "4"},
    {"question": "What is 1 + 3?", "answer": "4"},
]
WITH_EFFORTS = {
    "claude-opus-5": partial(be_anthropic, model="claude-opus-5"),
    "gpt-6-sol": be_openai,
    "gemini-2.5-flash": partial(be_gemini, model="gemini-2.5-flash"),
    "org/routed": partial(be_openrouter, model="org/routed"),
    "on-sglang": be_sglang,
    "on-vllm": be_vllm,
    "on-llama-cpp": be_llama_cpp,
    "on-ollama": be_thinking_ollama,
}
WITH_BUDGETS = {
    "claude-haiku-4-5": partial(
        be_anthropic, model="claude-haiku-4-5", types=["enabled", "disabled"], efforts=[]
    ),
    "gemini-2.5-pro": partial(be_gemini, model="gemini-2.5-pro"),
}


@pytest.mark.parametrize(
    ("setups", "conditions", "thinking_tokens"),
    [
        (
            WITH_EFFORTS,
            "{brief: {thinking: low}, direct: {thinking: false}}",
            {"brief": THINKING_TOKENS["low"], "direct": 0},
        ),
        (
            WITH_BUDGETS,
            "{brief: {budget: 1024}, longer: {budget: 1200}}",
            {"brief": 1024, "longer": 1200},
        ),
    ],
    ids=["efforts", "budgets"],
)
def test_a_first_run_is_right_on_every_server(store, setups, conditions, thinking_tokens):
    write_rows("sums.jsonl", PROBLEMS)
    with ExitStack() as stack:
        servers = {name: stack.enter_context(scripted_server()) for name in setups}
        for name, set_up in setups.items():
            set_up(servers[name])
        models = [{"name": name, "endpoint": server.url} for name, server in servers.items()]
        write(
            "e.yaml",
            f"models: {json.dumps(models)}\nproblems: sums.jsonl\nconditions: {conditions}",
        )
        cli("run", "e.yaml", before=pose_as_hosts)

    for name, server in servers.items():
        temperatures = {
            body.get("temperature") for _, body in server.posts if "What is" in str(body)
        }
        assert temperatures == {0.6 if name == "on-ollama" else None}, name
    runs = json.loads(cli("compare", "e.yaml", "--json").out)["runs"]
    assert len(runs) == len(setups) * len(thinking_tokens)
    for run in runs:
        assert run["accuracy"]["value"] == 1
        tokens = thinking_tokens[run["condition"]] + ANSWER_TOKENS
        assert run["cost"]["tokens/useful"] == tokens * len(PROBLEMS), run["model"]
