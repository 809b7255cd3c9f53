"""Anthropic's Messages API, through its official client."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import anthropic
import openai

from cotstudy.engines.server.apis.base import (
    Api,
    Chunk,
    Fields,
    delta_chunk,
    final_chunk,
    function_of,
    tool_call_chunk,
)
from cotstudy.engines.server.keys import key_for
from cotstudy.engines.server.remote import TIMEOUT, Remote
from cotstudy.records import Request

SYSTEM_ROLES = ("system", "developer")
# Newer models show no thinking at all unless they are asked for its summary.
ADAPTIVE_THINKING = {"type": "adaptive", "display": "summarized"}
FINISH_REASONS = {  # This gives the chat API's word for each `stop_reason` that has one.
    "end_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
# An error in mid-stream comes under HTTP 200, so only its type shows the status that it stands for.
STATUS_BY_ERROR_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}
CONTENT_FILTER_MESSAGE = "content filtering policy"  # This is in the error for a blocked reply.
# `input_tokens` leaves out the part of the prompt that was cached.
PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
TOOL_CHOICE_TYPES = {"auto": "auto", "required": "any", "none": "none"}  # by the chat API's word


class Client(anthropic.Anthropic):
    """An Anthropic client that sends nothing which ANTHROPIC_* environment variables would add."""

    def __init__(self, base_url: str, key: str) -> None:
        super().__init__(
            base_url=base_url,
            api_key=key,  # Given a key, the client looks for no other credentials.
            max_retries=0,  # The meter would not see the client's own retries.
            timeout=TIMEOUT,
            open_telemetry=False,
        )
        self._custom_headers = {}  # The client has filled this from ANTHROPIC_CUSTOM_HEADERS.


class MessagesApi(Api):
    """Sends messages to /v1/messages."""

    name = "messages"

    def __init__(self, remote: Remote) -> None:
        super().__init__(remote)
        # The user may give the endpoint with or without /v1. The paths that we call begin with it.
        base_url = remote.endpoint.removesuffix("/v1")
        key = key_for(remote.endpoint, remote.is_only_server) or "none"  # The client needs a key.
        self._client = Client(base_url, key)

    def basic_fields(self, request: Request) -> Fields:
        return {"max_tokens": request.max_new_tokens, "stream": True}

    def thinking_fields(self, thinking: bool | str) -> Fields:
        """Return the fields that switch thinking on or off, or set an effort such as "low"."""
        if not thinking:
            return {"thinking": {"type": "disabled"}}
        effort = {"output_config": {"effort": thinking}} if isinstance(thinking, str) else {}
        return {"thinking": ADAPTIVE_THINKING, **effort}

    def translate_user_fields(self, fields: Fields) -> Fields:
        """Return the user's fields, with any tools in the chat API's form put into this API's."""
        translated = dict(fields)
        if isinstance(fields.get("tools"), list):
            translated["tools"] = [_translate_tool(tool) for tool in fields["tools"]]
        if "tool_choice" in fields:
            translated["tool_choice"] = _translate_tool_choice(fields["tool_choice"])
        return translated

    def describe_model(self) -> Fields:
        """Fetch the server's JSON entry for the model, or return {} if it is not an object."""
        with _raising_openai_errors():
            path = f"/v1/models/{quote(self.remote.model, safe='')}"
            description = self._client.get(path, cast_to=object, options={"max_retries": 1})
        return description if isinstance(description, dict) else {}

    @contextmanager
    def stream(self, body: Fields) -> Iterator[Iterator[Chunk]]:
        with (
            _raising_openai_errors(),
            self._client.post(
                "/v1/messages",
                body=_with_system_apart(body),
                cast_to=object,
                stream=True,
                stream_cls=anthropic.Stream[Any],
            ) as events,
        ):
            yield _as_chunks(events)


def _with_system_apart(body: Fields) -> Fields:
    """Move a body's system messages into the field `system`, where this API takes them."""
    messages = body["messages"]
    system_texts = [message["content"] for message in messages if message["role"] in SYSTEM_ROLES]
    if not system_texts:
        return body
    turns = [message for message in messages if message["role"] not in SYSTEM_ROLES]
    return body | {"system": "\n\n".join(system_texts), "messages": turns}


def _translate_tool(tool: Any) -> Any:
    """Return a tool in this API's form, if it is in the chat API's. Leave any other as it is."""
    function = function_of(tool)
    if function is None:
        return tool
    translated = dict(function)
    translated["input_schema"] = translated.pop("parameters", {"type": "object"})
    return translated


def _translate_tool_choice(choice: Any) -> Any:
    """Return a `tool_choice` in this API's form, such as {"type": "any"} for "required"."""
    if function := function_of(choice):
        return {"type": "tool", "name": function.get("name")}
    if isinstance(choice, str):
        return {"type": TOOL_CHOICE_TYPES.get(choice, choice)}
    return choice


def _as_chunks(events: Iterable[Fields]) -> Iterator[Chunk]:
    """Translate the events of a streamed message into chunks in the chat API's form."""
    usage: Fields = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                usage = dict(event["message"].get("usage") or {})
                yield {"model": event["message"].get("model")}
            case "content_block_start":
                yield _block_start_chunk(event["content_block"], event["index"])
            case "content_block_delta":
                yield _block_delta_chunk(event["delta"], event["index"])
            case "message_delta":
                # Its counts are totals. One that it lacks stays as `message_start` gave it.
                usage |= {name: count for name, count in event["usage"].items() if count}
                if stop_reason := event["delta"].get("stop_reason"):
                    prompt_tokens = sum(usage.get(name) or 0 for name in PROMPT_COUNTS)
                    finish_reason = FINISH_REASONS.get(stop_reason, stop_reason)
                    yield final_chunk(finish_reason, usage | {"prompt_tokens": prompt_tokens})


def _block_start_chunk(block: Fields, index: int) -> Chunk:
    """Return the chunk for the start of a message's content block, which is numbered `index`."""
    if block["type"] == "tool_use":
        return tool_call_chunk(index, name=block["name"])
    if block["type"] in ("thinking", "redacted_thinking"):
        # The server may hide the block's text, so record now that the model is thinking.
        return delta_chunk(has_thinking=True)
    return delta_chunk(content=block.get("text"))


def _block_delta_chunk(delta: Fields, index: int) -> Chunk:
    """Return the chunk for an addition to a message's content block, which is numbered `index`."""
    if delta["type"] == "input_json_delta":
        return tool_call_chunk(index, arguments=delta["partial_json"])
    return delta_chunk(content=delta.get("text"), reasoning_content=delta.get("thinking"))


@contextmanager
def _raising_openai_errors() -> Iterator[None]:
    """Turn the errors of Anthropic's client into those of OpenAI's, which `faults.py` reads."""
    try:
        yield
    except anthropic.APIConnectionError as error:
        # The cause shows whether the request ever reached the server.
        raise openai.APIConnectionError(request=error.request) from error.__cause__
    except anthropic.APIStatusError as error:
        is_filtered = CONTENT_FILTER_MESSAGE in error.message
        code = "content_filter" if is_filtered else STATUS_BY_ERROR_TYPE.get(str(error.type))
        body = {"code": code}
        if error.response.is_success:  # The error came in mid-stream.
            raise openai.APIError(error.message, error.request, body=body) from error
        raise openai.APIStatusError(error.message, response=error.response, body=body) from error
