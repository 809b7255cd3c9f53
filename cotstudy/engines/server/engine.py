"""Streams several requests from a server at once, retries errors that may pass, and never hangs.

A failure is *hopeless* if the server answers other requests but fails this one every time. A run
can do without a few such replies, whereas any other failure leaves it to be resumed.
"""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any

from cotstudy.engines.base import Failure, Outcome
from cotstudy.engines.server import faults
from cotstudy.engines.server.dialect import LIMIT_FIELDS
from cotstudy.engines.server.faults import Abandoned
from cotstudy.engines.server.limit import next_lower_limit
from cotstudy.engines.server.meter import OverCost, max_prompt_tokens
from cotstudy.engines.server.stream import StreamTranscript
from cotstudy.engines.server.trials import Trials
from cotstudy.records import Generation, Request

DEFAULT_CONCURRENCY = 8  # requests in flight at once
# These seconds count while no request at all gets text, since one may queue behind the others.
LONGEST_SILENCE = 600
USAGE_WAIT = 2  # These are the seconds to wait, after a reply's end, for its count of tokens.
# After so many failures in a row, the rest of a batch is not sent.
MOST_FAILURES = 8  # the server is down
MOST_HOPELESS = 32  # the server is up, but a setting must be at fault, and not single problems


class ServerEngine:
    """Generates on a server. Every send goes through the meter, retries and trials included."""

    def __init__(self, trials: Trials, hardware: str, concurrency: int | None = None) -> None:
        self.trials = trials
        self.dialect = trials.dialect
        self.remote = trials.remote
        self.meter = trials.meter
        self.hardware = hardware
        self.concurrency = concurrency or DEFAULT_CONCURRENCY
        self.first_request: Request | None = None  # The backend logs its settings as run params.
        self._last_text_time = 0.0  # when any reply last got a token, to detect a stalled server
        # The server is flaky once a request has failed, as if by its own fault, and then succeeded.
        # From then on, a transient error is never taken to mean that a request will always fail.
        self._is_flaky = False

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        """Yield each request with its generation or failure, as it finishes.

        After too many failures in a row, the remaining requests fail without being sent.

        If the spending limit stops a request, raise `OverCost` once the others are yielded.
        """
        if requests and not self.first_request:
            self.first_request = requests[0]
        self._last_text_time = perf_counter()
        give_up = threading.Event()
        cost_errors: list[OverCost] = []  # One is raised last, so that no paid reply is lost.

        def answer_if_affordable(request: Request) -> Outcome | None:
            """Return the request with its outcome, or None if the spending limit stopped it."""
            try:
                return request, self._send_with_retries(request, give_up)
            except OverCost as error:
                cost_errors.append(error)
                return None

        # A ThreadPool's threads are daemons, so Ctrl-C does not wait for the server.
        with ThreadPool(min(self.concurrency, len(requests)) or 1) as pool:
            try:
                failures_in_a_row: list[Failure] = []
                outcomes = pool.imap_unordered(answer_if_affordable, requests)
                for request, outcome in filter(None, outcomes):
                    if isinstance(outcome, Failure):
                        failures_in_a_row.append(outcome)
                    else:
                        failures_in_a_row.clear()
                    if _should_give_up(failures_in_a_row):
                        give_up.set()
                        failures_in_a_row.clear()
                    yield request, outcome
            finally:
                give_up.set()
        if cost_errors:
            raise cost_errors[0]

    def _send_with_retries(
        self, request: Request, give_up: threading.Event
    ) -> Generation | Failure:
        """Send a request until it is answered, no retry is left, or `give_up` is set.

        A failure is called hopeless if the server always fails this request while it answers
        others. The run can then be stored without that reply. `may_be_hopeless` turns false as soon
        as an error points to the server instead, as an outage or a rate limit does.
        """
        if give_up.is_set():
            return Failure("not sent, after other requests failed")
        errors: list[Exception] = []
        may_be_hopeless = True
        while True:
            try:
                generation = self._send_lowering_token_limit(request, give_up)
            except OverCost:
                raise
            except Exception as error:  # a malformed or unfinished reply may raise almost anything
                errors.append(error)
            else:
                # If a retry cured an error that seemed to be this request's fault, then such
                # errors prove nothing on this server.
                if any(not faults.is_server_wide(cured_error) for cured_error in errors):
                    self._is_flaky = True
                return generation

            last_error = errors[-1]
            if faults.is_server_wide(last_error) or isinstance(last_error, Abandoned):
                may_be_hopeless = False
            pause = faults.pause_before_retry(last_error, retries_made=len(errors) - 1)
            if pause is None:
                return self._outcome_after_last_error(request, errors, may_be_hopeless, give_up)
            gave_up_during_pause = give_up.wait(pause)
            if gave_up_during_pause:
                return Failure(self.remote.redacted(faults.describe(last_error)))
            if may_be_hopeless and faults.is_last_retry(len(errors)):
                # Test the server before the last retry, as well as after it. Otherwise an outage
                # that ends just after that retry would be taken for a fault of the request.
                may_be_hopeless = self._server_answers_trial(request, give_up)

    def _outcome_after_last_error(
        self,
        request: Request,
        errors: list[Exception],
        may_be_hopeless: bool,
        give_up: threading.Event,
    ) -> Generation | Failure:
        """Return the outcome of a request that has failed with `errors` and has no retry left.

        Two errors count as the model's result, and give an empty generation. One is a block by a
        content filter. The other is a full context, if the token limit is our default and the
        request is a plain text or a chat with a prefill. Any other error gives a `Failure`.

        A failure is called hopeless, and is not tried again, only if the request itself is at
        fault. So the server must still answer a short trial request. The caller passes
        `may_be_hopeless=False` if it has already seen a fault of the server, such as an outage.
        """
        error = errors[-1]
        empty_generation = Generation(
            text="",
            stop_reason="length",
            token_ends=[],
            token_seconds=[],
            prompt_seconds=0,
            hardware=self.hardware,
            served=self.dialect.provider.served_name(request, last_chunk={}),
        )
        if faults.is_blocked_by_content_filter(error):
            return replace(empty_generation, stop_reason="refusal")
        has_default_limit = request.flexible_limit  # Such a limit was lowered as far as it goes.
        if has_default_limit and request.prompt and faults.is_too_long(error):
            return empty_generation  # The prompt, with any reply so far, fills the context.

        reason = self.remote.redacted(faults.describe(error))
        if self._user_limit_exceeds_server_cap(request, error):
            return Failure(
                f"the server rejected the limit of {request.max_new_tokens} tokens. "
                f"Lower decoding.max_new_tokens. It says: {reason}"
            )
        if faults.is_transient(error):
            # The first error came from the first attempt, which was not a retry.
            has_had_all_retries = faults.is_last_retry(len(errors) - 1)
            # On a server that has failed at random before, even the last retry may be bad luck.
            if self._is_flaky or not has_had_all_retries:
                return Failure(reason, is_hopeless=False)
        is_hopeless = may_be_hopeless and self._server_answers_trial(request, give_up)
        return Failure(reason, is_hopeless)

    def _user_limit_exceeds_server_cap(self, request: Request, error: Exception) -> bool:
        """Tell whether an error shows that the user's token limit is above the server's maximum.

        Return False for a default limit (`flexible_limit`), since the user did not choose it. Also
        return False if the server has accepted a limit this high before.
        """
        if request.flexible_limit or not faults.is_rejection(error):
            return False
        words = set(re.findall(r"\w+", str(error).lower()))
        # A complaint about the context depends on the prompt, so it shows no fixed cap.
        blames_limit = not words.isdisjoint(LIMIT_FIELDS) and "context" not in words
        return blames_limit and request.max_new_tokens > self.dialect.output_limit.highest_accepted

    def _server_answers_trial(self, request: Request, give_up: threading.Event) -> bool:
        """Tell whether the server completes a reply to another prompt with the same settings."""
        if give_up.is_set():
            return False
        try:
            self._send(self.trials.cheap_trial_of(request), give_up)
        except OverCost:
            raise
        except Exception:
            return False
        return True

    def _send_lowering_token_limit(self, request: Request, give_up: threading.Event) -> Generation:
        """Send a request. If the server rejects its token limit, try lower ones.

        Only a default limit is lowered, never one that the user chose. The accepted limit is
        remembered, so that later requests can start from it.
        """
        first_limit = self.dialect.output_limit.first_to_try(request)
        request = replace(request, max_new_tokens=first_limit)
        while True:
            try:
                generation = self._send(request, give_up)
            except Exception as error:
                lower_limit = next_lower_limit(request.max_new_tokens, str(error))
                if lower_limit is None or not self._should_lower_token_limit(request, error):
                    raise
                request = replace(request, max_new_tokens=lower_limit)
            else:
                was_lowered = request.max_new_tokens < first_limit
                self.dialect.output_limit.note_accepted(request, was_lowered)
                return generation

    def _should_lower_token_limit(self, request: Request, error: Exception) -> bool:
        """Tell whether to send a rejected request again with a lower token limit.

        That is allowed only for a default limit (`flexible_limit`), which the user did not choose,
        and is worth it only if the limit may have caused the rejection.
        """
        if not request.flexible_limit or not faults.is_rejection(error):
            return False
        if faults.is_blocked_by_content_filter(error):
            return False
        if faults.THINKING_HIT_LIMIT_MESSAGE in str(error):  # The limit was too low, not too high.
            return False
        if faults.is_too_long(error):
            return True
        # A complaint that names no field may be about the limit, unless the server has accepted a
        # limit this high before.
        fields = {"messages", "prompt", "input", *self.dialect.settings(request)}
        is_vague = fields.isdisjoint(re.findall(r"\w+", str(error)))
        return is_vague and request.max_new_tokens > self.dialect.output_limit.highest_accepted

    def _send(self, request: Request, give_up: threading.Event) -> Generation:
        """Send a request once, return its generation, and record what it cost.

        The cost comes from the server's count of tokens. Without a count, it is the most that the
        send could have cost.
        """
        provider = self.dialect.provider
        reply = StreamTranscript(request, provider)
        with self.meter.paying(request) as bill:
            try:
                self._receive(reply, give_up)
            except Exception as error:
                if not reply.token_ends:  # A reply that had begun is charged in full.
                    prompt_tokens, output_tokens = faults.max_billed_tokens(error, request)
                    bill(prompt_tokens, output_tokens)
                raise
            if usage := reply.usage:
                bill(usage.prompt_tokens or max_prompt_tokens(request), usage.written_tokens)
        # Later prefills depend on whether this server sends the thinking in a field of its own.
        self.remote.sends_thinking_separately |= reply.has_thinking_field
        generation = provider.finish(request, reply.to_generation(self.hardware))
        return replace(generation, served=provider.served_name(request, reply.last_chunk))

    def _receive(self, reply: StreamTranscript, give_up: threading.Event) -> None:
        """Post the reply's request, and add chunks to the reply until it or the stream ends.

        Raise the stream's error, or `Abandoned` if `give_up` is set or the server has long been
        silent. Once the text has ended, wait USAGE_WAIT seconds at most for its count of tokens.
        """
        arrivals: SimpleQueue[Any] = SimpleQueue()  # chunks, and then None or an error
        stop_reading = threading.Event()
        reader = threading.Thread(
            target=self._post_and_queue_chunks,
            args=(reply.request, arrivals, stop_reading),
            daemon=True,
        )
        reader.start()
        try:
            while not reply.is_done_reading:  # That needs the text and, usually, the token count.
                if reply.has_ended and perf_counter() - reply.last_chunk_time > USAGE_WAIT:
                    break
                if give_up.is_set():
                    raise Abandoned("abandoned, after other requests failed")
                # Text for any request ends a silence, since this one may be in the server's queue.
                silent_seconds = perf_counter() - self._last_text_time
                if silent_seconds > LONGEST_SILENCE and not reply.has_ended:
                    raise Abandoned(f"the server sent no text for {LONGEST_SILENCE} seconds")
                try:
                    arrival = arrivals.get(timeout=0.1)
                except Empty:
                    continue
                if isinstance(arrival, Exception) and not reply.has_ended:
                    raise arrival
                if not isinstance(arrival, dict):  # The stream ended, or broke after the reply.
                    break
                brought_token = reply.add_chunk(arrival)
                if brought_token:
                    self._last_text_time = perf_counter()
        finally:
            stop_reading.set()

    def _post_and_queue_chunks(
        self, request: Request, arrivals: SimpleQueue[Any], stop_reading: threading.Event
    ) -> None:
        """Post a request, and queue its reply's chunks, followed by None (the end) or an error.

        This runs in its own thread so that the caller can time out. A timeout on the socket would
        not do, since a stalled server may go on sending keep-alives.
        """
        try:
            with self.dialect.post(request) as chunks:
                # Checking while the stream is open leaves no gap in which a server could restart.
                self.remote.check_same_model()
                for chunk in chunks:
                    if stop_reading.is_set():
                        break
                    if name := chunk.get("model"):
                        self.remote.note_model_name(name)
                    arrivals.put(chunk)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)


def _should_give_up(failures_in_a_row: list[Failure]) -> bool:
    """Tell whether so many requests have failed in a row that the rest are not worth sending."""
    ordinary_count = sum(not failure.is_hopeless for failure in failures_in_a_row)
    return ordinary_count >= MOST_FAILURES or len(failures_in_a_row) >= MOST_HOPELESS
