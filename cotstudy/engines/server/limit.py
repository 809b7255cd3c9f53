"""Fits the default token limit to a server, whose cap on output shows only when it rejects one.

The cap is learnt from the experiment's own requests. A rejection is free, whereas a trial with
the full limit could be billed in full.
"""

import re
import threading

from cotstudy.engines.server.meter import max_prompt_tokens
from cotstudy.records import Request

LOWEST_LIMIT = 16
MIN_REDUCTION = 16  # A number in a complaint must be more than this below the limit to be tried.
THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3})")  # as in "3,000"


class OutputLimit:
    """The highest limit that a server has accepted, and the prompts for which it is a cap."""

    def __init__(self) -> None:
        self.highest_accepted = 0  # the highest `max_new_tokens` that the server has accepted
        # Prompts of at least this many tokens are capped at `highest_accepted`, since one this long
        # was rejected with more. A shorter prompt may leave more room, so it is not capped.
        # None means that no cap is known.
        self._shortest_capped_prompt: int | None = None
        self._lock = threading.Lock()

    def first_to_try(self, request: Request) -> int:
        """Return the token limit with which to send a request first.

        That is usually `request.max_new_tokens`. But if the server has rejected a limit for a
        prompt no longer than this one, start at the highest limit that it has accepted. Only our
        default limit (`flexible_limit`) is lowered, never one that the user chose.
        """
        with self._lock:
            capped_length = self._shortest_capped_prompt  # in tokens; None until a rejection
            is_capped = capped_length is not None and max_prompt_tokens(request) >= capped_length
            if request.flexible_limit and is_capped:
                return min(request.max_new_tokens, self.highest_accepted)
        return request.max_new_tokens

    def note_accepted(self, request: Request, was_lowered: bool) -> None:
        """Record that the server accepted this request's `max_new_tokens`.

        `was_lowered` means that it first rejected a higher limit. The accepted one is then taken as
        the cap for all prompts at least as long as this request's. Nothing is recorded if the
        server has accepted a higher limit before.
        """
        with self._lock:
            if request.max_new_tokens < self.highest_accepted:
                return
            if request.max_new_tokens > self.highest_accepted:
                self.highest_accepted = request.max_new_tokens
                self._shortest_capped_prompt = None  # The old, lower limit was no cap after all.
            if was_lowered:
                prompt_tokens = max_prompt_tokens(request)
                shortest_so_far = self._shortest_capped_prompt
                if shortest_so_far is None or prompt_tokens < shortest_so_far:
                    self._shortest_capped_prompt = prompt_tokens


def next_lower_limit(limit: int, complaint: str) -> int | None:
    """Return the token limit to try after a rejected one, or None if it can go no lower.

    The server's complaint often names its cap, so take the largest number in it that is clearly
    below the rejected limit. But go no lower than three quarters of that limit in one step, since
    the number may be something else. For a limit of 5000, "at most 4,096" gives 4096.
    """
    if limit <= LOWEST_LIMIT:
        return None
    numbers = map(int, re.findall(r"\d{1,9}", THOUSANDS_COMMA.sub("", complaint)))
    lower_numbers = [number for number in numbers if number < limit - MIN_REDUCTION]
    return max([limit * 3 // 4, *lower_numbers])
