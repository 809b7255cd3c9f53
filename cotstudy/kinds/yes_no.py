"""The kind `yes-no`: questions whose answer is yes or no, in any language of `reader/words.py`."""

import re
from collections.abc import Iterator, Sequence

from cotstudy.kinds import Gold, Kind
from cotstudy.kinds.declare import kind
from cotstudy.reader.answers import AnswerClues, AnswerSource, AnswerSpan, is_one_of_two
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.topic import CONCLUDES, RECONSIDERS
from cotstudy.reader.words import NO, YES
from cotstudy.records import Problem

ABBREVIATED = {"y": "yes", "t": "yes", "1": "yes", "n": "no", "f": "no", "0": "no"}

_YES_OR_NO = rf"(?:(?P<yes>{YES}|true)|{NO}|false)"
# What may follow a verdict: the text's end, punctuation, or a reason such as " because".
_BEFORE_PAUSE = r"(?=\W*$|[,.;:!\"')，、。！]|です| ?[–—(]| -| (?:because|since|as)\b)"
# A clause may follow too, as in "no it is not", but not in "no coins" or "true that".
_NEW_CLAUSE = (
    r"(?<!true)(?<!false) (?:in|for|it|the|they|he|she|we|you|i|an?|this|that|there"
    r"|\w+ (?:cannot|\w+n't|(?:do|does|is|are|will) not))\b"
)
# The word must stand apart, or "no coins are left" would be an answer.
_VERDICT = re.compile(
    r"(?:^\W*|[,:] |\b(?:is|be|so|say|thus|hence|therefore) \W?|(?<= )(?=yes|no\b))"  # "so "
    r"(?:(?:most |almost )?(?!un|hardly)\w+ly \W?)?"  # "most likely "
    rf"(?P<negated>not )?{_YES_OR_NO}"  # "yes" or "not true"
    rf"(?:{_BEFORE_PAUSE}|(?={_NEW_CLAUSE})|(?<=^yes)(?= ))",  # anything may follow an opening yes
    re.IGNORECASE,
)
# Both answers together are no verdict.
_BOTH_ANSWERS = re.compile(
    r"(?i)\b(?:yes|true|no|false)\W?(?: n?or (?:maybe |perhaps )?| and |/|,? maybe )"
    r"\W?(?:yes|true|no|false)\b(?! [a-z])"  # "yes/no" or "no, maybe yes", with no word after it
    r"|(?:yes|true)\W? n?or \W?(?:no|false)\b"  # "yes or no", whatever follows
)
_VERDICT_FIRST = re.compile(rf"\W*{_YES_OR_NO}(?:\W*$|[,.;:!，。]| ?[–—]| - )", re.IGNORECASE)
_CONCEDES = re.compile(r"\W*\w+,.*\b(?:but|however)\b")  # "Yes, it starts well, but ..."
_ENDS_ON_VERDICT = re.compile(r"(?:^|[,:] |\b(?:so|is|say) )\W?(?:yes|no)\W*$", re.IGNORECASE)


@kind
class YesNo(Kind):
    """Yes or no."""

    has_verdicts = True

    # A reply's opening yes or no, with the start of its sentence.
    OPENING = re.compile(rf"\s*((?:{YES}|{NO}|true|false)(?:\W|(?= ))[^.!?\n]{{0,40}})", re.I)

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        """Return "yes" or "no" for a text that is only such a word, and otherwise None."""
        word = re.fullmatch(_YES_OR_NO, written.casefold().strip(" \n\"'.!()。"))
        if word is None:
            return None
        return "yes" if word["yes"] else "no"

    def disambiguate_golds(self, golds: list[Gold]) -> list[str]:
        """Spell out golds such as Y, F or 1."""
        return [ABBREVIATED.get(gold.text.lower(), gold.text) for gold in golds]

    def read(self, text: str, options: Sequence[str]) -> str | None:
        """Return the first verdict in a text, as "yes" or "no". "Not true" counts as no."""
        # A closing "probably not" or "certainly not" means no.
        text = re.sub(r"(?i)(?<=ly )not(?=\W*$)", "no", text)
        # "Yes or no" gives neither answer, so it is blanked out before the search.
        verdict = _VERDICT.search(_BOTH_ANSWERS.sub("…", text))
        if verdict is None:
            return None
        if verdict["negated"]:
            return "no" if verdict["yes"] else "yes"
        return "yes" if verdict["yes"] else "no"

    def opening_candidates(
        self, sentences: list[PlainText], clues: AnswerClues
    ) -> Iterator[tuple[PlainText, AnswerSource]]:
        """Yield the first sentence if it is a firm yes or no that the reply does not revise.

        It outranks later sentences, since the reasons that follow may call other things true.
        Without such a sentence, yield the base class's candidates.
        """
        opening = sentences[0]
        last_sentence = sentences[-1].text
        is_firm = _VERDICT_FIRST.match(opening.text) and not _CONCEDES.match(opening.text)
        # A last sentence of up to three words, such as "Overall, no.", counts as a conclusion.
        ends_in_conclusion = CONCLUDES.match(last_sentence) or len(last_sentence.split()) <= 3
        concludes_anew = ends_in_conclusion and _ENDS_ON_VERDICT.search(last_sentence)
        reconsiders = any(RECONSIDERS.match(sentence.text) for sentence in sentences)
        if is_firm and not concludes_anew and not reconsiders:
            yield opening, "concluded"
        else:
            yield from super().opening_candidates(sentences, clues)

    def opens_with_verdict(self, final_part: PlainText) -> bool:
        first_line = final_part.text.lstrip().partition("\n")[0]
        return bool(_VERDICT_FIRST.match(first_line))

    def offers_several(
        self, part: PlainText, final_part: PlainText, options: Sequence[str]
    ) -> bool:
        """Tell whether `part` is a bare yes or no within a hedge such as "**Yes** or **No**"."""
        return bool(self.read_gold(part.text)) and is_one_of_two(part, final_part)

    def stands_alone(self, sentence: PlainText, answer: AnswerSpan) -> bool:
        """Tell whether a sentence opens with its verdict, as "No, it is tails." does."""
        return bool(_VERDICT_FIRST.match(sentence.text))

    def chance(self, problem: Problem) -> float:
        return 0.5
