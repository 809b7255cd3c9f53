"""`@method`: a method's options, needs and description, declared where it is written."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from cotstudy.errors import StudyError, suggest
from cotstudy.plugins import Registry, code_digest
from cotstudy.settings import Condition, Method, Traits

NEEDS = ("prefill", "scoring", "numbers", "steps", "sampling")


@dataclass(frozen=True)
class Declared:
    """The fields after `function` are the decorator's keywords. docs/extending.md explains them."""

    function: Callable[..., Any]
    needs: Sequence[str] = ()
    asks_for_chain: bool = False
    interferes: bool = True
    replies: str = ""  # the option that says how many times it runs, for a vote
    rereads: bool = True  # whether the model's text goes into a later prompt
    adds: Callable[..., str] | None = None  # its longest own words, given the phrase and options
    describe: Callable[..., str] | None = None  # in place of the docstring, given the options

    @property
    def name(self) -> str:
        return self.function.__name__.lower().replace("_", "-")

    @cached_property
    def _options(self) -> dict[str, tuple[TypeAdapter[Any], Any]]:
        """Each with its type, which may be that of its default, and that default."""
        options = {}
        for each in list(inspect.signature(self.function, eval_str=True).parameters.values())[1:]:
            if each.name == "name" or not re.fullmatch("[a-z][a-z0-9_]*", each.name):
                raise StudyError(f"an option cannot be called '{each.name}'. Rename it.")
            implied = str if each.default in (None, each.empty) else type(each.default)
            implied = int if each.name == self.replies else implied
            kind = implied if each.annotation is each.empty else each.annotation
            options[each.name] = TypeAdapter(kind), each.default
        return options

    def options(self, chosen: Method) -> dict[str, Any]:
        """Checked, and with the defaults."""
        for key in sorted(chosen.options.keys() - self._options.keys()):
            advice = suggest(key, self._options) if self._options else "It has no options."
            raise StudyError(f"'{key}' does not apply to the method '{self.name}'. {advice}")
        options = {}
        for key, (kind, default) in self._options.items():
            if (given := chosen.options.get(key)) is None and default is inspect.Parameter.empty:
                raise StudyError(f"the method '{self.name}' needs '{key}'.")
            try:
                options[key] = default if given is None else kind.validate_python(given)
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise StudyError(f"{key}: {problem}") from error
        return options

    def as_stored(self, chosen: Method) -> Method:
        """Without defaults, so that to spell one out asks nothing new."""
        given = {
            key: self._options[key][0].dump_python(value, mode="json")
            for key, value in self.options(chosen).items()
            if value != self._options[key][1]
        }
        return Method(name=self.name, **given)

    def traits(self, chosen: Method) -> Traits:
        options = self.options(chosen)
        words = " ".join((inspect.getdoc(self.function) or "").partition("\n\n")[0].split())
        words = re.sub(r"\{(\w+)\}", lambda place: str(options.get(place[1], place[0])), words)
        return Traits(
            description=str(self.describe(**options)) if self.describe else words,
            replies=options.get(self.replies, 1),
            asks_for_chain=self.asks_for_chain,
            interferes=self.interferes,
            rereads=self.rereads,
            code=self._code,
        )

    @cached_property
    def _code(self) -> str:
        is_ours = self.function.__module__.startswith("cotstudy.")
        return "" if is_ours else code_digest(self.function)


METHODS = Registry[Declared]("method", "cotstudy.methods")


def method(function: Callable[..., Any] | None = None, /, **keywords: Any) -> Any:
    """Declares a generator function as a method. Its parameters after the first are its options."""
    if function is None:
        return partial(method, **keywords)
    if not inspect.isgeneratorfunction(function) or not inspect.signature(function).parameters:
        raise StudyError("a method takes the reply so far, and yields what it asks of the model.")
    needs = keywords.pop("needs", ())
    declared = Declared(function, [needs] if isinstance(needs, str) else needs, **keywords)
    for need in sorted(set(declared.needs) - set(NEEDS)):
        raise StudyError(f"the need '{need}' is unknown. {suggest(need, NEEDS)}")
    if declared.replies not in ("", *declared._options):
        raise StudyError("'replies' must be the name of one of the method's options.")
    METHODS.add(declared.name, declared, function.__module__)
    return function


def traits_of(condition: Condition) -> Traits:
    """Of any stored condition too, whether or not its method is known here."""
    try:
        return condition.plugin or METHODS[condition.method.name].traits(condition.method)
    except (KeyError, StudyError):
        return Traits()
