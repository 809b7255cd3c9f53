import shutil

import pytest
from helpers import GPT2, Command, cli, texts_of, tiny_experiment, wait_for, write

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.store import Store
from tools.bench.llama import free_port, llama_server, write_gguf

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on the PATH"),
]

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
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
    count = Store()._db.execute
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
