"""A model server on loopback that answers as a test tells it to."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from helpers import write

from cotstudy.engines.server.backend import ServerBackend
from cotstudy.experiment.load import load_experiment
from cotstudy.records import Request
from cotstudy.runner.planning import plan_models
from cotstudy.settings import Options
from cotstudy.tasks.sets import load_problems

CHAT = {"prompt": "", "messages": (("system", "Be exact."), ("user", "Q"))}
NEUTRAL_OLLAMA = "top_k      0\nrepeat_penalty      1"
OPENAI_FIELDS = {"model", "messages", "prompt", "stream", "stream_options", "seed", "stop"}
OPENAI_FIELDS |= {"max_tokens", "max_completion_tokens", "temperature", "top_p"}
OPENAI_FIELDS |= {"frequency_penalty", "presence_penalty", "reasoning_effort"}


def text(piece, finish=None):
    return {"choices": [{"index": 0, "text": piece, "finish_reason": finish}]}


def delta(content=None, finish=None, **fields):
    choice = {"index": 0, "delta": {"content": content, **fields}, "finish_reason": finish}
    return {"choices": [choice]}


def whole(chunk):
    return [chunk(" 2 + 2"), chunk(" ="), chunk(" 5"), chunk("", "stop")]


def is_trial(body):
    messages = body.get("messages", body.get("input", ()))
    is_greeting = any(message["content"] == "Hello" for message in messages)
    return body.get("prompt") == "Well" or is_greeting


class Scripted(BaseHTTPRequestHandler):
    """Answers with the script's next entry: a status, error, redirect, stall or stream."""

    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.send_page(None)

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        if not self.path.endswith(("completions", "/messages", "/responses")):
            return self.send_page(body)
        server.posts.append((self.path, body))
        if complaint := server.complain(body):
            return self.send_json({"error": {"message": complaint}}, 400)
        if server.key and self.headers["Authorization"] != f"Bearer {server.key}":
            return self.send_json({"error": "Wrong key."}, 401)
        if server.answer:
            return self.send_entry(server.answer(body))
        chunk = delta if "chat" in self.path else text
        if is_trial(body):
            return self.send_stream(server.greeting or whole(chunk))
        server.seen.append(body)
        server.last = self.path, self.headers["Authorization"]
        entry = server.script.pop(0) if server.script else whole(chunk)
        self.send_entry(entry() if callable(entry) else entry)

    def send_entry(self, entry):
        if isinstance(entry, threading.Event):
            entry.wait()
        elif isinstance(entry, int):
            error = {"message": self.headers["Authorization"], "param": "messages"}
            self.send_json({"error": error}, entry)
        elif isinstance(entry, dict):
            self.send_json({"error": entry}, 400)
        elif isinstance(entry, tuple):
            status, content = entry
            self.send_json(content, status)
        elif isinstance(entry, str):
            self.send_headers(307, "text/plain", {"Location": entry})
        else:
            self.send_stream(entry)

    def send_page(self, body):
        page = self.server.pages.get(self.path)
        if isinstance(page, int):
            return self.send_json({"error": "No."}, page)
        self.send_json(page(body) if callable(page) else page, 200 if page else 404)

    def send_json(self, content, status):
        self.send_headers(status, "application/json", {"Retry-After-Ms": "1"})
        self.wfile.write(json.dumps(content).encode())

    def send_stream(self, chunks):
        self.send_headers(200, "text/event-stream", {"Transfer-Encoding": "chunked"})
        with suppress(OSError):
            for chunk in chunks:
                if chunk is None or self.server.is_closing:  # the connection breaks
                    return
                if isinstance(chunk, dict) and self.server.model:
                    chunk = chunk | {"model": self.server.model}
                data = (
                    chunk if isinstance(chunk, bytes) else f"data: {json.dumps(chunk)}\n\n".encode()
                )
                self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data) if data else b"")
                time.sleep(0 if isinstance(chunks, list) else 0.005)
            self.wfile.write(b"0\r\n\r\n")

    def send_headers(self, status, kind, more=None):
        self.server.headers.append({k.lower(): v for k, v in self.headers.items()})
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Connection": "close", **(more or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def scripted_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.script, server.seen, server.pages = [], [], {}
        server.headers, server.key, server.model, server.greeting = [], None, None, None
        server.complain, server.is_closing = lambda body: None, False
        server.posts = []  # the path and body of every request for a reply, trials included
        server.answer = None  # a function of a body that replaces the script, for trials too
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.is_closing = True
        server.shutdown()


def ask(server, *script, model="m", api=None, revision=None, **settings):
    server.script = list(script)
    request = Request(**{"prompt": "Q", "stop": ("\n",)} | settings)
    backend = ServerBackend(model, server.url, revision, chat=bool(request.messages), api=api)
    backend.prepare([request])
    with backend.start() as started:
        return next(started.generate([backend.render(request)]))[1]


def be_owned_by(server, owner):
    server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": owner}]}


def be_ollama(server, parameters="", version="0.24.0", **shown):
    plain = {"modelfile": "FROM m", "parameters": f"{NEUTRAL_OLLAMA}\n{parameters}"}
    server.pages = {"/api/version": {"version": version}, "/api/show": plain | shown}


def strict(body):
    unknown = sorted(body.keys() - OPENAI_FIELDS)
    return unknown and f"Unknown parameter: '{unknown[0]}'."


def plan_of(server, condition="", problems=4):
    write(
        "experiments/e.yaml",
        f"models: [{{name: m, endpoint: '{server.url}', chat_template: true}}]\n"
        f"problems: [{{source: arithmetic, steps: [1], per_step: {problems}}}]\n"
        f"conditions: {{c: {{exemplars: none, {condition}}}}}",
    )
    experiment = load_experiment("e")
    return plan_models(experiment, load_problems(experiment.problems), Options())[0][0][0]


def recorded(plan):
    rounds = plan.driver = plan.replay_cache(generation_cache=None)
    with plan.backend.start() as started:
        list(rounds.generate(started))
    return sorted(reply.text for (reply,) in plan.record().replies)
