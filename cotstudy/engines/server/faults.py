"""Classifies a failed send: whether to try again, when, and what the server may have billed."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import openai

from cotstudy.engines.server.meter import max_prompt_tokens
from cotstudy.records import Request

PAUSES = (0.5, 1, 2, 4)  # seconds before each retry, unless the server says how long to wait
LONGEST_PAUSE = 120

REJECTED = (400, 413, 422)  # the server does not take the request as it is
TRANSIENT = (408, 409, 429, 499)  # Every 5xx status is transient too.
TIMED_OUT = (408, 499)  # the only statuses below 500 that come once the model is at work
OVERLOADED = 529  # Anthropic's status for turning a request away
SERVER_WIDE = (401, 402, 429, 503, OVERLOADED)  # a wrong key, no credit, or too much traffic
# An error in mid-stream has no HTTP status, but may have one of these codes in its place.
STATUS_BY_CODE = {
    "context_length_exceeded": 400,
    "insufficient_quota": 429,
    "rate_limit_exceeded": 429,
}
# The first is Azure's code for a prompt that a filter refused, and the others are OpenAI's.
CONTENT_FILTER_CODES = ("content_filter", "invalid_prompt", "bio_policy", "cyber_policy")
CONNECT_ERRORS = ("ConnectError", "ConnectTimeout")  # The client's HTTP library raises these.
# This is in OpenAI's 400 for a reply whose thinking used every token.
THINKING_HIT_LIMIT_MESSAGE = "limit was reached"
TOO_LONG = re.compile(r"tokens|context", re.IGNORECASE)


class BadReply(Exception):
    """A failure that asking again would only repeat."""


class Abandoned(BadReply):
    """We stopped waiting for the reply, so it is unknown whether the server can give one."""


def status_of(error: Exception) -> int | None:
    """Return an error's HTTP status, or None if it has none.

    Once a stream has begun, a gateway can report a status only as the `code` of an error in it.
    """
    if isinstance(error, openai.APIStatusError):
        return error.status_code
    if not isinstance(error, openai.APIError):
        return None
    code = str(error.code)
    return int(code) if re.fullmatch(r"[45]\d\d", code) else STATUS_BY_CODE.get(code)


def is_rejection(error: Exception) -> bool:
    return status_of(error) in REJECTED


def is_too_long(error: Exception) -> bool:
    """Tell whether the server rejected a request with a complaint about tokens or its context."""
    return is_rejection(error) and bool(TOO_LONG.search(str(error)))


def is_blocked_by_content_filter(error: Exception) -> bool:
    """Tell whether a content filter refused the request."""
    return isinstance(error, openai.APIError) and error.code in CONTENT_FILTER_CODES


def is_transient(error: Exception) -> bool:
    """Tell whether sending the same request again may succeed."""
    if is_blocked_by_content_filter(error):
        return False
    status = status_of(error)
    if status is None:  # a broken connection or stream may raise almost anything
        return not isinstance(error, BadReply)
    return status in TRANSIENT or status >= 500


def is_server_wide(error: Exception) -> bool:
    """Tell whether an error is about the server or the account, and not about the request."""
    return status_of(error) in SERVER_WIDE or _never_connected(error)


def max_billed_tokens(error: Exception, request: Request) -> tuple[int, int]:
    """Return the most (prompt tokens, output tokens) that a failed request may be billed for.

    A content filter reads the prompt and writes nothing. A request that never reached the model is
    free. Any other may cost its full limit, since a gateway can answer with a 5xx after the model
    has done all the work.
    """
    if is_blocked_by_content_filter(error):
        return max_prompt_tokens(request), 0
    if _never_connected(error) or _was_turned_away(error):
        return 0, 0
    return max_prompt_tokens(request), request.max_new_tokens


def pause_before_retry(error: Exception, retries_made: int) -> float | None:
    """Return the seconds to wait before sending again, or None if there is to be no retry.

    The server's `Retry-After` header overrides our own PAUSES. If it asks for more than
    LONGEST_PAUSE seconds, there is no retry.
    """
    if retries_made >= len(PAUSES) or not is_transient(error):
        return None
    requested_pause = _requested_pause(error)
    if requested_pause is None or not requested_pause > 0:  # Unlike `<= 0`, this catches NaN.
        return PAUSES[retries_made]
    return requested_pause if requested_pause <= LONGEST_PAUSE else None


def is_last_retry(retries_made: int) -> bool:
    """Tell whether this count of retries is the most that one request gets."""
    return retries_made == len(PAUSES)


def describe(error: Exception) -> str:
    """Return a short reason for a failure. It may echo a secret, so the caller must redact it."""
    if isinstance(error, BadReply):
        return str(error)
    if status := status_of(error):
        return f"HTTP {status}: {error}"
    if _never_connected(error):
        return "the server does not answer"
    return f"{type(error).__name__}: {error}"


def _never_connected(error: Exception) -> bool:
    return type(error.__cause__).__name__ in CONNECT_ERRORS


def _was_turned_away(error: Exception) -> bool:
    """Tell whether the server refused a request before its model did any work to bill."""
    status = status_of(error)
    # These may come after the work: a broken stream, a timeout, or thinking that used every token.
    if status is None or status in TIMED_OUT or THINKING_HIT_LIMIT_MESSAGE in str(error):
        return False
    return status < 500 or status == OVERLOADED


def _requested_pause(error: Exception) -> float | None:
    """Return the seconds that the server asks us to wait before a retry, or None.

    The header `Retry-After` holds seconds or a date, and `Retry-After-Ms` holds milliseconds.
    """
    if not isinstance(error, openai.APIStatusError):
        return None
    headers = error.response.headers
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return None
