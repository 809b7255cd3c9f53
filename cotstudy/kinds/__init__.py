"""The kinds of answer, a file each. A kind reads a gold, finds an answer, and compares the two.

A gold is a problem's right answer. In a kind's methods, `final_part` is what follows a reply's
thinking, as plain text, and `options` are the problem's choices or its set's labels.
The first line of a kind's docstring is shown to the user when a gold does not fit the kind.
"""

import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from cotstudy.plugins import Registry
from cotstudy.reader.answers import AnswerKind
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.numbers import exact_text
from cotstudy.records import Answer, Problem
from cotstudy.table_row import InputRow

_PLAIN_SIGNS = str.maketrans("‘’ʼ“”«»‐‒–—−", "'''" + '""""' + "-----")
_SENTENCE_PUNCTUATION = re.compile(
    r"""(?<=[\w)"'])[.,;:!?"']+(?=\s|$)"""  # after a word: the full stop of "Paris."
    r"""|(?<!\S)["']+(?=\w)"""  # an opening quotation mark
)
_WORD_OR_SIGN = re.compile(r"\w+(?:['.-]\w+)*|[^\s,]")  # "o'clock", "3.5" or "+"


class Gold(NamedTuple):
    """A gold answer as its file has it, with its row and its problem's options."""

    text: str
    row: InputRow
    options: Sequence[str]


class Kind(AnswerKind):
    """A kind of answer. A subclass needs only `read`, and a docstring that describes a gold."""

    # This matches a CSV cell that holds several golds: ["Rome", "Roma"] or Rome|Roma.
    LIST = re.compile(r"""\[\s*["'].*\]|[^|]+(\|[^|]+)+""")
    takes_objects = False  # A gold's cell may be an object, which the kind gets as JSON text.

    def show(self, answer: Answer) -> str:
        """Write an answer as it stands after "The answer is"."""
        return exact_text(answer) if isinstance(answer, Fraction) else answer

    def chance(self, problem: Problem) -> float | None:
        """Return the accuracy of a blind guess, or None if the kind has no such thing."""
        return None

    def disambiguate_golds(self, golds: list[Gold]) -> list[str]:
        """Return the text of each gold, rewritten if only the whole file shows what it means."""
        return [gold.text for gold in golds]

    def labels(self, golds: list[Gold]) -> tuple[str, ...]:
        """Return the classes that a file's golds show, or () if this kind is no classification."""
        return ()

    def read_gold(self, written: str, options: Sequence[str] = ()) -> Answer | None:
        """Return the answer that a gold's text stands for, or None if it is not of this kind.

        Some kinds also call this on a part of a reply, to see whether it is an answer and no more.
        """
        return self.read_part(PlainText.of(written), options)


KINDS = Registry[Kind]("kind", __name__)


def has_long_answer(problem: Problem) -> bool:
    """Tell whether a problem's answer, such as JSON or code, may need more than a short line."""
    return problem.kind in KINDS and KINDS[problem.kind].as_written


def normalize_text(text: str) -> str:
    """Reduce a text to its words and signs, without letter case or a sentence's punctuation."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_SIGNS)
    text = _SENTENCE_PUNCTUATION.sub("", text)
    return " ".join(_WORD_OR_SIGN.findall(text))


def is_same_text(first: str, second: str) -> bool:
    """Tell whether two texts differ only in letter case, spacing and a sentence's punctuation."""
    normalized_first = normalize_text(first)
    if not normalized_first:  # nothing is left of a text such as ","
        return first == second
    return normalized_first == normalize_text(second)
