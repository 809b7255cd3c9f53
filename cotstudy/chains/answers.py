"""Where a reply's final part gives its answer, whatever kind of answer that is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from cotstudy.chains.markup.plain import SENTENCE, Plain
from cotstudy.records import Answer

STATEMENT = re.compile(
    r"\b(?:answer(?: \(arabic numerals\)| here| to (?:the|this|your) \w+)?"
    r"|(?:correct|best) (?:option|choice)) (?:is|(?:would|should|must) be)\b"
    r"(?! (?:not\b(?! \S+ but )|correct\b(?!:)|right|wrong|reasonable"
    r"|consistent|indeed correct|the same|\w+ (?:by|as follows)(?=:| \w+ing\b)))"
    r"|####|\\boxed\{|\b(?:final answer|correct (?:option|choice)) *(?:[:=]|$)"
    r"|(?P<label>(?:\banswer *[:=]|^answer [-–—] |^[ •]*+answer *$|^A:(?= \S+\s*\Z)))",
    re.IGNORECASE | re.MULTILINE,
)
STATEMENT_LENGTH = 1000
_GUESS = re.compile(
    r"\b(?:(?:thought|if|whether|might think)(?: that)? (?:the|my|our)|this) $", re.IGNORECASE
)
_SUPPOSES = re.compile(r"\bif\b[^.\n]*answer would be$", re.IGNORECASE)
# One sentence, which goes on after a colon, or into a last line that is only a number.
_STATED = re.compile(
    r"(?:[\s:•]|(?<=\n)1\. )*+"
    r"((?::\s++|(?<=[a-z])\n(?=\W?[0-9]\S*+\s*\Z)|(?![.!?](?:\s|$)).)*+)"
)

# How a chat model signs off.
_COURTESY = re.compile(
    r"\W*(?:would you|do you (?:want|need|have any)|(?:can|shall) i"
    r"|does (?:that|this) (?:help|make)|is there any|need any|want (?:me|to see)"
    r"|any (?:other|more|questions)|(?:please )?let me know|(?:i )?hope (?:this|that|it)"
    r"|feel free|if you(?:'d like| have any| need| want me)|$)",
    re.IGNORECASE,
)

Source = Literal["stated", "concluded", "last_number", "none"]


@dataclass(frozen=True)
class Found:
    value: Answer | None = None
    source: Source = "none"
    start: int = 0  # where the value is written
    end: int = 0


def statements(final: Plain) -> Iterator[Plain]:
    """Each text that is boxed or follows words such as "the answer is", from last to first."""
    text, last_equals = final.text, final.text.rfind("=")
    spans = [(final.index(start), final.index(end)) for start, end in final.boxes]
    markers = list(STATEMENT.finditer(text))
    for marker, following in zip(markers, [*markers[1:], None], strict=False):
        end = min(marker.end() + STATEMENT_LENGTH, following.start() if following else len(text))
        stated = _STATED.match(text, marker.end(), end)
        before = text[max(0, marker.start() - 100) : marker.start()]
        if not stated or _GUESS.search(before) or (spans and _SUPPOSES.search(before + marker[0])):
            continue
        heads_working = last_equals > stated.end() and len(stated[1].split()) > 3
        if not (marker["label"] and heads_working):
            spans.append(stated.span(1))
    # A box within a statement comes first.
    for start, end in sorted(spans, key=lambda span: (-span[0], span[1])):
        if start < end:
            yield final[start : min(end, start + STATEMENT_LENGTH)]


def sentences_of(final: Plain) -> list[Plain]:
    """Without closing courtesies, such as "Would you like 2 more examples?"."""
    sentences = [final[slice(*match.span())] for match in SENTENCE.finditer(final.text)]
    while len(sentences) > 1 and _COURTESY.match(sentences[-1].text):
        sentences.pop()
    return sentences


def bold_parts(plain: Plain) -> list[Plain]:
    """Without headings such as "**Step 2:**"."""
    spans = [(plain.index(start), plain.index(end)) for start, end in plain.bold]
    return [
        plain[start:end]
        for start, end in spans
        if start < end
        and ":" not in plain.text[end - 1 : end + 1]
        and not re.match(r"Step [0-9]|[0-9]+\. ", plain.text[start:end])
    ]


class Reader(Protocol):
    """What a chain needs of a kind of answer. The kinds themselves are in tasks/."""

    is_arithmetic: bool

    def find(self, final: Plain, question: str, choices: Sequence[str]) -> Found: ...

    def same(self, answer: Answer, gold: Answer) -> bool: ...
