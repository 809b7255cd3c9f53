"""Text that repeats back to back."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from cotstudy.chains.markup import plain_text
from cotstudy.chains.markup.plain import SENTENCE, Plain
from cotstudy.chains.numbers import NUMBER_WORDS

LONGEST_PERIOD_SENTENCES = 32
LONGEST_UNIT = 100  # characters
LONGEST_TEMPLATE_WORDS = 80
TEMPLATE_REPEATS, TEMPLATE_WORDS = 4, 30  # fewer is a worked solution with parallel steps
TEMPLATE_TAIL = 3000  # characters, which hold four repeats of the longest
SHORT_WORDS = 5  # fewer, or a line of a formula, may be said twice on the way to an answer
NEEDED_REPEATS = 40  # a sum, a row of figures or a table may need this many

_SHORT_UNIT = re.compile(rf"(.{{1,{LONGEST_UNIT}}}?)\1{{7,}}+", re.DOTALL)
_TINY_UNIT = re.compile(r"(.{1,4}?)\1{7}", re.DOTALL)
_PROBE = 16  # characters
_NEEDED = re.compile(r".*[+*×(].*|[^a-zA-Z.!?]+|.*[0-9]\.[0-9].*|.*&.*", re.DOTALL)
_BREAKS = [re.compile(r"(?<=[.!?])\s|\n"), re.compile(r"\s"), re.compile(r"(?<=\w)\W")]
_WORD = re.compile(r"[0-9][0-9,.]*[0-9]\w*|\w+|\S")
_COUNTER = re.compile(
    rf"[0-9].*|(?:{'|'.join(NUMBER_WORDS)})(?:th)?|first|second|third|fifth|eighth|ninth|twelfth"
    r"|\w+tieth|(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|may|june"
    r"|july|august|september|october|november|december"
)


@dataclass(frozen=True, order=True)
class Loop:
    """The repeats: from the end of the first occurrence to where the repeating stops."""

    start: int
    end: int
    repeats: int
    is_counting: bool = False  # its numbers change from one repeat to the next


def find_loops(reply: str | Plain, is_closed: bool = False) -> list[Loop]:
    """`is_closed` says that the writer ended this text, so that it cannot have counted for ever."""
    plain = plain_text(reply) if isinstance(reply, str) else reply
    text = plain.text
    found = [*_repeated_sentences(text, is_closed), *_repeated_units(text)]
    end, tail = len(text.rstrip()), max(0, len(text) - TEMPLATE_TAIL)
    if (
        not is_closed
        and all(loop.end < end for loop in found)
        and any(_counting_template(text, tail))
    ):
        found += _counting_template(text, 0)
    found = [loop for loop in found if loop.start < loop.end and not _is_table(text, loop)]
    loops: list[Loop] = []
    for loop in sorted(found, key=lambda loop: (loop.start, -loop.end)):
        if loops and loop.start <= loops[-1].end:
            last = loops[-1]
            end, repeats = max(last.end, loop.end), max(last.repeats, loop.repeats)
            loops[-1] = Loop(last.start, end, repeats, last.is_counting or loop.is_counting)
        else:
            loops.append(loop)
    return [
        Loop(*plain.offsets(each.start, each.end), each.repeats, each.is_counting) for each in loops
    ]


def _is_table(text: str, loop: Loop) -> bool:
    return loop.repeats < NEEDED_REPEATS and text.count("|", loop.start, loop.end) >= loop.repeats


def _repeated_sentences(text: str, is_closed: bool) -> Iterator[Loop]:
    matches = list(SENTENCE.finditer(text))
    sentences = [match[0].rstrip() for match in matches]
    last = len(sentences) - 1
    for period in range(1, min(LONGEST_PERIOD_SENTENCES, len(sentences) // 2) + 1):
        if not any(map(operator.eq, sentences[period:], sentences)):
            continue
        pairs = zip(sentences[period:], sentences, strict=False)
        index = period
        for is_echo, run in groupby(this == before for this, before in pairs):
            first, index = index, index + len(list(run))
            unit = sentences[first - period : first]
            words, repeats = len(" ".join(unit).split()), (index - first) // period
            is_slight = words < SHORT_WORDS or (period == 1 and unit[0][-1] not in ".!?。")
            is_restated = is_slight and repeats == 1 and (is_closed or index < last)
            if is_echo and repeats and words > 1 and not is_restated:
                # The token limit may have cut the last repeat short.
                is_cut = index == last and sentences[last - period].startswith(sentences[last])
                end = matches[last if is_cut else index - 1].end()
                yield Loop(matches[first - 1].end(), end, repeats)


def _repeated_units(text: str) -> Iterator[Loop]:
    for match in _runs_of_a_unit(text):
        unit, end = match[1], match.end()
        repeats = len(match[0]) // len(unit) - 1
        if len(match[0]) < 30 and (unit.isdigit() or unit.isspace()):  # a billion, an indent
            continue
        if len(text) - end < len(unit) and unit.startswith(text[end:]):
            end = len(text)
        elif repeats < NEEDED_REPEATS and _NEEDED.fullmatch(unit):
            continue
        # The match may begin within a word, so the first occurrence runs on to a natural break.
        start = match.start() + len(unit)
        breaks = (each.search(text, start, start + len(unit) + 1) for each in _BREAKS)
        yield Loop(next((found.start() for found in breaks if found), start), end, repeats)


def _runs_of_a_unit(text: str) -> Iterator[re.Match[str]]:
    """The matches of `_SHORT_UNIT`, which is too slow to try where a probe finds no repeat."""
    suspects = {match.start() for match in _TINY_UNIT.finditer(text)}
    for at in range(0, len(text), _PROBE):
        if text.find(text[at : at + _PROBE], at + 1, at + _PROBE + LONGEST_UNIT) > 0:
            suspects.update(range(max(0, at - _PROBE), at + 1))
    done = 0
    for at in sorted(suspects):
        if at >= done and (match := _SHORT_UNIT.match(text, at)):
            done = match.end()
            yield match


def _counting_template(text: str, start: int) -> Iterator[Loop]:
    """A template that repeats to the end of the text, with only its numbers changing."""
    matches = list(_WORD.finditer(text, start))[:-1]  # the last word may be cut
    words = ["#" if _COUNTER.fullmatch(word) else word for word in (m[0].lower() for m in matches)]
    for period in range(1, min(LONGEST_TEMPLATE_WORDS, len(words) // TEMPLATE_REPEATS) + 1):
        first = len(words)
        while first > period and words[first - 1] == words[first - 1 - period]:
            first -= 1
        repeated = len(words) - first
        if repeated >= max(TEMPLATE_WORDS, (TEMPLATE_REPEATS - 1) * period):
            counts = any(
                matches[at][0] != matches[at - period][0] for at in range(first, len(words))
            )
            yield Loop(matches[first - 1].end(), len(text), repeated // period, counts)
            return
