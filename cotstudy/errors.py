"""Errors that the user can fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class StudyError(Exception):
    """Its message names the cause and the way out, so it is shown without a traceback."""


def suggest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = list(valid)
    near = get_close_matches(name.lower(), names, n=1, cutoff=0.5)
    return (f"Did you mean '{near[0]}'? " if near else "") + f"Choose from: {', '.join(names)}."


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:300]


class Unreachable(StudyError):
    """A model server does not answer, or the Hub does not serve a data set that is not cached."""
