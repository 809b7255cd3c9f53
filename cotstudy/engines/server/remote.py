"""Connects to a server, and finds out which model it runs."""

import json
import re
import threading
from typing import Any

import openai

from cotstudy.addresses import host_and_port
from cotstudy.engines.server.faults import BadReply, status_of
from cotstudy.engines.server.keys import Client, hidden_words, key_advice, key_for, redact_message
from cotstudy.errors import StudyError, Unreachable
from cotstudy.redaction import public_address, public_fields

TIMEOUT = openai.Timeout(600, connect=5)
JSON_ESCAPE = re.compile(r"\\.")
WRONG_KEY_STATUSES = (401, 403)
RATE_LIMITED = 429
NOT_READY_STATUSES = (502, 503, 504)  # A server answers with these while its model loads.


class Remote:
    """A connection to one model on a server."""

    def __init__(
        self, endpoint: str, model: str, is_only_server: bool, revision: str | None
    ) -> None:
        """Read the server's list of models. Raise `Unreachable` if it is down or not ready."""
        self.endpoint = endpoint
        self.host, _ = host_and_port(endpoint)
        self.address = public_address(endpoint)  # This is the endpoint without its credentials.
        self.model = model
        self.revision = revision
        self.is_only_server = is_only_server  # The experiment names no other server.
        self._secrets = hidden_words(endpoint, self.address)
        self._secrets_lock = threading.Lock()
        key = key_for(endpoint, is_only_server) or "none"  # The client insists on a key.
        # The client must not retry by itself, since the meter would not see those sends.
        self.client = Client(base_url=endpoint, api_key=key, max_retries=0, timeout=TIMEOUT)
        entries = self._fetch_model_list()
        self.listed_models = set(entries)
        self.model_entry = self._find_model_entry(entries)
        self._lists_one_model = len(entries) == 1
        self._name_in_chunks = ""  # This is the model's name in the chunks of its replies.
        self.sends_thinking_separately = False  # set once a reply has a field for thinking

    def ignore_model_list(self) -> None:
        """Stop taking the server's list of models as evidence of which model answers."""
        self.model_entry = {}
        self._lists_one_model = False

    @property
    def model_metadata(self) -> dict[str, Any]:
        """The facts about the model's file that its entry in /v1/models has, or {}."""
        return _metadata_of(self.model_entry)

    @property
    def served_name(self) -> str:
        """The server's own name for the model, which may differ from the one that we send."""
        return self._describe_model(self.model_entry)

    def note_model_name(self, name: str) -> None:
        """Remember the first model name in any chunk, and raise `BadReply` if it later changes."""
        if not self._name_in_chunks:
            self._name_in_chunks = name
        if name != self._name_in_chunks:
            raise _model_changed_error(self._name_in_chunks, name)

    def check_same_model(self) -> None:
        """Raise `BadReply` if a server that lists one model now lists another.

        The chunks may not show this, since some servers only echo the name that they were sent.
        """
        if not self._lists_one_model:
            return
        try:
            current_entry = self._find_model_entry(self._fetch_model_list())
        except Unreachable:
            return  # The reply itself will break off.
        if current_entry and self._describe_model(current_entry) != self.served_name:
            raise _model_changed_error(self.served_name, self._describe_model(current_entry))

    def hide_secrets_of(self, fields: dict[str, Any]) -> None:
        """Remember the credentials in a request's fields, such as an API key that the user added.

        A server may echo them in an error message, from which `redacted` then removes them.
        """
        # A secret is any word that is gone once the fields are redacted.
        original_text = _as_plain_text(fields)
        redacted_text = _as_plain_text(public_fields(fields))
        secrets = hidden_words(original_text, redacted_text)
        with self._secrets_lock:
            self._secrets = self._secrets | secrets

    def redacted(self, message: str) -> str:
        """Return the server's words in a form that is safe to print and to store."""
        return redact_message(message, self._secrets)

    def as_study_error(self, error: openai.APIError) -> StudyError:
        """Turn a client's error into one for users: `Unreachable` if the server is down or busy."""
        complaint = self.redacted(error.message)
        status = status_of(error) or 0
        if status in WRONG_KEY_STATUSES:
            advice = key_advice(self.address, self.is_only_server)
            return StudyError(f"{self.address} wants a valid key. {advice} It says: {complaint}")
        if isinstance(error, openai.APIConnectionError):
            return Unreachable(f"No model server answers at {self.address}.")
        is_busy = status == RATE_LIMITED or status >= 500
        message = f"Model {self.model}: {self.address} says: {complaint}"
        return Unreachable(message) if is_busy else StudyError(message)

    def post_for_stream(self, path: str, body: dict[str, Any]) -> openai.Stream[Any]:
        """Post a request to a path under the endpoint, and return its events as plain JSON."""
        return self.client.post(
            path, body=body, cast_to=object, stream=True, stream_cls=openai.Stream[object]
        )

    def _fetch_model_list(self) -> dict[str, dict[str, Any]]:
        """Return the entries of /v1/models by name, or {} if that list cannot be read.

        Raise `StudyError` if the server is down or not ready.
        """
        try:
            page: Any = self.client.get("models", cast_to=object, options={"max_retries": 1})
            return {entry["id"]: entry for entry in page["data"]}
        except openai.APIConnectionError as error:
            raise self.as_study_error(error) from error
        except openai.APIStatusError as error:
            if error.status_code in NOT_READY_STATUSES:
                raise self.as_study_error(error) from error
            return {}  # Anthropic's list refuses a key that its other paths accept.
        except (LookupError, TypeError, ValueError):
            return {}

    def _find_model_entry(self, entries: dict[str, dict[str, Any]]) -> dict[str, Any]:
        """Return our model's entry in a server's list of models, or as much of it as is known."""
        if self.model in entries:
            return entries[self.model]
        if not entries:
            return {}
        first_entry = next(iter(entries.values()))
        if len(entries) == 1:  # It is taken to serve that model, under whatever name we send.
            return first_entry
        return {"owned_by": first_entry.get("owned_by")}  # This still shows the kind of server.

    def _describe_model(self, entry: dict[str, Any]) -> str:
        """Return a text that identifies the served model, such as "model.gguf (1024 bytes)".

        It lists the server's names for the model that differ from the name that we send. If none
        differs, it has the name that we send. `entry` comes from the server's list of models.
        """
        # vLLM's `root` is what it loaded, whatever name it serves that under.
        names = (entry.get("id"), entry.get("root"), self._name_in_chunks)
        other_names = {str(name) for name in names if name} - {self.model}
        description = ", ".join(sorted(other_names)) or self.model
        # llama.cpp's name is a file's, which may be as vague as model.gguf.
        if size := _metadata_of(entry).get("size"):
            description += f" ({size} bytes)"
        return redact_message(description)

    def call_native_api(self, path: str, **body: object) -> dict[str, Any]:
        """Call the server's own API, outside /v1, and return its JSON, or {} on failure.

        For the endpoint "http://host/v1", the path "props" gives "http://host/props". The call is a
        POST if there is a body, and otherwise a GET.
        """
        url = str(self.client.base_url.join(f"../{path}"))
        try:
            if body:
                answer = self.client.post(url, body=body, cast_to=object)
            else:
                answer = self.client.get(url, cast_to=object)
        except (openai.APIError, ValueError):
            return {}
        return answer if isinstance(answer, dict) else {}


def _as_plain_text(fields: dict[str, Any]) -> str:
    """Write fields as JSON without its escapes, which would run into the next word."""
    return JSON_ESCAPE.sub(" ", json.dumps(fields, ensure_ascii=False))


def _metadata_of(entry: dict[str, Any]) -> dict[str, Any]:
    """Return the `meta` that llama.cpp adds to a model's entry in /v1/models, or {}."""
    metadata = entry.get("meta")
    return metadata if isinstance(metadata, dict) else {}


def _model_changed_error(old_name: str, new_name: str) -> BadReply:
    return BadReply(f"the server's model changed from {old_name} to {new_name}")
