"""How a chat template is told whether to think and how hard, here or on a server."""

from collections.abc import Callable
from typing import Any

from cotstudy.errors import StudyError


def template_variables(thinking: bool | str | None) -> dict[str, Any]:
    effort = {"reasoning_effort": thinking} if isinstance(thinking, str) else {}
    return {} if thinking is None else {"enable_thinking": bool(thinking), **effort}


def check_switch(
    model: str, thinking: bool | str | None, templated: Callable[[bool | str], str]
) -> None:
    """Refuses a setting that the template would ignore. An empty prompt tells nothing."""
    if isinstance(thinking, str):
        other = "high" if thinking == "low" else "low"  # in case this effort is the default
        if "" != templated(thinking) == templated(True) == templated(other):
            raise StudyError(
                f"Model {model}: its chat template takes no effort (reasoning_effort). "
                "Use thinking: true, with a budget to shorten it."
            )
    elif thinking is not None and templated(True) == templated(False) != "":
        raise StudyError(
            f"Model {model}: its chat template has no switch for thinking (enable_thinking). "
            "Remove 'thinking' from the condition."
        )
