"""Streams several requests at once, retries what may pass, and never waits for ever."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any

import openai

from cotstudy.engines.base import Failure, Outcome
from cotstudy.engines.server.dialect import Dialect, is_too_long
from cotstudy.engines.server.keys import quoted
from cotstudy.engines.server.meter import Bill, OverCost
from cotstudy.engines.server.stream import BadReply, StreamTranscript
from cotstudy.records import Generation, Request

CONCURRENCY = 8
PAUSES = (0.5, 1, 2, 4)  # seconds before each retry of a broken stream. The client retries the rest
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

        over_cost: list[OverCost] = []  # raised last, so that nothing that was paid for is lost

        def send(request: Request) -> Outcome | None:
            try:
                return request, self._with_retries(request, give_up)
            except OverCost as error:
                over_cost.append(error)
                return None

        with ThreadPool(CONCURRENCY) as pool:  # of daemons: Ctrl-C must not wait for the server
            try:
                failures_in_a_row = 0
                for request, outcome in filter(None, pool.imap_unordered(send, requests)):
                    failures_in_a_row = failures_in_a_row + 1 if isinstance(outcome, Failure) else 0
                    if failures_in_a_row >= CONCURRENCY:  # the server is down
                        give_up.set()
                    yield request, outcome
            finally:
                give_up.set()
        if over_cost:
            raise over_cost[0]

    def _with_retries(self, request: Request, give_up: threading.Event) -> Generation | Failure:
        reason = "not sent, after other requests failed"
        for pause in (0, *PAUSES):
            if give_up.wait(pause):
                break
            with self.dialect.meter.paying(request) as bill:
                try:
                    return self._stream(request, give_up, bill)
                except openai.APIStatusError as error:
                    bill(0, 0)
                    return self._rejected(request, error)
                except BadReply as error:
                    return Failure(quoted(str(error)))
                except Exception as error:  # a broken stream raises the HTTP library's own errors
                    reason = f"{type(error).__name__}: {error}"
        return Failure(quoted(reason))

    def _rejected(self, request: Request, error: openai.APIStatusError) -> Generation | Failure:
        nothing = Generation(
            "", "length", [], [], 0, self.hardware, served=self.dialect.remote.served
        )
        if error.code == "content_filter":  # Azure's, for a prompt
            return replace(nothing, stop_reason="refusal")
        if request.flexible_limit and request.prompt and is_too_long(error):
            return nothing  # an earlier pass has filled the context
        return Failure(quoted(f"HTTP {error.status_code}: {error.message}"))

    def _stream(self, request: Request, give_up: threading.Event, bill: Bill) -> Generation:
        remote, arrivals, done = self.dialect.remote, SimpleQueue[Any](), threading.Event()
        reply = StreamTranscript(request, remote.kind, self.dialect.prefill.is_chat(request))
        threading.Thread(target=self._read, args=(request, arrivals, done), daemon=True).start()
        try:
            while not reply.is_complete:
                if reply.has_ended and perf_counter() - reply.last_tick > USAGE_WAIT:
                    break
                if give_up.is_set():
                    raise BadReply("abandoned, after other requests failed")
                if perf_counter() - self._last_text > LONGEST_SILENCE and not reply.has_ended:
                    raise BadReply(f"the server sent no text for {LONGEST_SILENCE} seconds")
                with suppress(Empty):
                    chunk = arrivals.get(timeout=0.1)
                    if isinstance(chunk, Exception) and not reply.has_ended:
                        raise chunk
                    if not isinstance(chunk, dict):
                        break
                    if reply.add_chunk(chunk):
                        self._last_text = perf_counter()
        finally:
            done.set()
        read, written = reply.billed
        if read:
            bill(read, written)
        remote.parses_thinking |= reply.has_thinking_field
        return replace(reply.conclude(self.hardware), served=remote.served)

    def _read(self, request: Request, arrivals: SimpleQueue[Any], done: threading.Event) -> None:
        """In a thread of its own, as keep-alives defeat any timeout on a read. None is the end."""
        remote, chunks = self.dialect.remote, None
        try:
            with self.dialect.send(request) as chunks:
                remote.check_same_model()  # while it streams, so that no restart comes between
                for chunk in filter(None, chunks):
                    if done.is_set():
                        break
                    if name := chunk.get("model"):
                        remote.heard(name)
                    arrivals.put(chunk)
            arrivals.put(None)
        except Exception as error:
            was_retried = chunks is None and isinstance(error, openai.APIConnectionError)
            arrivals.put(BadReply("the server does not answer") if was_retried else error)
