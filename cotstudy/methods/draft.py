"""The `Draft` that a method is given, and the `Pass` that it yields to call the model.

A draft hides chat templates, prefills and thinking tags from the method. docs/extending.md shows
users its methods.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_jsonable_python

from cotstudy.errors import StudyError
from cotstudy.kinds import KINDS, has_long_answer
from cotstudy.prompts.prompt import Prompt, Turns, answer_lead, with_temperature
from cotstudy.reader import Chain, Context
from cotstudy.records import Answer, Mark, Problem, Reply, Request, Segment
from cotstudy.settings import ThinkingSwitch
from cotstudy.thinking import (
    ThinkingBlock,
    closing_tag_start,
    find_thinking,
    inside_thinking,
    spaced_closing_tag,
    true_thought_end,
)

ANSWER_TOKENS = 16  # for a pass that asks only for the answer
THINKING_SWITCH = TypeAdapter[bool | str | None](ThinkingSwitch)


@dataclass(frozen=True)
class Pass:
    """One call of the model that a method asks for."""

    draft: "Draft"  # the reply so far, which the model goes on from
    request: Request
    is_measurement: bool = False  # It is charged only for what ends up in the finished reply.
    has_method_limit: bool = False  # The method chose the token limit, so that is no cut-off.


@dataclass(frozen=True)
class Draft:
    """A reply so far. It never changes, so a method may go on from one in several ways."""

    prompt: Prompt
    problem: Problem
    request: Request  # the request without any of this reply's text
    turns: Turns  # each earlier reply's final part, and the message that followed it
    segments: tuple[Segment, ...] = ()
    marks: tuple[Mark, ...] = ()
    thinking_override: bool | str | None = None  # the value of `thinking` that a pass has set
    earlier_replies: tuple[str, ...] = ()  # the whole texts of the replies that this follows up

    @staticmethod
    def begin(prompt: Prompt, problem: Problem, sample: int = 0, turns: Turns = ()) -> "Draft":
        """Return the draft of a reply in which the model has written nothing yet."""
        request = prompt.request(problem.question, problem.columns, turns, problem.messages)
        request = replace(request, sample=sample)
        # Some chat templates end the prompt with "<think>". The reply's text must begin with that
        # tag too, or the model's thinking would later be mistaken for its final answer.
        beginning = prompt.template_opening_tag + prompt.prefill_for(problem.columns)
        return Draft(prompt, problem, request, turns).add(beginning)

    # What a method can read.

    @cached_property
    def text(self) -> str:
        """The whole reply so far, with any prefill and any words that the method added."""
        return "".join(segment.text for segment in self.segments)

    @property
    def last(self) -> Segment:
        """The latest segment, which after a pass is what the model has just written."""
        return self.segments[-1]

    @cached_property
    def chain(self) -> Chain:
        """The text so far, parsed into its sentences, equations, repetition loops and answer."""
        context = Context(
            self.problem.question,
            gold=self.problem.gold,
            also=self.problem.also,  # further answers that count as right
            next_question=self.prompt.next_question,  # markers such as "Q:", which end a reply
            kind=KINDS[self.problem.kind],
            choices=self.problem.choices,
            labels=self.problem.labels,
            answer_phrase=self.prompt.custom_answer_phrase,
        )
        reply = self._reply
        return Chain(
            self.text, context, reply.prefill_length, recorded_thinking=reply.recorded_thinking
        )

    @property
    def answer(self) -> Answer | None:
        """The answer that is read from the text so far, or None if it gives none."""
        return self.chain.answer

    def agrees_with(self, other: "Draft") -> bool:
        """Tell whether both drafts have an answer, and their problem's kind calls these equal."""
        if self.answer is None or other.answer is None:
            return False
        return bool(KINDS[self.problem.kind].same(self.answer, other.answer))

    @property
    def phrase(self) -> str:
        """The condition's answer phrase, such as "The answer is {answer}."."""
        return self.prompt.condition.wording.answer_phrase

    @property
    def thinking(self) -> str:
        """The thinking so far, with its tags."""
        block = self.thinking_block
        return self.text[: block.end] if block else ""

    @property
    def thinking_block(self) -> ThinkingBlock | None:
        return self._reply.thinking_block

    @property
    def is_thinking(self) -> bool:
        """Whether the thinking is open, so that the model's next words would be part of it."""
        return bool(self.missing_closing_tag)

    @property
    def missing_closing_tag(self) -> str:
        """The tag that would close the open thinking, such as "</think>", or "" if none is open."""
        return self._next_request().missing_mark

    @property
    def sentence_ends(self) -> list[int]:
        """The character offset at which each sentence of the reply's reasoning ends.

        The reasoning ends where the reply states its answer, or begins to repeat itself in a loop.
        A loop starts after the first copy of the repeated text, so that copy counts as reasoning.
        """
        chain = self.chain
        reasoning_end = len(self.text)
        if chain.statement_start is not None:
            reasoning_end = min(reasoning_end, chain.statement_start)
        for loop in chain.loops:
            reasoning_end = min(reasoning_end, loop.start)
        return [end for _, end in chain.sentences if end <= reasoning_end]

    # What a method can make of it without the model.

    def add(self, *pieces: str | Segment) -> "Draft":
        """Return the draft with pieces appended. A string is text that the model did not write.

        If thinking is switched on, a string at the very start of the reply goes inside the
        thinking: "First," becomes "<think>First,".
        """
        segments = list(self.segments)
        for piece in pieces:
            if isinstance(piece, Segment):
                segment = piece
            else:
                text = str(piece)
                if text and not segments:
                    text = inside_thinking(text, opening=self.prompt.prefill_opening_tag)
                segment = Segment(text)
            # A segment without text is still kept if it records tokens or a stop reason.
            if segment != Segment(""):
                segments.append(segment)
        return replace(self, segments=tuple(segments))

    def cut(self, end: int) -> "Draft":
        """Return the draft cut after `end` characters, with the tokens and times of that part.

        Spans that were highlighted by `marked` are dropped if they end after the cut. A tag such as
        "<think>" that the template wrote is always kept, since the prompt still has it.
        """
        requested_length = len(self.text[:end])  # As in a slice, `end` may be negative or too big.
        new_length = max(requested_length, len(self.prompt.template_opening_tag))
        segments = []
        characters_left = new_length
        for segment in self.segments:
            if characters_left >= len(segment.text):
                segments.append(segment)
            elif characters_left > 0:
                segments.append(_shortened(segment, characters_left))
            characters_left -= len(segment.text)
        marks = tuple(mark for mark in self.marks if mark.end <= new_length)
        return replace(self, segments=tuple(segments), marks=marks)

    def close_thinking(self) -> "Draft":
        """End any open thinking with the model's own tag, so that its reply comes next."""
        return self.add(self.with_closing_tag_if_open(""))

    def with_closing_tag_if_open(self, words: str) -> str:
        """Return `words` with a tag such as "</think>" before them, if the thinking is still open.

        Adding the result to this draft thus puts the words after the thinking, and not inside it.
        """
        # With thinking switched on, an empty draft gets "<think>" as soon as any text is added. So
        # add that opening tag first, to learn which tag would close it.
        draft = self if self.segments else self.add(self.prompt.prefill_opening_tag)
        closing_tag = draft.missing_closing_tag
        return spaced_closing_tag(closing_tag) + words.lstrip() if closing_tag else words

    def follow_up(self, message: str) -> "Draft":
        """Begin a new reply, to a further message from the user that follows this reply."""
        # The thinking is left out, as chat templates do in earlier turns.
        final_part = self._reply.final_part.strip()
        turns = (*self.turns, (final_part, str(message)))
        return replace(
            Draft.begin(self.prompt, self.problem, self.request.sample, turns),
            thinking_override=self.thinking_override,
            earlier_replies=(*self.earlier_replies, self.text),
        )

    def marked(self, start: int, end: int, note: str = "", effect: float | None = None) -> "Draft":
        """Return the draft with a span of its text marked, so that readers see it highlighted.

        The explorer, which is the page for browsing replies, shows `note` after the span. It shades
        the span by `effect`, from -1 to 1: how much the span changes the right answer's
        probability.
        """
        if not 0 <= start <= end <= len(self.text):
            raise StudyError(
                f"a mark must lie in the reply, which has {len(self.text)} characters."
            )
        if effect is not None and not -1 <= effect <= 1:
            raise StudyError(f"a mark's effect must be from -1 to 1, and is {effect}.")
        mark = Mark(int(start), int(end), str(note), None if effect is None else float(effect))
        return replace(self, marks=(*self.marks, mark))

    def finished(self, **findings: Any) -> Reply:
        """Return the finished reply, with the method's findings to be stored beside its text."""
        return Reply(
            segments=list(self.segments),
            findings={name: _as_json(name, value) for name, value in findings.items()},
            marks=list(self.marks),
            earlier_turns=list(self.earlier_replies),
            thinking=self.thinking_override,
        )

    # What a method can yield.

    def continued(
        self,
        *,
        tokens: int | None = None,
        stop: str | Sequence[str] | None = None,
        pause: str | None = None,
        sample: int | None = None,
        temperature: float | None = None,
        thinking: bool | str | None = None,
        measurement: bool = False,
        cuts_off: bool = False,
    ) -> Pass:
        """Return a call of the model that continues this draft. Yielding it gives the longer draft.

        `tokens` limits the new tokens. A limit other than the condition's is taken to be
        deliberate, so reaching it is not reported as a cut-off. Set `cuts_off` to report it anyway.

        `stop` replaces the prompt's stop strings. `pause` is a further stop string, after which the
        method means to continue. Another `sample` number gives another random draw. Set
        `measurement` for a call that only studies the model: any of its text that the method
        discards is then left out of the reply's cost.
        """
        draft = self if thinking is None else self._with_thinking(thinking)
        request = draft._next_request()
        has_method_limit = False
        if tokens is not None:
            differs_from_condition = int(tokens) != request.max_new_tokens
            has_method_limit = differs_from_condition and not cuts_off
            request = replace(request, max_new_tokens=int(tokens))
        if stop is not None:
            request = _with_stops(request, [stop] if isinstance(stop, str) else stop)
        if pause is not None:
            request = replace(request, pause=pause)
        if sample is not None:
            request = replace(request, sample=sample)
        if temperature is not None:
            request = with_temperature(request, draft.prompt.condition.decoding, temperature)
        return Pass(draft, request, is_measurement=measurement, has_method_limit=has_method_limit)

    def think(self, tokens: int | None = None, **options: Any) -> Pass:
        """Return a call of the model that lets it think, and pauses before the thinking closes.

        This does not itself switch thinking on. `tokens` limits the new tokens, and `options` are
        those of `continued`.
        """
        has_closed_thinking = bool(self.thinking) and not self.is_thinking
        if has_closed_thinking:
            raise StudyError("think() cannot go on with thinking that is closed. Cut it first.")
        next_pass = self.continued(tokens=tokens, **options)
        return replace(next_pass, request=replace(next_pass.request, pauses_after_thinking=True))

    def answered(self, words: str = "", *, measurement: bool = False) -> Pass:
        """Return a call of the model that has it state its answer now, usually in one line.

        Any open thinking is closed first. The line begins with `words`, or else with a phrase such
        as "The answer is". With `measurement`, the call adds nothing to the reply's cost if the
        method discards its text.
        """
        draft = self.add(self.with_closing_tag_if_open(words or f"\n{answer_lead(self.phrase)}"))
        if has_long_answer(self.problem):  # JSON, for example, does not fit in a line.
            return draft.continued(measurement=measurement)
        next_pass = draft.continued(tokens=ANSWER_TOKENS, stop="\n", measurement=measurement)
        # The short limit is deliberate, so reaching it must not be reported as a cut-off reply.
        return replace(next_pass, has_method_limit=True)

    def scored(self, text: str, *, measurement: bool = False) -> Pass:
        """Return a call of the model that gives the `probability` of its going on with `text`."""
        request = self.request.scoring(self._text_after_prompt, str(text))
        return Pass(self, request, measurement)

    def scored_answer(self, answer: Answer, *, measurement: bool = False) -> Pass:
        """Return a call of the model that scores how likely it is to give `answer` at this point.

        Any open thinking is closed, and the start of the condition's answer phrase is appended,
        such as "The answer is". The call gives the `probability` of the rest, such as " 6.". With
        `measurement`, the call is left out of the reply's cost.
        """
        phrase_start = answer_lead(self.phrase)  # such as "The answer is"
        answer_text = KINDS[self.problem.kind].show(answer)
        phrase_end = self.phrase.removeprefix(phrase_start)  # such as " {answer}."
        ending = phrase_end.replace("{answer}", answer_text)
        before_answer = self.add(self.with_closing_tag_if_open(f" {phrase_start}"))
        return before_answer.scored(ending, measurement=measurement)

    @property
    def _reply(self) -> Reply:
        return Reply(list(self.segments))

    @property
    def _text_after_prompt(self) -> str:
        """The text without any opening tag that a template wrote, which the prompt has already."""
        return self.text.removeprefix(self.prompt.template_opening_tag)

    def _next_request(self) -> Request:
        """Return the request that has the model continue this draft's text.

        The engine must know whether the model resumes inside its thinking. So the request's field
        `missing_mark` holds the tag that would close the open thinking, such as "</think>". It is
        "" if no thinking is open.
        """
        text = self._text_after_prompt
        prefill = self.prompt.prefill_for(self.problem.columns)
        # Use the engine's record of where the thinking is, if it made one. Otherwise search for
        # tags, first in the text after the prefill (the words with which the condition begins every
        # reply). A prefill may hold closed thinking, after which the model opens new thinking.
        block = (
            self._reply.recorded_thinking
            or find_thinking(text.removeprefix(prefill))
            or find_thinking(text)
        )
        closing_tag = block.missing_closing_tag if block else self.request.missing_mark
        return replace(
            self.request,
            prompt=self.request.prompt + text,
            missing_mark=closing_tag,
            thought_end=self._thought_end,  # set only if the thinking quotes its own closing tag
        )

    @property
    def _thought_end(self) -> int | None:
        """The character offset at which the thinking really ends, if it quotes a closing tag.

        A model may mention "</think>" while it thinks. When a chat sends that text back as a
        prefill, the mention must not be taken for the end. This is None in the usual case, where
        the first closing tag is the real one.
        """
        if not self.prompt.chat:
            return None
        offset = true_thought_end(self.text, self._reply.recorded_thinking)
        # The prefill lacks an opening tag that the chat template writes, so subtract its length.
        return None if offset is None else offset - len(self.prompt.template_opening_tag)

    def _with_thinking(self, thinking: bool | str) -> "Draft":
        """Return this draft with the model's thinking switched on, off or to another effort.

        The chat template's text depends on that setting, so a new draft is begun. Any words that
        the method had added to this draft are carried over.
        """
        if not self.prompt.chat:
            raise StudyError("a pass can set 'thinking' only for a model with a chat template.")
        if any(segment.generated for segment in self.segments):
            raise StudyError("a pass can set 'thinking' only before the model has begun its reply.")
        try:
            switch = THINKING_SWITCH.validate_python(thinking)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise StudyError(f"the thinking of a pass: {reason}") from None
        prompt = self.prompt.with_thinking(switch)
        draft = Draft.begin(prompt, self.problem, self.request.sample, self.turns)
        # The method's words follow the text with which this draft began. If it began empty, they
        # follow only the opening tag, such as "<think>", that `add` put before them.
        old_prefix = Draft.begin(self.prompt, self.problem).text or self.prompt.prefill_opening_tag
        added_words = self.text.removeprefix(old_prefix)
        draft = draft.add(added_words)
        return replace(draft, thinking_override=switch, earlier_replies=self.earlier_replies)


# This is a method's return type: it yields passes, is sent their results, and returns the reply.
Passes = Generator[Pass | list[Pass], Any, Draft | Reply]


def _with_stops(request: Request, stops: Sequence[str]) -> Request:
    """Return the request with these stop strings.

    An engine looks for stop strings only after the thinking, so a closing tag such as "</think>"
    would never match. Such a tag is left out, and the request's flag `pauses_after_thinking` is set
    instead.
    """
    ordinary_stops = tuple(stop for stop in stops if closing_tag_start(stop) is None)
    has_closing_tag = len(ordinary_stops) < len(stops)
    return replace(request, stop=ordinary_stops, pauses_after_thinking=has_closing_tag)


def _as_json(name: str, finding: Any) -> Any:
    """Convert a method's finding to plain JSON values. Infinities and NaN become None."""
    try:
        return to_jsonable_python(finding, inf_nan_mode="null", fallback=_from_array)
    except (PydanticSerializationError, AttributeError):
        raise StudyError(
            f"the finding '{name}' cannot be stored. Use numbers, texts, lists and dicts."
        ) from None


def _from_array(value: Any) -> Any:
    """Convert a NumPy or torch value to lists and numbers. Others raise `AttributeError`."""
    return value.tolist()


def without_text(segment: Segment) -> Segment:
    """Keep a segment's tokens and times, for text that is paid for and no part of the reply."""
    token_ends = [0] * len(segment.token_ends or ())
    return replace(segment, text="", token_ends=token_ends, thinking_block=None)


def _shortened(segment: Segment, length: int) -> Segment:
    """Cut a segment after `length` characters, with the tokens and times that fit in those.

    A server's counts were of the whole segment, so they are dropped.
    """
    if not segment.generated:
        return Segment(segment.text[:length])
    token_ends = [end for end in segment.token_ends or () if end <= length]
    return replace(
        segment,
        text=segment.text[:length],
        token_ends=token_ends,
        token_seconds=(segment.token_seconds or [])[: len(token_ends)],
        tokens=None,
        billed_tokens=None,
        stop_reason="method_limit",  # The method ended it, so it does not count as cut off.
    )
