"""Expressions, which Math-Verify compares in a process that cannot hang a run.

Math-Verify's own time limit is a signal, which works only in the main thread and may wait for a
long calculation to end. Here the process is ended instead, and the answer counts as wrong.
Its pool is loky's, since the others would run the user's script again as they start.
"""

import logging
import re
import signal
import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from cotstudy.chains.answers import DANGLING, Asked, Found
from cotstudy.chains.markup import as_written, plain_text
from cotstudy.chains.markup.plain import Plain
from cotstudy.errors import StudyError
from cotstudy.records import Answer
from cotstudy.tasks.declare import kind
from cotstudy.tasks.kinds import Kind

SECONDS = 5  # for one comparison
IDLE_SECONDS = 60  # then the process ends, also if we were killed
_INSTALL = "pip install -e '.[math]' in the clone"
_LOCK = threading.Lock()
_ARGUMENT = r"\(((?:[^()]|\([^()]*\))*)\)"
# From what one types to LaTeX, which is all that the parser is given.
_AS_LATEX = [
    (r"(?<![A-Za-z\\])(pi|sin|cos|tan|ln|log)(?![A-Za-z])", r"\\\1 "),
    (r"(?<![A-Za-z\\])inf(?:inity)?\b", r"\\infty "),
    (rf"(?:(?<![A-Za-z\\])sqrt|√) ?(?:{_ARGUMENT}|(\w+))", r"\\sqrt{\1\2}"),
    (rf"(?<![A-Za-z\\])exp{_ARGUMENT}", r"e^{\1}"),
    (rf"(?:\^|\*\*)(?:{_ARGUMENT}|(-?[0-9]+))", r"^{\1\2}"),
]


@kind
class Math(Kind):
    """An expression, or a worked solution that boxes one."""

    LIST = re.compile(r"""\[\s*["'].*\]""")  # [0, 1] and |x| are expressions
    _PROSE_BEFORE = re.compile(
        r"(?:\s*(?!(?:pi|sin|cos|tan|ln|log|sqrt)\b)[A-Za-z']{2,}[,:]?\s)*+\s*"
    )
    _REMARK = re.compile(r", (?:as|which|since|because|so) [a-z]{2}.*", re.DOTALL)
    _JOINT = re.compile(r"\s*(?:,|,? and|,? or)\s*")
    _DELIMITERS = re.compile(r"(?<!\\)\$|\\[()\[\]]|(?<![\w)])\*\*|\*\*(?![\w(-])")

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        require_math_verify()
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
                value = f"{self.read_part(final.between(start, end), ())}, {found.value}"
                found = replace(found, value=value, start=start)
        return found

    def read_part(self, part: Plain, options: Sequence[str]) -> str | None:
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
        return answer == gold or equal(str(answer), str(gold))


def require_math_verify() -> None:
    if find_spec("math_verify") is None or find_spec("loky") is None:
        raise StudyError(f"The answer kind 'math' needs Math-Verify and loky: {_INSTALL}")


@lru_cache(maxsize=100_000)
def equal(answer: str, gold: str) -> bool:
    require_math_verify()
    from loky import BrokenProcessPool, get_reusable_executor

    with _LOCK:
        pool = get_reusable_executor(
            1, timeout=IDLE_SECONDS, initializer=_start, env={"PYTHONSAFEPATH": "1"}
        )
        try:
            pool.submit(int).result()  # so that its start is not on the clock
        except BrokenProcessPool:
            raise StudyError(f"Math-Verify does not start. Reinstall it: {_INSTALL}") from None
        verdict = pool.submit(verify, answer, gold)
        try:
            return verdict.exception(SECONDS) is None and bool(verdict.result())
        except TimeoutError:
            return False
        finally:
            if not verdict.done():
                pool.shutdown(kill_workers=True)


def verify(answer: str, gold: str) -> bool:
    """Only the LaTeX parser is enabled, which hands SymPy's `eval` nothing but numerals.

    The parser for plain expressions would hand it the text that it matched.
    """
    import math_verify

    latex = [math_verify.LatexExtractionConfig()]
    parsed = [
        math_verify.parse(f"\\boxed{{{_as_latex(text)}}}", latex, parsing_timeout=None)
        for text in (gold, answer)
    ]
    is_equal = math_verify.verify(*parsed, timeout_seconds=None)
    return is_equal and not _are_only_both_tiny(parsed[0][0], parsed[1][0])


def _as_latex(text: str) -> str:
    for pattern, new in _AS_LATEX:
        text = re.sub(pattern, new, text)
    return text


def _are_only_both_tiny(*expressions: Any) -> bool:
    """Math-Verify's tolerance is absolute, so to it 1/30! equals 1/31!."""
    import sympy

    sides = [getattr(each, "rhs", each) for each in expressions]
    if all(isinstance(each, sympy.Tuple) for each in sides):
        return any(_are_only_both_tiny(*pair) for pair in zip(*sides, strict=False))
    if not all(isinstance(each, sympy.Expr) and each.is_number for each in sides):
        return False
    try:
        one, other = (each.evalf(50, strict=True) for each in sides)
    except sympy.PrecisionExhausted:  # it cannot be told from zero
        return False
    size = max(abs(one), abs(other))
    tolerance = 1e-3 if sympy.Tuple(*sides).has(sympy.Float) else 1e-40
    return bool(size < 1e-4 and abs(one - other) > tolerance * size)


def _start() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for us to handle
    logging.disable()
    verify("1 + 1", "2")  # loads the parser
