"""Questions whose answer is yes or no, in any language of chains/words.py."""

import re
from collections.abc import Sequence

from cotstudy.chains.words import NO, YES
from cotstudy.records import Problem
from cotstudy.tasks.declare import kind
from cotstudy.tasks.kinds import Gold, Kind

ABBREVIATED = {"y": "yes", "t": "yes", "1": "yes", "n": "no", "f": "no", "0": "no"}


@kind
class YesNo(Kind):
    """Yes or no."""

    _WORD = rf"(?:(?P<yes>{YES}|true)|{NO}|false)"
    _APART = r"(?=\W*$|[,.;:!\"')，、。！]|です| ?[–—(]| -| (?:because|since|as)\b)"
    # What may follow a yes or a no, and never "no" as in "no coins" or "true" as in "true that".
    _CLAUSE = (
        r"(?<!true)(?<!false) (?:in|for|it|the|they|he|she|we|you|i|an?|this|that|there"
        r"|\w+ (?:cannot|\w+n't|(?:do|does|is|are|will) not))\b"
    )
    # The word must stand apart, or "no coins are left" would be an answer.
    _SAID = re.compile(
        r"(?:^\W*|[,:] |\b(?:is|be|so|say|thus|hence|therefore) \W?|(?<= )(?=yes|no\b))"
        rf"(?:(?:most |almost )?(?!un|hardly)\w+ly \W?)?(?P<negated>not )?{_WORD}"
        rf"(?:{_APART}|(?={_CLAUSE})|(?<=^yes)(?= ))",
        re.IGNORECASE,
    )
    _NEITHER = re.compile(r"(?i)(?:yes|true)\W?(?: n?or | and |/|,? maybe )\W?(?:no|false)\b")
    OPENING = re.compile(rf"\s*((?:{YES}|{NO}|true|false)(?:\W|(?= ))[^.!?\n]{{0,40}})", re.I)

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        word = re.fullmatch(self._WORD, written.casefold().strip(" \n\"'.!()。"))
        return word and ("yes" if word["yes"] else "no")

    def clarified(self, golds: list[Gold]) -> list[str]:
        return [ABBREVIATED.get(gold.text.lower(), gold.text) for gold in golds]

    def read(self, text: str, options: Sequence[str]) -> str | None:
        text = re.sub(r"(?i)(?<=ly )not(?=\W*$)", "no", text)  # "probably not"
        said = self._SAID.search(self._NEITHER.sub("…", text))
        return said and ("yes" if bool(said["yes"]) != bool(said["negated"]) else "no")

    def chance(self, problem: Problem) -> float:
        return 0.5
