"""A condition's prompt: how it is written, where a reply stops, and how a next question begins."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cotstudy.chains.thinking import MARKS, find_thinking, opened_by
from cotstudy.prompts.columns import Columns, filled, without_columns
from cotstudy.prompts.styles import STYLES
from cotstudy.records import Request
from cotstudy.settings import ANSWER_PHRASE, Condition, Decoding, Exemplar, Wording

# The default limits. A base model often goes on for ever, and a chat model may think at length.
BASE_TOKENS, CHAT_TOKENS = 160, 16_384

Turns = Sequence[tuple[str, str]]


@dataclass
class Prompt:
    condition: Condition
    chat: bool = False
    chat_opens: str = ""  # the mark with which the model's chat template opens its thinking
    fitted: Callable[[Request], Request] = lambda request: request  # lowers a flexible limit

    def __post_init__(self) -> None:
        # A template is `_before`, the question, `_between`, the reply and `_after`.
        template = self.condition.wording.template
        self._before, self._between, self._after = re.split("{question}|{reply}", template)
        self._has_own_template = template != Wording.model_fields["template"].default

    @cached_property
    def turns(self) -> tuple[tuple[str, str], ...]:
        """Each exemplar's question and reply."""
        return tuple((each.question, self.styled(each)) for each in self.condition.exemplars)

    def styled(self, exemplar: Exemplar) -> str:
        return STYLES[self.condition.style](exemplar, self.condition.wording.answer_phrase)

    @property
    def opened(self) -> str:
        """The mark of thinking that a template opens, and that the reply therefore lacks."""
        mark = self.chat_opens if self.chat else opened_by(self._between)
        return "" if mark in self.prefill else mark

    def request(self, question: str, columns: Columns | None = None, more: Turns = ()) -> Request:
        """Up to where the reply begins. `more` has replies to it, each with a further message."""
        decoding, instruction = self.condition.decoding, self.condition.wording.instruction
        general, own = (each(instruction, columns or {}) for each in (without_columns, filled))
        turns = [(_joined(asked, general), reply) for asked, reply in self.turns]
        for reply, message in more:
            thinking = find_thinking(reply)  # which chat templates leave out of earlier turns
            turns.append((_joined(question, own), reply[thinking.end if thinking else 0 :].strip()))
            question = message
        last = _joined(question, own)
        request = Request(
            "" if self.chat else self._text(turns, last),
            token_limit(decoding, self.chat),
            self.stop,
            messages=self._messages(turns, last) if self.chat else (),
            thinking=self.condition.wording.thinking,
            fields=self.condition.wording.request,
            missing_mark=MARKS.get(self.opened, ""),
        )
        if self.chat and not decoding.max_new_tokens:
            request = self.fitted(replace(request, flexible_limit=True))
        sampling = decoding.model_dump(include={"temperature", "top_k", "top_p", "seed"})
        # In greedy decoding these change nothing, so they must not change the key.
        return replace(request, **sampling) if decoding.temperature else request

    def opening(self, words: str) -> str:
        """The first words of a reply, with the space that the exemplars' replies have."""
        gap = "" if self.chat else self._between[len(self._between.rstrip()) :]
        return words if words[:1].isspace() or not words else gap + words

    @property
    def prefill(self) -> str:
        return self.opening(self.condition.wording.prefill)

    @cached_property
    def stop(self) -> tuple[str, ...]:
        """A reply ends as the exemplars' do: with its line if they are one line each."""
        chosen = self.condition.decoding.stop
        if self.chat:
            return chosen  # besides the template's end-of-turn token
        ending = (self._after.strip(),) if self._after.strip() else ()
        if self.turns and not chosen and not any("\n" in reply for _, reply in self.turns):
            return ("\n", *ending)
        marker = self._before.strip()
        following = (f"\n\n{marker}", f"\n{marker}") if marker else ()
        return (*chosen, *ending, *following) or ("\n\n",)

    @property
    def next_question(self) -> tuple[str, ...]:
        """What the reader takes for the start of a question that the model made up."""
        return (self._before.strip(),) if self._has_own_template and self._before.strip() else ()

    @property
    def own_answer_phrase(self) -> str:
        """For the reader, which knows the usual one."""
        phrase = self.condition.wording.answer_phrase
        return "" if phrase == ANSWER_PHRASE else phrase

    @property
    def exemplar_texts(self) -> tuple[str, ...]:
        return tuple(f"{question}\n{reply}" for question, reply in self.turns)

    def _text(self, turns: Turns, question: str) -> str:
        shown = [self._asked(asked) + reply + self._after for asked, reply in turns]
        parts = [self.condition.wording.system, *shown, self._asked(question).rstrip()]
        return "\n\n".join(filter(None, parts))

    def _messages(self, turns: Turns, question: str) -> tuple[tuple[str, str], ...]:
        messages = [("system", system)] if (system := self.condition.wording.system) else []
        for asked, reply in turns:
            messages += [("user", self._user_text(asked)), ("assistant", reply + self._after)]
        return (*messages, ("user", self._user_text(question)))

    def _user_text(self, question: str) -> str:
        """A chat has its roles in place of the default template's `Q:` and `A:`."""
        return self._asked(question).rstrip() if self._has_own_template else question

    def _asked(self, question: str) -> str:
        return self._before + question + self._between


def token_limit(decoding: Decoding, chat: bool) -> int:
    return decoding.max_new_tokens or (CHAT_TOKENS if chat else BASE_TOKENS)


def _joined(question: str, instruction: str) -> str:
    return "\n".join(filter(None, [question, instruction]))


def lead_of(answer_phrase: str) -> str:
    """The words that ask for the answer. A space after them belongs to the answer's token."""
    return answer_phrase.partition("{answer}")[0].rstrip()


def as_text(request: Request) -> str:
    """A request for a person to read."""
    turns = [f"[{role}]\n{text}\n\n" for role, text in request.messages]
    return "".join([*turns, "[assistant]\n", request.prompt]) if turns else request.prompt
