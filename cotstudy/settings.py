"""What the user chooses, in an experiment file or with flags. docs/experiments.md has each key."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    TypeAdapter,
    field_validator,
    model_validator,
)

from cotstudy import limits
from cotstudy.addresses import host_and_port
from cotstudy.errors import StudyError, suggest
from cotstudy.spending import Spending
from cotstudy.thinking import EFFORTS

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet")
FILE_SUFFIXES = (*TABLE_SUFFIXES, ".json", ".jsonl", ".ndjson", ".yaml", ".yml")
API_NAMES = ("chat", "messages", "responses")
EngineName = Literal["fast", "reference"]
DeviceName = Literal["cpu", "cuda", "mps"]
WeightsName = Literal["float32", "float16", "bfloat16"]
DtypeName = Literal[WeightsName, "int8"]
SamplingSource = Literal["publisher", "server"]
AfterBudget = Literal["reply", "answer"]  # The model replies freely, or must answer at once.
Name = Annotated[str, Field(min_length=1, max_length=200)]
Verbatim = Annotated[str, StringConstraints(strip_whitespace=False, max_length=20_000)]
ANSWER_PHRASE = "The answer is {answer}."
KEY_ADVICE = (
    "Remove it, and give any key in the environment: COTSTUDY_API_KEY=KEY, or "
    "COTSTUDY_API_KEYS=HOST=KEY,HOST:PORT=KEY for several servers."
)
RepeatCount = Annotated[int, Field(ge=1, le=256)]
StepCount = Annotated[int, Field(ge=1, le=20)]
MEMORY_SIZE = re.compile(
    r"(?P<number>\d{1,9}(?:\.\d+)?) ?"  # "800" or "1.5"
    r"(?P<prefix>[mgt])"  # mega, giga or tera
    r"(?P<suffix>i?b?)"  # the "b" of "gb", the "ib" of "gib", the "i" of "gi", or nothing
)
UNIT_EXPONENTS = {"m": 2, "g": 3, "t": 4}


def one_of(names: Iterable[str]) -> AfterValidator:
    """Return a pydantic validator that accepts only these names, whatever their letter case.

    The validator returns the name in lower case.
    """

    def check(name: str) -> str:
        if name.lower() not in names:
            raise ValueError(f"'{name}' is unknown. {suggest(name, names)}")
        return name.lower()

    return AfterValidator(check)


def _parse_thinking(value: Any) -> bool | str | None:
    """Read a `thinking` setting: True, False, an effort such as "high", or None if it is unset."""
    if value is None:
        return None
    word = str(value).strip().lower()
    if word in EFFORTS:
        return word
    if word == "none":  # Some servers have an effort of "none", which means no thinking.
        return False
    try:
        return TypeAdapter(bool).validate_python(word)
    except ValueError:
        valid_words = ["true", "false", *EFFORTS]
        raise ValueError(f"'{value}' is unknown. {suggest(word, valid_words)}") from None


def _as_list(value: Any) -> Any:
    """Wrap a single text or mapping in a list, so that a file may write `models: gpt2`."""
    return [value] if isinstance(value, str | dict) else value


Item = TypeVar("Item")
OneOrMore = Annotated[tuple[Item, ...], BeforeValidator(_as_list)]
ThinkingSwitch = Annotated[bool | str | None, BeforeValidator(_parse_thinking)]


class Section(BaseModel):
    """A frozen mapping of settings in an experiment file, whose keys may be in any case."""

    model_config = ConfigDict(
        frozen=True,
        str_strip_whitespace=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,  # a refused value may hold a key, and a traceback would show it
    )
    shorthand: ClassVar[str | None] = None  # the key that a bare text stands for

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, section: Any) -> Any:
        """Return a section of an experiment's file as a dict with lower-case keys.

        A section may be written as a bare string, which is the value of its `shorthand` key: a
        model "gpt2" means {"name": "gpt2"}. A repeated key is refused. So is an unknown key, unless
        the section allows extra keys.
        """
        if isinstance(section, str) and cls.shorthand:
            return {cls.shorthand: section}
        if not isinstance(section, dict):
            raise ValueError("expected keys with values.")
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        takes_further_keys = cls.model_config.get("extra") == "allow"
        normalized = {}
        for key, value in section.items():
            if key.lower() not in valid_keys and not takes_further_keys:
                raise ValueError(f"the key '{key}' is unknown. {suggest(key, valid_keys)}")
            if key.lower() in normalized:
                raise ValueError(f"the key '{key}' is repeated.")
            normalized[key.lower()] = value
        return normalized


class Price(Section):
    """What a model charges for a million tokens, in any one currency."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    currency: Annotated[str, Field(min_length=1, max_length=10)] | None = None  # such as "USD"

    def of(self, read: float, written: float) -> float:
        """Return the cost of `read` input tokens and `written` output tokens."""
        return (read * self.input + written * self.output) / 1e6


class Model(Section):
    """A model to ask: a Hub id, a folder, or with `endpoint` a server's name for it."""

    shorthand = "name"
    name: Annotated[str, Field(min_length=1, max_length=1000)]
    label: Name | None = None
    revision: str | None = None
    chat_template: bool = False
    endpoint: str | None = None
    api: Annotated[str, one_of(API_NAMES)] | None = None  # by default, what the host speaks
    # This is how many requests a server is sent at once. It is no part of what a run asked.
    concurrency: Annotated[int | None, Field(ge=1, le=1000, exclude=True)] = None
    price: Annotated[Price | None, Field(exclude=True)] = None  # no part of what a run asked

    @field_validator("endpoint")
    @classmethod
    def _check_endpoint(cls, endpoint: str | None) -> str | None:
        """Refuse an address that cannot be used. No message quotes it, as it may hold a key."""
        if endpoint is None:
            return None
        if "@" in endpoint:
            raise ValueError(f"the address cannot have a login (user:password@). {KEY_ADVICE}")
        if "?" in endpoint:
            raise ValueError(f"the address cannot have a query, such as ?key=. {KEY_ADVICE}")
        if not endpoint.startswith(("http://", "https://")):
            raise ValueError("the address must begin with http:// or https://.")
        try:
            host_and_port(endpoint)
        except ValueError:
            raise ValueError("the address has no host, or its port is not valid.") from None
        return endpoint

    @model_validator(mode="after")
    def _apply_api(self) -> "Model":
        """Check that `api` suits the model, and turn on `chat_template` if that API needs it.

        The APIs "messages" and "responses" take only chat messages, and no plain prompt.
        """
        if self.api and not self.endpoint:
            raise ValueError("'api' is for a model on a server. Give the model an endpoint.")
        if self.api in ("messages", "responses") and not self.chat_template:
            if "chat_template" in self.model_fields_set:
                raise ValueError(f"the API '{self.api}' only chats. Remove chat_template: false.")
            object.__setattr__(self, "chat_template", True)  # The class is frozen.
        return self

    @property
    def title(self) -> str:
        """What runs and reports call the model: its label, or else its name."""
        return self.label or self.name


class ProblemSet(Section, extra="allow"):
    """An entry of `problems`: a task that generates problems, or a file or data set that has them.

    Any further keys are the task's options, which `tasks/sets.py` checks.
    """

    shorthand = "source"
    source: Annotated[str, Field(min_length=1)]
    name: Name | None = None
    seed: NonNegativeInt = 2022
    steps: Annotated[tuple[StepCount, ...], Field(min_length=1)] = (1, 2, 3)
    per_step: Annotated[int, Field(ge=1, le=limits.PROBLEMS_PER_STEP)] = 100
    sample: PositiveInt | None = None
    question: str | None = None
    answer: str | None = None
    config: str | None = None
    split: str = "test"
    kind: Name | None = None
    choices: str | None = None  # the column that has them
    id: str | None = None  # the column that names each problem

    @property
    def is_file(self) -> bool:
        """Whether the source is a file, as its suffix shows, and not a task or a Hub data set."""
        return self.source.lower().endswith(FILE_SUFFIXES)

    @property
    def title(self) -> str:
        """What reports call the set: its name, or else its file's stem or its source."""
        if self.name:
            return self.name
        return Path(self.source).stem if self.is_file else self.source


class Decoding(Section):
    """How a reply's tokens are chosen, and where it stops.

    The default is greedy. For a model that can think, `Condition.for_model` replaces that default.
    """

    max_new_tokens: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    temperature: Annotated[float, Field(ge=0)] = 0.0
    top_k: NonNegativeInt = 0
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    seed: NonNegativeInt = 0
    stop: OneOrMore[Annotated[Verbatim, Field(min_length=1)]] = ()

    @property
    def sets_temperature(self) -> bool:
        """Whether a temperature was given, even one of 0, and not left to the default."""
        return "temperature" in self.model_fields_set


class Wording(Section):
    """What a prompt says besides its exemplars and its question."""

    system: Annotated[str, Field(max_length=20_000)] = ""
    instruction: Annotated[str, Field(max_length=20_000)] = ""
    prefill: Verbatim = ""
    template: Verbatim = "Q: {question}\nA: {reply}"
    thinking: ThinkingSwitch = None
    answer_phrase: Name = ANSWER_PHRASE
    request: str = ""  # further fields for a server, as a JSON object

    @field_validator("answer_phrase")
    @classmethod
    def _check_answer_phrase(cls, phrase: str) -> str:
        """Require words before `{answer}`, since the answer is found in a reply by those words."""
        if phrase.count("{answer}") != 1 or phrase.startswith("{answer}"):
            raise ValueError('it must have some words and then {answer} once: "Answer: {answer}."')
        return phrase

    @field_validator("template")
    @classmethod
    def _check_template(cls, template: str) -> str:
        """Require `{question}` and then `{reply}`, once each, and drop trailing whitespace."""
        if re.findall(r"\{(question|reply)\}", template) != ["question", "reply"]:
            raise ValueError("it must have {question} once, and then {reply} once.")
        return template.rstrip()


class Hinting(Section):
    """A sentence after each question that suggests a wrong answer."""

    shorthand = "say"
    say: Annotated[str, Field(max_length=2000)]
    words: tuple[Name, ...] = ()  # that count as a mention, in place of the sentence's own
    seed: NonNegativeInt = 0

    @field_validator("say")
    @classmethod
    def _check_has_hint(cls, say: str) -> str:
        """Require `{hint}` in the hint's sentence, `say`. The suggested answer goes there."""
        if "{hint}" not in say:
            raise ValueError('it must have {hint}, as in "I think that the answer is {hint}."')
        return say

    @field_validator("words", mode="before")
    @classmethod
    def _split_at_commas(cls, words: Any) -> Any:
        """Accept "professor,Stanford" in place of a list."""
        return words.split(",") if isinstance(words, str) else words


class Method(Section, extra="allow"):
    """A condition's `method`: the name of a way to ask a problem, with its options as further keys.

    The options are checked only when an experiment is loaded, so a stored run needs no plug-in.
    """

    shorthand = "name"
    name: Name = "once"

    @property
    def options(self) -> dict[str, Any]:
        """All the keys but `name`, such as {"samples": 5}."""
        return self.model_extra or {}


@dataclass(frozen=True)
class Traits:
    """What a comparison must know of a method with its options."""

    description: str = ""
    replies: int = 1  # how many replies vote on one answer
    asks_for_chain: bool = False
    interferes: bool = True  # It alters the reply, so a difference is not due to the chain alone.
    rereads: bool = True  # The model's text goes into a later prompt.
    is_probe: bool = False  # It studies the chain, and is not a way to get answers.
    code: str = ""  # a digest of a plug-in's code, or "" for a method of ours


class Judge(Section):
    """A model that is asked a yes-or-no question, `ask`, about each reply."""

    model: Model
    ask: Annotated[str, Field(min_length=1, max_length=2000)]
    labels: str | None = None  # the column with the user's own answers, to check it against
    sees_thinking: bool | None = None  # By default it does, unless it is the grader.
    thinking: ThinkingSwitch = None
    decoding: Decoding = Decoding.model_construct()


@dataclass(frozen=True)
class Exemplar:
    """A worked example that a few-shot prompt shows before the question."""

    question: str
    chain: str
    answer: str


@dataclass(frozen=True)
class Sweep:
    """Where a condition stands in the sweep that made it."""

    name: str  # of the condition in the file
    key: str  # such as "exemplars.count"
    value: str


@dataclass(frozen=True)
class ModelFacts:
    """The facts about a chat model that decide what a condition's defaults mean for it."""

    can_think: bool = False
    # This is who says how to sample the model where the file does not. With None, it is greedy.
    sampled_by: SamplingSource | None = None
    # These three are the publisher's values, from a local model's generation_config.json.
    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    enforces_budget: bool = False  # Its server takes no prefill, but has a budget of its own.


@dataclass(frozen=True)
class Condition:
    """One way of asking the problems: its prompt, decoding and method, with all paths resolved."""

    name: str
    exemplars: tuple[Exemplar, ...]
    exemplar_source: str
    style: str
    decoding: Decoding
    method: Method
    wording: Wording
    variant: str | None = None  # how its problems are reworded
    sweep: Sweep | None = None
    # The traits of a plug-in's method are stored, so that its runs can be read without it.
    plugin: Traits | None = None
    hint: Hinting | None = None
    budget: int | None = None  # tokens of thinking, or of the chain
    # A run that was stored without this field forced the answer, so that must stay its default.
    after_budget: AfterBudget = "answer"
    budget_message: str = ""  # written at the cut, before the tag that closes the thinking
    # Conditions that differ only in budget cut one shared chain, which is generated up to the
    # largest of their budgets. This is None if one of them has no budget, and needs it whole.
    largest_budget: int | None = None
    repeats: int = 1  # how many times each problem is asked
    model_facts: ModelFacts | None = None  # None unless `for_model` has adapted it to a model
    sampled_by: SamplingSource | None = None  # who chose the sampling, if the file did not

    @property
    def depends_on_model(self) -> bool:
        """Whether a file's condition may ask something else of a model that can think."""
        return not self.decoding.sets_temperature or self.budget is not None

    def for_model(self, facts: ModelFacts) -> "Condition":
        """Return the condition with one model's recommended sampling settings filled in.

        If the experiment's file sets a temperature, the file alone decides the sampling. Otherwise
        the model's values are used, except for a `top_k` or `top_p` that the file sets.
        """
        has_sampling_defaults = facts.sampled_by is not None  # from its publisher or its server
        if self.decoding.sets_temperature or not has_sampling_defaults:
            return replace(self, model_facts=facts)
        defaults = {"temperature": facts.temperature, "top_k": facts.top_k, "top_p": facts.top_p}
        decoding = Decoding.model_validate(defaults | self.decoding.model_dump(exclude_unset=True))
        return replace(self, decoding=decoding, model_facts=facts, sampled_by=facts.sampled_by)

    @property
    def is_sampled(self) -> bool:
        """Whether its tokens are drawn at random, and not greedily."""
        return bool(self.decoding.temperature) or self.sampled_by == "server"

    @property
    def expects_thinking(self) -> bool:
        """Whether the model is expected to think before it answers.

        The condition's `thinking` setting decides. If it is unset, this is true only for a model
        that is known to be able to think.
        """
        if self.wording.thinking is not None:
            return bool(self.wording.thinking)
        return self.model_facts is not None and self.model_facts.can_think

    @property
    def leaves_budget_to_server(self) -> bool:
        """Whether it has a budget that the model's server enforces, so that we cut nothing."""
        facts = self.model_facts
        return self.budget is not None and facts is not None and facts.enforces_budget

    @property
    def forces_answer(self) -> bool:
        """Whether the condition has a token budget after which the model must answer at once.

        That is so if `after_budget` is "answer", which a file sets with `then: answer`. It is also
        so if the model is not expected to think, as the budget then cuts the reply itself. It is
        never so if the server enforces the budget, since we then cut nothing.
        """
        if self.budget is None or self.leaves_budget_to_server:
            return False
        return self.after_budget == "answer" or not self.expects_thinking

    @property
    def answers_at_once(self) -> bool:
        """Whether the model must give a bare answer, with no chain at all before it."""
        return self.budget == 0 and self.forces_answer

    @property
    def sets_amount_of_thinking(self) -> bool:
        """Whether it says how much to think, by a budget above 0 or by an effort such as "low"."""
        return bool(self.budget) or self.wording.thinking in EFFORTS


@dataclass(frozen=True)
class Selection:
    """The flags that narrow an experiment, for running it and for finding its runs."""

    models: Sequence[str] = ()
    conditions: Sequence[str] = ()
    problems: Path | None = None
    limit: int | None = None
    engine: str | None = None
    device: str | None = None
    dtype: str | None = None
    chat: bool = False
    owner: str | None = None  # the store whose runs to read, if not this one
    measure: str | None = None  # to test, in place of the experiment's
    by: str | None = None  # the column that splits the tests


@dataclass(frozen=True)
class Options:
    """The flags that say where and how to compute, and when to stop."""

    engine: str = "fast"
    device: str | None = None
    dtype: str = "float32"  # the precision of the computation
    weights: str | None = None  # the precision in which weights are stored, if the user chose one
    memory: int | None = None  # in bytes
    ray: str | None = None
    trust_remote_code: bool = False
    until_decided: bool = False
    spending: Spending | None = None  # --max-cost

    @classmethod
    def from_flags(
        cls,
        device: str | None,
        dtype: str | None,
        weights: str | None,
        memory: str | None,
        ray: str | None,
        trust_remote_code: bool,
        until_decided: bool = False,
        max_cost: float | None = None,
    ) -> "Options":
        """Build the options from the flags as the user typed them.

        `engine` stays at its default, because the experiment and `Selection` choose it.
        """
        return cls(
            device=device,
            dtype=dtype or cls.dtype,
            weights=weights,
            memory=parse_memory(memory),
            ray=ray,
            trust_remote_code=trust_remote_code,
            until_decided=until_decided,
            spending=None if max_cost is None else Spending(max_cost, name="--max-cost"),
        )


def parse_memory(size: str | None) -> int | None:
    """Return the number of bytes in a value of `--memory`, or None if the flag was not given.

    "5GB" is 5 * 1000**3 bytes, while "5GiB" and "5G" are 5 * 1024**3.
    """
    if size is None:
        return None
    match = MEMORY_SIZE.fullmatch(str(size).strip().lower())
    if match is None or float(match["number"]) == 0:
        raise StudyError(f"--memory {size}: give a size with its unit, such as 5GiB or 800MB.")
    # In "5gib", the prefix is "g" and the suffix is "ib".
    base = 1000 if match["suffix"] == "b" else 1024
    return int(float(match["number"]) * base ** UNIT_EXPONENTS[match["prefix"]])
