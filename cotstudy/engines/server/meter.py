"""Lets a request be sent only if there is enough money left for the most that it may cost."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from cotstudy.errors import StudyError
from cotstudy.records import Request
from cotstudy.spending import Spending

# A chat template may add this many tokens once, and this many to each message.
TEMPLATE_TOKENS = 512
TURN_TOKENS = 16

Bill = Callable[[int, int], None]  # It takes the tokens that were read, and those written.


class TokenPrices(Protocol):
    """What a server charges."""

    def of(self, read: float, written: float) -> float:
        """Return the cost of reading and writing so many tokens."""


class OverCost(StudyError):
    """The error for a request that could cost more than may still be spent."""


def max_prompt_tokens(request: Request) -> int:
    """Return an upper bound on a request's prompt tokens. No token is shorter than a byte."""
    texts = [request.prompt, request.fields, *(text for _, text in request.messages)]
    byte_count = len("".join(texts).encode(errors="replace"))
    if request.messages:
        return byte_count + TEMPLATE_TOKENS + TURN_TOKENS * len(request.messages)
    return byte_count + 1  # A tokenizer may add a BOS token.


class Meter:
    """Charges one model's requests to the command's `Spending`. Without one, all are free."""

    def __init__(self, price: TokenPrices | None = None, spending: Spending | None = None) -> None:
        """Charge requests at `price` against the limit in `spending`.

        `spending` is None if the user gave no --max-cost. The price is then ignored, and every
        request costs 0. The limit of 1 is only a placeholder in that case, and is never reached.
        """
        self.price = price if spending else None
        self.spending = spending or Spending(limit=1)
        self._reserved_costs: list[float] = []  # There is one for each request in flight.
        self._reservation_ended = threading.Condition()

    @contextmanager
    def paying(self, request: Request) -> Iterator[Bill]:
        """Reserve the most that a request may cost while it runs, and charge for it afterwards.

        The caller reports the true tokens through the yielded function, or else is charged the
        whole reserve. If too little is left, wait for the requests in flight, which may cost
        less than they reserved, and only then raise `OverCost`.
        """
        spending = self.spending
        max_cost = self._cost(max_prompt_tokens(request), request.max_new_tokens)
        charge = max_cost

        def is_affordable() -> bool:
            worst_total = spending.spent + sum(self._reserved_costs) + max_cost
            return not spending.is_exhausted and worst_total < spending.limit

        def bill(read: int, written: int) -> None:
            """Charge for `read` prompt tokens and `written` output tokens, not the reserve."""
            nonlocal charge
            charge = self._cost(read, written)

        with self._reservation_ended:
            self._reservation_ended.wait_for(lambda: is_affordable() or not self._reserved_costs)
            if not is_affordable():
                spending.is_exhausted = True
                raise OverCost(
                    f"Stopped before {spending.name} {spending.limit:g}: up to "
                    f"{spending.spent:.4g} is spent, and the next request could cost more than is "
                    "left. All replies are stored. Repeat the command to go on, with a higher "
                    f"{spending.name} or a lower decoding.max_new_tokens if it gets no further."
                )
            self._reserved_costs.append(max_cost)
        try:
            yield bill
        finally:
            with self._reservation_ended:
                self._reserved_costs.remove(max_cost)
                spending.spent += charge
                self._reservation_ended.notify_all()

    def _cost(self, read: int, written: int) -> float:
        return self.price.of(read, written) if self.price else 0.0
