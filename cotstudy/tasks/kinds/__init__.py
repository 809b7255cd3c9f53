"""The kinds of answer, a file each. A kind reads a gold, finds an answer, and compares the two."""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from cotstudy.chains.answers import AnswerKind
from cotstudy.chains.markup.plain import Plain
from cotstudy.chains.numbers import exact
from cotstudy.files.row import Row
from cotstudy.plugins import Registry
from cotstudy.records import Answer, Problem

_PLAIN_SIGNS = str.maketrans("‘’ʼ“”«»‐‒–—−", "'''" + '""""' + "-----")


class Gold(NamedTuple):
    """As a file has it."""

    text: str
    row: Row
    options: Sequence[str]


class Kind(AnswerKind):
    """Only `read` must be written. The docstring's first line says what a gold looks like."""

    LIST = re.compile(r"""\[\s*["'].*\]|[^|]+(\|[^|]+)+""")  # a cell that has several golds

    def show(self, answer: Answer) -> str:
        """As it is written after "The answer is"."""
        return exact(answer) if isinstance(answer, Fraction) else answer

    def chance(self, problem: Problem) -> float | None:
        """The accuracy of a blind guess, where there is such a thing."""
        return None

    def clarified(self, golds: list[Gold]) -> list[str]:
        """A whole file's, since one can show what another means."""
        return [gold.text for gold in golds]

    def labels(self, golds: list[Gold]) -> tuple[str, ...]:
        """The options that all of a file's problems share."""
        return ()

    def read_gold(self, written: str, options: Sequence[str] = ()) -> Answer | None:
        return self.read_part(Plain.of(written), options)


KINDS = Registry[Kind]("kind", __name__)


def normal(text: str) -> str:
    """Words and signs, without letter case, and without what only punctuates a sentence."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_SIGNS)
    text = re.sub(r"""(?<=[\w)"'])[.,;:!?"']+(?=\s|$)|(?<!\S)["']+(?=\w)""", "", text)
    return " ".join(re.findall(r"\w+(?:['.-]\w+)*|[^\s,]", text))


def alike(one: str, other: str) -> bool:
    return normal(one) == normal(other) and (bool(normal(one)) or one == other)
