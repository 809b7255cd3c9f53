"""OpenRouter, which passes each request on to one of several companies that serve the model.

Those companies differ in precision, chat template and the settings that they honour, and OpenRouter
moves between them at will. So we insist on one *route*: one company, at one precision. OpenRouter's
own word for such a company is "provider", so its fields and our messages use that.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

import openai

from cotstudy.engines.server import faults
from cotstudy.engines.server.apis.base import Api, Chunk, Fields, effort_for
from cotstudy.engines.server.providers.base import Provider, positive_count, user_fields
from cotstudy.engines.server.remote import Remote
from cotstudy.errors import suggest
from cotstudy.records import Request

log = logging.getLogger(__name__)

UNKNOWN = "unknown"  # A model's own publisher seldom states its precision.
BEST_PRECISION_FIRST = ("fp32", "bf16", "fp16", "fp8", "int8", UNKNOWN, "fp6", "fp4", "int4")
WANTED_PARAMETERS = frozenset({"reasoning", "temperature", "tools"})  # Studies often need these.


@dataclass(frozen=True)
class Route:
    """One company's offer of the model, which OpenRouter calls an endpoint."""

    tag: str  # its name in a request, such as "deepinfra/fp8"
    company: str  # its name in a reply's chunks, such as "DeepInfra"
    precision: str
    parameters: frozenset[str]  # the fields that it honours. OpenRouter drops the others.
    longest_reply: int | None  # in tokens

    @classmethod
    def from_listing(cls, endpoint: Fields) -> "Route":
        """Read an entry of OpenRouter's list of a model's endpoints."""
        longest_reply = endpoint.get("max_completion_tokens") or endpoint.get("context_length")
        return cls(
            tag=endpoint["tag"],
            company=endpoint["provider_name"],
            precision=endpoint.get("quantization") or UNKNOWN,
            parameters=frozenset(endpoint.get("supported_parameters") or ()),
            longest_reply=positive_count(longest_reply),
        )

    @property
    def title(self) -> str:
        """The route as runs and messages name it, such as "deepinfra (fp8)"."""
        is_evident = self.precision == UNKNOWN or self.precision in self.tag
        return self.tag if is_evident else f"{self.tag} ({self.precision})"


class OpenRouter(Provider):
    """OpenRouter's gateway."""

    name = "OpenRouter"
    hosts = ("openrouter.ai",)

    def __init__(self, remote: Remote, api: Api) -> None:
        """Look up any company that the model's `revision` names, so that a dry run checks it."""
        super().__init__(remote, api)
        self._named_route = self._find_route(remote.revision) if remote.revision else None

    @classmethod
    def recognises(cls, remote: Remote) -> bool:
        """Tell whether the server is OpenRouter, by its host or by a field of its model list."""
        return super().recognises(remote) or "top_provider" in remote.model_entry

    @property
    def context(self) -> int | None:
        """The most tokens that our chosen company writes. A higher limit would rule it out."""
        return self._route.longest_reply if self._route else None

    @property
    def can_think(self) -> bool | None:
        return "reasoning" in self._route.parameters if self._route else super().can_think

    @property
    def identity(self) -> dict[str, str]:
        return super().identity | ({"route": self._route.title} if self._route else {})

    def run_params(self, request: Request | None) -> dict[str, str]:
        """Return the facts about the server that a run logs, with the company that we route to.

        The user can override our choice of route with the request field `provider`. The route is
        then logged as "set by request.provider".
        """
        params = super().run_params(request)
        if request and "provider" in user_fields(request):
            return params | {"route": "set by request.provider"}
        return params

    def fields(self, request: Request) -> Fields:
        """Return a request's JSON fields, with one that pins it to one company and precision."""
        fields = super().fields(request)
        if route := self._route_for(request):
            fields["provider"] = {"only": [route.tag], "allow_fallbacks": False}
            if route.precision != UNKNOWN:  # One tag can cover several precisions.
                fields["provider"]["quantizations"] = [route.precision]
        return fields

    def thinking_fields(self, thinking: bool | str) -> Fields:
        if self.api.name == "chat":
            return {"reasoning": {"effort": effort_for(thinking)}}
        return self.api.thinking_fields(thinking)

    def check(self, requests: Sequence[Request]) -> None:
        """Refuse a setting, such as `top_k`, that OpenRouter would silently drop.

        It passes on only the parameters that the company on our route supports. The user can choose
        another company with the model's `revision`.
        """
        for request in requests:
            route = self._route_for(request)
            if route and (ignored := _needed_parameters(request) - route.parameters):
                raise self.model_error(
                    f"OpenRouter's provider {route.tag} would ignore {', '.join(sorted(ignored))}. "
                    "Remove that setting, or name another provider as the model's revision."
                )

    def served_name(self, request: Request, last_chunk: Chunk) -> str | None:
        """Return the model's name with the company that served it, so that a change is noticed.

        Raise `BadReply` if the reply came from another company than the one that we chose.
        """
        company = last_chunk.get("provider")
        route = self._route_for(request)
        if route is None:
            return f"{self.remote.served_name} on {company}" if company else None
        if company and company != route.company:
            raise faults.BadReply(f"OpenRouter used {company} in place of {route.company}")
        return f"{self.remote.served_name} on {route.title}"

    def _route_for(self, request: Request) -> Route | None:
        """Return the route to insist on, or None if the user's own field `provider` chooses it."""
        return None if "provider" in user_fields(request) else self._route

    @cached_property
    def _route(self) -> Route | None:
        """The company and precision that `revision` names, else the best listed, else None."""
        if self._named_route:
            return self._named_route
        routes = self._fetch_routes()
        if not routes:
            return None
        route = min(routes, key=_rank)
        if other_tags := sorted({other.tag for other in routes} - {route.tag}):
            log.info(
                f"Model {self.remote.model}: using only OpenRouter's provider {route.title}, "
                "unless a condition sets request.provider. For another, set the model's revision "
                f"to one of: {', '.join(other_tags)}."
            )
        return route

    def _find_route(self, revision: str) -> Route:
        """Return the best route of the company that the user named, or refuse an unknown name.

        One company may serve a model at several precisions, so "deepinfra" also names
        "deepinfra/fp8".
        """
        routes = self._fetch_routes()
        prefix = f"{revision.lower()}/"
        if named_routes := [route for route in routes if f"{route.tag}/".startswith(prefix)]:
            return min(named_routes, key=_rank)
        tags = sorted({route.tag for route in routes})
        advice = suggest(revision, tags) if tags else "Remove the revision."
        raise self.model_error(
            f"its revision must name a provider, and OpenRouter lists no '{revision}' for this "
            f"model. {advice}"
        )

    def _fetch_routes(self) -> list[Route]:
        """Fetch each company's offers of the model. A name such as openrouter/auto has none."""
        path = f"models/{quote(self.remote.model, safe='/:')}/endpoints"
        try:
            page: Any = self.remote.client.get(path, cast_to=object, options={"max_retries": 1})
            return [Route.from_listing(endpoint) for endpoint in page["data"]["endpoints"]]
        except openai.APIError as error:
            if faults.is_transient(error):
                raise self.remote.as_study_error(error) from error
            return []
        except (LookupError, TypeError, ValueError):  # The page has some other form.
            return []


def _rank(route: Route) -> tuple[int, int, str]:
    """Return a sort key that puts the best of the companies' offers of a model first.

    The best lacks the fewest parameters that studies need, and then has the best precision. Price
    and uptime play no part, since they change from day to day, and the choice must not.
    """
    is_known = route.precision in BEST_PRECISION_FIRST
    precision_rank = BEST_PRECISION_FIRST.index(route.precision if is_known else UNKNOWN)
    missing_parameters = WANTED_PARAMETERS - route.parameters
    return len(missing_parameters), precision_rank, route.tag


def _needed_parameters(request: Request) -> set[str]:
    """Return OpenRouter's names for the settings that a request depends on."""
    is_needed = {
        "reasoning": bool(request.thinking),
        "temperature": not request.server_sampling and request.temperature != 1,
        "top_k": request.top_k > 0,
        "top_p": request.top_p < 1,
        "tools": "tools" in user_fields(request),
    }
    return {name for name in is_needed if is_needed[name]}
