import json
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from helpers import GPT2, Command, cli, texts_of, tiny_experiment, wait_for

from cotstudy.engines.base import Failure
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.server import backend as server
from cotstudy.errors import StudyError
from cotstudy.records import Request
from cotstudy.store import Store
from cotstudy.tracking.tracker import Tracker
from tools.bench.llama import free_port, llama_server, write_gguf

WHOLE = [(" 2 + 2", None), (" =", None), (" 5", None), ("", "stop")]
PLAIN_MODELFILE = "PARAMETER top_k 0\nPARAMETER repeat_penalty 1"


class Scripted(BaseHTTPRequestHandler):
    """Answers each request with the script's next entry: a status, a stall or a stream's chunks."""

    def do_GET(self):
        if self.path == "/api/version" and self.server.ollama_model:
            return self.send_json({"version": "0"})
        self.send_error(404)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.path == "/api/show":
            return self.send_json(self.server.ollama_model)
        self.server.seen.append((body, self.headers["Authorization"]))
        entry = self.server.script.pop(0) if self.server.script else WHOLE
        if isinstance(entry, threading.Event):
            return entry.wait()
        if isinstance(entry, int):
            return self.send_error(entry, explain=self.headers["Authorization"])
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for text, finish in entry:
            chunk = {"choices": [{"index": 0, "text": text, "finish_reason": finish}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def send_json(self, content):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def scripted(monkeypatch):
    monkeypatch.setattr(server, "PAUSES", (0, 0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as fake:
        fake.script, fake.seen, fake.url = [], [], f"http://127.0.0.1:{fake.server_port}/v1"
        fake.ollama_model = None
        threading.Thread(target=fake.serve_forever, args=[0.01], daemon=True).start()
        yield fake
        fake.shutdown()


def ask(fake, script, **settings):
    fake.script = script
    with server.ServerBackend("m", fake.url, None).start() as engine:
        return next(engine.generate([Request("Q", stop=("\n",), **settings)]))[1]


@pytest.mark.parametrize("fault", [429, 500, [(" 2 +", None)], []])
def test_a_fault_is_retried(scripted, fault):
    assert ask(scripted, [fault, fault]).text == " 2 + 2 = 5"
    assert isinstance(ask(scripted, [fault] * 5), Failure)


def test_an_empty_reply_is_a_reply(scripted):
    generation = ask(scripted, [[("", "stop")]])
    assert (generation.text, generation.stop_reason, len(scripted.seen)) == ("", "stop", 1)


def test_a_pause_is_told_from_a_stop(scripted):
    generation = ask(scripted, [], pause="=")
    assert (generation.text, generation.stop_reason) == (" 2 + 2 ", "pause")


def test_every_sampling_setting_is_stated(scripted):
    ask(scripted, [])
    neutral = {"temperature": 0, "top_p": 1, "top_k": 0, "min_p": 0, "repeat_penalty": 1}
    neutral |= {"repetition_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
    assert scripted.seen[0][0].items() >= neutral.items()


def test_a_failure_is_left_to_resume_and_the_key_is_never_shown(scripted, store, monkeypatch):
    monkeypatch.setenv("COTSTUDY_API_KEY", "hush-hush")
    tiny_experiment(f"{{name: m, endpoint: '{scripted.url}'}}")
    scripted.script = [400]
    failed = cli("run", "tiny", code=1)
    assert "1 of 6 replies failed" in failed.err
    assert [run.status for run in Tracker().runs()] == ["FAILED"]
    assert "(1 generated, 5 reused)" in cli("run", "tiny").err
    assert scripted.seen[0][1] == "Bearer hush-hush"
    stored = b"".join(path.read_bytes() for path in Path("mlruns").rglob("*") if path.is_file())
    assert b"hush-hush" not in stored + failed.err.encode()


def test_ctrl_c_does_not_wait_for_a_stalled_server(scripted, store):
    tiny_experiment(f"{{name: m, endpoint: '{scripted.url}'}}")
    scripted.script = [stall := threading.Event()]
    running = Command("run", "tiny")
    wait_for(lambda: scripted.seen)
    assert running.send(signal.SIGINT).code == 130
    stall.set()


def test_what_a_server_cannot_do_is_refused_first(scripted):
    tiny_experiment(f"{{name: m, endpoint: '{scripted.url}', chat_template: true}}")
    assert "cannot apply a chat template" in cli("run", "tiny", code=1).err
    assert not scripted.seen


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ({"modelfile": "PARAMETER top_k 0\nPARAMETER repeat_penalty 1.1"}, "repeat_penalty 1$"),
        ({"modelfile": "PARAMETER repeat_penalty 1"}, "top_k 0$"),
        ({"modelfile": PLAIN_MODELFILE, "template": "User: {{ .Prompt }}"}, "them: TEMPLATE"),
    ],
)
def test_an_ollama_model_that_would_not_answer_as_asked_is_refused(scripted, shown, missing):
    backend, sampled = server.ServerBackend("m", scripted.url, None), [Request("Q", temperature=1)]
    scripted.ollama_model = {"modelfile": PLAIN_MODELFILE}
    backend.prepare(sampled)
    scripted.ollama_model = shown
    with pytest.raises(StudyError, match=missing):
        backend.prepare(sampled)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on the PATH")
@pytest.mark.slow
def test_a_real_server_killed_mid_run(store, tmp_path):
    checkpoint, model, port = Checkpoint(GPT2), tmp_path / "gpt2.gguf", free_port()
    checkpoint.download()
    write_gguf(checkpoint.folder, model)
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
    model.unlink()
