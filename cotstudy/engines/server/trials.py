"""Sends trials to a server, which show what it rejects and which model it runs.

A *trial* is a test request with a real request's settings, one word of text, and a small token
limit.
"""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice

import openai

from cotstudy.engines.server import faults
from cotstudy.engines.server.apis.base import Chunk
from cotstudy.engines.server.dialect import LIMIT_FIELDS, NONSTANDARD_FIELDS, Dialect
from cotstudy.engines.server.meter import Meter
from cotstudy.engines.server.providers.base import user_fields
from cotstudy.errors import StudyError, Unreachable
from cotstudy.records import Request
from cotstudy.redaction import public_fields

TRIAL_TOKENS = 16
GREETING_TOKENS = 2048  # enough to think about "Hello"
CHUNKS_SEARCHED_FOR_NAME = 4
GREETING = (("user", "Hello"),)
JSON_GREETING = (("user", "Hello, in JSON"),)
TRIAL_PROMPT = "Well"  # a word that any model can go on from
ABOUT_THE_LIMIT = re.compile(r"max_\w*tokens|budget")  # "max_tokens must exceed budget_tokens"
THINKING_FIELDS = (
    "reasoning_effort",
    "chat_template_kwargs",
    "reasoning",
    "thinking",
    "output_config",
)
EXPERIMENT_KEYS = {  # the key of the experiment file that sets each field
    "temperature": "decoding.temperature",
    "top_p": "decoding.top_p",
    "top_k": "decoding.top_k",
    **dict.fromkeys(THINKING_FIELDS, "thinking"),
    **dict.fromkeys(LIMIT_FIELDS, "decoding.max_new_tokens"),
}

ChunkReader = Callable[[Iterator[Chunk]], None]


class RejectedTrial(StudyError):
    """The error for a setting that the study depends on, and that the server does not accept."""

    def __init__(self, message: str, fields: set[str]) -> None:
        super().__init__(message)
        self.fields = fields  # the request's fields that the server's complaint names


class Trials:
    """Sends one-word test requests (trials) to a server, and adapts its dialect to the complaints.

    A server may write its whole reply before it sends a byte, so hanging up saves nothing. Each
    trial therefore has a small token limit, and is charged as if it had reached it.
    """

    def __init__(self, dialect: Dialect, meter: Meter) -> None:
        self.dialect = dialect
        self.remote = dialect.remote
        self.meter = meter
        self.token_limit = TRIAL_TOKENS  # of a trial. It is raised only if the server demands more.

    def cheap_trial_of(self, request: Request) -> Request:
        """Return a cheap request with the same settings: one word of text, and a small limit."""
        limit = min(request.max_new_tokens, self.token_limit)
        return replace(_with_one_word(request), max_new_tokens=limit, flexible_limit=True)

    def learn_rejected_fields(self, requests: Sequence[Request]) -> None:
        """Learn which JSON fields the server rejects, and record them in `dialect.rejected_fields`.

        One short trial is sent for each distinct set of settings in `requests`.
        """
        if not self.dialect.provider.needs_trials:
            return
        distinct_requests = dict.fromkeys(map(_with_one_word, requests))
        for request in distinct_requests:
            # Only the server's acceptance matters, so the reply is closed unread.
            self._send_until_accepted(request, read=lambda chunks: None)

    def rejects_greedy_decoding(self) -> bool:
        """Tell whether the server rejects temperature 0, as it may for a model that thinks."""
        greeting = Request("", max_new_tokens=GREETING_TOKENS, messages=GREETING, temperature=0.0)
        try:
            self.learn_rejected_fields([greeting])  # This sends it as a short trial.
        except RejectedTrial as rejection:
            return "temperature" in rejection.fields
        return False

    def learn_name(self, chat: bool) -> None:
        """Send a short trial request, and note on `remote` the model's name that the reply gives.

        That name may differ from ours, as with the snapshot behind an alias. The request has no
        sampling settings, since some models reject them all.
        """
        if chat:
            request = Request("", GREETING_TOKENS, server_sampling=True, messages=GREETING)
        else:
            request = Request(TRIAL_PROMPT, GREETING_TOKENS, server_sampling=True)
        try:
            self._send_until_accepted(request, read=self._read_name)
        except ValueError as error:  # a chunk was not JSON
            raise Unreachable(f"{self.remote.address} broke off its reply.") from error

    def _read_name(self, chunks: Iterator[Chunk]) -> None:
        """Note the first model name in a stream's first few chunks, or "" if they have none."""
        first_chunks = islice(chunks, CHUNKS_SEARCHED_FOR_NAME)
        names = (chunk["model"] for chunk in first_chunks if chunk.get("model"))
        self.remote.note_model_name(next(names, ""))

    def _send_until_accepted(self, request: Request, read: ChunkReader) -> None:
        """Send one-word trials with the request's settings, adapted after each rejection.

        `read` is given the stream of the accepted trial. Raise `StudyError` if no allowed change
        answers a rejection, or if the server fails in another way.
        """
        while True:
            try:
                return self._send_with_retries(self.cheap_trial_of(request), read)
            except openai.APIError as error:
                if not faults.is_rejection(error):
                    raise self.remote.as_study_error(error) from error
                if not self.dialect.provider.api.adapt_to(error.message):
                    self._adapt(request, error.message)

    def _send_with_retries(self, trial: Request, read: ChunkReader) -> None:
        """Send a trial request, and retry for as long as its error allows."""
        for retries_made in count():
            try:
                return self._send(trial, read)
            except openai.APIError as error:
                pause = faults.pause_before_retry(error, retries_made)
                if pause is None:
                    raise
                time.sleep(pause)

    def _send(self, trial: Request, read: ChunkReader) -> None:
        """Send a trial request once, and pass its stream to `read`.

        The meter charges it as if it reached its token limit, unless an error shows that it cost
        less.
        """
        with self.meter.paying(trial) as bill:
            try:
                with self.dialect.post(trial) as chunks:
                    read(chunks)
            except openai.APIError as error:
                prompt_tokens, output_tokens = faults.max_billed_tokens(error, trial)
                bill(prompt_tokens, output_tokens)
                raise

    def _adapt(self, request: Request, complaint: str) -> None:
        """Change the next trial request after the server rejected one with the text `complaint`.

        A trial is a one-word version of `request`. Only changes that leave the experiment as it is
        are allowed: renaming the token limit's field, dropping a field that is optional or has no
        effect (such as `top_p: 1`), and raising the trial's own small limit. Raise `StudyError` if
        none applies.
        """
        trial = self.cheap_trial_of(request)
        complaint_words = set(re.findall(r"\w+", complaint))
        named_fields = complaint_words & self.dialect.settings(trial).keys()
        is_about_limit = bool(ABOUT_THE_LIMIT.search(complaint))
        is_vague = not named_fields and not is_about_limit
        # If the complaint names nothing, suspect the fields that are not in OpenAI's API.
        suspect_fields = NONSTANDARD_FIELDS if is_vague else named_fields
        droppable_fields = suspect_fields & self.dialect.droppable_fields(trial)
        can_raise_limit = trial.max_new_tokens < request.max_new_tokens
        # OpenAI's complaint about max_tokens also names max_completion_tokens, its successor.
        wants_newer_field = (
            "max_tokens" in named_fields and "max_completion_tokens" in complaint_words
        )

        if wants_newer_field and "max_tokens" not in self.dialect.rejected_fields:
            self.dialect.rejected_fields.add("max_tokens")  # Its successor is sent from now on.
        elif droppable_fields:
            self.dialect.rejected_fields |= droppable_fields
        elif can_raise_limit and (is_about_limit or is_vague):
            self.token_limit *= 2  # A server may demand room for its least amount of thinking.
        else:
            raise self._rejection_error(trial, named_fields, complaint)

    def _rejection_error(
        self, trial: Request, named_fields: set[str], complaint: str
    ) -> RejectedTrial:
        """Return the error for a trial request that the server rejected.

        It shows the values of `named_fields`, which are the API fields that the server's
        `complaint` names, and says which keys of the experiment file set them.
        """
        settings = self.dialect.settings(trial)
        rejected_fields = public_fields({name: settings[name] for name in sorted(named_fields)})
        user_keys = {name: f"request.{name}" for name in public_fields(user_fields(trial))}
        keys_by_field = EXPERIMENT_KEYS | user_keys
        keys = sorted({keys_by_field[name] for name in rejected_fields if name in keys_by_field})
        if keys == ["decoding.temperature"]:
            advice = "Set decoding.temperature to a value that it accepts: for many models, only 1."
        elif keys:
            advice = f"Set {' and '.join(keys)} to a value that it accepts."
        else:
            advice = (
                "Check chat_template, decoding, thinking and request against its documentation."
            )
        if self.dialect.provider.api.name != "chat" and rejected_fields.keys() & user_keys:
            advice += " If the field is the chat API's, set api: chat for the model."
        values = ", ".join(f"{name}: {value}" for name, value in rejected_fields.items())
        with_values = f" with {values}" if values else ""
        return RejectedTrial(
            f"Model {self.remote.model}: its server rejected a trial request{with_values}. "
            f"{advice} The server says: {self.remote.redacted(complaint)}",
            named_fields,
        )


def greeting_of(request: Request) -> Request:
    """Return a request with the same settings whose only message is a short greeting.

    The reply shows how the model tags its thinking. The request has no stop strings, and enough
    tokens for the model to finish thinking.
    """
    return replace(
        _with_one_word(request),
        prompt="",  # A prefill would hide how the model begins its reply.
        stop=(),
        pause=None,
        thinking_budget=None,  # A server's own budget may need a higher limit than this one.
        max_new_tokens=GREETING_TOKENS,
        flexible_limit=True,  # The limit may be lowered if the server rejects it.
    )


def _with_one_word(request: Request) -> Request:
    """Return the request with a fixed short text in place of its own, and with seed 0.

    Requests with the same settings then become equal, so one trial can stand for them all.
    """
    # Some servers reject a request for a JSON object unless a message mentions JSON.
    asks_for_json = '"json_object"' in request.fields  # `fields` is the user's extra JSON text.
    greeting = JSON_GREETING if asks_for_json else GREETING
    return replace(
        request,
        prompt=TRIAL_PROMPT if request.prompt else "",
        messages=greeting if request.messages else (),
        seed=0,
        sample=0,
    )
