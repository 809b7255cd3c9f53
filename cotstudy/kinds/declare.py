"""The decorator that declares a kind of answer. docs/extending.md has an example."""

from inspect import getattr_static, getmembers, isfunction, signature
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.kinds import KINDS, Kind
from cotstudy.kinds.json_search import json_spans
from cotstudy.plugins import blaming_plugins, name_in_yaml
from cotstudy.reader.answers import NO_ANSWER, AnswerClues, AnswerSpan
from cotstudy.reader.markup.plain import PlainText


class PluginKind(Kind):
    """What a plug-in's plain class inherits."""

    takes_objects = True

    def find(self, final_part: PlainText, clues: AnswerClues) -> AnswerSpan:
        """Look for an answer in the reply's prose, and failing that in its raw JSON.

        The markup has been removed from `final_part`, which flattens any JSON into lines of prose.
        A plug-in that parses JSON therefore needs the raw text.
        """
        answer = super().find(final_part, clues)
        if answer != NO_ANSWER or not final_part.text:
            return answer
        raw_reply = PlainText.of(final_part.source)
        raw_final_part = raw_reply.between_offsets(*final_part.source_span)
        for span in reversed(list(json_spans(raw_final_part.text))):
            part = raw_final_part[span.start : span.end]
            if value := self.read_part(part, clues.options):
                return AnswerSpan(value, "stated", *part.source_span)
        return NO_ANSWER


def kind(user_class: Any) -> Any:
    """Declare a class as a kind of answer. The methods that it lacks come from `Kind`."""
    is_kind_subclass = isinstance(user_class, type) and issubclass(user_class, Kind)
    kind_class = user_class if is_kind_subclass else _as_kind_subclass(user_class)
    KINDS.add(name_in_yaml(user_class), kind_class(), user_class.__module__)
    return user_class


def _as_kind_subclass(user_class: Any) -> type:
    """Turn a plug-in's plain class into a subclass of `Kind`, which supplies missing methods.

    The plug-in's own methods are wrapped, so that an error in one is reported as the plug-in's.
    """
    if not hasattr(user_class, "read") or len(signature(user_class.read).parameters) != 3:
        raise StudyError("a kind is a class with a method read(self, text, options).")
    methods = {
        name: blaming_plugins()(method)
        for name, method in getmembers(user_class, isfunction)
        # A static method is inherited as it is, since a wrapper would be passed `self`.
        if not isinstance(getattr_static(user_class, name), staticmethod)
    }
    attributes = methods | {"__doc__": user_class.__doc__}
    return type(user_class.__name__, (user_class, PluginKind), attributes)
