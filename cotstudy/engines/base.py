"""The interface of every engine, and of the backend that starts it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from cotstudy.records import Generation, Request

LONG_LIMIT = 512  # tokens. A reply with a higher limit is taken to be long, as thinking is.


@dataclass(frozen=True)
class Failure:
    """A request that got no generation."""

    reason: str
    is_hopeless: bool = False  # the server answers other requests, and fails this one every time


@dataclass(frozen=True)
class Unfinished:
    """A generation so far, which the same model can resume on the same hardware."""

    tokens: list[int]
    token_seconds: list[float]
    prompt_seconds: float
    hardware: str


Outcome = tuple[Request, Generation | Failure | Unfinished]


class Engine(Protocol):
    """A started model, which answers requests."""

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        """Yield a generation or a failure for each request, in any order."""
        ...


@runtime_checkable
class ResumableEngine(Engine, Protocol):
    """An engine that reports and resumes unfinished generations, and takes requests as it runs."""

    # The caller sets this to a function that looks up a request's unfinished generation.
    unfinished: Callable[[Request], Unfinished | None]

    def follow(self, requests: Sequence[Request]) -> None:
        """Offer more requests to a `generate` call that is still running.

        A finished generation may lead to a follow-up request, which can then join the batch at
        once. The engine may ignore any of them. The caller passes those to the next `generate`.
        """


@dataclass(frozen=True)
class ResourceNeeds:
    """What starting a model will download, and the most memory that it will hold."""

    download_bytes: int = 0
    memory_bytes: int | None = None  # None where another machine holds the model


class Backend(Protocol):
    """A model wherever it runs. The layers above know nothing of devices, servers or clusters."""

    @property
    def source(self) -> dict[str, str]:
        """The facts about the model that determine its text, and so go into each cache key."""

    @property
    def abilities(self) -> frozenset[str]:
        """The model's abilities, of "prefill", "scoring" and "budget".

        "prefill" means that it can continue a reply that we begin. "budget" means that its server
        can end the thinking after a number of tokens.
        """

    @property
    def has_chat_template(self) -> bool: ...

    @property
    def context(self) -> int | None:
        """The context length in tokens, if it is known."""

    @property
    def longest_reply(self) -> int | None:
        """The cap on a reply's tokens where the user set no limit, or None for no cap."""

    @property
    def publisher_sampling(self) -> Mapping[str, float]:
        """The `temperature`, `top_k` and `top_p` that the model's files advise, if any."""

    def can_think(self, requests: Sequence[Request]) -> bool:
        """Tell whether this chat model can think. `requests` show how it is to be asked."""

    def open_thinking_tag(self, request: Request) -> str:
        """Return the thinking tag that the chat template leaves open, or "" if it leaves none."""

    def opening_before_prefill(self, request: Request) -> str:
        """Return the tag that puts a prefill inside the thinking, or "" if it begins the answer."""

    def render(self, request: Request) -> Request:
        """Return the request as this model takes it, from which its cache key is made too."""

    def count_tokens(self, request: Request) -> int | None:
        """Count the tokens of a rendered request's prompt and continuation, if that is possible."""

    def prepare(self, requests: Sequence[Request]) -> ResourceNeeds:
        """Return what answering these requests needs, or raise if the model cannot do it here."""

    def params(self, example_request: Request | None = None) -> dict[str, object]:
        """Return the facts about the model that a run logs as its parameters.

        On a server, some facts depend on the condition's settings. `example_request` is any one of
        the run's requests, and supplies those settings.
        """

    def start(self) -> AbstractContextManager[Engine]:
        """Load the model or connect to it, for the duration of a `with` block."""
