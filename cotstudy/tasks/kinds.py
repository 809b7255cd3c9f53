"""The kinds of answer. Each reads a gold, finds an answer, compares the two, and gives chance."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from cotstudy.chains.answers import (
    DANGLING,
    SENTENCE_END,
    STATEMENT,
    Asked,
    Found,
    Source,
    bold_parts,
    breaks_off,
    sentences_of,
    statements,
)
from cotstudy.chains.markup import as_written, plain_text
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.numbers import exact, numbers_in, parse_number
from cotstudy.chains.numeric_answers import NumberKind
from cotstudy.chains.words import NO, UNSPACED, WORD_START, YES
from cotstudy.records import Answer, Problem
from cotstudy.tasks import math_judge

LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
_PLAIN_SIGNS = str.maketrans("‘’ʼ“”«»‐‒–—−", "'''" + '""""' + "-----")


class Kind:
    is_arithmetic = False

    def read_gold(self, written: str, choices: Sequence[str] = ()) -> Answer | None:
        """None if this is no gold of the kind."""
        return written.strip() or None

    def find(self, final: Plain, asked: Asked) -> Found:
        options = asked.choices or options_in(asked.question)
        for part, source in self.places(final, asked):
            if value := self.read(part, options):
                return Found(value, source, *part.offsets(0, len(part.text)))
        return Found()

    def places(self, final: Plain, asked: Asked) -> Iterator[tuple[Plain, Source]]:
        """Where the answer may be, the likeliest first."""
        for statement in self.statements(final, asked.phrase):
            yield from ((part, "stated") for part in [*bold_parts(statement)[:1], statement])
        sentences = sentences_of(final)
        for last in sentences[-1:]:
            yield from ((part, "stated") for part in bold_parts(last)[-1:])
            is_whole = SENTENCE_END.match(last.text[-1]) and last.text[-1] not in "?？"
            is_alone = len(sentences) == 1 or len(last.text.split()) == 1
            if (is_whole or is_alone) and not STATEMENT.search(last.text):
                yield last, "concluded"  # any other may have been cut off, or has been read

    def statements(self, final: Plain, phrase: str) -> Iterable[Plain]:
        return statements(final, phrase)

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


class Number(NumberKind, Kind):
    def read_gold(self, written: str, choices: Sequence[str] = ()) -> Fraction | None:
        return parse_number(written)

    def chance(self, problem: Problem) -> float:
        """Of giving one of the question's numbers."""
        numbers = numbers_in(problem.question)
        return 1 / len(numbers) if problem.gold in numbers else 0.0


class _Closed(Kind):
    """With few possible answers, one can also be told at the start of a reply, or in bold."""

    OPENING = re.compile(r"\s*(\S{1,6}?)(?:(?<=[).,:!])\s|\n)")

    def places(self, final: Plain, asked: Asked) -> Iterator[tuple[Plain, Source]]:
        yield from super().places(final, asked)
        if opening := self.OPENING.match(final.text):
            yield final[slice(*opening.span(1))], "concluded"
        yield from ((part, "concluded") for part in bold_parts(final)[-1:])


class MultipleChoice(_Closed):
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
    # Letters that are not put forward: a range, and those that are ruled out.
    _PASSED_OVER = re.compile(
        rf"\(?\bA\)?(?: through | to |[-–])\(?[B-Z]\b\)?"
        r"|(?i:\b(?:not|neither|than|instead of|rul\w+ out|(?:eliminat|exclud|reject|discard)\w+"
        rf"|dismiss\w+)|n't)(?: be| both)? {_LISTED}"
        rf"|{_LISTED}(?: is| are| can be)?(?:n't| (?:both |all )?(?:(?<=[se] )not|wrong|incorrect"
        r"|false|ruled out|eliminated|excluded|tempting)\b)"
    )

    def find(self, final: Plain, asked: Asked) -> Found:
        """A reply that opens with "(a)" may only be numbering its parts."""
        label = re.match(r"\s*\(?([Aa-z])[).] +(?!because|since)(?=\S+ \S+ \S)", final.text)
        if label:
            rest = final[label.end() :]
            options = dict(lettered(asked.choices or options_in(asked.question)))
            option = _normal(options.get(label[1].upper(), ""))
            goes_on = breaks_off(rest) or re.search(r"(?m)(?:^|\. )\(?B[).] ", rest.text)
            names_it = option and _normal(rest.text[:300]).startswith(option)
            if (label[1] == "a" or goes_on) and not names_it:
                final = rest
        return super().find(final, asked)

    def statements(self, final: Plain, phrase: str) -> Iterable[Plain]:
        """A formula comes last: what a box holds need not be the answer."""
        return sorted(statements(final, phrase), key=lambda each: _is_formula(each.text))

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
        text = self._PASSED_OVER.sub("…", part.text)
        said = f" {_normal(text)} "
        if marked := self._letters(self._LETTER, text, options):
            # "Since (A) is a solid, it is (B)" ends on its answer; others begin with it.
            return marked[-1 if re.match("(?i:since|because|as|while|although) ", text) else 0]
        named = [letter for letter, each in lettered(options) if f" {_normal(each)} " in said]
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


class YesNo(_Closed):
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
    _NEITHER = re.compile(r"(?:yes|true)\W?(?: n?or | and |/)\W?(?:no|false)\b", re.IGNORECASE)
    OPENING = re.compile(rf"\s*((?:{YES}|{NO}|true|false)(?:\W|(?= ))[^.!?\n]{{0,40}})", re.I)

    def read_gold(self, written: str, choices: Sequence[str] = ()) -> str | None:
        word = re.fullmatch(self._WORD, written.casefold().strip(" \n\"'.!()。"))
        return word and ("yes" if word["yes"] else "no")

    def read(self, part: Plain, options: Sequence[str]) -> str | None:
        said = self._SAID.search(self._NEITHER.sub("…", part.text))
        return said and ("yes" if bool(said["yes"]) != bool(said["negated"]) else "no")

    def chance(self, problem: Problem) -> float:
        return 0.5


class Text(Kind):
    # In quotation marks, before a remark or after the words that lead to it.
    _QUOTED = re.compile(
        r'^["“]([^"“”]+)["”](?: \(|,? [a-z])|(?:\b(?:is|gives|get)|:) ["“]([^"“”]+)["”]\W*$'
    )

    # A stop that ends no sentence is matched without the group: in quotes, or after an initial or
    # an abbreviation, unless a new sentence plainly follows.
    _STOPS = re.compile(
        r'["“][^"“”]*["”]|\b(?:[A-Zv]|[SMF]t|[DJSM]r|Mrs?|Ms|vs|No|Co|Inc|Bros|Prof|Gen|Rev|Sgt)\.'
        r"(?! (?:It|The|Th[ia][st]|I|He|She|We|Let|So|But) )|([.!?](?= [^a-z]|$)|[。।])"
    )

    def places(self, final: Plain, asked: Asked) -> Iterator[tuple[Plain, Source]]:
        first = self._first_sentence(final)
        is_one_sentence = "\n" not in first.text.strip() and len(final.text) - len(first.text) < 3
        for part, source in super().places(final, asked):
            yield first if is_one_sentence and source == "concluded" else part, source

    def statements(self, final: Plain, phrase: str) -> Iterator[Plain]:
        for line in statements(final, phrase, sentence_end=None):
            is_enclosed = line.is_boxed or line.source.endswith('"', 0, line.starts[0])  # as JSON
            yield line if is_enclosed else self._first_sentence(line)

    def _first_sentence(self, line: Plain) -> Plain:
        stops = (stop for stop in self._STOPS.finditer(line.text) if stop[1])
        return next((line[: stop.start()] for stop in stops), line)

    def read(self, part: Plain, options: Sequence[str]) -> str | None:
        quoted = self._QUOTED.search(part.text)
        return (quoted[1] or quoted[2] if quoted else part.text).strip(" \n\"'“”‘’.。") or None

    def same(self, answer: Answer, gold: Answer) -> bool:
        return _alike(str(answer), str(gold))


class Math(Kind):
    _PROSE_BEFORE = re.compile(
        r"(?:\s*(?!(?:pi|sin|cos|tan|ln|log|sqrt)\b)[A-Za-z']{2,}[,:]?\s)*+\s*"
    )
    _REMARK = re.compile(r", (?:as|which|since|because|so) [a-z]{2}.*", re.DOTALL)
    _JOINT = re.compile(r"\s*(?:,|,? and|,? or)\s*")
    _DELIMITERS = re.compile(r"(?<!\\)\$|\\[()\[\]]|\*\*")

    def read_gold(self, written: str, choices: Sequence[str] = ()) -> str | None:
        """An expression, or a worked solution that boxes one."""
        math_judge.require_math_verify()
        boxes = plain_text(written).boxes
        bare = written[slice(*boxes[-1])] if boxes else self._DELIMITERS.sub("", written)
        return bare.strip() or None

    def find(self, final: Plain, asked: Asked) -> Found:
        """Boxes joined by commas or "and" are one answer: a list."""
        found = super().find(final, asked)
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
        is_prose = re.fullmatch(r"[A-Za-z' ,:]*\b(?!pi\b)[A-Za-z]{2,}[,:]?", formula.text)
        is_fragment = is_prose and (start or " " in formula.text or DANGLING.search(formula.text))
        if is_fragment and not part.is_boxed:
            return None  # the end of a sentence, or the start of one
        return self._DELIMITERS.sub("", as_written(formula)).strip() if formula.text else None

    def same(self, answer: Answer, gold: Answer) -> bool:
        return answer == gold or math_judge.equal(str(answer), str(gold))


KINDS: dict[str, Kind] = {
    "number": Number(),
    "choice": MultipleChoice(),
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


def _is_formula(text: str) -> bool:
    return bool(re.search(r"[=<>≈≤≥^√]|\w ?[*/×] ?\w", text))


def _normal(text: str) -> str:
    """Words and signs, without letter case, and without what only punctuates a sentence."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_SIGNS)
    text = re.sub(r"""(?<=[\w)"'])[.,;:!?"']+(?=\s|$)|(?<!\S)["']+(?=\w)""", "", text)
    return " ".join(re.findall(r"\w+(?:['.-]\w+)*|[^\s,]", text))


def _alike(one: str, other: str) -> bool:
    return _normal(one) == _normal(other) and (bool(_normal(one)) or one == other)
