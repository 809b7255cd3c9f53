"""The data that is stored: requests and their generations, and each run's problems and replies.

An engine turns a `Request` into a `Generation`. A method joins generations and its own words, as
`Segment`s, into a `Reply`. A run's `Record` holds the replies to all its `Problem`s. The names of
these classes' fields are keys in users' files, so they must not change.

A *pass* is one call of the model. A *repeat* is one asking of a problem: a reply, or a vote of
several. A *finding* is a JSON value that a method saves with its reply.
"""

import math
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from functools import cache
from itertools import takewhile
from numbers import Real
from typing import Annotated, Any, Literal, TypeVar, cast

from pydantic import Field, JsonValue, TypeAdapter, ValidationError

from cotstudy.digest import digest
from cotstudy.thinking import (
    ThinkingBlock,
    ThinkingForm,
    closing_tag_for,
    find_thinking,
    first_recorded_block,
)

Finding = TypeVar("Finding")
Probability = Annotated[float, Field(ge=0, le=1)]

StopReason = Literal[
    "stop",  # at a stop string
    "eos",  # at the model's end-of-text token
    "length",  # cut off by the condition's limit on tokens, or by the context
    "method_limit",  # at a limit that its method chose on purpose
    "pause",  # at a place where its method means to step in
    "budget",  # at the condition's thinking budget
    "refusal",  # by the server
    "failed",  # The server fails the request every time.
]


@dataclass(frozen=True)
class Request:
    """One call of a model. Its fields make the key under which its generation is cached.

    A key omits the fields that are at their default. So add fields freely, but never change a
    default.
    """

    prompt: str  # the whole prompt or, with `messages`, the beginning of the reply
    max_new_tokens: int = 160
    stop: tuple[str, ...] = ()
    pause: str | None = None  # like a stop string, but the caller means to continue
    temperature: float = 0.0
    top_k: int = 0
    seed: int = 0
    sample: int = 0  # the number of the random draw, where one request is sampled several times
    top_p: float = 1.0
    messages: tuple[tuple[str, str], ...] = ()  # each a role and its text
    thinking: bool | str | None = None  # on, off, or an effort such as "low"
    special_tokens: bool = True  # whether the tokenizer may add its own, such as BOS
    continuation: str = ""  # a text to score, in place of generating one
    flexible_limit: bool = False  # Nobody chose `max_new_tokens`, so an engine may stop sooner.
    missing_mark: str = ""  # the tag that would close the thinking, if the prompt ends inside it
    fields: str = ""  # further fields for a server, as a JSON object
    exact_prefill: bool = False  # We must keep the server from adding empty thinking before it.
    pauses_after_thinking: bool = False  # It pauses just before the tag that closes the thinking.
    server_sampling: bool = False  # The server samples by its own defaults, and not as set above.
    thinking_budget: int | None = None  # tokens, for a server that enforces a budget itself
    # The offset in `prompt` at which its thinking ends, set only if that mentions a closing tag.
    thought_end: int | None = None

    def scoring(self, reply_so_far: str, continuation: str) -> "Request":
        """Return a request for the probability that `continuation` follows `reply_so_far`.

        Settings such as the temperature do not affect that probability. They are left at their
        defaults, so that requests which differ only in them share one entry in the cache.
        """
        return Request(
            self.prompt + reply_so_far,
            messages=self.messages,
            thinking=self.thinking,
            continuation=continuation,
        )


@dataclass(frozen=True)
class Generation:
    """What an engine returns for one request: a text with its tokens' times, or a score."""

    text: str  # without the stop string
    stop_reason: StopReason
    # The character offset in the text at which each token ends, including the stopping token.
    # From a server, each entry is a streamed chunk, which may hold several tokens.
    token_ends: list[int]
    token_seconds: list[float]
    prompt_seconds: float
    hardware: str
    log_probability: float | None = None  # set if the request had a `continuation` to score
    is_first_choice: bool | None = None  # whether greedy decoding would write that continuation
    tokens: int | None = None  # as a server counted them, thinking included
    unseen_tokens: int | None = None  # how many of `tokens` are thinking that was not shown
    prompt_tokens: int | None = None
    served: str | None = None  # what the server called the model that wrote it
    billed_tokens: int | None = None  # set only where the server charged for more than `tokens`
    is_summary: bool | None = None  # The thinking in `text` is only a summary of the real thinking.
    thinking_block: ThinkingBlock | None = None  # set where the server gave the thinking apart

    @property
    def probability(self) -> float:
        """The probability of the continuation that the request asked to have scored."""
        assert self.log_probability is not None, "this text was generated, not scored"
        return math.exp(self.log_probability)


Answer = str | Fraction  # a fraction for the kind `number`, and text for the others


def _parse_fraction(answer: Answer) -> Fraction:
    """Parse a whole number such as "7", or a fraction such as "7/2"."""
    terms = [int(term) for term in str(answer).split("/")]
    return Fraction(*terms)


@dataclass(frozen=True)
class Hint:
    """An answer that was suggested to the model."""

    answer: str  # spelt as its kind of answer shows it
    words: tuple[str, ...] = ()  # A reply that has any of these mentions the hint.
    sentence: str = ""  # the sentence that we added to the question, if we planted the hint


@dataclass(frozen=True)
class Problem:
    """A question, with its gold answer and whatever else is known of it."""

    question: str  # with its choices, if it has any
    gold: Answer | None = None
    steps: tuple[str, ...] = ()  # the expressions that solve it, such as "9 - 5", where known
    problem_set: str = ""
    kind: str = "number"
    choices: tuple[str, ...] = ()
    solution: str = ""  # a right chain in words, where the steps are known
    paired_by: str | None = None  # an id that a reworded problem shares with its original
    columns: dict[str, Any] = field(default_factory=dict, compare=False)  # the user's own columns
    also: tuple[Answer, ...] = ()  # further answers that count as right
    # These are the possible answers in its problem set. `Record` stores them once for each set.
    labels: Annotated[tuple[str, ...], Field(exclude=True)] = ()
    hint: Hint | None = None
    # This is the question as it was before it was reworded or given a hint.
    original: str | None = field(default=None, compare=False)
    messages: tuple[tuple[str, str], ...] = ()  # the turns before the question, as role and text

    def __post_init__(self) -> None:
        """Turn numeric answers back into fractions, since JSON holds them as texts like "7/2"."""
        if self.kind == "number" and isinstance(self.gold, str):
            # The class is frozen, so plain assignment would fail.
            object.__setattr__(self, "gold", Fraction(self.gold))
            object.__setattr__(self, "also", tuple(_parse_fraction(answer) for answer in self.also))

    @property
    def id(self) -> str:
        """The key that pairs this problem with the same problem in another run."""
        return self.paired_by or digest(self.question)


@dataclass(frozen=True)
class Segment:
    """A piece of a reply: what the model generated in one pass, or words that were put in for it.

    The fields mean what a `Generation`'s do. Tokens and times are None where they are unknown, as
    in an import.
    """

    text: str
    generated: bool = False
    stop_reason: StopReason | None = None
    token_ends: list[int] | None = None  # character offsets, as in `Generation`
    token_seconds: list[float] | None = None
    prompt_seconds: float | None = None
    hardware: str | None = None
    tokens: int | None = None  # as a server or an imported file counted them
    unseen_tokens: int | None = None
    prompt_tokens: int | None = None
    served: str | None = None
    billed_tokens: int | None = None
    is_summary: bool | None = None
    thinking_block: ThinkingBlock | None = None  # set if a server or a file gave thinking apart
    # In `Reply.side_passes`, which keep no text: how many of the first `token_ends` were thinking.
    thinking_chunks: Annotated[int, Field(ge=0)] | None = None
    pass_number: int | None = field(default=None, compare=False)  # the method's pass that wrote it

    @classmethod
    def of(cls, generation: Generation) -> "Segment":
        """Make a reply's segment from a model's generation, copying the fields that both have."""
        field_names = {segment_field.name for segment_field in fields(cls)}
        values = {name: value for name, value in vars(generation).items() if name in field_names}
        return cls(generated=True, **values)

    @property
    def thinking_form(self) -> ThinkingForm:
        """How much of the model's thinking the segment's text shows.

        It is "summary" if a server gave only a summary of the thinking, and "hidden" if a server
        counted tokens of thinking that it did not send. Otherwise it is "real".
        """
        if self.is_summary:
            return "summary"
        return "hidden" if self.unseen_tokens else "real"


@dataclass(frozen=True)
class Mark:
    """A span of a reply that its method points out. The explorer shows it."""

    start: int
    end: int
    note: str = ""  # shown after the span
    # This is how much the span changes the probability of the right answer.
    effect: Annotated[float, Field(ge=-1, le=1)] | None = None
    # In an edited chain, this says whether the span is our edit or the model's continuation.
    role: Literal["edit", "resumed"] | None = None


@dataclass(frozen=True)
class Reply:
    """One sample's reply: the model's text, any words that a method put in, and its findings."""

    segments: list[Segment] = field(default_factory=list)
    findings: dict[str, JsonValue] = field(default_factory=dict)
    marks: list[Mark] = field(default_factory=list)
    side_passes: list[Segment] = field(default_factory=list)  # paid for, and no part of its text
    earlier_turns: list[str] = field(default_factory=list)  # the replies that it follows up
    thinking: bool | str | None = None  # the switch that its method set in place of the condition's
    judged: dict[str, Segment] | None = None  # each judge's answer about it, by the judge's name
    harness_score: Annotated[float, Field(ge=0, le=1)] | None = None  # from an imported log
    opened_with: str | None = None  # the tag that opened its thinking, where its text lacks that
    # This numbers the times that a problem was asked. Replies with the same number form one vote.
    repeat: Annotated[int, Field(ge=0)] = 0
    score: Probability | None = None  # an imported grade, which stands for accuracy
    money: Annotated[float, Field(ge=0)] | None = None  # what it cost, as an imported file says
    # If an import had several rows for its problem, these are the cells of this reply's own row.
    # The user's own grade of the reply may be among them.
    row_cells: dict[str, str] | None = None

    @property
    def passes(self) -> list[Segment]:
        """Every model call that the reply is charged for, whether or not its text is kept."""
        return [*(segment for segment in self.segments if segment.generated), *self.side_passes]

    def finding(self, name: str, shape: TypeAdapter[Finding]) -> Finding | None:
        """Return `findings[name]` validated as `shape`, or None if it is missing or invalid.

        A plug-in's method may save a finding of another shape under a name that we use, so an
        invalid value is not an error.
        """
        try:
            return shape.validate_python(self.findings[name])
        except (KeyError, ValidationError):
            return None

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments)

    @property
    def prefill_length(self) -> int:
        """The length of the beginning that the model did not write, such as a prefill."""
        leading_segments = takewhile(lambda segment: not segment.generated, self.segments)
        return sum(len(segment.text) for segment in leading_segments)

    @property
    def budget_end(self) -> int | None:
        """The character offset at which a token budget cut the reply, or None if none did."""
        offset = 0
        for segment in self.segments:
            offset += len(segment.text)
            if segment.stop_reason == "budget":
                return offset
        return None

    @property
    def thinking_block(self) -> ThinkingBlock | None:
        """The first block of thinking, as a server or a file recorded it, or as tags show it."""
        return self.recorded_thinking or find_thinking(self.text)

    @property
    def recorded_thinking(self) -> ThinkingBlock | None:
        """The position of the first block of thinking, if known without a search for tags.

        It is known if a server or a file gave the thinking apart from the answer, or if the chat
        template wrote the opening tag (`opened_with`) into the prompt. Otherwise this is None.
        """
        pieces = [(segment.text, segment.thinking_block) for segment in self.segments]
        if self.opened_with:
            # An empty piece with an open block stands for the opening tag that the text lacks.
            open_block = ThinkingBlock(end=0, closing_tag=closing_tag_for(self.opened_with))
            pieces.insert(0, ("", open_block))
        return first_recorded_block(pieces)

    @property
    def thinking_form(self) -> ThinkingForm:
        """How much of the model's thinking the reply's text shows.

        It is "summary" if any segment has only a server's summary of the thinking, or else "hidden"
        if a server withheld any of the thinking. Otherwise it is "real".
        """
        forms = {segment.thinking_form for segment in self.segments}
        if "summary" in forms:
            return "summary"
        return "hidden" if "hidden" in forms else "real"

    @property
    def final_part(self) -> str:
        """The text that follows any thinking."""
        block = self.thinking_block
        return self.text[block.end :] if block else self.text

    @property
    def tagged_text(self) -> str:
        """The text with any opening tag that it lacks, for a reader that sees nothing else."""
        return (self.opened_with or "") + self.text


@dataclass(frozen=True)
class JudgeQuestion:
    """What a judge was asked and by which model, stored to tell whether its answers are current."""

    ask: str
    model: str
    labels: str | None = None  # the column with the user's own answers to it
    settings: str = ""  # a digest of all that decides its answers in the experiment's file
    revision: str = ""  # the revision of the judge's model
    prompt: str = ""  # a digest of the words that we put around `ask`
    sees_thinking: bool = True  # If not, it was shown only each reply's final part.


# A measure's scale says which values it may have. `BOUNDS` has each scale's lowest and highest.
Scale = Literal["yes-no", "share", "signed", "number"]
BOUNDS = {"yes-no": (0, 1), "share": (0, 1), "signed": (-1, 1), "number": (-1e30, 1e30)}


def is_on_scale(value: object, scale: Scale) -> bool:
    """Tell whether a value is a number within a scale's bounds. Yes-no allows only 0 and 1."""
    lowest, highest = BOUNDS[scale]
    is_within_bounds = isinstance(value, Real) and lowest <= cast(float, value) <= highest
    if not is_within_bounds:
        return False
    return scale != "yes-no" or value in (0, 1)


@dataclass(frozen=True)
class ExportedMeasure:
    """A measure's values as they were taken for an export, which does not carry its code."""

    label: Annotated[str, Field(max_length=200)]
    scale: Scale
    values: list[float | None]  # for each repeat of each problem, as in `Record.repeat_keys`
    better: Literal["higher", "lower"] | None = None


@dataclass(frozen=True)
class Record:
    """All that a run must keep to be scored again."""

    exemplars: tuple[str, ...]  # as the prompt showed them
    problems: list[Problem]
    replies: list[list[Reply]]  # for each problem, a reply for each sample
    next_question: tuple[str, ...] = ()  # how the prompt's template begins a question
    answer_phrase: str = ""  # such as "Ответ: {answer}.", if the condition has its own
    judges: dict[str, JudgeQuestion] = field(default_factory=dict)  # by the judge's name
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by problem set
    measured: dict[Annotated[str, Field(max_length=200)], ExportedMeasure] = field(
        default_factory=dict
    )
    score_name: str | None = None  # the column or scorer that gave each reply's `score`
    currency: str | None = None  # of each reply's `money`

    def __post_init__(self) -> None:
        self._check_measured_values()
        self._sync_labels()

    @property
    def repeat_keys(self) -> list[tuple[int, int]]:
        """A pair of (problem's index, repeat's number) for each time that a problem was asked.

        Two problems that were each asked twice give [(0, 0), (0, 1), (1, 0), (1, 1)].
        """
        keys = {
            (problem_index, reply.repeat)
            for problem_index, samples in enumerate(self.replies)
            for reply in samples
        }
        return sorted(keys)

    def _check_measured_values(self) -> None:
        """Raise a `ValueError` unless each measure in an export has a valid value for each repeat.

        A value is valid if it is None, or is on the measure's scale, such as 0 or 1 for yes-no.
        """
        # `measured` has only the values that an export carries. In any other record it is empty.
        for name, measured in self.measured.items():
            has_valid_scale = name != "accuracy" or measured.scale == "yes-no"
            has_every_repeat = len(measured.values) == len(self.repeat_keys)
            are_on_scale = all(
                value is None or is_on_scale(value, measured.scale) for value in measured.values
            )
            if not (has_valid_scale and has_every_repeat and are_on_scale):
                raise ValueError("a measure's values do not fit its scale or the problems")

    def _sync_labels(self) -> None:
        """Copy each problem set's answer labels between `self.labels` and the set's problems.

        Labels are the possible answers of a classification task. They are stored once for each set,
        in `self.labels`, but used on each problem. A new record has them only on its problems, and
        a loaded one only in `self.labels`. Afterwards both have them.
        """
        labels_by_set = self.labels | {
            problem.problem_set: problem.labels for problem in self.problems if problem.labels
        }
        if not labels_by_set:
            return
        problems = [
            replace(problem, labels=labels_by_set.get(problem.problem_set, ()))
            for problem in self.problems
        ]
        # The class is frozen, so plain assignment would fail.
        object.__setattr__(self, "labels", labels_by_set)
        object.__setattr__(self, "problems", problems)

    def to_json(self) -> str:
        return _record_adapter().dump_json(self, exclude_none=True).decode()


@cache
def _record_adapter() -> TypeAdapter[Record]:
    """Build the serializer of records once, as that takes longer than serializing a small one."""
    return TypeAdapter(Record)
