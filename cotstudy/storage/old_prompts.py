"""Tells from a run's settings whether release 3 may have sent it wrong chat prompts.

A run does not store its chat template, so these tests err towards yes. That costs little: a run
that is made again reuses every generation whose request is unchanged.
"""

from cotstudy.settings import Condition
from cotstudy.storage.file import Run

SINGLE_PASS_METHODS = ("once", "vote")
METHODS_THAT_SCORE_FIRST_WORDS = ("guided", "trace")


def prefilled_outside_thinking(run: Run) -> bool:
    """Tell whether release 3 could put this run's prefills outside the model's thinking.

    A prefill is a beginning of the reply that we write. vLLM's chat API altered any prefill,
    including a cut chain. Elsewhere, a reply's first words lacked the tag that opens the thinking.
    """
    if run.settings is None or not run.settings.model.chat_template:
        return False
    condition = run.settings.condition
    if _may_be_from_vllm(run) and _continues_replies(condition):
        return True
    writes_first_words = bool(condition.wording.prefill) or condition.method.name == "two-pass"
    return writes_first_words and _is_to_think(run, condition)


def has_outdated_chat_prompts(run: Run) -> bool:
    """Tell whether a run with these settings may get other chat prompts than release 3 sent."""
    if run.settings is None or not run.settings.model.chat_template:
        return False
    condition = run.settings.condition
    if condition.method.name in METHODS_THAT_SCORE_FIRST_WORDS and _is_to_think(run, condition):
        return True
    # DeepSeek V3.1's template has another name for the switch, which vLLM was not sent.
    if condition.wording.thinking and _may_be_from_vllm(run) and _is_named(run, "deepseek"):
        return True
    return prefilled_outside_thinking(run)


def _continues_replies(condition: Condition) -> bool:
    """Tell whether a condition has the model go on from a reply that is already begun."""
    has_several_passes = condition.method.name not in SINGLE_PASS_METHODS
    return has_several_passes or bool(condition.wording.prefill) or condition.budget is not None


def _is_to_think(run: Run, condition: Condition) -> bool:
    """Tell whether a run asked for thinking, or has a model whose prompt asks for it by default."""
    if condition.wording.thinking is not None:
        return bool(condition.wording.thinking)
    # llama.cpp switches Gemma 4's thinking on unless it is told otherwise.
    return _is_named(run, "gpt-oss") or (run.engine == "server" and _is_named(run, "gemma-4"))


def _may_be_from_vllm(run: Run) -> bool:
    """Tell whether vLLM may have written a run's replies.

    A run that came wholly from the cache did not log its kind of server. Only vLLM and llama.cpp
    took a prefill then, and llama.cpp's revision ends with the file's size, as in "(1024 bytes)".
    """
    if server := run.params.get("server"):
        return server == "vLLM"
    return run.engine == "server" and not (run.model_revision or "").endswith("bytes)")


def _is_named(run: Run, family: str) -> bool:
    """Tell whether the user's or the server's name for a run's model has this lowercase text."""
    return family in f"{run.model} {run.model_revision}".lower()
