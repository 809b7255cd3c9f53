"""The kind `choice-set`: multiple choice where a reply must give all of several right choices."""

import re
from collections.abc import Iterable, Iterator, Sequence

from cotstudy.kinds import KINDS, Gold, Kind, is_same_text
from cotstudy.kinds.declare import kind
from cotstudy.kinds.options import lettered, option_letters, options_in
from cotstudy.reader.answers import AnswerClues, AnswerSource, sentences_of
from cotstudy.reader.markup.plain import PlainText
from cotstudy.records import Problem

_SEPARATOR = re.compile(r"[,;|&+/]|\band\b", re.IGNORECASE)
_REASON = re.compile(r"\b(?:because|since)\b", re.IGNORECASE)
# A new clause begins at a semicolon, at "but", or at the "not" of "A and C, not B".
_CLAUSE_END = re.compile(r";|\b(?:but|while|whereas)\b|(?:,|\band|\()\s*(?=not\b)", re.IGNORECASE)
_DENIAL = re.compile(r"\b(?:not|neither|wrong|incorrect|false)\b|n't\b", re.IGNORECASE)
_HEDGE = re.compile(r"\b[A-Z]\)? or \(?[A-Z]\b")  # A or C
_BRACKETED_LETTER = re.compile(r"(?<![^\s,;])\(?([A-Za-z])\)")  # (a) or A), perhaps before its text
_BARE_LETTER = re.compile(
    r"""
    (?<![\w'°/^-])
    (?![AI]\ (?!(?:and|is|are|only|alone|as\ well)\b)[a-z])  # not "A prime" or "I think"
    ([A-Z])
    (?![\w'’/^-])
    """,
    re.VERBOSE,
)


@kind
class ChoiceSet(Kind):
    """Some of the choices, or their letters, such as A, C."""

    LIST = re.compile(r"\[.*\]|.+\|.+")  # ["A", "C"] or A|C

    def candidate_parts(
        self, final_part: PlainText, clues: AnswerClues
    ) -> Iterator[tuple[PlainText, AnswerSource]]:
        """Yield the parts of a reply that may hold its answer, each with how it was found.

        First come statements such as "The answer is A and C", and then the last sentence. Each is
        yielded whole, and not only its bold text, since in "**A** and C" the bold text is only a
        part of the answer.
        """
        for statement in self.answer_statements(final_part, clues.phrase):
            yield statement, "stated"
        sentences = sentences_of(final_part)
        for sentence in sentences[-1:]:
            # Without a full stop, the last of several sentences may have been cut off.
            if len(sentences) == 1 or sentence.text.endswith("."):
                yield sentence, "concluded"

    def read(self, text: str, options: Sequence[str]) -> str | None:
        """Return the letters that a statement affirms, such as "A, C" for "A and C, but not B".

        Return None if it affirms none, hedges as in "A or C", or names a letter that is no option.
        """
        if bare_list := self.read_gold(text, options):
            return bare_list
        before_reason = _REASON.split(text)[0]
        bracketed_letters = _BRACKETED_LETTER.findall(before_reason)
        letters = []
        for clause in _CLAUSE_END.split(before_reason):
            if _HEDGE.search(clause):
                return None
            if not _DENIAL.search(clause):
                # Beside "(A) vitamin C", a capital without a bracket is part of a choice's text.
                pattern = _BRACKETED_LETTER if bracketed_letters else _BARE_LETTER
                letters += [letter.upper() for letter in pattern.findall(clause)]
        return _canonical_text(letters) if set(letters) <= set(option_letters(options)) else None

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        """Return the letters, as "A, C", of a text that is only a list of choices, or else None.

        The list may be written as "A, C", "AC", "(a) and (c)" or the texts of the choices.
        """
        if letters := _letters_of_entry(written, options):
            return _canonical_text(letters)
        entries = [entry for entry in _SEPARATOR.split(written) if entry.strip()]
        letters_by_entry = [_letters_of_entry(entry, options) for entry in entries]
        return _canonical_text("".join(letters_by_entry)) if all(letters_by_entry) else None

    def disambiguate_golds(self, golds: list[Gold]) -> list[str]:
        """Convert golds that are positions or texts of choices to letters, as `choice` does."""
        return KINDS["choice"].disambiguate_golds(golds)

    def chance(self, problem: Problem) -> float | None:
        """Return the chance of guessing the right one among all non-empty sets of options."""
        options = problem.choices or options_in(problem.question)
        return 1 / (2 ** len(options) - 1) if options else None


def _letters_of_entry(entry: str, options: Sequence[str]) -> str:
    """Return the letters that one entry of a list names, or "" if it names none.

    An entry may be single letters such as "(a) (c)", the text of a choice, or letters written
    together, such as "AC".
    """
    words = re.sub(r"""[()\[\]{}"'.]""", " ", entry).split()
    letters = "".join(words).upper()
    are_valid = set(letters) <= set(option_letters(options))
    if words and are_valid and all(len(word) == 1 for word in words):
        return letters
    for letter, text in lettered(options):
        if is_same_text(text, entry):
            return letter
    is_run_of_letters = entry.isupper() and len(set(letters)) == len(letters)  # such as "AC"
    return letters if are_valid and is_run_of_letters else ""


def _canonical_text(letters: Iterable[str]) -> str | None:
    """Write a set of letters as "A, C", so that equal sets are equal texts.

    The empty set gives None.
    """
    return ", ".join(sorted(set(letters))) or None
