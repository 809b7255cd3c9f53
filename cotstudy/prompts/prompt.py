"""A condition's prompt: how it is written, where a reply stops, and how a next question begins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from cotstudy.prompts.columns import (
    Columns,
    before_first_column,
    fill_columns,
    without_column_lines,
)
from cotstudy.prompts.earlier_turns import Messages, as_questions_and_replies, split_off_system
from cotstudy.prompts.styles import STYLES
from cotstudy.prompts.template import Template
from cotstudy.records import Request
from cotstudy.settings import ANSWER_PHRASE, Condition, Decoding, Exemplar, Wording
from cotstudy.thinking import closing_tag_for, opened_by

# These are the default limits on tokens. A base model often goes on for ever, and a chat model may
# think at length.
BASE_TOKENS = 160
CHAT_TOKENS = 16_384

# Each pair is an earlier reply without its thinking, and the user's message that followed it.
Turns = Sequence[tuple[str, str]]


class Exchange(NamedTuple):
    """A question and its reply, as the prompt shows them. The last question has no reply yet."""

    template: Template
    question: str
    reply: str = ""


class PromptParts(NamedTuple):
    """All that a prompt shows, in order, before it is written as messages or as plain text."""

    system: str
    exemplars: list[Exchange]
    earlier_turns: Messages  # They are the user's own, so no instruction is added to them.
    exchanges: list[Exchange]  # the question and any follow-ups
    turn_template: Template  # Plain text has no roles, so it needs this for the earlier turns.


@dataclass
class Prompt:
    """Writes the request that asks one problem under a condition."""

    condition: Condition
    chat: bool = False  # The model has a chat template, so requests have messages.
    chat_opening_tag: str = ""  # the tag with which the model's chat template opens its thinking
    # This lowers a limit on tokens that the user did not choose to what the model has room for.
    fit_token_limit: Callable[[Request], Request] = lambda request: request
    column_names: frozenset[str] = frozenset()  # the columns of the problems that it will ask
    # This returns the chat template's opening tag under another value of `thinking`.
    chat_opening_tag_for: Callable[[bool | str | None], str] = lambda _: ""
    # This returns the tag that puts a prefill inside the thinking, for a value of `thinking`.
    prefill_opening_for: Callable[[bool | str | None], str] = lambda _: ""

    def __post_init__(self) -> None:
        """Parse the condition's template once, and note whether it differs from the default."""
        self._wording = self.condition.wording
        self._template = Template.parse(self._wording.template)
        self._has_custom_template = (
            self._wording.template != Wording.model_fields["template"].default
        )

    @cached_property
    def exemplar_turns(self) -> tuple[tuple[str, str], ...]:
        """Each exemplar's question and reply."""
        exemplars = self.condition.exemplars
        return tuple((exemplar.question, self.exemplar_reply(exemplar)) for exemplar in exemplars)

    def with_thinking(self, thinking: bool | str | None) -> "Prompt":
        """Return a copy of this prompt with the model's thinking on, off, or at an effort level.

        A method uses this to override the condition's `thinking` for one call of the model.
        """
        wording = self._wording.model_copy(update={"thinking": thinking})
        condition = replace(self.condition, wording=wording)
        return replace(
            self, condition=condition, chat_opening_tag=self.chat_opening_tag_for(thinking)
        )

    def exemplar_reply(self, exemplar: Exemplar) -> str:
        """Write an exemplar's reply in the condition's style, with its answer phrase."""
        return STYLES[self.condition.style](exemplar, self._wording.answer_phrase)

    @property
    def template_opening_tag(self) -> str:
        """The tag, such as "<think>", with which a template opens the thinking for the model.

        That is the model's chat template, or else the condition's `template`. The model does not
        write the tag again, so we must add it to the reply's text. This is "" if the template
        writes none, or if the condition's prefill already has the tag.
        """
        tag = self.chat_opening_tag if self.chat else opened_by(self._template.before_reply)
        return "" if tag in self._wording.prefill else tag

    @property
    def prefill_opening_tag(self) -> str:
        """The tag that we write before any words of ours that begin a reply, if it is to think."""
        return self.prefill_opening_for(self._wording.thinking) if self.chat else ""

    def request(
        self,
        question: str,
        columns: Columns | None = None,
        follow_ups: Turns = (),
        earlier_turns: Messages = (),
    ) -> Request:
        """Return the request that asks a question, up to where the reply begins.

        `columns` fills the placeholders of the condition's texts. `follow_ups` has each earlier
        reply to this question, with the message that followed it. `earlier_turns` is the
        conversation before the question, as the problem's row has it.
        """
        decoding = self.condition.decoding
        parts = self._parts(question, columns or {}, follow_ups, earlier_turns)
        # If the template opens the thinking, the model has yet to write a tag such as "</think>".
        pending_closing_tag = closing_tag_for(self.template_opening_tag)
        request = Request(
            prompt="" if self.chat else _as_plain_text(parts),
            max_new_tokens=token_limit(decoding, self.chat),
            stop=self.stop,
            messages=self._as_messages(parts) if self.chat else (),
            thinking=self._wording.thinking,
            fields=self._wording.request,  # the user's extra fields for a server
            missing_mark=pending_closing_tag,
        )
        if self.chat and not decoding.max_new_tokens:
            # The user set no limit, so ours may be lowered to fit the model's context.
            request = self.fit_token_limit(replace(request, flexible_limit=True))
        if self.condition.leaves_budget_to_server:  # The server can cap the thinking tokens itself.
            request = replace(request, thinking_budget=self.condition.budget)
        if self.condition.sampled_by == "server":
            return _with_server_sampling(request, decoding)
        return with_temperature(request, decoding, decoding.temperature)

    def with_leading_space(self, words: str) -> str:
        """Put the template's whitespace before the first words of a reply, where they need it.

        A plain-text prompt ends in "A:" without the space after it, since that space belongs to
        the reply's first token.
        """
        if self.chat or not words or words[0].isspace():
            return words
        before_reply = self._template.before_reply
        trailing_whitespace = before_reply.removeprefix(before_reply.rstrip())
        return trailing_whitespace + words

    @property
    def prefill(self) -> str:
        """The words with which the condition begins each reply, before any column is filled."""
        return self.with_leading_space(self._wording.prefill)

    def prefill_for(self, columns: Columns) -> str:
        """Return the words with which the condition begins the reply, with these columns filled."""
        return self.with_leading_space(fill_columns(self._wording.prefill, columns))

    @cached_property
    def stop(self) -> tuple[str, ...]:
        """The stop strings: the user's, and those that a plain-text prompt's template implies.

        A base model has no end-of-turn token, so without these it would go on to invent questions.
        """
        user_stops = self.condition.decoding.stop
        if self.chat:
            return user_stops
        # A template may end each reply with a marker, such as "###".
        end_marker = self._text_before_columns(self._template.after_reply)
        marker_stops = (end_marker,) if end_marker else ()
        has_multiline_reply = any("\n" in reply for _, reply in self.exemplar_turns)
        if self.exemplar_turns and not user_stops and not has_multiline_reply:
            return ("\n", *marker_stops)  # The model will imitate the exemplars' one-line replies.
        question_prefix = self._text_before_columns(self._template.before_question)  # such as "Q:"
        question_stops = (
            (f"\n\n{question_prefix}", f"\n{question_prefix}") if question_prefix else ()
        )
        stops = (*user_stops, *marker_stops, *question_stops)
        return stops or ("\n\n",)  # As a last resort, a blank line ends the reply.

    @property
    def next_question(self) -> tuple[str, ...]:
        """The texts that begin a new question in a custom template, such as ("Problem:",).

        A base model may go on to invent another question, so its reply is cut at these texts. The
        default template needs none, since a reply is always cut at "Q:".
        """
        question_prefix = self._text_before_columns(self._template.before_question)
        return (question_prefix,) if self._has_custom_template and question_prefix else ()

    @property
    def custom_answer_phrase(self) -> str:
        """The condition's answer phrase, unless it is the usual one, which the reader knows."""
        phrase = self._wording.answer_phrase
        return "" if phrase == ANSWER_PHRASE else phrase

    @property
    def exemplar_texts(self) -> tuple[str, ...]:
        """Each exemplar's question and reply as one text, to be stored with the run."""
        return tuple(f"{question}\n{reply}" for question, reply in self.exemplar_turns)

    def _text_before_columns(self, text: str) -> str:
        """Return a piece of the template up to its first `{column}` placeholder, stripped."""
        return before_first_column(text, self.column_names).strip()

    def _parts(
        self, question: str, columns: Columns, follow_ups: Turns, earlier_turns: Messages
    ) -> PromptParts:
        """Gather one problem's prompt: the system text, exemplars, earlier turns and question.

        `earlier_turns` is the conversation before the question, and `follow_ups` is the
        conversation after it. Many chat templates take only one system message, so the condition's
        system text is appended to any in `earlier_turns`.
        """
        conversation_system, conversation = split_off_system(earlier_turns)
        condition_system = fill_columns(self._wording.system, columns)
        return PromptParts(
            system="\n\n".join(filter(None, [conversation_system, condition_system])),
            exemplars=self._exemplar_exchanges(columns),
            earlier_turns=conversation,
            exchanges=self._problem_exchanges(question, columns, follow_ups),
            # Like exemplars, the earlier turns must not repeat the problem's columns.
            turn_template=Template.for_exemplars(self._wording.template, columns),
        )

    def _exemplar_exchanges(self, columns: Columns) -> list[Exchange]:
        """Return a question and reply for each few-shot exemplar.

        `columns` are the cells of the problem's row, which fill placeholders such as `{passage}`.
        An exemplar has no such cells, so the lines with those placeholders are left out for it.
        """
        template = Template.for_exemplars(self._wording.template, columns)
        instruction = without_column_lines(self._wording.instruction, columns)
        return [
            Exchange(template, _with_instruction(question, instruction), reply)
            for question, reply in self.exemplar_turns
        ]

    def _problem_exchanges(
        self, question: str, columns: Columns, follow_ups: Turns
    ) -> list[Exchange]:
        """Pair a question and each follow-up message with its reply. The last has no reply yet.

        `follow_ups` has each earlier reply, with the message that the user sent after it.
        """
        template = self._template.filled(columns)
        instruction = fill_columns(self._wording.instruction, columns)
        exchanges = []
        message = question  # the user's latest message
        for reply, next_message in follow_ups:
            exchanges.append(Exchange(template, _with_instruction(message, instruction), reply))
            message = next_message
        return [*exchanges, Exchange(template, _with_instruction(message, instruction))]

    def _as_messages(self, parts: PromptParts) -> Messages:
        """Write a prompt as chat messages, each a role and its text.

        `parts.exchanges` has the problem's own question and any follow-ups, and the last of them
        has an empty reply.
        """
        messages = [("system", parts.system)] if parts.system else []
        messages += self._exchanges_as_messages(parts.exemplars)
        messages += parts.earlier_turns
        messages += self._exchanges_as_messages(parts.exchanges)
        return tuple(messages[:-1])  # The last reply is the model's to write.

    def _exchanges_as_messages(self, exchanges: list[Exchange]) -> list[tuple[str, str]]:
        """Write each exchange as a user's message and an assistant's."""
        messages = []
        for template, question, reply in exchanges:
            # A chat has its roles in place of the default template's `Q:` and `A:`.
            if self._has_custom_template:
                question = template.up_to_reply(question).rstrip()
            messages += [("user", question), ("assistant", reply + template.after_reply)]
        return messages


def _as_plain_text(parts: PromptParts) -> str:
    """Write a prompt for a base model, with a blank line between one exchange and the next."""
    earlier_exchanges = [
        Exchange(parts.turn_template, question, reply)
        for question, reply in as_questions_and_replies(parts.earlier_turns)
    ]
    all_exchanges = [*parts.exemplars, *earlier_exchanges, *parts.exchanges]
    *answered_exchanges, open_exchange = all_exchanges
    paragraphs = [parts.system]
    for template, question, reply in answered_exchanges:
        paragraphs.append(template.up_to_reply(question) + reply + template.after_reply)
    # A space at the end would belong to the reply's first token, so the model must write it.
    paragraphs.append(open_exchange.template.up_to_reply(open_exchange.question).rstrip())
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph)


def with_temperature(request: Request, decoding: Decoding, temperature: float) -> Request:
    """Return the request with a temperature, and the condition's `top_k`, `top_p` and `seed`.

    At temperature 0 those three cannot affect the text. They are then set to their defaults, so
    that equal greedy requests share one entry in the cache.
    """
    sampling = decoding if temperature else Decoding.model_construct()  # all fields at default
    return replace(
        request,
        temperature=float(temperature),
        top_k=sampling.top_k,
        top_p=sampling.top_p,
        seed=sampling.seed,
        server_sampling=False,
    )


def _with_server_sampling(request: Request, decoding: Decoding) -> Request:
    """Leave the sampling to the server, except for the condition's seed, `top_k` and `top_p`."""
    return replace(
        request,
        server_sampling=True,
        top_k=decoding.top_k,
        top_p=decoding.top_p,
        seed=decoding.seed,
    )


def token_limit(decoding: Decoding, chat: bool) -> int:
    """Return the condition's limit on new tokens, or the default for a chat or a base model."""
    return decoding.max_new_tokens or (CHAT_TOKENS if chat else BASE_TOKENS)


def _with_instruction(question: str, instruction: str) -> str:
    return "\n".join(filter(None, [question, instruction]))


def answer_lead(answer_phrase: str) -> str:
    """Return the words of an answer phrase that come before the answer, such as "The answer is".

    The space after them is left out, since it belongs to the answer's first token.
    """
    lead, _, _ = answer_phrase.partition("{answer}")
    return lead.rstrip()


def request_as_text(request: Request) -> str:
    """Write a request for a person to read, with each chat message under its role."""
    if not request.messages:
        return request.prompt
    messages = "".join(f"[{role}]\n{text}\n\n" for role, text in request.messages)
    return f"{messages}[assistant]\n{request.prompt}"
