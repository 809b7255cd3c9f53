"""Starts a condition's method on one problem."""

from dataclasses import replace

from cotstudy.methods.calculator import with_calculator
from cotstudy.methods.continuing import ANSWER_TOKENS, continued, lead_of, past_thinking
from cotstudy.methods.edits import BUS, with_edit
from cotstudy.methods.guided import with_guidance
from cotstudy.methods.rounds import Dialogue
from cotstudy.methods.trace import with_trace
from cotstudy.prompts.prompt import Prompt
from cotstudy.records import Problem, Reply, Request, Segment
from cotstudy.settings import ANSWER_PHRASE, Condition

CONCLUDE = "\nTherefore, the answer is"
CONCLUDE_WITH_NUMBER = "\nTherefore, the answer (arabic numerals) is"
# These ask once, and then score texts that the model did not write.
PROBES = {"trace": with_trace, "guided": with_guidance}


def start_dialogues(prompt: Prompt, problem: Problem) -> list[Dialogue]:
    """One for each sample."""
    method, phrase = prompt.condition.method, prompt.condition.wording.answer_phrase
    begun = continued(prompt.request(problem.question), prompt.prefill)
    if method.name == "calculator":
        dialogues = [with_calculator(begun)]
    elif method.name == "two-pass":
        dialogues = [two_pass(begun, f" {method.trigger}", _conclusion(phrase, problem.kind))]
    elif method.edit:
        dialogues = [with_edit(begun, problem.question, method.edit, phrase)]
    else:
        dialogues = [_once(replace(begun, sample=sample)) for sample in range(method.samples)]
    # The reply must show that it begins as thinking, or it would be read as an answer.
    dialogues = [_after(prompt.opened + prompt.prefill, dialogue) for dialogue in dialogues]
    probe = PROBES.get(method.name)
    return [probe(dialogues[0], prompt, problem)] if probe else dialogues


def words_added(condition: Condition) -> str:
    """The most that a method writes into a reply to ask for the answer. Empty if it does not."""
    lead = lead_of(phrase := condition.wording.answer_phrase)
    return {
        "two-pass": f" {condition.method.trigger}{_conclusion(phrase, 'number')}",
        "edit": f" {BUS} {lead}",
        "trace": f" {lead}",
    }.get(condition.method.name, "")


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


def ask_the_same(first: Condition, second: Condition, chat: bool | None = None) -> bool:
    """Whether two conditions would get the very same replies. By default, from any model."""

    def asked(condition: Condition) -> object:
        ways = (False, True) if chat is None else (chat,)
        requests = [Prompt(condition, each).request("?") for each in ways]
        words = Prompt(condition).prefill, words_added(condition)
        return requests, words, condition.method.model_dump(), condition.variant

    return asked(first) == asked(second)


def _once(request: Request) -> Dialogue:
    return Reply([Segment.of((yield request))])


def two_pass(request: Request, trigger: str, conclude: str) -> Dialogue:
    """Zero-shot, as in Kojima et al. (2022)."""
    begun = continued(request, trigger)
    chain = yield begun
    if chain.stop_reason == "refusal":
        return Reply([Segment(trigger), Segment.of(chain)])
    conclude = past_thinking(begun, chain.text, conclude)
    asked = continued(begun, chain.text + conclude)
    answer = yield replace(asked, max_new_tokens=ANSWER_TOKENS, stop=("\n",))
    return Reply([Segment(trigger), Segment.of(chain), Segment(conclude), Segment.of(answer)])


def _conclusion(phrase: str, kind: str) -> str:
    if phrase != ANSWER_PHRASE:
        return f"\n{lead_of(phrase)}"
    return CONCLUDE_WITH_NUMBER if kind == "number" else CONCLUDE


def _after(given: str, dialogue: Dialogue) -> Dialogue:
    return (yield from dialogue).after(given)
