"""How a chat template is told whether to think and how hard, here or on a server."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.thinking import EFFORTS

UNKNOWN_EFFORT = "unheard"  # no template knows it, so its prompt shows a template's fallback

Render = Callable[[bool | str], str]  # gives a setting's prompt, or "" if the template refuses it


def template_variables(thinking: bool | str | None) -> dict[str, Any]:
    """Return the chat template's variables for a thinking setting: on, off, an effort or unset."""
    if thinking is None:
        return {}
    variables: dict[str, Any] = {"enable_thinking": bool(thinking)}
    if isinstance(thinking, str):
        variables["reasoning_effort"] = thinking
    return variables


def check_effort(model: str, effort: str, render: Render) -> None:
    """Raise an error if the chat template would silently ignore this reasoning effort.

    `render` gives the template's prompt for an effort, or "" if that fails. A made-up effort gives
    the fallback prompt. If `effort` gives that prompt too, either it is the template's default,
    which is fine, or the template does not know it.
    """
    fallback = render(UNKNOWN_EFFORT)
    if not fallback or render(effort) != fallback:
        return
    prompts = {name: render(name) for name in EFFORTS}
    distinct_prompts = {
        name: prompt for name, prompt in prompts.items() if prompt not in ("", fallback)
    }
    if not distinct_prompts:
        raise StudyError(
            f"Model {model}: its chat template takes no effort (reasoning_effort). "
            "Use thinking: true, with a budget to shorten it."
        )

    # Find the default. The fallback may name it, as in "Reasoning: medium".
    fallback_efforts = [name for name in EFFORTS if prompts[name] == fallback]
    words_only_in_fallback = _words_beyond(fallback, list(distinct_prompts.values()))
    if named_efforts := [name for name in fallback_efforts if name in words_only_in_fallback]:
        default_efforts = named_efforts
        substitute = f"'{named_efforts[-1]}'"
    else:
        default_efforts = _likely_defaults(fallback_efforts)
        substitute = "its default"
    if effort not in default_efforts:
        choices = [
            name for name in EFFORTS if name in distinct_prompts or name == default_efforts[0]
        ]
        raise StudyError(
            f"Model {model}: its chat template does not know the effort '{effort}', and would "
            f"use {substitute} instead. Set thinking to one of: {', '.join(choices)}."
        )


def _words_beyond(prompt: str, other_prompts: list[str]) -> set[str]:
    """Return the words that a prompt has more often than at least one of the other prompts."""
    word_counts = _count_words(prompt)
    return {word for other in other_prompts for word in word_counts - _count_words(other)}


def _likely_defaults(fallback_efforts: list[str]) -> list[str]:
    """Guess which reasoning efforts may be a chat template's default.

    `fallback_efforts` are the candidates, in ascending order: each renders the same prompt as an
    unknown effort does. If "medium" is one, the lower ones are ruled out, since templates do not
    default to the least. So [low, medium, high] gives [medium, high].
    """
    if "medium" not in fallback_efforts:
        return fallback_efforts
    return fallback_efforts[fallback_efforts.index("medium") :]


def _count_words(prompt: str) -> Counter[str]:
    """Count a prompt's lowercase words, with "maximum" spelled as the effort "max" is."""
    return Counter(re.findall(r"[a-z]+", prompt.lower().replace("maximum", "max")))
