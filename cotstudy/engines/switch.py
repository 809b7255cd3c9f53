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

    `render` gives the template's prompt for an effort, or "" if that fails. A template falls back
    to its default effort for any that it does not know, so a made-up effort shows the default
    prompt. If `effort` gives the default prompt too, it passes only if it may be the default.
    """
    default_prompt = render(UNKNOWN_EFFORT)
    if not default_prompt or render(effort) != default_prompt:
        return
    prompts = {name: render(name) for name in EFFORTS}
    working_efforts = [name for name in EFFORTS if prompts[name] not in ("", default_prompt)]
    if not working_efforts:
        raise StudyError(
            f"Model {model}: its chat template takes no effort (reasoning_effort). "
            "Use thinking: true, with a budget to shorten it."
        )
    possible_defaults, default_description = _guess_default(default_prompt, prompts)
    if effort not in possible_defaults:
        # All possible defaults give the same prompt, so only one of them is offered.
        offered_efforts = working_efforts + possible_defaults[:1]
        choices = [name for name in EFFORTS if name in offered_efforts]
        raise StudyError(
            f"Model {model}: its chat template does not know the effort '{effort}', and would "
            f"use {default_description} instead. Set thinking to one of: {', '.join(choices)}."
        )


def _guess_default(default_prompt: str, prompts: dict[str, str]) -> tuple[list[str], str]:
    """Return the reasoning efforts that may be a chat template's default, and a phrase for it.

    `prompts` has the template's prompt for each effort, or "" where it fails. Any effort that gives
    `default_prompt` is a candidate. If that prompt names one, as in "Reasoning: medium", the result
    is `(["medium"], "'medium'")`. Otherwise the phrase is only "its default".
    """
    candidates = [name for name in EFFORTS if prompts[name] == default_prompt]
    other_prompts = [prompt for prompt in prompts.values() if prompt not in ("", default_prompt)]
    words_only_in_default = _words_beyond(default_prompt, other_prompts)
    if named_efforts := [name for name in candidates if name in words_only_in_default]:
        highest_effort = named_efforts[-1]
        return named_efforts, f"'{highest_effort}'"
    return _likely_defaults(candidates), "its default"


def _words_beyond(prompt: str, other_prompts: list[str]) -> set[str]:
    """Return the words that a prompt has more often than at least one of the other prompts."""
    word_counts = _count_words(prompt)
    return {word for other in other_prompts for word in word_counts - _count_words(other)}


def _likely_defaults(candidates: list[str]) -> list[str]:
    """Narrow down the reasoning efforts that could be a chat template's default.

    `candidates` are in ascending order. Templates rarely default to a low effort, so if "medium" is
    a candidate, the lower ones are dropped: [low, medium, high] gives [medium, high].
    """
    if "medium" not in candidates:
        return candidates
    return candidates[candidates.index("medium") :]


def _count_words(prompt: str) -> Counter[str]:
    """Count a prompt's lowercase words, with "maximum" spelled as the effort "max" is."""
    return Counter(re.findall(r"[a-z]+", prompt.lower().replace("maximum", "max")))
