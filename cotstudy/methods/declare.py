"""The `@method` decorator, which registers a method with its options, needs and description."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, ValidationError, create_model

from cotstudy.errors import StudyError, suggest
from cotstudy.plugins import Registry, code_digest, option_field
from cotstudy.settings import Method, Traits

NEEDS = ("prefill", "scoring", "numbers", "steps", "sampling")
# This limits one reply's passes, so that a method that never ends cannot spend without end.
USUAL_MOST_PASSES = 32
GREEDY_SAMPLES = "every greedy sample is the same. Set decoding.temperature above 0."
OPTION_NAME = re.compile("[a-z][a-z0-9_]*")
OPTION_PLACEHOLDER = re.compile(r"\{(?P<name>\w+)\}")  # such as {samples}, in a method's docstring


@dataclass(frozen=True, eq=False)
class MethodDefinition:
    """A method's generator function, and the keywords that `@method` was given for it.

    docs/extending.md explains the keywords. A `settings.Method` is a condition's choice of one
    method, with values for its options.
    """

    function: Callable[..., Any]
    needs: Sequence[str] = ()  # any of `NEEDS`
    asks_for_chain: bool = False  # Its own words ask for a chain.
    interferes: bool = True  # It alters the reply, so a difference is not due to the chain alone.
    probe: bool = False  # It alters the reply to study the model, and is no way to deploy it.
    replies: str = ""  # the name of the option that says how many replies vote
    rereads: bool = True  # The model's text goes into a later prompt.
    adds: Callable[..., str] | None = None  # returns the longest text that it adds to a reply
    describe: Callable[..., str] | None = None  # returns a description to replace the docstring
    most_passes: int | Callable[..., int] | None = USUAL_MOST_PASSES  # None means no limit.

    @property
    def name(self) -> str:
        """The name in an experiment's file, such as two-pass for the function `two_pass`."""
        return self.function.__name__.lower().replace("_", "-")

    @property
    def reply_count_option(self) -> str:
        """The name of the option that sets how many replies vote, such as "samples", or ""."""
        return self.replies

    @cached_property
    def _options_model(self) -> type[BaseModel]:
        """A pydantic model of the options, which are the function's parameters after the first."""
        _draft, *parameters = inspect.signature(self.function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {}
        for parameter in parameters:
            # In an experiment's file, the key `name` chooses the method itself.
            if parameter.name == "name" or not OPTION_NAME.fullmatch(parameter.name):
                raise StudyError(f"an option cannot be called '{parameter.name}'. Rename it.")
            option_type, default = option_field(parameter)
            if parameter.name == self.reply_count_option:
                option_type = int  # It is a count, whatever its annotation says.
            fields[parameter.name] = (option_type, default)
        return create_model("Options", **fields)

    def options(self, configured: Method) -> dict[str, Any]:
        """Validate the options that a condition gives this method, and add the defaults."""
        valid_names = self._options_model.model_fields.keys()
        if unknown_names := configured.options.keys() - valid_names:
            name = min(unknown_names)
            advice = suggest(name, valid_names) if valid_names else "It has no options."
            raise StudyError(f"'{name}' does not apply to the method '{self.name}'. {advice}")
        try:
            return dict(self._options_model(**configured.options))
        except ValidationError as error:
            first_error = error.errors()[0]
            option_name = first_error["loc"][0]
            if first_error["type"] == "missing":
                raise StudyError(f"the method '{self.name}' needs '{option_name}'.") from error
            reason = first_error["msg"].removeprefix("Value error, ")
            raise StudyError(f"{option_name}: {reason}") from error

    def pass_limit(self, configured: Method) -> int | None:
        """Return how often the method may call the model for one reply, or None for no limit.

        Calls that only score texts are not counted one by one: a list of them counts as one call.
        `configured` has a condition's options for the method, on which the limit may depend.
        """
        if callable(self.most_passes):
            return self.most_passes(**self.options(configured))
        return self.most_passes

    def needs_sampling(self, configured: Method) -> bool:
        """Tell whether the method is pointless under greedy decoding, as a vote is."""
        return "sampling" in self.needs or self.traits(configured).replies > 1

    def as_stored(self, configured: Method) -> Method:
        """Return this method's name and a condition's options for it, as a run stores them.

        Options at their default are left out, so that spelling a default out makes no new run.
        """
        options = self._options_model.model_construct(**self.options(configured))
        return Method(name=self.name, **options.model_dump(mode="json", exclude_defaults=True))

    def traits(self, configured: Method) -> Traits:
        """Return what a comparison must know of this method, given a condition's options for it."""
        options = self.options(configured)
        return Traits(
            description=self._description(options),
            replies=options.get(self.reply_count_option, 1),  # how many vote on one answer
            asks_for_chain=self.asks_for_chain,
            interferes=self.interferes,  # It alters the reply, as the calculator does.
            rereads=self.rereads,  # The model's text goes into a later prompt.
            is_probe=self.probe,  # A probe studies the chain, and is not a way to get answers.
            code=self._code_digest,  # a digest of a plug-in's code, or "" for a built-in method
        )

    def _description(self, options: dict[str, Any]) -> str:
        """Describe the method for the report, by `describe` or its docstring's first paragraph.

        In the docstring, a placeholder such as {samples} is replaced with that option's value.
        """
        if self.describe:
            return str(self.describe(**options))

        def option_value(placeholder: re.Match[str]) -> str:
            return str(options.get(placeholder["name"], placeholder.group()))

        docstring = inspect.getdoc(self.function) or ""
        first_paragraph, _, _ = docstring.partition("\n\n")
        return OPTION_PLACEHOLDER.sub(option_value, " ".join(first_paragraph.split()))

    @cached_property
    def _code_digest(self) -> str:
        return code_digest(self.function)


METHODS = Registry[MethodDefinition]("method", "cotstudy.methods", probe_module="method")


def method(function: Callable[..., Any] | None = None, /, **keywords: Any) -> Any:
    """Declare a generator function as a method, with `@method` or `@method(needs="prefill")`.

    The function's first parameter is the reply so far, and any others are the method's options.
    """
    if function is None:  # It was called with keywords only, and must return the decorator.
        return partial(method, **keywords)
    if not inspect.isgeneratorfunction(function) or not inspect.signature(function).parameters:
        raise StudyError("a method takes the reply so far, and yields what it asks of the model.")
    needs = keywords.pop("needs", ())
    if isinstance(needs, str):
        needs = [needs]
    definition = MethodDefinition(function, needs, **keywords)
    _check_keywords(definition)
    METHODS.add(definition.name, definition, function.__module__)
    return function


def _check_keywords(definition: MethodDefinition) -> None:
    """Refuse invalid values of `@method`'s keywords `needs`, `most_passes` and `replies`."""
    for need in definition.needs:
        if need not in NEEDS:
            raise StudyError(f"the need '{need}' is unknown. {suggest(need, NEEDS)}")
    if not (callable(definition.most_passes) or isinstance(definition.most_passes, int | None)):
        raise StudyError("'most_passes' must be a whole number, or a function of the options.")
    # The keyword `replies` is held as `reply_count_option`, which is "" if it was not given.
    option_names = definition._options_model.model_fields
    if definition.reply_count_option not in ("", *option_names):
        raise StudyError("'replies' must be the name of one of the method's options.")
