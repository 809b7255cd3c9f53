"""Starts a condition's method on one problem."""

from dataclasses import replace

from cotstudy.methods.calculator import with_calculator
from cotstudy.methods.edits import with_edit
from cotstudy.methods.guided import with_guidance
from cotstudy.methods.rounds import ANSWER_TOKENS, Dialogue
from cotstudy.methods.trace import with_trace
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Problem, Reply, Request, Segment
from cotstudy.settings import Condition

CONCLUDE = "\nTherefore, the answer is"
CONCLUDE_WITH_NUMBER = "\nTherefore, the answer (arabic numerals) is"
# These ask once, and then score texts that the model did not write.
PROBES = {"trace": with_trace, "guided": with_guidance}
# The most that a method's own words and further pass add to a prompt and its `max_new_tokens`.
EXTRA_TOKENS = {"two-pass": 48, "edit": 40, "trace": 32}


def start_dialogues(prompt: Prompt, problem: Problem) -> list[Dialogue]:
    """One for each sample."""
    method, request = prompt.condition.method, prompt.request(problem.question)
    begun = replace(request, prompt=request.prompt + prompt.prefill)
    if method.name == "calculator":
        dialogues = [with_calculator(begun)]
    elif method.name == "two-pass":
        conclude = CONCLUDE_WITH_NUMBER if problem.kind == "number" else CONCLUDE
        dialogues = [two_pass(begun, f" {method.trigger}", conclude)]
    elif method.edit:
        dialogues = [with_edit(begun, problem.question, method.edit)]
    else:
        dialogues = [_once(replace(begun, sample=sample)) for sample in range(method.samples)]
    dialogues = [_after(prompt.prefill, dialogue) for dialogue in dialogues]
    probe = PROBES.get(method.name)
    return [probe(dialogues[0], prompt, problem)] if probe else dialogues


def abilities_needed(condition: Condition) -> dict[str, str]:
    """What a backend must be able to do, and for what."""
    name, needed = condition.method.name, {}
    if name in PROBES:
        needed["scoring"] = f"the method '{name}'"
    if name not in ("once", "vote"):
        needed["prefill"] = f"the method '{name}'"
    elif condition.wording.prefill:
        needed["prefill"] = "a prefill"
    return needed


def ask_the_same(first: Condition, second: Condition) -> bool:
    """Whether two conditions would get the very same replies."""
    prompts = Prompt(first), Prompt(second)
    asked = {(p.request("?"), p.prefill, p.condition.method, p.condition.variant) for p in prompts}
    return len(asked) == 1


def _once(request: Request) -> Dialogue:
    return Reply([Segment.of((yield request))])


def two_pass(request: Request, trigger: str, conclude: str) -> Dialogue:
    """Zero-shot, as in Kojima et al. (2022)."""
    prompt = request.prompt + trigger
    chain = yield replace(request, prompt=prompt)
    prompt += chain.text + conclude
    answer = yield replace(request, prompt=prompt, max_new_tokens=ANSWER_TOKENS, stop=("\n",))
    return Reply([Segment(trigger), Segment.of(chain), Segment(conclude), Segment.of(answer)])


def _after(prefill: str, dialogue: Dialogue) -> Dialogue:
    return (yield from dialogue).after(prefill)
