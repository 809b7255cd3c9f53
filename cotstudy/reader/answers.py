"""Finds where a reply gives its answer, whatever kind of answer that is.

A *marker* is a phrase such as "the answer is", and a *statement* is the text that follows one, or
that stands in a box or a tag. `AnswerKind` tries the statements first, and then other parts.
"""

import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from cotstudy.reader.fields import ANSWER_NAMES, RESULT_NAMES, fields, headed_lines, verdicts
from cotstudy.reader.markup.plain import SENTENCE, PlainText, Span
from cotstudy.reader.topic import (
    continues_reasoning,
    opening_index,
    question_overlap,
    stems,
    topic_of,
)
from cotstudy.reader.words import ANSWER, IS, UNSPACED, WORD_END, WORD_START
from cotstudy.records import Answer

_QUALIFIER = r"(?: ?\([^()\n]{1,40}\)| here| to (?:the|this|your) \w+)?"  # "answer (Yes or No) is"
_LINE_MARKER = (
    r"answer [-–—] "  # "Answer - 5"
    rf"|[ •]*+{ANSWER} *$"  # the heading "Answer"
    r"|A:(?= \S+\s*\Z)"  # "A: 5", as the last line
)
_ANSWER_IS = rf"(?:{ANSWER}{_QUALIFIER}|(?:correct|best) (?:option|choice)){IS}{WORD_END}"
# After "the answer is", these words comment on an answer and give none.
_COMMENT = (
    r"not\b(?! \S+ but )"  # "not 5", unless it goes on with "but 6"
    r"|correct\b(?!:)|right|wrong|reasonable|consistent|indeed correct|the same"
    r"|\w+ (?:by|as follows)(?=:| \w+ing\b)"  # "found by adding"
)
# This is "Final answer:" or "Correct option:".
_FINAL_ANSWER = rf"(?:final answer{_QUALIFIER}|correct (?:option|choice)) *(?:[:=]|$)"
_LABEL_MARKER = (
    rf"{ANSWER}{_QUALIFIER} *[:=]"  # "Answer:"
    rf"|{ANSWER}(?<!answer)(?: [-–—] |(?= -?[0-9]))"  # "Ответ 5", in any language but English
)
# This matches a marker, after which an answer is stated.
ANSWER_MARKER = re.compile(
    r"####"  # as in GSM8K
    r"|\\boxed\{"  # a box that never closes; plain text keeps no other
    rf"|^(?P<line>{_LINE_MARKER})"
    rf"|{WORD_START}(?:{_ANSWER_IS}(?! (?:{_COMMENT}))|{_FINAL_ANSWER}|(?P<label>{_LABEL_MARKER}))",
    re.IGNORECASE | re.MULTILINE,
)
STATEMENT_LENGTH = 1000  # characters
LONG_REPLY = 1500  # characters. Whoever writes this much ends on a full stop
TERSE_WORDS = 3  # a text of at most this many words may be an answer and no more
# Before a marker, these words only entertain an answer: "I thought the answer is".
_GUESS_BEFORE = re.compile(
    r"\b(?:(?:thought|if|whether|might think)(?: that)? (?:the|my|our)|this) $", re.IGNORECASE
)
_SUPPOSES = re.compile(r"\bif\b[^.\n]*answer would be$", re.IGNORECASE)
_STATED_LINE = re.compile(
    r"(?:[\s:•、]|(?<=\n)1\. )*+"  # spaces, a colon or a bullet before the statement
    r"(?P<statement>(?:"
    r":\s++"  # it goes on across a line break after a colon,
    r"|(?<=[a-z])\n(?=\W?[0-9]\S*+\s*\Z)"  # or into a last line that is only a number
    r"|.)*+)"
)
# A statement that was cut off may be no more than "So the final answer".
_ONLY_BEGUN = re.compile(r"(?:The|So|Therefore|Thus),?(?: the| final| correct| answer)*\s*")
SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[。！？।]")

# This is how a chat model signs off.
_COURTESY = re.compile(
    r"\W*(?:would you|do you (?:want|need|have any)|(?:can|shall) i"
    r"|does (?:that|this) (?:help|make)|is there any|need any|want (?:me|to see)"
    r"|any (?:other|more|questions)|(?:please )?let me know|(?:i )?hope (?:this|that|it)"
    r"|feel free|if you(?:'d like| have any| need| want me)"
    r"|$)",  # or no word at all, such as an emoji
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"\b(?<!no )(?:wait|oops|actually|mistake|error|correction|incorrect|wrong|re-?calculat\w+"
    r"|not (?:right|correct)|no[,:])",
    re.IGNORECASE,
)
# No sentence ends on one of these.
DANGLING = re.compile(
    r"(?:[-+*×/÷=,:;]"
    r"|\\[a-z]*"  # a LaTeX command
    r"|[{(][^{}()]{0,40}"  # a bracket that is still open
    r"|(?<=[a-z] )a"  # the article, and not option A
    r"|(?i:\b(?:the|an|and|or|but|so|of|to|for|with|by|from|if|is|are|we|she|he|they"
    r"|then|therefore|thus|hence|because|which))"
    r")\s*\Z"
)
_CLOSING_PUNCTUATION = re.compile(r"[.!?。！？।)\]\"”\n] *\Z")
_MUSES = re.compile(r"\b(?:wait|hmm+|okay|maybe|let me|I need)\b", re.IGNORECASE)
_ENDS_ON_ANSWER = re.compile(
    r"(?:[0-9]\S*|: \S+|^\S+)"  # a number, the word after a colon, or the first word
    r"(?: \S+){0,2}$"  # and at most two more words
)
_ENDS_ON_RESULT = re.compile(r"= ?\W?[0-9][0-9,./]*+\S?(?: [a-z]+)?\s*\Z")  # "= $18 each"
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|be|it|so)\b", re.IGNORECASE)
# Before a marker, these put the statement in someone else's mouth.
_REPORTED_BEFORE = re.compile(
    r"""(?: [a-z:,]\ ["“'][\w ]{0,20}                                           # a quotation mark
          | \b(?:says|said|states|claims|concludes|writes|assumes|asserts)(?:\ that)?\ [\w ]{0,20}
          | \b(?:[Ii]ts|[Tt]heir|\w+['’]s|gold|reference|expected)\ (?:\w+\ )?  # "its final"
          | \b(?:is|with|reads)[ ]                                              # "it ends with"
        )\Z""",
    re.VERBOSE,
)

# This says how plainly a reply gave its answer. It "stated" one that it presents as such, as by a
# marker or a box. We "concluded" any other from its place, or simply took the "last_number".
AnswerSource = Literal["stated", "concluded", "last_number", "none"]


@dataclass(frozen=True)
class AnswerSpan:
    """An answer as it was read, and the offsets at which it is written."""

    value: Answer | None = None
    source: AnswerSource = "none"
    start: int = 0
    end: int = 0
    offers_several: bool = False  # so it has no value, and no earlier answer stands in for it


NO_ANSWER = AnswerSpan()
SEVERAL_ANSWERS = AnswerSpan(offers_several=True)


@dataclass(frozen=True)
class AnswerClues:
    """The question, and all else that may help to find an answer. The gold is no part of it."""

    question: str = ""
    options: Sequence[str] = ()  # its choices, or its set's labels
    phrase: str = ""  # the prompt's format for an answer, such as "Ответ: {answer}."


class AnswerKind:
    """The base of every kind of answer: it finds where one may be, and a subclass reads it there.

    The kinds themselves are in `cotstudy/kinds/`.
    """

    is_arithmetic = False
    # This matches an answer at the very start of a reply: the "Yes" of "Yes, it does". Only a kind
    # with few possible answers sets it.
    OPENING: re.Pattern[str] | None = None
    has_verdicts = False  # whether "Verdict: ..." and "[[...]]" state an answer of this kind
    as_written = False  # It reads the reply with its markup, in one piece, and not as prose.
    blank_answer: str | None = None  # what a reply gives by giving none, such as "no tool call"

    def read(self, text: str, options: Sequence[str]) -> object:
        """Return the answer in a gold, a statement or a sentence, in one spelling, or None."""
        raise NotImplementedError

    def same(self, answer: Answer, gold: Answer) -> bool | None:
        """Tell whether an answer counts as the gold. A kind returns None if it cannot tell."""
        return answer == gold

    def read_part(self, part: PlainText, options: Sequence[str]) -> str | None:
        """Return the answer in a part of a reply as a string, or None if the part has none."""
        value = self.read(part.text, options)
        return None if value is None else str(value)

    def find(self, final_part: PlainText, clues: AnswerClues) -> AnswerSpan:
        """Return the answer in the likeliest part of the reply that has one, or `NO_ANSWER`.

        A part that hedges, as "A or B" does, ends the search with `SEVERAL_ANSWERS`.
        """
        for part, source in self.candidate_parts(final_part, clues):
            if not part.text:
                continue
            if self.offers_several(part, final_part, clues.options):
                return SEVERAL_ANSWERS
            if value := self.read_part(part, clues.options):
                return AnswerSpan(value, source, *part.source_span)
        return NO_ANSWER

    def find_as_written(self, final_part: PlainText, options: Sequence[str]) -> AnswerSpan:
        """Return the answer in a reply's whole final part, for a kind that sets `as_written`."""
        value = self.read_part(final_part, options)
        return AnswerSpan(value, "stated", *final_part.source_span) if value else NO_ANSWER

    def describe_difference(self, answer: Answer, gold: Answer) -> str | None:
        """Say in a sentence how a wrong answer differs from the gold, if that is hard to see."""
        return None

    def offers_several(
        self, part: PlainText, final_part: PlainText, options: Sequence[str]
    ) -> bool:
        """Tell whether the reply offers other answers beside the one in `part`, as in "A or B".

        By default it never does. A kind of answer that can detect alternatives overrides this.
        """
        return False

    def stands_alone(self, sentence: PlainText, answer: AnswerSpan) -> bool:
        """Tell whether a sentence holds only the answer: "Paris.", but not "It is Paris.".

        No guess was then needed to pick the answer out of it. Any sentence of up to `TERSE_WORDS`
        words passes, unless it has a word such as "is".
        """
        if _VERB.search(sentence.text):
            return False
        if len(sentence.text.split()) <= TERSE_WORDS:
            return True
        # A longer answer, such as a list, a title or a formula, fills a line with no full stop.
        fills_sentence = len(str(answer.value)) >= len(sentence.text.strip(" .\"'“”"))
        return fills_sentence and not sentence.text.endswith(".")

    def candidate_parts(
        self, final_part: PlainText, clues: AnswerClues
    ) -> Iterator[tuple[PlainText, AnswerSource]]:
        """Yield the parts of a reply in which its answer may be, the likeliest first.

        Each comes with how an answer read there was given: "stated" outright, or only "concluded"
        by us from where it stands.
        """
        for statement in self.answer_statements(final_part, clues.phrase):
            if bold := bold_parts(statement):
                yield bold[0], "stated"
            yield statement, "stated"
        for field in last_first(self._result_fields(final_part)):
            yield field, "stated"
        sentences = sentences_of(final_part)
        if len(sentences) > 1:
            yield from self.opening_candidates(sentences, clues)
        if sentences:
            yield from _closing_candidates(sentences)
        # A kind with few possible answers, such as yes or no, sets `OPENING`. It may also trust the
        # reply's first words, and a bold word anywhere.
        if self.OPENING:
            if opening := self.OPENING.match(final_part.text):
                yield final_part[opening.start(1) : opening.end(1)], "concluded"
            if bold := bold_parts(final_part):
                yield bold[-1], "concluded"

    def opening_candidates(
        self, sentences: list[PlainText], clues: AnswerClues
    ) -> Iterator[tuple[PlainText, AnswerSource]]:
        """Yield the bold parts of the opening sentence, if all that follows it is background.

        That fits a reply such as "The capital is **Oslo**. It lies on a fjord." Being bold, an
        answer there counts as "stated".
        """
        position = opening_index(sentences)
        if position is None or any(
            continues_reasoning(sentence) for sentence in sentences[position + 1 :]
        ):
            return
        opening = sentences[position]
        if _last_sentence_may_answer(opening, sentences[-1], clues.question):
            return
        for part in informative_bold_parts(opening, clues.question):
            yield part, "stated"

    def answer_statements(self, final_part: PlainText, phrase: str) -> Iterable[PlainText]:
        """Return the texts that the reply states as its answer, from last to first.

        They are boxed, follow "the answer is", or fit `phrase`, the prompt's format for an answer.
        A kind that sets `has_verdicts`, such as yes or no, also accepts a judge's "Verdict: no".
        """
        if not self.has_verdicts:
            return answer_statements(final_part, phrase)
        verdict_parts = list(verdicts(final_part))
        # A judge quotes the answer that it grades ("It says the answer is B"), so that is skipped.
        is_judging = bool(verdict_parts) or self.opens_with_verdict(final_part)
        return last_first(
            [*answer_statements(final_part, phrase, skips_reported=is_judging), *verdict_parts]
        )

    def opens_with_verdict(self, final_part: PlainText) -> bool:
        """Tell whether a reply begins with a verdict, as a judge's "No. It says 5." does."""
        return False

    def _result_fields(self, final_part: PlainText) -> list[PlainText]:
        """Return the values of fields such as "result", which count if no answer is stated."""
        results = list(fields(final_part, RESULT_NAMES))
        # If the answer is a judge's verdict, a one-word line such as "Result: pass" counts too.
        if self.has_verdicts:
            lines = headed_lines(final_part, RESULT_NAMES)
            results += [line for line in lines if len(line.text.split()) == 1]
        return results


def _last_sentence_may_answer(opening: PlainText, last: PlainText, question: str) -> bool:
    """Tell whether a reply's last sentence is likelier to hold the answer than its opening is.

    The last sentence wins if it looks like a conclusion and is not an aside. It also wins if it
    shares more words with the question than the opening does.
    """
    opening_overlap = question_overlap(opening.text, question)
    last_overlap = question_overlap(last.text, question)
    may_conclude = bold_parts(last) or "=" in last.text or len(last.text.split()) <= TERSE_WORDS
    # An aside is a full sentence that leaves the question's topic, which the opening took up.
    is_aside = opening_overlap and not last_overlap and _VERB.search(last.text)
    if may_conclude and not is_aside:
        return True
    return len(last_overlap) > len(opening_overlap)


def _closing_candidates(sentences: list[PlainText]) -> Iterator[tuple[PlainText, AnswerSource]]:
    """Yield the parts of the last sentence that may hold the answer, each with how it is given.

    First comes its last bold part. Then comes the whole sentence, if it has no marker such as
    "the answer is". That sentence must be complete and no question, unless it is a single word or
    the only sentence.
    """
    last = sentences[-1]
    if bold := bold_parts(last):
        yield bold[-1], "stated"
    last_character = last.text[-1]
    is_complete = SENTENCE_END.match(last_character) and last_character not in "?？"
    needs_no_full_stop = len(sentences) == 1 or len(last.text.split()) == 1
    # The text after a marker has been tried already.
    if (is_complete or needs_no_full_stop) and not ANSWER_MARKER.search(last.text):
        yield last, "concluded"


def last_first(parts: Iterable[PlainText]) -> list[PlainText]:
    """Sort a reply's parts from last to first. If two start together, the shorter is first."""
    return sorted(parts, key=lambda part: (-part.start_offsets[0], len(part.text)))


def answer_statements(
    final_part: PlainText,
    phrase: str = "",
    sentence_end: re.Pattern[str] | None = SENTENCE_END,
    skips_reported: bool = False,
) -> Iterator[PlainText]:
    """Yield each text that is boxed, tagged or follows "the answer is", from last to first.

    `phrase` is the prompt's own format, such as "Result: {answer}". A statement ends with its
    sentence, or, without a `sentence_end`, with its line. With `skips_reported`, a statement that
    the reply only quotes, as a judge does, is left out.
    """
    spans = [
        (final_part.index_of_offset(start), final_part.index_of_offset(end))
        for start, end in final_part.boxes
    ]
    spans += _spans_in_phrase(final_part.text, phrase)
    spans += _spans_of_answer_fields(final_part)
    spans += _spans_after_markers(
        final_part.text, sentence_end, skips_reported, has_other_statement=bool(spans)
    )
    # A box within a statement comes first, since it starts later or ends sooner.
    for start, end in sorted(spans, key=_latest_then_shortest):
        if start < end:
            yield final_part[start : min(end, start + STATEMENT_LENGTH)]


def _latest_then_shortest(span: Span) -> tuple[int, int]:
    """Return the key that sorts spans by their start, descending, and then by their end."""
    start, end = span
    return -start, end


def _spans_of_answer_fields(final_part: PlainText) -> Iterator[Span]:
    """Yield the start and end index of the value in each `<answer>` tag or "answer" field."""
    for field in fields(final_part, ANSWER_NAMES):
        start = final_part.index_of_offset(field.start_offsets[0])
        # Removing the markup turned some tags into "Answer:". `_spans_after_markers` finds those.
        follows_marker = final_part.text[max(0, start - 20) : start].rstrip().endswith("Answer:")
        if not follows_marker:
            yield start, start + len(field.text)


def _spans_after_markers(
    text: str, sentence_end: re.Pattern[str] | None, skips_reported: bool, has_other_statement: bool
) -> Iterator[Span]:
    """Yield the start and end index of the text after each marker such as "the answer is".

    A guess is skipped. So is an "Answer:" that only heads the working, or after which the text
    breaks off at words such as "So the". A supposition ("If ..., the answer would be 5") is
    skipped once the reply has stated an answer: at an earlier marker or, if `has_other_statement`
    is set, in another form such as a box. With `skips_reported`, an answer that the reply
    attributes to someone else is skipped too.
    """
    has_stated_answer = has_other_statement
    last_equals = text.rfind("=")
    markers = list(ANSWER_MARKER.finditer(text))
    for marker, next_marker in zip(markers, [*markers[1:], None], strict=False):
        before = text[max(0, marker.start() - 100) : marker.start()]
        if _GUESS_BEFORE.search(before):
            continue
        if has_stated_answer and _SUPPOSES.search(before + marker[0]):
            continue
        if skips_reported and _REPORTED_BEFORE.search(before):
            continue
        limit = next_marker.start() if next_marker else len(text)
        limit = min(limit, marker.end() + STATEMENT_LENGTH)
        start, end = _statement_span(text, marker.end(), limit, sentence_end)

        # "Answer:" may only head the working, if prose follows it and equations follow that.
        is_heading = marker["label"] or marker["line"]  # "Answer:", or "Answer" opening a line
        heads_working = is_heading and last_equals > end and _opens_with_prose(text[start:end])
        if not heads_working and not _ONLY_BEGUN.fullmatch(text, start):
            has_stated_answer = True
            yield start, end


def _opens_with_prose(text: str) -> bool:
    """Tell whether a text's first sentence has too many words to be a bare answer."""
    first_sentence = SENTENCE_END.split(text, maxsplit=1)[0]
    # In a script without spaces, up to three characters count as a word. But from any other
    # character, such as a digit or a Latin letter, all the text up to the next space is one word.
    words = re.findall(rf"[{UNSPACED}]{{1,3}}|\S+", first_sentence)
    return len(words) > TERSE_WORDS


def _statement_span(
    text: str, marker_end: int, limit: int, sentence_end: re.Pattern[str] | None
) -> Span:
    """Return the start and end index of the text after a marker such as "The answer is".

    That text ends with its line, but goes on after a colon, or into a last line that is only a
    number. It never passes the index `limit`, or the first match of `sentence_end` if given.
    """
    line = _STATED_LINE.match(text, marker_end, limit)
    assert line
    start, end = line.span("statement")
    if sentence_end and (full_stop := sentence_end.search(text, start, end)):
        return start, full_stop.start()
    return start, end


def _spans_in_phrase(text: str, phrase: str) -> Iterator[Span]:
    """Yield the start and end index of each answer that follows the prompt's answer format.

    `phrase` is that format. With "Result: {answer}", the text "Result: 5." gives the span of "5".
    """
    prefix, _, suffix = phrase.partition("{answer}")
    prefix = prefix.strip(" \n.。")
    suffix = suffix.strip(" \n.。")
    # A phrase that is only a known marker, such as "The answer is", is read with the markers.
    is_only_known_marker = prefix and not suffix and ANSWER_MARKER.search(f"{prefix} ")
    if prefix and not is_only_known_marker:
        for marker in re.finditer(re.escape(prefix), text, re.IGNORECASE):
            limit = marker.end() + STATEMENT_LENGTH
            start, end = _statement_span(text, marker.end(), limit, SENTENCE_END)
            answer_end = text.find(suffix, start, end) if suffix else end
            if answer_end > start:
                yield start, answer_end
    elif suffix:  # "{answer} is my answer"
        for sentence in SENTENCE.finditer(text):
            answer_end = text.find(suffix, *sentence.span())
            if answer_end >= 0:
                yield sentence.start(), answer_end


def sentences_of(final_part: PlainText) -> list[PlainText]:
    """Return the sentences, without a closing courtesy such as "Would you like 2 more?"."""
    sentences = [
        final_part[match.start() : match.end()] for match in SENTENCE.finditer(final_part.text)
    ]
    while len(sentences) > 1 and _COURTESY.match(sentences[-1].text):
        sentences.pop()
    return sentences


def bold_parts(plain: PlainText) -> list[PlainText]:
    """Return the parts of a text that were in bold, without headings such as "**Step 2:**"."""
    if not plain.text:
        return []
    # `plain.bold` has the spans of the whole reply, so bisection finds those near this text.
    # The last span that starts before the text may reach into it.
    start_offset, end_offset = plain.source_span
    first_span = max(0, bisect(plain.bold, (start_offset, 0)) - 1)
    stop_span = bisect(plain.bold, (end_offset, 0))
    parts = []
    for bold_start, bold_end in plain.bold[first_span:stop_span]:
        start = plain.index_of_offset(bold_start)
        end = plain.index_of_offset(bold_end)
        ends_at_colon = ":" in plain.text[end - 1 : end + 1]
        is_heading = ends_at_colon or re.match(r"Step [0-9]|[0-9]+\. ", plain.text[start:end])
        if start < end and not is_heading:
            parts.append(plain[start:end])
    return parts


def informative_bold_parts(sentence: PlainText, question: str) -> Iterator[PlainText]:
    """Yield the bold parts of a sentence that may be an answer.

    A part is skipped if it is the whole sentence, as a heading is. It is also skipped if it only
    repeats words of the question's topic.
    """
    for part in bold_parts(sentence):
        words = stems(part.text)
        is_heading = len(part.text) >= len(sentence.text)
        names_the_subject = bool(words) and words <= topic_of(question)
        if not is_heading and not names_the_subject:
            yield part


def is_one_of_two(part: PlainText, final_part: PlainText) -> bool:
    """Tell whether "or" joins a part to a different boxed or bold one: "**Oslo** or **Bergen**"."""
    start, end = part.source_span
    for other_start, other_end in [*final_part.boxes, *final_part.bold]:
        other_comes_after = other_start >= end
        gap_start = end if other_comes_after else other_end
        gap_end = other_start if other_comes_after else start
        if 0 < gap_end - gap_start < 40:  # room for ", or possibly" and its markup
            gap = final_part.between_offsets(gap_start, gap_end).text
            if re.fullmatch(r",?\s+or(?: maybe| perhaps| possibly)?\s+", gap):
                other = final_part.between_offsets(other_start, other_end)
                return other.text.lower() != part.text.lower()
    return False


def last_correction_index(text: str) -> int:
    """Return the index of the last word of correction, such as "wait" or "wrong", or -1."""
    return max((match.start() for match in _CORRECTION.finditer(text)), default=-1)


def breaks_off(final_part: PlainText) -> bool:
    """Tell whether a text ends in mid-sentence, as when a token limit cut it off.

    A missing full stop is weak evidence, since some writers leave it out. It counts only if earlier
    sentences have one, and the text does not end on a result or a short answer.
    """
    sentences = SENTENCE.findall(final_part.text[-LONG_REPLY:]) or [""]
    *earlier_sentences, last_sentence = sentences
    if _CLOSING_PUNCTUATION.search(final_part.text[-20:]):
        return False
    # It breaks off if its last word needs more, or if it is still thinking aloud ("wait", "hmm").
    if DANGLING.search(last_sentence) or _MUSES.search(last_sentence):
        return True
    if _ENDS_ON_RESULT.search(last_sentence):
        return False
    uses_full_stops = any(SENTENCE_END.match(sentence[-1]) for sentence in earlier_sentences)
    is_short = len(final_part.text) < LONG_REPLY
    may_end_on_answer = is_short and _ENDS_ON_ANSWER.search(last_sentence.strip())
    return uses_full_stops and not may_end_on_answer
