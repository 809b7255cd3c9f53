"""The kind `label`: classification into one of the few classes that a file's golds show.

A reply may say "Category: billing", or "This is a billing issue, not a technical one".
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from cotstudy.kinds import Gold, Kind, normalize_text
from cotstudy.kinds.declare import kind
from cotstudy.reader.answers import (
    NO_ANSWER,
    SEVERAL_ANSWERS,
    AnswerClues,
    AnswerSource,
    AnswerSpan,
    bold_parts,
    breaks_off,
    last_first,
    sentences_of,
)
from cotstudy.reader.fields import fields
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.words import WORD_END, WORD_START
from cotstudy.records import Answer, Problem

LOOKBEHIND_CHARACTERS = 80  # before a label, in which a claim or a denial is looked for
MAX_SHORT_STATEMENT_WORDS = 3  # a longer statement is prose

_WORD_SEPARATOR = r"(?<=\w)[ _-]+(?=\w)"  # card_lost is "card lost"
_FIELD_NAMES = "category|label|class|classification|intent|sentiment|topic|rating|verdict"
# A field that gives the label: "Category: billing", or "the sentiment is negative".
_LABEL_FIELD = re.compile(
    r"(?im)(?:^[^\w\n]*|[.,] |\b(?:the|final|correct|best|predicted|overall|primary|main) )"
    rf"(?:{_FIELD_NAMES})"
    r"(?: ?[:=]\s*| is:?\s+)(?P<value>[^\n]+?)(?=\. |$)"
)
# What begins a remark on a label: "billing (a refund)", or "billing, because ...".
_REMARK_START = re.compile(r" \(| [-–] |—|;|,? (?:because|since|although|though|but) ")
# Text that may name other labels than the answer, or a number that is no label.
_ASIDE = re.compile(
    r"(?im)^(?:[\w ]{0,30}(?:confiden|probab|second|altern|option|why|reason|explan)[\w ]*:"
    r"|•).*"  # a line such as "Second choice: ...", or a bullet's line
    r"|^[0-9]+\. "  # the number of a list's entry
)
# The words that may come just before a label, such as the "clearly a" of "is clearly a bug".
_FILLER = r"(?:(?:an?|the|about|be|related|to|seem|think|this|it|is|\w+ly) ){0,5}[\"']?$"
_CLAIM_BEFORE = re.compile(rf"(?i)(?:\b(?:is|as|under|be|into)|'s|:) {_FILLER}")  # "filed under "
_AT_MOST_ONE_WORD = re.compile(r"(?: (?!or|and|but)\w+)?\s*")  # the " issue" of "billing issue"
_LIST_GOES_ON = re.compile(r"[\"']?(?:(?: \w+)?,? (?:or|and) |/|, )")  # " issue or ", or "/"
_DISMISSAL_BEFORE = re.compile(
    r"(?i)(?:\b(?:not|no|neither|nor|than|instead of|unlike|rul\w+ out)|n't) (?:[^,.;]+ or )?"
    rf"{_FILLER}"  # "not a ", or "rather than sales or "
    r"|\b(?:my|your|his|her|their|each|any|out of|[0-9] to) $"  # "your account", or "out of 5"
)
_DISMISSAL_AFTER = re.compile(r"(?i)[\"']? (?:is|does|would)(?: not|n't)|-free")  # "spam-free"
# A label such as 3, A or "other" that is only a part of its sentence: "3 days" or "other people".
_ORDINARY_WORD = re.compile(
    r"(?i)(?:[0-9.]+|a|i|no|other)(?:%|-\w| (?!star|out of|because|as )[a-z])"
)

# The labels that a reply mentions in one way, and whether that counts as "stated" or "concluded".
Evidence = tuple[list[AnswerSpan], AnswerSource]


@kind
class Label(Kind):
    """One of a few classes."""

    has_verdicts = True

    def labels(self, golds: list[Gold]) -> tuple[str, ...]:
        """Return the file's class labels, sorted, each in the spelling that most golds use.

        If the data set declares its classes, those that no row has as its gold are included too.
        """
        counts = Counter(gold.text for gold in golds)
        # A dataset may declare the class names of each of its columns, and every row carries them.
        declared_class_lists = golds[0].row.classes if golds else ()
        for class_names in declared_class_lists:
            if counts.keys() <= set(class_names):  # these are the classes of the gold's column
                counts.update(class_names)
                break
        rarest_first = sorted(counts, key=lambda text: (counts[text], text))
        spelling_by_key = {_label_key(text): text for text in rarest_first}  # the last one wins
        return tuple(sorted(spelling_by_key.values()))

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        """Return the label that a text spells, if any. Without options, any text is a label."""
        labels = tuple(options) or (written,)
        return _label_lookup(labels).labels_by_key.get(_label_key(written))

    def find(self, final_part: PlainText, clues: AnswerClues) -> AnswerSpan:
        """Return the class label that a reply gives as its answer.

        The reply's mentions of labels are tried in groups, from outright statements ("The answer is
        spam") down to mere prose. A group that names exactly one label gives the answer. If a group
        from prose names no label, the next group is tried. The reply has no clear answer if a group
        names several labels, or if an outright statement's group is empty.
        """
        if not clues.options:
            return NO_ANSWER
        for mentions, source in self._mentions_by_strength(final_part, clues):
            if len({mention.value for mention in mentions}) == 1:
                return replace(mentions[-1], source=source)
            if source == "stated":  # The reply stated an answer, but not exactly one valid label.
                return SEVERAL_ANSWERS if mentions else NO_ANSWER
            if mentions:
                break  # The prose names several labels, so the reply has no clear answer.
        return NO_ANSWER

    def _mentions_by_strength(
        self, final_part: PlainText, clues: AnswerClues
    ) -> Iterator[Evidence]:
        """Yield groups of the class labels that a reply mentions, the strongest evidence first.

        First come statements ("The answer is spam") and fields ("Category: spam"), then a label
        alone in a sentence or in bold. Those groups are tagged "stated". Last come labels in prose,
        tagged "concluded".
        """
        labels = tuple(clues.options)
        sentences = sentences_of(final_part.sub(_ASIDE, "")) or sentences_of(final_part)
        # A bare sentence has no lead-in or remark: "Result: spam (an advert)" becomes "spam".
        bare_sentences = [_before_remark(_after_colon(sentence), labels) for sentence in sentences]
        # `read_gold` accepts only a text that is a label and no more.
        ends_on_label = bool(sentences) and bool(self.read_gold(bare_sentences[-1].text, labels))

        label_fields = _label_fields(final_part)
        statements = last_first([*self.answer_statements(final_part, clues.phrase), *label_fields])
        yield from _mentions_in_statements(statements, label_fields, labels, ends_on_label)

        for parts in bare_sentences, bold_parts(final_part):
            lone_labels = [part for part in parts if self.read_gold(part.text.strip(" []"), labels)]
            if mentions := _mentions(lone_labels, labels):
                yield mentions, "stated"

        assertions = [sentence for sentence in sentences if not sentence.text.endswith("?")]
        if any(map(_is_short, statements)):
            # The reply stated a value that is no label, as in "The correct answer is 14". Skip
            # such sentences, or their word "correct" could be taken for a label.
            other_sentences = [
                sentence
                for sentence in assertions
                if not any(self.answer_statements(sentence, clues.phrase))
            ]
            yield _mentions(other_sentences, labels, needs_claim=True), "concluded"
        else:
            yield from _mentions_in_prose(assertions, final_part, labels)

    def same(self, answer: Answer, gold: Answer) -> bool:
        return _label_key(str(answer)) == _label_key(str(gold))

    def chance(self, problem: Problem) -> float | None:
        return 1 / len(problem.labels) if problem.labels else None


def _mentions_in_statements(
    statements: list[PlainText],
    label_fields: list[PlainText],
    labels: tuple[str, ...],
    ends_on_label: bool,
) -> Iterator[Evidence]:
    """Yield a group for each statement of a reply: the class labels that the statement names.

    A statement is the text after "The answer is", or after a field's name such as "Category:".
    `label_fields` has just the statements that follow a field's name. `ends_on_label` says that the
    reply's last sentence is only a label. That sentence is better evidence than a long statement,
    so long statements other than fields are then skipped.
    """
    field_starts = {field.start_offsets[0] for field in label_fields}
    for statement in statements:
        is_short = _is_short(statement)
        is_field = statement.start_offsets[0] in field_starts
        if ends_on_label and not is_short and not is_field:
            continue
        mentions = _mentions([_before_remark(statement, labels)], labels)
        if not mentions:
            mentions = _mentions([statement], labels)
        # A statement without a label is skipped, unless it is a short field. "Category: unsure"
        # yields an empty group, which says that the reply chose no label.
        if mentions or (is_short and is_field):
            yield mentions, "stated"


def _is_short(statement: PlainText) -> bool:
    """Tell whether a stated answer has so few words that it is a bare value, and not prose."""
    return len(statement.text.split()) <= MAX_SHORT_STATEMENT_WORDS


def _mentions_in_prose(
    sentences: list[PlainText], final_part: PlainText, labels: tuple[str, ...]
) -> Iterator[Evidence]:
    """Yield three groups of the labels that prose mentions, the strongest evidence first.

    A label is claimed if it follows words such as "is a" or "filed under". The groups are the
    labels claimed in the last sentence, those claimed in any sentence, and those merely named. A
    reply that was cut off yields nothing, unless it ends on a claimed label.
    """
    last_claims = _mentions(sentences[-1:], labels, needs_claim=True)
    ends_on_claimed_label = False
    if last_claims:
        claim_end = final_part.index_of_offset(last_claims[-1].end)
        ends_on_claimed_label = bool(_AT_MOST_ONE_WORD.fullmatch(final_part.text, claim_end))
    if ends_on_claimed_label or not breaks_off(final_part):
        yield last_claims, "concluded"
        yield _mentions(sentences, labels, needs_claim=True), "concluded"
        yield _mentions(sentences, labels), "concluded"


def _label_fields(final_part: PlainText) -> list[PlainText]:
    """Return the value of each field such as "Category: billing", in prose or in JSON or tags."""
    spans = [match.span("value") for match in _LABEL_FIELD.finditer(final_part.text)]
    values_in_prose = [final_part[start:end] for start, end in spans]
    return [*values_in_prose, *fields(final_part, _FIELD_NAMES)]


def _after_colon(sentence: PlainText) -> PlainText:
    """Return what follows a sentence's last ": ", or all of the sentence if it has none."""
    return sentence[sentence.text.rfind(": ") + 1 :]


def _before_remark(part: PlainText, labels: tuple[str, ...]) -> PlainText:
    """Cut a trailing remark off a text: "billing (a refund)" becomes "billing".

    A label may itself contain a dash or bracket, so labels are masked during the search.
    """
    masked_text = _label_lookup(labels).pattern.sub(lambda label: "x" * len(label[0]), part.text)
    remark = _REMARK_START.search(masked_text)
    return part[: remark.start() if remark else len(masked_text)]


def _mentions(
    parts: list[PlainText], labels: tuple[str, ...], needs_claim: bool = False
) -> list[AnswerSpan]:
    """Return each place where these parts of a reply name a class label without ruling it out.

    "Not spam" rules a label out. With `needs_claim`, a label must also follow words such as "is a",
    or continue a list that does: "is a bug or feature" gives both labels.
    """
    lookup = _label_lookup(labels)
    mentions = []
    for part in parts:
        text = part.text
        continues_list = False
        for match in lookup.pattern.finditer(text):
            start, end = match.span()
            before = text[max(0, start - LOOKBEHIND_CHARACTERS) : start]
            if " " not in match[0] and _ORDINARY_WORD.match(text, start):
                continue  # a one-word label that is used here as an ordinary word
            if _DISMISSAL_BEFORE.search(before) or _DISMISSAL_AFTER.match(text, end):
                continue
            if not needs_claim or continues_list or _CLAIM_BEFORE.search(before):
                label = lookup.labels_by_key.get(_label_key(match[0]))
                start_offset, end_offset = part.offsets(start, end)
                mentions.append(AnswerSpan(label, start=start_offset, end=end_offset))
                continues_list = bool(_LIST_GOES_ON.match(text, end))
    return mentions


class _LabelLookup(NamedTuple):
    """What is needed to find a set's labels in a text."""

    labels_by_key: dict[str, str]
    pattern: re.Pattern[str]  # it matches any of the labels


@lru_cache(maxsize=64)
def _label_lookup(labels: tuple[str, ...]) -> _LabelLookup:
    """Build a pattern that finds the class labels in a text, and a map to their spellings.

    The pattern tries the longest label first: "billing error" before "billing".
    """
    without_full_stops = [label.rstrip(".") or label for label in labels]
    label_patterns = []
    for label in sorted(without_full_stops, key=len, reverse=True):
        words = re.split(_WORD_SEPARATOR, label)
        label_patterns.append("[ _-]+".join(map(re.escape, words)))
    pattern = re.compile(
        rf"(?i){WORD_START}(?<!-)(?<![0-9][.,/])"  # not the end of "non-spam" or "4.5"
        rf"(?:{'|'.join(label_patterns)})(?:\.0)?"  # the label 4 may be written 4.0
        rf"(?![+#]|[.,][0-9])(?:{WORD_END})"  # not the start of "C++" or "4.5"
    )
    return _LabelLookup({_label_key(label): label for label in labels}, pattern)


def _label_key(label: str) -> str:
    """Return what all spellings of a label share: "card lost" for Card_Lost, and "4" for 4.0."""
    label = re.sub(r"(?<=[0-9])\.0$", "", label)
    return normalize_text(re.sub(_WORD_SEPARATOR, " ", label))
