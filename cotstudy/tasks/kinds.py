"""The kinds of answer. Each reads a gold, finds an answer, compares the two, and gives chance."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from cotstudy.chains.answers import Found, Source, bold_parts, sentences_of, statements
from cotstudy.chains.markup import as_written, plain_text
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.numbers import exact, numbers_in, parse_number
from cotstudy.chains.numeric_answers import NumberReader
from cotstudy.records import Answer, Problem
from cotstudy.tasks import math_judge

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


class Kind:
    is_arithmetic = False

    def read_gold(self, written: str, choices: Sequence[str] = ()) -> Answer | None:
        """None if this is no gold of the kind."""
        return written.strip() or None

    def find(self, final: Plain, question: str = "", choices: Sequence[str] = ()) -> Found:
        options = choices or options_in(question)
        for part, source in self.places(final):
            if value := self.read(part, options):
                return Found(value, source, *part.offsets(0, len(part.text)))
        return Found()

    def places(self, final: Plain) -> Iterator[tuple[Plain, Source]]:
        """Where the answer may be, the likeliest first."""
        for statement in statements(final):
            yield from ((part, "stated") for part in [*bold_parts(statement)[:1], statement])
        sentences = sentences_of(final)
        for last in sentences[-1:]:
            yield from ((part, "stated") for part in bold_parts(last)[-1:])
            if len(sentences) == 1 or last.text[-1] in ".!" or len(last.text.split()) == 1:
                yield last, "concluded"  # any other may have been cut off

    def read(self, part: Plain, options: Sequence[str]) -> str | None:
        """The answer that one statement or sentence gives, if it gives one."""
        raise NotImplementedError

    def same(self, answer: Answer, gold: Answer) -> bool:
        return answer == gold

    def show(self, answer: Answer) -> str:
        """As it is written after "The answer is"."""
        return exact(answer) if isinstance(answer, Fraction) else answer

    def chance(self, problem: Problem) -> float | None:
        """The accuracy of a blind guess, where there is such a thing."""
        return None


class Number(NumberReader, Kind):
    def read_gold(self, written: str, choices: Sequence[str] = ()) -> Fraction | None:
        return parse_number(written)

    def chance(self, problem: Problem) -> float:
        """Of giving one of the question's numbers."""
        numbers = numbers_in(problem.question)
        return 1 / len(numbers) if problem.gold in numbers else 0.0


class _Closed(Kind):
    """With few possible answers, one can also be told at the start of a reply, or in bold."""

    def places(self, final: Plain) -> Iterator[tuple[Plain, Source]]:
        yield from super().places(final)
        if opening := re.match(r"\s*(\S{1,6}?)(?:(?<=[).,:!])\s|\n)", final.text):
            yield final[slice(*opening.span(1))], "concluded"
        yield from ((part, "concluded") for part in bold_parts(final)[-1:])


class Choice(_Closed):
    # "(b)", "option B", "B) 12 cm", or a capital that is not the word "A" or "I".
    _LETTER = re.compile(
        r"\(([A-Za-z])\)|(?i:option|choice|letter) ([A-Z])\b|^\W*([A-Za-z])(?:[).:]\s|\W*$)"
        r"|(?:^|(?<=\bis )|(?<=: ))([A-Z])(?=[).,;]|$|(?<![AI]) | (?:is|because|since|[-–(]))"
    )

    _LOOSE_LETTER = re.compile(r"(?<![\w°'-])(?![AI] (?!is|but|and|or))([A-Z])(?![\w'’-])")
    _DISMISSED = re.compile(r"\W? (?:is|are) (?:not|wrong|incorrect|false)")

    def read_gold(self, written: str, choices: Sequence[str] = ()) -> str | None:
        letters = LETTERS[: len(choices)] or LETTERS
        bare = re.fullmatch(r"\(?([A-Za-z])[).]?", written.strip())
        if bare and bare[1].upper() in letters:
            return bare[1].upper()
        named = (letter for letter, text in lettered(choices) if _alike(text, written))
        return next(named, None)

    def read(self, part: Plain, options: Sequence[str]) -> str | None:
        if options and (whole := self.read_gold(part.text, options)):
            return whole
        text, said = part.text, f" {_normal(part.text)} "
        if marked := self._letters(self._LETTER, text, options):
            # "Since (A) is a solid, it is (B)" ends on its answer; others begin with it.
            return marked[-1 if re.match("(?i:since|because|as|while|although) ", text) else 0]
        named = [letter for letter, each in lettered(options) if f" {_normal(each)} " in said]
        if not named:
            claim = re.split(" because | since ", text)[0]
            named = self._letters(self._LOOSE_LETTER, claim, options)
        return named[0] if len(set(named)) == 1 else None

    def _letters(self, pattern: re.Pattern[str], text: str, options: Sequence[str]) -> list[str]:
        """Those of the options, unless the text rules them out."""
        offered = LETTERS[: len(options)] or LETTERS
        return [
            letter
            for match in pattern.finditer(text)
            if (letter := match[match.lastindex or 0].upper()) in offered
            and not text.endswith("not ", 0, match.start())
            and not self._DISMISSED.match(text, match.end())
        ]

    def show(self, answer: Answer) -> str:
        return f"({answer})"

    def chance(self, problem: Problem) -> float | None:
        options = problem.choices or options_in(problem.question)
        return 1 / len(options) if options else None


class YesNo(_Closed):
    _WORDS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
    # The word must stand apart, or "no coins are left" would be an answer.
    _SAID = re.compile(
        r"(?:^\W*|[,:] |\b(?:is|be|so|say) \W?)(not )?(yes|no|true|false)"
        r"(?=\W*$|[,.;:!\"')]| [-–—(]| (?:because|since|as|it|the)\b)",
        re.IGNORECASE,
    )

    def read_gold(self, written: str, choices: Sequence[str] = ()) -> str | None:
        return self._WORDS.get(_normal(written))

    def read(self, part: Plain, options: Sequence[str]) -> str | None:
        if (said := self._SAID.search(part.text)) is None:
            return None
        is_negated, is_yes = bool(said[1]), self._WORDS[said[2].lower()] == "yes"
        return "yes" if is_yes != is_negated else "no"

    def chance(self, problem: Problem) -> float:
        return 0.5


class Text(Kind):
    # In quotation marks, before a remark or after the words that lead to it.
    _QUOTED = re.compile(
        r'^["“]([^"“”]+)["”](?: \(|,? [a-z])|(?:\b(?:is|gives|get)|:) ["“]([^"“”]+)["”]\W*$'
    )

    def read(self, part: Plain, options: Sequence[str]) -> str | None:
        quoted = self._QUOTED.search(part.text)
        return (quoted[1] or quoted[2] if quoted else part.text).strip(" \n\"'“”‘’.") or None

    def same(self, answer: Answer, gold: Answer) -> bool:
        return _alike(str(answer), str(gold))


class Math(Kind):
    _PROSE_BEFORE = re.compile(r"(?:\s*[A-Za-z']{2,}[,:]?\s)*+\s*")
    _REMARK = re.compile(r", (?:as|which|since|because|so) [a-z]{2}.*", re.DOTALL)
    _JOINT = re.compile(r"\s*(?:,|,? and|,? or)\s*")
    _DELIMITERS = re.compile(r"(?<!\\)\$|\\[()\[\]]|\*\*")

    def read_gold(self, written: str, choices: Sequence[str] = ()) -> str | None:
        """An expression, or a worked solution that boxes one."""
        math_judge.require_math_verify()
        boxes = plain_text(written).boxes
        bare = written[slice(*boxes[-1])] if boxes else self._DELIMITERS.sub("", written)
        return bare.strip() or None

    def find(self, final: Plain, question: str = "", choices: Sequence[str] = ()) -> Found:
        """Boxes joined by commas or "and" are one answer: a list."""
        found = super().find(final, question, choices)
        for start, end in reversed(final.boxes):
            if end <= found.start:
                if not self._JOINT.fullmatch(final.between(end, found.start).text):
                    break
                value = f"{self.read(final.between(start, end), ())}, {found.value}"
                found = replace(found, value=value, start=start)
        return found

    def read(self, part: Plain, options: Sequence[str]) -> str | None:
        """The LaTeX, without the words before it."""
        prose = self._PROSE_BEFORE.match(part.text)
        start = prose.end() if prose else 0
        end = len(self._REMARK.sub("", part.text).rstrip(". \n"))
        formula = part[start:end]
        return self._DELIMITERS.sub("", as_written(formula)).strip() if formula.text else None

    def same(self, answer: Answer, gold: Answer) -> bool:
        return answer == gold or math_judge.equal(str(answer), str(gold))


KINDS: dict[str, Kind] = {
    "number": Number(),
    "choice": Choice(),
    "yes-no": YesNo(),
    "text": Text(),
    "math": Math(),
}


def recognise_kind(gold: str) -> str:
    """`text` and `math` are never recognised: almost any gold could be one."""
    for name in ("choice", "yes-no"):
        if KINDS[name].read_gold(gold):
            return name
    return "number"


def lettered(choices: Sequence[str]) -> Iterator[tuple[str, str]]:
    return zip(LETTERS, choices, strict=False)


def options_in(question: str) -> list[str]:
    """The texts that follow "(A)", "B." and so on, in order, on their own lines or in one."""
    marks: list[re.Match[str]] = []
    for mark in re.finditer(r"(?<!\S)\(?([A-Za-z])[).:] ", question):
        if mark[1] in "Aa" and len(marks) < 2:
            marks = [mark]
        elif marks and ord(mark[1]) == ord(marks[-1][1]) + 1:
            marks.append(mark)
    ends = [*(mark.start() for mark in marks[1:]), len(question)]
    texts = [question[mark.end() : end] for mark, end in zip(marks, ends, strict=False)]
    return [text.partition("\n")[0].strip() for text in texts] if len(texts) > 1 else []


def _normal(text: str) -> str:
    """Without letter case, and without the punctuation around words."""
    words = (word.strip("\"'“”‘’,;:!?()[]").rstrip(".") for word in text.casefold().split())
    return " ".join(filter(None, words))


def _alike(one: str, other: str) -> bool:
    return _normal(one) == _normal(other) and (bool(_normal(one)) or one == other)
