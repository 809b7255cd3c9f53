"""Starts a condition's method on one question."""

from dataclasses import replace

from cotstudy.methods.calculator import with_calculator
from cotstudy.methods.edits import with_edit
from cotstudy.methods.rounds import Dialogue
from cotstudy.methods.simple import once, two_pass
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Request
from cotstudy.settings import Condition

# The most that a method's own words and further pass add to a prompt and its `max_new_tokens`.
EXTRA_TOKENS = {"two-pass": 48, "edit": 40}


def start_dialogues(condition: Condition, prompt: Prompt, question: str) -> list[Dialogue]:
    """One dialogue for each sample."""
    decoding, method = condition.decoding, condition.method
    request = Request(prompt.render(question), decoding.max_new_tokens, prompt.stop)
    if decoding.temperature:  # otherwise these change nothing, and must not change the key
        request = replace(
            request, temperature=decoding.temperature, top_k=decoding.top_k, seed=decoding.seed
        )
    if method.name == "calculator":
        return [with_calculator(request)]
    if method.name == "two-pass":
        return [two_pass(request)]
    if method.edit:
        return [with_edit(request, question, method.edit)]
    return [once(replace(request, sample=sample)) for sample in range(method.samples)]
