"""Repetition that gets in the way of an answer.

Three searches find text that repeats back to back: whole sentences, a short unit, and a template
whose numbers change. The *repeats* are all the copies of such a text but the first.
Writers also repeat on purpose, in lists, tables and restated answers. So repeats are a loop only if
they are prose, or are far too long for any purpose, or never stop.
"""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from cotstudy.reader.markup import plain_text
from cotstudy.reader.markup.plain import SENTENCE, PlainText
from cotstudy.reader.numbers import NUMBER_WORDS

LONGEST_PERIOD_SENTENCES = 32
LONGEST_UNIT = 100  # characters
SHORT_WORDS = 5  # a shorter sentence may be said twice on the way to an answer
PARAGRAPH_WORDS = 30  # no list has the same item of this length twice running
STUCK_REPEATS = 7  # a list may end on fewer equal items
# A sum, a list, a long number or a table's padding stays below one of these.
EXCESSIVE_REPEATS = 40
EXCESSIVE_LENGTH = 400  # characters
LONGEST_ANSWER = 30  # characters of a number or a word such as 1000000000, which may end a reply

LONGEST_TEMPLATE_WORDS = 80
TEMPLATE_REPEATS = 4  # with fewer, or fewer words, it is a worked solution with parallel steps
TEMPLATE_WORDS = 30
TEMPLATE_TAIL = 3000  # characters, which hold four repeats of the longest

# Each of these is a unit of text, and then at least `STUCK_REPEATS` copies of it.
_SHORT_UNIT = re.compile(
    rf"(?P<unit>.{{1,{LONGEST_UNIT}}}?)(?P=unit){{{STUCK_REPEATS},}}+", re.DOTALL
)
_TINY_UNIT = re.compile(rf"(?P<unit>.{{1,4}}?)(?P=unit){{{STUCK_REPEATS}}}", re.DOTALL)
_WINDOW = 16  # characters
# These are the ends of a sentence, of a word and of a run of letters, from the best to the worst.
_BREAKS = [re.compile(r"(?<=[.!?])\s|\n"), re.compile(r"\s"), re.compile(r"(?<=\w)\W")]
_SENTENCE_ENDINGS = (".", "!", "?", "。", "！", "？", "।")
_PROSE_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2}")  # two letters that open no LaTeX command
_BULLET_OR_CELL = re.compile(r"•|\|")
_WORD = re.compile(r"[0-9][0-9,.]*[0-9]\w*|\w+|\S")  # a number, a word or one sign
# These words may count a template's repeats: numbers, ordinals, weekdays and months.
_COUNTER = re.compile(
    rf"[0-9].*|(?:{'|'.join(NUMBER_WORDS)})(?:th)?|first|second|third|fifth|eighth|ninth|twelfth"
    r"|\w+tieth|(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|may|june"
    r"|july|august|september|october|november|december"
)


@dataclass(frozen=True, order=True)
class Loop:
    """A text's repeats: from the end of its first copy to where the repeating stops."""

    start: int
    end: int
    repeats: int  # the first copy is not counted
    is_counting: bool = False  # its numbers change from one repeat to the next

    @property
    def is_excessive(self) -> bool:
        """Whether it repeats more, and runs longer, than any list or table would."""
        return self.repeats >= EXCESSIVE_REPEATS and self.end - self.start >= EXCESSIVE_LENGTH


@dataclass(frozen=True)
class _SentenceRepeat:
    """Sentences that repeat, which may or may not be a loop."""

    loop: Loop
    first_copy_start: int
    sentences: list[str]  # of one copy
    reaches_end: bool  # the text ends within the repeats, and its writer did not close it
    ends_mid_sentence: bool  # it ends within a sentence of the last repeat

    @property
    def word_count(self) -> int:
        """The number of words in one copy."""
        return sum(len(sentence.split()) for sentence in self.sentences)


def find_loops(reply: str | PlainText, is_closed: bool = False) -> list[Loop]:
    """Return the stretches in which a text repeats itself, in order.

    Their offsets are in the reply as it was written, with its markup. What repeats may be
    sentences, a shorter unit, or a template in which only numbers change.

    `is_closed` says that the model itself ended this text. Sentences that repeat to its end are
    then no sign that the model was stuck, and no template is looked for.
    """
    plain = plain_text(reply) if isinstance(reply, str) else reply
    text = plain.text
    loops = [
        repeat.loop for repeat in _sentence_repeats(text, is_closed) if _is_loop(repeat, plain)
    ]
    loops += _repeated_units(text)
    ends_in_loop = any(loop.end >= len(text.rstrip()) for loop in loops)
    # The tail is searched first, because that is quick and most texts have no template.
    tail_start = max(0, len(text) - TEMPLATE_TAIL)
    if not is_closed and not ends_in_loop and _template_loop(text, tail_start):
        template_loop = _template_loop(text, 0)
        if template_loop:
            loops.append(template_loop)
    loops = [loop for loop in loops if loop.start < loop.end and not _is_table(text, loop)]
    return [
        Loop(*plain.offsets(loop.start, loop.end), loop.repeats, loop.is_counting)
        for loop in _merged(loops)
    ]


def _merged(loops: list[Loop]) -> list[Loop]:
    """Join loops that overlap, as when two searches find the same one."""
    merged: list[Loop] = []
    for loop in sorted(loops, key=lambda loop: (loop.start, -loop.end)):
        if merged and loop.start <= merged[-1].end:
            previous = merged[-1]
            merged[-1] = Loop(
                start=previous.start,
                end=max(previous.end, loop.end),
                repeats=max(previous.repeats, loop.repeats),
                is_counting=previous.is_counting or loop.is_counting,
            )
        else:
            merged.append(loop)
    return merged


def _is_table(text: str, loop: Loop) -> bool:
    """Tell whether the repeats are only a table's equal cells or rows."""
    has_bar_per_repeat = text.count("|", loop.start, loop.end) >= loop.repeats
    return has_bar_per_repeat and not loop.is_excessive


def _sentence_repeats(text: str, is_closed: bool) -> Iterator[_SentenceRepeat]:
    """Yield each stretch in which a group of sentences is directly followed by copies of itself.

    `is_closed` says that the writer itself ended the text, so that no limit cut a copy short.
    """
    matches = list(SENTENCE.finditer(text))
    sentences = [match[0].rstrip() for match in matches]
    last = len(sentences) - 1
    for period in range(1, min(LONGEST_PERIOD_SENTENCES, len(sentences) // 2) + 1):
        for start, stop in _periodic_ranges(sentences, period):
            first_copy = sentences[start - period : start]
            if _has_shorter_period(first_copy):
                continue  # it is judged at that period
            # The token limit may have cut the last sentence, leaving only the start of a copy.
            ends_mid_sentence = stop == last and sentences[last - period].startswith(
                sentences[last]
            )
            last_repeated = last if ends_mid_sentence else stop - 1
            yield _SentenceRepeat(
                loop=Loop(
                    start=matches[start - 1].end(),  # where the first copy ends
                    end=matches[last_repeated].end(),
                    repeats=(stop - start) // period,
                ),
                first_copy_start=matches[start - period].start(),
                sentences=first_copy,
                reaches_end=not is_closed and last_repeated == last,
                ends_mid_sentence=ends_mid_sentence and not is_closed,
            )


def _periodic_ranges(sentences: list[str], period: int) -> Iterator[tuple[int, int]]:
    """Yield the start and stop index of each stretch that repeats the `period` sentences before it.

    With a period of 2, the sentences A B A B A C give (2, 5). A stretch is at least one period
    long.
    """
    later_sentences = sentences[period:]
    # Pairing the two lists compares each sentence with the one a period before it.
    if not any(map(operator.eq, later_sentences, sentences)):
        return  # this is the usual case, and quicker to find than by grouping
    stop = period
    for is_repeated, comparisons in groupby(map(operator.eq, later_sentences, sentences)):
        start = stop
        stop += len(list(comparisons))
        if is_repeated and stop - start >= period:
            yield start, stop


def _has_shorter_period(sentences: list[str]) -> bool:
    """Tell whether a group of sentences is itself a repeat, as it is if a rotation equals it."""
    shifts = range(1, len(sentences) // 2 + 1)
    return any(sentences[shift:] + sentences[:shift] == sentences for shift in shifts)


def _is_loop(repeat: _SentenceRepeat, plain: PlainText) -> bool:
    """Tell whether repeated sentences are a loop, and not a list's items or a restated answer."""
    extra_copies = repeat.loop.repeats
    if repeat.word_count < 2:
        return False  # a single word needs more repeats, and `_repeated_units` judges it
    # The model was stuck if the text ends in the middle of a repeat, or after several of them.
    is_stuck = repeat.ends_mid_sentence or (repeat.reaches_end and extra_copies >= STUCK_REPEATS)
    if repeat.loop.is_excessive or is_stuck:
        return True
    # A formula on a line of its own, or a row of a grid, has no full stop.
    is_prose = any(sentence.endswith(_SENTENCE_ENDINGS) for sentence in repeat.sentences)
    if not is_prose or _is_restatement(repeat, plain):
        return False
    if repeat.word_count >= PARAGRAPH_WORDS:
        return True
    if _is_list(repeat, plain.text):
        return False
    # A short sentence may be said twice on the way to an answer.
    return extra_copies > 1 or repeat.word_count >= SHORT_WORDS or repeat.reaches_end


def _is_restatement(repeat: _SentenceRepeat, plain: PlainText) -> bool:
    """Tell whether sentences are repeated just once, for emphasis, and so are not a loop.

    The repeat must be shorter than a paragraph, and be boxed, bold or on a new line.
    """
    if repeat.loop.repeats > 1:  # so it is said three times or more
        return False
    start, end = plain.offsets(repeat.loop.start, repeat.loop.end)
    emphases = (*plain.boxes, *plain.bold)
    is_emphasised = any(
        start < emphasis_end and emphasis_start < end for emphasis_start, emphasis_end in emphases
    )
    # The loop starts where the first copy ends, so it opens with the gap between the two copies.
    is_new_line = "\n" in plain.text[repeat.loop.start : repeat.loop.start + 3]
    return repeat.word_count < PARAGRAPH_WORDS and (is_emphasised or is_new_line)


def _is_list(repeat: _SentenceRepeat, text: str) -> bool:
    """Tell whether repeated sentences are identical items of a list, and so not a loop.

    Items with bullets are always a list. Without bullets, a list has fewer than `STUCK_REPEATS`
    repeats. It must also follow a colon, or consist of lines with numbers after which the text goes
    on.
    """
    first_item = text[repeat.first_copy_start : repeat.loop.start]
    if _BULLET_OR_CELL.match(first_item):
        return True
    if repeat.loop.repeats >= STUCK_REPEATS:
        return False
    has_line_to_itself = text.startswith("\n", repeat.loop.start)
    has_figures = re.search("[0-9]", first_item) is not None
    # One more copy of the item may stand on the colon's own line: "He buys: 2 eggs.". That copy is
    # not among the repeats, so look back far enough to skip it.
    lead_in = text[max(0, repeat.first_copy_start - len(first_item) - 10) : repeat.first_copy_start]
    is_announced = lead_in.rstrip().removesuffix(first_item).rstrip().endswith(":")
    return is_announced or (has_line_to_itself and has_figures and not repeat.reaches_end)


def _repeated_units(text: str) -> Iterator[Loop]:
    """Yield the loops that repeat a short unit of text, such as "and so on and so on".

    Repeats are a loop if they are excessive, are mere filler, or run to the end of the text and are
    not a possible answer.
    """
    for match in _copies_of_a_unit(text):
        unit = match["unit"]
        text_after = text[match.end() : match.end() + len(unit)]
        # The loop runs to the text's end if at most an unfinished copy of the unit follows it.
        reaches_end = len(text_after) < len(unit) and unit.startswith(text_after)
        # The second copy may begin within a word, so the loop starts at the next end of a sentence
        # or of a word. The `+ 1` also finds a break that comes straight after the second copy.
        second_copy_start = match.start() + len(unit)
        loop = Loop(
            start=_next_break(text, second_copy_start, second_copy_start + len(unit) + 1),
            end=len(text) if reaches_end else match.end(),
            repeats=len(match[0]) // len(unit) - 1,  # all the copies but the first
        )
        # A short stretch such as "11111111" at the end may be the answer itself.
        may_be_answer = len(match[0]) < LONGEST_ANSWER and (unit.isalnum() or unit.isspace())
        if loop.is_excessive or (reaches_end and not may_be_answer) or _is_filler(match):
            yield loop


def _next_break(text: str, start: int, end: int) -> int:
    """Return the index of a natural break in `text[start:end]`, or `start` if it has none.

    The first end of a sentence is preferred. Without one, the first end of a word is taken.
    """
    for pattern in _BREAKS:
        if gap := pattern.search(text, start, end):
            return gap.start()
    return start


def _is_filler(copies: re.Match[str]) -> bool:
    """Tell whether a repeated unit of text is empty filler, and no data or layout.

    Filler is repeated prose ("and so on and so on"), or a row of dots at the start of a line, which
    a model writes in place of reasoning. The group "unit" of `copies` holds one copy.
    """
    unit = copies["unit"]
    if unit.strip() == ".":
        text_before = copies.string[max(0, copies.start() - 2) : copies.start()]
        _, _, line_before = text_before.rpartition("\n")
        return not line_before.strip()  # after a word, dots lead to a table's next column
    is_list_item = "," in unit and len(unit.split()) < 2
    has_only_words = bool(re.fullmatch(r"(?:[^\W\d_]|[ ',.!?])+", unit))
    # The unit may begin within a word, and two copies of it hold that word whole.
    is_prose = has_only_words and bool(_PROSE_WORD.search(unit * 2))
    return is_prose and " " in unit and not is_list_item


def _copies_of_a_unit(text: str) -> Iterator[re.Match[str]]:
    """Yield each stretch in which a short unit of text repeats many times, as "ha ha ha..." does.

    The regex `_SHORT_UNIT` finds such a stretch, but is too slow to try at every position. Two
    quick searches first collect the positions at which it may match.
    """
    # The first search finds repeated units of a few characters.
    candidate_starts = {match.start() for match in _TINY_UNIT.finditer(text)}
    # The second finds longer units. It cuts the text into windows. If a window's text soon comes
    # again, a stretch may start anywhere in the window before it.
    for position in range(0, len(text), _WINDOW):
        window = text[position : position + _WINDOW]
        if text.find(window, position + 1, position + _WINDOW + LONGEST_UNIT) > 0:
            candidate_starts.update(range(max(0, position - _WINDOW), position + 1))
    searched_to = 0
    for position in sorted(candidate_starts):
        if position >= searched_to and (match := _SHORT_UNIT.match(text, position)):
            searched_to = match.end()
            yield match


def _template_loop(text: str, start: int) -> Loop | None:
    """Return the loop, if any, in which words repeat to the text's end with only numbers changing.

    An example is "On day 1 he eats 2. On day 2 he eats 4. On day 3...". The search begins at the
    index `start`, and judges only the shortest period that repeats enough.
    """
    matches = list(_WORD.finditer(text, start))
    words = [match[0].lower() for match in matches[:-1]]  # the last word may be cut
    # With the numbers masked, "day 1" and "day 2" compare as equal.
    masked_words = ["#" if _COUNTER.fullmatch(word) else word for word in words]
    for period in range(1, min(LONGEST_TEMPLATE_WORDS, len(words) // TEMPLATE_REPEATS) + 1):
        # `period` is the template's length in words. Walk back from the end while each word equals
        # the one a period before it, to find the index of the word at which the repeats start.
        repeats_start = len(words)
        while (
            repeats_start > period
            and masked_words[repeats_start - 1] == masked_words[repeats_start - 1 - period]
        ):
            repeats_start -= 1
        repeated_count = len(words) - repeats_start
        if repeated_count < max(TEMPLATE_WORDS, (TEMPLATE_REPEATS - 1) * period):
            continue
        loop = Loop(
            start=matches[repeats_start - 1].end(),  # where the first copy ends
            end=len(text),
            repeats=repeated_count // period,
            is_counting=words[repeats_start:] != words[repeats_start - period : -period],
        )
        # Repeated punctuation, or a list that ends properly, is a loop only if it is excessive.
        is_padding = not any(word[0].isalnum() for word in words[-period:])
        if loop.is_excessive or not (is_padding or _ends_a_list(text, matches, period)):
            return loop
        return None
    return None


def _ends_a_list(text: str, words: list[re.Match[str]], period: int) -> bool:
    """Tell whether a repetitive text ends as a finished list does, and was not cut off mid-item.

    Each item has `period` words, and a punctuation mark counts as a word. In "day 1, day 2, day 3."
    the final full stop stands where the item before has its comma, so the list is finished. A list
    is also finished if the text ends where the item before ended its line.
    """
    last_word = words[-1]
    counterpart = words[-1 - period]  # the word at the same place in the item before
    gap_after_counterpart = text[counterpart.end() : words[-period].start()]
    closes_list = counterpart.group() in ",;" and last_word.group() in ".)]}"
    return "\n" in gap_after_counterpart or closes_list
