"""The kind `numbered-choice`: multiple choice, where the question numbers its options from 1."""

import re
from collections.abc import Sequence
from dataclasses import replace

from cotstudy.kinds import Kind, is_same_text, normalize_text
from cotstudy.kinds.declare import kind
from cotstudy.kinds.options import numbered_options_in
from cotstudy.reader.answers import AnswerClues, AnswerSpan
from cotstudy.reader.markup.plain import PlainText
from cotstudy.records import Problem

# A number from 1 to 99 that is no part of a word, a decimal, a fraction or a negative number.
_NUMBER = r"(?<![\w.,/-])[1-9][0-9]?(?![\w/%]|[.,][0-9])"
_OPTION_WORD = r"(?i:options?|choices?|number|no\.)"
_NAMED_NUMBER = rf"(?:{_OPTION_WORD} )?[(#]?{_NUMBER}\)?"  # "3", "(3)", "#3" or "option 3"
_LONE_NUMBER = re.compile(r"\W*?(?<!-)(?P<number>[1-9][0-9]?)(?:\.0)?\W*")
# A number that is plainly an option's. Each alternative has one group, which is the number.
_CLEAR_NUMBER = re.compile(
    rf"^\W*({_NUMBER})(?:[).:,] | [-–—(]| because| since)"  # "3. Ann is his ancestor"
    rf"|\(({_NUMBER})\)"  # "(3)"
    rf"|(?:{_OPTION_WORD} #?|#)({_NUMBER})"  # "option 3"
)
_DISMISSED_NUMBER = re.compile(
    rf"(?i:\b(?:not|neither|nor|than|instead of|rul\w+ out)) {_NAMED_NUMBER}"  # "not option 2"
    rf"|{_NAMED_NUMBER} is(?:n't| not| wrong| incorrect| false)"  # "option 2 is wrong"
)
# The beginning of a statement that hedges: "1 or 3", "either (1) or (3)" or "1, 2 and 3".
_HEDGE = re.compile(
    rf"\W*(?:either |both )?{_NAMED_NUMBER}"
    rf"(?:,? (?:or|and) (?:maybe |perhaps )?{_NAMED_NUMBER}"
    rf"|, {_NAMED_NUMBER}(?=[,.]|$| or | and ))"
)


@kind
class NumberedChoice(Kind):
    """The number of one of the question's options, such as 3."""

    has_verdicts = True

    OPENING = re.compile(r"\s*(\(?[0-9]{1,2}[).]?)\n")  # a number on the first line, alone
    LIST = re.compile(r"\[.*\]|.+\|.+|[0-9]+( or [0-9]+)+")  # [1, 3], 1|3 or "1 or 3"

    def find(self, final_part: PlainText, clues: AnswerClues) -> AnswerSpan:
        """Return the number that a reply chooses among the options in its question."""
        return super().find(final_part, replace(clues, options=numbered_options_in(clues.question)))

    def offers_several(
        self, part: PlainText, final_part: PlainText, options: Sequence[str]
    ) -> bool:
        """Tell whether the candidate answer in `part` hedges between numbers, as "1 or 3" does.

        It is no hedge if one of the options is itself worded "1 or 3".
        """
        is_an_option = any(is_same_text(option, part.text) for option in options)
        return not is_an_option and bool(_HEDGE.match(part.text))

    def read(self, text: str, options: Sequence[str]) -> str | None:
        """Return the number of the option that a statement chooses, or None if that is unclear.

        These are tried in order: a text that is only a number; a number named as a choice, such as
        "option 3"; an option's words within the text; the only number in the text.
        """
        if lone_number := self.read_gold(text, options):
            return lone_number
        # Blank out the numbers that the text rules out, as in "not option 2".
        text = _DISMISSED_NUMBER.sub("…", text)
        # The pattern has a group for each alternative. `lastindex` is the group that matched.
        clear_numbers = [match[match.lastindex or 0] for match in _CLEAR_NUMBER.finditer(text)]
        words = f" {normalize_text(text)} "
        quoted_numbers = [
            str(number)
            for number, option in enumerate(options, start=1)
            if f" {normalize_text(option)} " in words
        ]
        other_numbers = [
            number for number in re.findall(_NUMBER, text) if _is_option(number, options)
        ]
        numbers = set(clear_numbers[:1] or quoted_numbers or other_numbers)
        if len(numbers) != 1:
            return None
        (number,) = numbers
        return number if _is_option(number, options) else None

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        """Return the option's number in a text that has nothing else: "3", "(3)" or "3.0".

        Return None for any other text, and for a number beyond the last option.
        """
        match = _LONE_NUMBER.fullmatch(written)
        return match["number"] if match and _is_option(match["number"], options) else None

    def chance(self, problem: Problem) -> float | None:
        options = numbered_options_in(problem.question)
        return 1 / len(options) if options else None


def _is_option(number: str, options: Sequence[str]) -> bool:
    """Tell whether a number from 1 up is that of an option. With no options known, any is."""
    return not options or int(number) <= len(options)
