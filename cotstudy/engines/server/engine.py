"""Streams several requests at once, retries what may pass, and never waits for ever."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any

import openai

from cotstudy.engines.base import Failure, Outcome
from cotstudy.engines.server.dialect import Dialect
from cotstudy.engines.server.remote import quoted
from cotstudy.engines.server.stream import BadReply, StreamTranscript
from cotstudy.records import Generation, Request

CONCURRENCY = 8
PAUSES = (0.5, 1, 2, 4)  # seconds before each retry
LONGEST_PAUSE = 60  # that a server may ask for
LONGEST_SILENCE = 600  # with no text for any request: one may queue for longer, behind the others
USAGE_WAIT = 2  # for the count of tokens, which follows a reply's end


class ServerEngine:
    def __init__(self, dialect: Dialect, hardware: str) -> None:
        self.dialect, self.hardware = dialect, hardware
        self.first_request: Request | None = None
        self._last_text = 0.0

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        self.first_request = self.first_request or next(iter(requests), None)
        self._last_text, give_up = perf_counter(), threading.Event()

        def send(request: Request) -> Outcome:
            return request, self._with_retries(request, give_up)

        with ThreadPool(CONCURRENCY) as pool:  # of daemons: Ctrl-C must not wait for the server
            try:
                failures_in_a_row = 0
                for request, outcome in pool.imap_unordered(send, requests):
                    failures_in_a_row = failures_in_a_row + 1 if isinstance(outcome, Failure) else 0
                    if failures_in_a_row >= CONCURRENCY:  # the server is down
                        give_up.set()
                    yield request, outcome
            finally:
                give_up.set()

    def _with_retries(self, request: Request, give_up: threading.Event) -> Generation | Failure:
        reason, asked_to_wait = "not sent, after other requests failed", 0
        for pause in (0, *PAUSES):
            if give_up.wait(max(pause, asked_to_wait)):
                break
            try:
                return self._stream(request, give_up)
            except openai.APIStatusError as error:
                reason = f"HTTP {error.status_code}: {error.message}"
                if error.status_code < 500 and error.status_code not in (408, 409, 429):
                    break
                seconds = error.response.headers.get("retry-after", "")
                asked_to_wait = min(int(seconds), LONGEST_PAUSE) if seconds.isdecimal() else 0
            except BadReply as error:
                return Failure(quoted(str(error)))
            except Exception as error:  # a broken stream raises the HTTP library's own errors
                reason = f"{type(error).__name__}: {error}"
        return Failure(quoted(reason))

    def _stream(self, request: Request, give_up: threading.Event) -> Generation:
        reply, arrivals = StreamTranscript(request), SimpleQueue[Any]()
        done = threading.Event()
        threading.Thread(target=self._read, args=(request, arrivals, done), daemon=True).start()
        try:
            while not reply.is_complete:
                if reply.finish_reason and perf_counter() - reply.last_tick > USAGE_WAIT:
                    break
                if give_up.is_set():
                    raise BadReply("abandoned, after other requests failed")
                if perf_counter() - self._last_text > LONGEST_SILENCE and not reply.finish_reason:
                    raise BadReply(f"the server sent no text for {LONGEST_SILENCE} seconds")
                with suppress(Empty):
                    if (chunk := arrivals.get(timeout=0.1)) is None:
                        break
                    if isinstance(chunk, Exception):
                        raise chunk
                    if reply.add_chunk(chunk):
                        self._last_text = perf_counter()
        finally:
            done.set()
        return reply.conclude(self.hardware, aborts_loops=self.dialect.remote.kind == "Ollama")

    def _read(self, request: Request, arrivals: SimpleQueue[Any], done: threading.Event) -> None:
        """In a thread of its own, as keep-alives defeat any timeout on a read. None is the end."""
        try:
            with self.dialect.send(request) as chunks:
                for chunk in chunks:
                    if done.is_set():
                        break
                    arrivals.put(chunk or {})
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)
