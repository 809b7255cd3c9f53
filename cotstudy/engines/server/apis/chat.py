"""OpenAI's chat and completions APIs, which nearly every server speaks."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from cotstudy.engines.sampling import request_seed
from cotstudy.engines.server.apis.base import Api, Chunk, Fields, effort_for
from cotstudy.records import Request

# A server's own default penalties would hide loops, so they are switched off.
NO_PENALTY = {"frequency_penalty": 0.0, "presence_penalty": 0.0}
LONGEST_ANSWER = 32  # A pass that only completes the answer phrase has at most so many tokens.


class ChatApi(Api):
    """Sends messages to /chat/completions, and a plain prompt to /completions."""

    name = "chat"

    def basic_fields(self, request: Request) -> Fields:
        fields = {
            "max_tokens": request.max_new_tokens,
            "seed": server_seed(request),
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if _can_send_stop_strings(request):
            fields["stop"] = list(request.stop)
        return fields

    def sampling_fields(self, request: Request) -> Fields:
        return super().sampling_fields(request) | NO_PENALTY

    def thinking_fields(self, thinking: bool | str) -> Fields:
        return {"reasoning_effort": effort_for(thinking)}

    @contextmanager
    def stream(self, body: Fields) -> Iterator[Iterator[Chunk]]:
        path = "chat/completions" if "messages" in body else "completions"
        with self.remote.post_for_stream(path, body) as chunks:
            yield filter(None, chunks)


def server_seed(request: Request) -> int:
    """Derive a seed from the request and all its text, small enough for a 32-bit integer."""
    message_text = "".join(text for _, text in request.messages)
    return request_seed(replace(request, prompt=message_text + request.prompt)) % 2**31


def _can_send_stop_strings(request: Request) -> bool:
    """Tell whether the server may apply the stop strings itself.

    In a chat it would also cut the thinking at them. So there they are sent only for a short
    answer after a prefill, and otherwise we apply them to the stream ourselves.
    """
    if not request.stop:
        return False
    if not request.messages:
        return True
    is_short_answer = bool(request.prompt) and request.max_new_tokens <= LONGEST_ANSWER
    is_still_thinking = bool(request.missing_mark)  # The prompt lacks the closing tag.
    return is_short_answer and not is_still_thinking
