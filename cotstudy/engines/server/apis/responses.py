"""OpenAI's Responses API, through its official client."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import openai

from cotstudy.engines.server.apis.base import (
    Api,
    Chunk,
    Fields,
    delta_chunk,
    effort_for,
    final_chunk,
    function_of,
    tool_call_chunk,
)
from cotstudy.records import Request

SUMMARY_LABEL = [{"type": "reasoning.summary"}]  # In a chat chunk, this marks a summary.


class ResponsesApi(Api):
    """Sends messages to /responses."""

    name = "responses"
    _asks_for_summary = True  # It stays so until the server rejects that.

    def basic_fields(self, request: Request) -> Fields:
        # By default this API keeps each exchange on the server, which the chat API does not.
        return {"max_output_tokens": request.max_new_tokens, "stream": True, "store": False}

    def sampling_fields(self, request: Request) -> Fields:
        """Return the sampling fields, without `top_k` unless the request sets it."""
        fields = super().sampling_fields(request)
        if not request.top_k:  # The API has no such field, though some servers take it.
            del fields["top_k"]
        return fields

    def thinking_fields(self, thinking: bool | str) -> Fields:
        """Return the `reasoning` field for a thinking setting: on, off or an effort such as "low".

        If thinking is on, also ask for a summary of it, unless the server has denied summaries.
        """
        reasoning = {"effort": effort_for(thinking)}
        if thinking and self._asks_for_summary:
            reasoning["summary"] = "auto"
        return {"reasoning": reasoning}

    def translate_user_fields(self, fields: Fields) -> Fields:
        """Return the user's fields, with the chat API's tools and `response_format` translated."""
        translated = dict(fields)
        if isinstance(fields.get("tools"), list):
            translated["tools"] = [_translate_tool(tool) for tool in fields["tools"]]
        if function := function_of(fields.get("tool_choice")):
            translated["tool_choice"] = {"type": "function", **function}
        if isinstance(fields.get("response_format"), dict) and "text" not in fields:
            text_format = dict(translated.pop("response_format"))
            schema_fields = text_format.pop("json_schema", None)
            if isinstance(schema_fields, dict):
                text_format |= schema_fields
            translated["text"] = {"format": text_format}
        return translated

    def adapt_to(self, complaint: str) -> bool:
        """Stop asking for summaries of the thinking, if the server's error message is about them.

        OpenAI denies summaries to an unverified account. Return True if later requests will now
        differ, so that a retry is worthwhile.
        """
        mentions_summaries = "summar" in complaint.lower()  # "summary" or "summaries"
        if self._asks_for_summary and mentions_summaries:
            self._asks_for_summary = False
            return True
        return False

    @contextmanager
    def stream(self, body: Fields) -> Iterator[Iterator[Chunk]]:
        body = dict(body)
        # Some servers require each message's `type`, though OpenAI's does not.
        body["input"] = [{"type": "message", **message} for message in body.pop("messages")]
        with self.remote.post_for_stream("responses", body) as events:
            yield _as_chunks(events, token_limit=body["max_output_tokens"])


def _translate_tool(tool: Any) -> Any:
    """Return a tool in this API's form, if it is in the chat API's. Leave any other as it is."""
    function = function_of(tool)
    if function is None:
        return tool
    # Unless told otherwise, this API holds arguments to their schema, and the chat API does not.
    return {"type": "function", "strict": False, **function}


def _as_chunks(events: openai.Stream[Any], token_limit: int) -> Iterator[Chunk]:
    """Translate the events of a streamed response into chunks in the chat API's form."""
    call_count = 0
    for event in filter(None, events):
        match event.get("type"):
            case "response.created":
                yield {"model": event["response"].get("model")}
            case "response.output_text.delta":
                yield delta_chunk(content=event["delta"])
            case "response.refusal.delta":
                yield delta_chunk(refusal=event["delta"])
            case "response.reasoning_text.delta":
                yield delta_chunk(reasoning_content=event["delta"])
            case "response.reasoning_summary_text.delta":
                yield delta_chunk(reasoning_content=event["delta"], reasoning_details=SUMMARY_LABEL)
            case "response.reasoning_summary_part.added" if event.get("summary_index"):
                # Each part of a summary after the first (index 0) begins a new paragraph.
                yield delta_chunk(reasoning_content="\n\n")
            case "response.output_item.added" if event["item"].get("type") == "function_call":
                call_count += 1
                yield tool_call_chunk(call_count, name=event["item"]["name"])
            case "response.function_call_arguments.delta":
                yield tool_call_chunk(call_count, arguments=event["delta"])
            case "response.completed" | "response.incomplete":
                response = event["response"]
                usage = response.get("usage") or {}
                yield final_chunk(_finish_reason(response, token_limit), usage)
            case "response.failed":
                raise _stream_error(event["response"].get("error") or {}, events)
            case "error":
                raise _stream_error(event, events)


def _finish_reason(response: Fields, token_limit: int) -> str:
    """Return the chat API's word for why a response ended, such as "stop" or "length"."""
    if response.get("status") == "incomplete":
        reason = str((response.get("incomplete_details") or {}).get("reason"))
        return "length" if reason == "max_output_tokens" else reason
    # Some servers call a response complete even if its limit cut it off.
    output_tokens = (response.get("usage") or {}).get("output_tokens") or 0
    return "length" if output_tokens >= token_limit else "stop"


def _stream_error(details: Fields, events: openai.Stream[Any]) -> openai.APIError:
    """Return the client's error for a failure that a stream reports by a `message` and a `code`."""
    message = details.get("message") or "the response failed"
    return openai.APIError(message, events.response.request, body=details)
