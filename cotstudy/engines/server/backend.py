"""A model behind an OpenAI-compatible completions server, such as llama.cpp, vLLM or Ollama."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from time import perf_counter

import openai

from cotstudy.engines.base import Engine, Failure, Needs, Outcome
from cotstudy.engines.sampling import request_seed
from cotstudy.engines.server.ollama import check_ollama
from cotstudy.engines.transcript import Transcript
from cotstudy.errors import StudyError
from cotstudy.records import Generation, Request

CONCURRENCY = 8
PAUSES = (0.5, 1, 2, 4)  # seconds before each retry
LONGEST_PAUSE = 60  # that a server may ask for
TIMEOUT = openai.Timeout(600, connect=5)
# Servers' defaults add penalties and filters that would hide loops, so each is switched off,
# under llama.cpp's name and under vLLM's.
NEUTRAL = {"repeat_penalty": 1.0, "repetition_penalty": 1.0, "min_p": 0.0, "dry_multiplier": 0.0}


class ServerBackend:
    context, has_chat_template, abilities = None, False, frozenset({"prefill"})

    def __init__(self, name: str, endpoint: str, revision: str | None) -> None:
        self.name, self.endpoint, self.revision = name, endpoint.rstrip("/"), revision
        # A key of its own: an experiment file must not be able to send your OpenAI key elsewhere.
        key = os.environ.get("COTSTUDY_API_KEY") or "none"
        self.client = openai.OpenAI(base_url=endpoint, api_key=key, max_retries=0, timeout=TIMEOUT)

    @property
    def source(self) -> dict[str, str]:
        return {
            "engine": "server",
            "model": f"{self.name}@{self.revision or ''}",
            "at": self.endpoint,
        }

    def count_tokens(self, request: Request) -> None:
        return None

    def render(self, request: Request) -> Request:
        if not request.messages:
            return request
        raise StudyError(f"Model {self.name}: a completions server cannot apply a chat template.")

    def prepare(self, requests: Sequence[Request]) -> Needs:
        try:
            self.client.models.with_raw_response.list()
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise StudyError(f"{self.endpoint} wants a valid key in COTSTUDY_API_KEY.") from error
        except openai.APIConnectionError as error:
            raise StudyError(f"No model server answers at {self.endpoint}.") from error
        except openai.APIStatusError:
            pass  # it is there, and the requests themselves will say what is wrong
        check_ollama(self.client, self.name, requests)
        return Needs()

    def params(self) -> dict[str, object]:
        return {"engine": "server", "endpoint": self.endpoint, "model_revision": self.revision}

    @contextmanager
    def start(self) -> Iterator[Engine]:
        yield ServerEngine(self.client, self.name, f"server at {self.endpoint}")


class ServerEngine:
    def __init__(self, client: openai.OpenAI, model: str, hardware: str) -> None:
        self.client, self.model, self.hardware = client, model, hardware

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        give_up = threading.Event()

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
            except Exception as error:  # a broken stream raises the HTTP library's own errors
                reason = f"{type(error).__name__}: {error}"
        key = os.environ.get("COTSTUDY_API_KEY")
        return Failure((reason.replace(key, "[key]") if key else reason)[:300])

    def _stream(self, request: Request, give_up: threading.Event) -> Generation:
        """The wait for the first chunk is prompt time. Each chunk counts as one token."""
        transcript, last_tick = Transcript(request), perf_counter()
        with self.client.completions.create(
            model=self.model,
            prompt=request.prompt,
            max_tokens=request.max_new_tokens,
            stop=list(request.stop) or None,
            temperature=request.temperature,
            top_p=1.0,
            frequency_penalty=0.0,
            presence_penalty=0.0,
            seed=request_seed(request) % 2**31,
            stream=True,
            stream_options={"include_usage": True},
            extra_body=NEUTRAL | {"top_k": request.top_k},
        ) as chunks:
            finish, counted = None, None
            for chunk in chunks:
                counted = chunk.usage.completion_tokens if chunk.usage else counted
                for choice in chunk.choices[:1]:
                    finish = choice.finish_reason or finish
                    is_token = choice.text or choice.finish_reason == "stop"
                    if is_token and not transcript.stop_reason:
                        transcript.add(choice.text or "")
                        now, is_first = perf_counter(), len(transcript.token_ends) == 1
                        transcript.charge(now - last_tick, tokens=0 if is_first else 1)
                        last_tick = now
                # Servers do not say which stop string matched, so a pause is watched for here.
                if transcript.stop_reason == "pause" or give_up.is_set():
                    break
        if not transcript.stop_reason:
            if finish == "length" and (counted or request.max_new_tokens) < request.max_new_tokens:
                raise ConnectionError("the server's context is too small for this prompt and reply")
            if finish not in ("stop", "length"):
                raise ConnectionError("the stream ended before the reply did")
            transcript.stop_reason = "stop" if finish == "stop" else "length"
        return transcript.finish(self.hardware)
