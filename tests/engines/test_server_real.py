import shutil
from pathlib import Path

import pytest
from helpers import GPT2, Command, cli, texts_of, tiny_experiment, wait_for, write
from scripted_server import recorded

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.server.backend import ServerBackend
from cotstudy.experiment.load import load_experiment
from cotstudy.records import Request
from cotstudy.runner.planning import plan_models
from cotstudy.settings import Options, Selection
from cotstudy.storage.generations import GenerationCache
from cotstudy.storage.tracking.tracker import Tracker
from cotstudy.tasks.sets import load_problems
from tools.bench.llama import free_port, llama_server, write_gguf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on the PATH"),
]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENS_THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
)
# As SmolLM3's: the model opens its own thinking, unless that is switched off.
SWITCHES_THINKING = OPENS_THINKING.replace(
    "assistant\n<think>\n",
    "assistant\n{% if enable_thinking is false %}<think>\n\n</think>\n{% endif %}",
)
CHAT_STUDY = """\
problems: [{source: arithmetic, steps: [1, 2], per_step: 1}]
decoding: {max_new_tokens: 12}
conditions:
  steps: {exemplars: none, system: Be exact., instruction: Think step by step.}
  shown: {exemplars: {from: wei2022, count: 1}, decoding: {stop: "."}}
  begun: {exemplars: none, prefill: The answer is}
  twice: {exemplars: none, method: two-pass}
"""


@pytest.fixture
def convert(tmp_path):
    def convert(name):
        checkpoint = Checkpoint(name)
        checkpoint.download()
        write_gguf(checkpoint.folder, tmp_path / "model.gguf")
        return tmp_path / "model.gguf"

    yield convert
    (tmp_path / "model.gguf").unlink(missing_ok=True)


def test_a_real_server_killed_mid_run(store, convert):
    model, port = convert(GPT2), free_port()
    tiny_experiment(f"{{name: gpt2, endpoint: 'http://127.0.0.1:{port}/v1'}}")
    count = GenerationCache()._db.execute
    with llama_server(model, port, threads=1, slots=2):
        first = Command("run", "tiny")
        wait_for(lambda: count("SELECT count(*) FROM generations").fetchone()[0])
    with llama_server(model, port, threads=1, slots=2):
        first.wait()
        cli("run", "tiny")
    tiny_experiment(GPT2, "local")
    cli("run", "local", "--engine", "reference")
    assert texts_of("tiny") == texts_of("local")


def test_chat_replies_equal_the_local_engines(store, convert):
    port = free_port()
    for name, where in ("served", f", endpoint: 'http://127.0.0.1:{port}/v1'"), ("local", ""):
        model = f"models: [{{name: {SMOL}, chat_template: true{where}}}]\n"
        write(f"experiments/{name}.yaml", model + CHAT_STUDY)
    with llama_server(convert(SMOL), port, threads=1, slots=2):
        cli("run", "served")
    cli("run", "local")
    served = texts_of("served")
    assert served == texts_of("local")
    assert len(set(served.values())) > 4


def test_a_server_restarted_with_another_model_reuses_nothing(store, convert):
    port = free_port()
    write(
        "experiments/tiny.yaml",
        f"models: [{{name: m, endpoint: 'http://127.0.0.1:{port}/v1'}}]\n"
        "problems: [{source: arithmetic, steps: [1], per_step: 2}]\n"
        "conditions: {only: {exemplars: none, decoding: {max_new_tokens: 4}}}",
    )
    with llama_server(convert(GPT2), port, threads=1, slots=2):
        cli("run", "tiny")
        running = ServerBackend("m", f"http://127.0.0.1:{port}/v1", None)
        assert running.source["served"].startswith("model.gguf (")
    with llama_server(convert(SMOL), port, threads=1, slots=2), running.start() as engine:
        assert "model changed" in next(engine.generate([Request("One", 2)]))[1].reason
        assert "(2 generated, 0 reused)" in cli("run", "tiny").err
    assert len({run.params["model_revision"] for run in Tracker().runs()}) == 2


def test_thinking_that_a_real_servers_template_opens(convert, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE", OPENS_THINKING)
    port = free_port()
    backend = ServerBackend("m", f"http://127.0.0.1:{port}/v1", None, chat=True)
    asked = Request("", 6, ("e",), messages=(("user", "What is 2 + 2?"),))
    with llama_server(convert(SMOL), port, threads=1, slots=1), backend.start() as engine:
        ((_, reply),) = engine.generate([asked])
        assert backend.longest_reply == 1024
    assert (reply.text[:7], reply.stop_reason, reply.tokens) == ("<think>", "length", 6)
    assert reply.prompt_tokens > 10


@pytest.mark.parametrize(
    ("template", "keys"),
    [(OPENS_THINKING, "thinking: null"), (SWITCHES_THINKING, "thinking: false")],
    ids=["opens", "switches"],
)
def test_budgets_through_a_real_server_are_the_local_engines(convert, monkeypatch, template, keys):
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE", template)
    monkeypatch.setattr("cotstudy.engines.server.backend.GREETING_TOKENS", 4)
    model, port = convert(SMOL), free_port()
    write("local/chat_template.jinja", template)
    for path in Checkpoint(SMOL).folder.iterdir():
        Path("local", path.name).symlink_to(path)
    write(
        "e.yaml",
        f"models: [{{name: m, endpoint: 'http://127.0.0.1:{port}/v1'}}, local]\n"
        "problems: [{source: arithmetic, steps: [2], per_step: 2}]\n"
        "decoding: {temperature: 0}\n"
        f"conditions: {{short: {{exemplars: none, budget: {{tokens: 8, then: answer}}, {keys}}}}}",
    )
    experiment = load_experiment("e.yaml").narrowed(Selection(chat=True))
    with llama_server(model, port, threads=1, slots=2):
        plans, _ = plan_models(experiment, load_problems(experiment.problems), Options())
        served, local = (recorded(plan) for (plan,) in plans)
    # In a field of its own, a blank token comes with the next, so the cut may be one later.
    assert [each.replace(".\n</think>", "\n</think>") for each in served] == local
    assert all("\nThe answer is" in each for each in served)
