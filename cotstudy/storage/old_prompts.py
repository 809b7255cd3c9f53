"""Tells from a run's settings whether release 3 may have sent it wrong chat prompts.

A run does not store its chat template, so these tests err towards yes. That costs little: a run
that is made again reuses every generation whose request is unchanged.
"""

from cotstudy.settings import Condition
from cotstudy.storage.file import Run

SINGLE_PASS_METHODS = ("once", "vote")
METHODS_THAT_SCORE_FIRST_WORDS = ("guided", "trace")


def prefilled_outside_thinking(run: Run) -> bool:
    """Tell whether release 3 could have put this run's prefills outside the model's thinking.

    A prefill is text that we write as the beginning of a reply, for the model to continue. Release
    3 had two such faults. vLLM's chat API altered every prefill, including a chain of thought that
    we had cut and sent back. And on other engines, when we wrote the first words of a reply, they
    lacked the tag that opens the thinking, such as <think>.
    """
    if run.settings is None or not run.settings.model.chat_template:
        return False
    condition = run.settings.condition
    if _may_be_from_vllm(run) and _continues_replies(condition):
        return True
    writes_first_words = bool(condition.wording.prefill) or condition.method.name == "two-pass"
    return writes_first_words and _is_to_think(run, condition)


def has_outdated_chat_prompts(run: Run) -> bool:
    """Tell whether today's chat prompts for this run may differ from those that release 3 sent."""
    if run.settings is None or not run.settings.model.chat_template:
        return False
    condition = run.settings.condition
    # These methods score text at the start of a reply, where the thinking should open.
    if condition.method.name in METHODS_THAT_SCORE_FIRST_WORDS and _is_to_think(run, condition):
        return True
    # DeepSeek V3.1's template has its own name for the flag that turns thinking on. Release 3 did
    # not send that name to vLLM.
    if condition.wording.thinking and _may_be_from_vllm(run) and _is_named(run, "deepseek"):
        return True
    return prefilled_outside_thinking(run)


def _continues_replies(condition: Condition) -> bool:
    """Tell whether a condition has the model go on from a reply that is already begun."""
    has_several_passes = condition.method.name not in SINGLE_PASS_METHODS
    return has_several_passes or bool(condition.wording.prefill) or condition.budget is not None


def _is_to_think(run: Run, condition: Condition) -> bool:
    """Tell whether a run's model was meant to think, by the condition or else by its default."""
    if condition.wording.thinking is not None:
        return bool(condition.wording.thinking)
    # gpt-oss thinks by default. A llama.cpp server also turns Gemma 4's thinking on by default.
    return _is_named(run, "gpt-oss") or (run.engine == "server" and _is_named(run, "gemma-4"))


def _may_be_from_vllm(run: Run) -> bool:
    """Tell whether vLLM may have written a run's replies.

    A run normally logs its kind of server, but not if all its replies came from the cache. We then
    assume vLLM for any server that does not look like llama.cpp. In release 3, only those two
    servers could continue a reply that we had begun. A model's revision from llama.cpp ends with
    the size of its file, as in "(1024 bytes)".
    """
    if server := run.params.get("server"):
        return server == "vLLM"
    return run.engine == "server" and not (run.model_revision or "").endswith("bytes)")


def _is_named(run: Run, family: str) -> bool:
    """Tell whether the name, title or revision of a run's model contains `family`.

    `family` is in lower case, such as "deepseek". The title is the model's label, or else its name.
    The revision is searched because, for a model on a server, it includes the server's name for the
    model.
    """
    name = run.settings.model.name if run.settings else ""
    return family in f"{name} {run.model} {run.model_revision}".lower()
