"""Multiple choice, where an answer is a letter."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cotstudy.chains.answers import Asked, Found, breaks_off, statements
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.words import UNSPACED, WORD_START
from cotstudy.records import Answer, Problem
from cotstudy.tasks.choices import LETTERS, lettered, options_in
from cotstudy.tasks.declare import kind
from cotstudy.tasks.kinds import Gold, Kind, alike, normal

MMLU_COLUMNS = {"subject", "choices", "answer"}  # its answers are counted from 0


@kind
class Choice(Kind):
    """One of the choices, or its letter."""

    OPENING = re.compile(r"\s*(\S{1,6}?)(?:(?<=[).,:!])\s|\n)")
    LIST = re.compile(r"\[.*\]|.+\|.+|[A-Z]( or [A-Z])+")
    # "(b)", "option B", "B) 12 cm", or a capital that is not the word "A" or "I".
    _LETTER = re.compile(
        r"(?<![A-Za-z])\(([A-Za-z])\)|(?i:option|choice|letter) ([A-Z])\b"
        r"|^\W*([A-Za-z])(?:[).:]\s|\W*$)|(?:^|(?<=\bis )|(?<=: ))([A-Z])"
        r"(?=[).,;–—]|--|$|(?<![AI]) (?![=+*/×<>≈≤≥])| (?:is|because|since|[-–—(]))"
    )
    # Nor is it a unit, as in "5 A", or part of a word or a formula.
    _LOOSE_LETTER = re.compile(
        rf"{WORD_START}(?<![°'/^*-])(?<![0-9] )(?![AI] (?!is|but|and|or))"
        rf"([A-Z])(?![^\W{UNSPACED}]|['’/^]|-\w)"
    )
    _NAMED = r"(?:(?i:options?|choices?) )?(?:\([A-Za-z]\)|\b[A-Z]\b)"
    _LISTED = rf"{_NAMED}(?:(?:,|,? and|,? n?or) {_NAMED}){{0,25}}+"
    _CHOOSES = re.compile(r"\b(?:I|[Ww]e) (?:choose|pick|select|go with) (?=\(?[A-Z]\b)")
    # Letters that are not put forward: a range, and those that are ruled out.
    _PASSED_OVER = re.compile(
        rf"\(?\bA\)?(?: through | to |[-–])\(?[B-Z]\b\)?"
        r"|(?i:\b(?:not|neither|than|instead of|rul\w+ out|(?:eliminat|exclud|reject|discard)\w*"
        rf"|dismiss\w+)|n't)(?: be| both)? {_LISTED}"
        rf"|{_LISTED}(?: is| are| can be)?(?:n't| (?:both |all )?(?:(?<=[se] )not|wrong|incorrect"
        r"|false|ruled out|eliminated|excluded|tempting)\b)"
    )

    def find(self, final: Plain, asked: Asked) -> Found:
        """A reply that opens with "(a)" may only be numbering its parts."""
        asked = replace(asked, options=asked.options or options_in(asked.question))
        label = re.match(r"\s*\(?([Aa-z])[).] +(?!because|since)(?=\S+ \S+ \S)", final.text)
        if label:
            rest = final[label.end() :]
            option = normal(dict(lettered(asked.options)).get(label[1].upper(), ""))
            goes_on = breaks_off(rest) or re.search(r"(?m)(?:^|\. )\(?B[).] ", rest.text)
            names_it = option and normal(rest.text[:300]).startswith(option)
            if (label[1] == "a" or goes_on) and not names_it:
                final = rest
        return super().find(final, asked)

    def statements(self, final: Plain, phrase: str) -> Iterable[Plain]:
        """A formula comes last: what a box holds need not be the answer."""
        return sorted(statements(final, phrase), key=lambda each: _is_formula(each.text))

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        letters = LETTERS[: len(options)] or LETTERS
        bare = re.fullmatch(r"\(?([A-Za-z])[).]?", written.strip())
        if bare and bare[1].upper() in letters:
            return bare[1].upper()
        named = (letter for letter, text in lettered(options) if alike(text, written))
        return next(named, None)

    def clarified(self, golds: list[Gold]) -> list[str]:
        """A number may be a choice, or its position from 0 or from 1: the file must show which."""
        meanings = {"a choice": None, "counted from 0": 0, "counted from 1": 1}
        readings = {
            meaning: [self._letter(gold, first) for gold in golds]
            for meaning, first in meanings.items()
        }
        fewest_misses = min(letters.count("") for letters in readings.values())
        best = {name: each for name, each in readings.items() if each.count("") == fewest_misses}
        if "counted from 0" in best and golds[0].row.cells.keys() >= MMLU_COLUMNS:
            best = {"counted from 0": best["counted from 0"]}
        for at, gold in enumerate(golds):
            if len({letters[at] for letters in best.values()}) > 1:
                said = " or ".join(f"{each[at] or 'none'} ({name})" for name, each in best.items())
                raise gold.row.error(
                    f"'{gold.text}' may mean {said}. Write the answers as letters."
                )
        return [letter or gold.text for letter, gold in zip(best.popitem()[1], golds, strict=True)]

    def _letter(self, gold: Gold, first: int | None) -> str:
        if first is not None and (whole := re.fullmatch(r"([0-9]{1,9})(\.0)?", gold.text)):
            position = int(whole[1]) - first
            return LETTERS[position] if 0 <= position < len(gold.options) else ""
        return self.read_gold(gold.text, gold.options) or ""

    def read(self, text: str, options: Sequence[str]) -> str | None:
        if options and (whole := self.read_gold(text, options)):
            return whole
        text = self._CHOOSES.split(self._PASSED_OVER.sub("…", text))[-1]
        said = f" {normal(text)} "
        if marked := self._letters(self._LETTER, text, options):
            # "Since (A) is a solid, it is (B)" ends on its answer; others begin with it.
            return marked[-1 if re.match("(?i:since|because|as|while|although) ", text) else 0]
        named = [letter for letter, each in lettered(options) if f" {normal(each)} " in said]
        if not named and not _is_formula(text):
            claim = re.split(" because | since ", text)[0]
            named = self._letters(self._LOOSE_LETTER, claim, options)
        return named[0] if len(set(named)) == 1 else None

    def _letters(self, pattern: re.Pattern[str], text: str, options: Sequence[str]) -> list[str]:
        offered = LETTERS[: len(options)] or LETTERS
        letters = (match[match.lastindex or 0].upper() for match in pattern.finditer(text))
        return [letter for letter in letters if letter in offered]

    def show(self, answer: Answer) -> str:
        return f"({answer})"

    def chance(self, problem: Problem) -> float | None:
        options = problem.choices or options_in(problem.question)
        return 1 / len(options) if options else None


def _is_formula(text: str) -> bool:
    return bool(re.search(r"[=<>≈≤≥^√]|\w ?[*/×] ?\w", text))
