"""The kind `math`: expressions, which Math-Verify compares in a process that cannot hang a run.

Math-Verify's own time limit is a signal, which works only in the main thread and may wait for a
long calculation to end. Here the process is ended instead, and the answer is not graded.
Its pool is loky's, since the others would run the user's script again as they start.
"""

import logging
import re
import signal
import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from itertools import product
from typing import Any

from cotstudy.errors import StudyError
from cotstudy.kinds import Kind
from cotstudy.kinds.declare import kind
from cotstudy.kinds.notation import Quantity, in_radians, interpretations, look_alike
from cotstudy.kinds.units import RADIAN
from cotstudy.reader.answers import DANGLING, AnswerClues, AnswerSpan
from cotstudy.reader.markup import original_latex, plain_text
from cotstudy.reader.markup.plain import PlainText
from cotstudy.records import Answer

COMPARISON_SECONDS = 5
IDLE_SECONDS = 60  # after which the worker process ends by itself, even if we were killed
TINY = 1e-4  # below this, we check Math-Verify's verdict with a relative tolerance
DECIMAL_TOLERANCE = 1e-3  # relative, where a value is written with decimals and so may be rounded
EXACT_TOLERANCE = 1e-40  # relative, where both values are exact
_INSTALL = "pip install -e '.[math]' in the clone"
_LOCK = threading.Lock()
_ARGUMENT = r"\(((?:[^()]|\([^()]*\))*)\)"  # "(x + 1)", which may hold one more level of brackets
_MAYBE = r",?\ (?:maybe|perhaps|possibly|else),?"
# These rewrite typed forms such as sqrt(2)*pi as LaTeX, which is all that the parser is given.
_AS_LATEX = [
    (r"(?<=[0-9])i\b", " i"),  # to Math-Verify, the i of "2i" is not that of "2 i"
    (r"(?<![A-Za-z\\])(pi|sin|cos|tan|ln|log)(?![A-Za-z])", r"\\\1 "),  # pi
    (r"(?<![A-Za-z\\])inf(?:inity)?\b", r"\\infty "),
    (rf"(?:(?<![A-Za-z\\])sqrt|√) ?(?:{_ARGUMENT}|(\w+))", r"\\sqrt{\1\2}"),  # sqrt(2) or √2
    (rf"(?<![A-Za-z\\])exp{_ARGUMENT}", r"e^{\1}"),
    (rf"(?:\^|\*\*)(?:{_ARGUMENT}|(-?[0-9]+))", r"^{\1\2}"),  # 2**10 or 2^(n+1)
]


@kind
class Math(Kind):
    """An expression, or a worked solution that boxes one."""

    LIST = re.compile(r"""\[\s*["'].*\]""")  # [0, 1] and |x| are expressions
    # The words before a formula, such as "equal to ". A function's name is not one of them.
    _PROSE_BEFORE = re.compile(
        r"(?:\s*(?!(?:pi|sin|cos|tan|ln|log|sqrt)\b)[A-Za-z']{2,}[,:]?\s)*+\s*"
    )
    # A text that has only words, and whose last is neither "pi" nor a one-letter variable.
    _ONLY_PROSE = re.compile(r"[A-Za-z' ,:]*\b(?!pi\b)[A-Za-z]{2,}[,:]?")
    _REMARK = re.compile(r", (?:as|which|since|because|so) [a-z]{2}.*", re.DOTALL)
    _BETWEEN_BOXES = re.compile(
        rf"""
        \s* (?: , | ,?\s*and | ,?\s*\(?or(?:{_MAYBE})? ) \s*    # ",", "and" or ", or maybe"
        (?: \w\ ?=\ ? )?                                        # "x = ", before the next box
        """,
        re.VERBOSE,
    )
    # A further value that ends the sentence of a box.
    _ALTERNATIVE = re.compile(
        rf"""
        ,?\s*\(?or (?P<hedge>{_MAYBE})? \s+                     # "or" or "(or perhaps"
        (?P<value> (?:[a-z]\ ?=\ ?)? -?[0-9√π][^\s,;]*? )       # "13" or "x = 1/2"
        \)? (?: \.(?!\S) | \ *$ )
        """,
        re.VERBOSE | re.MULTILINE,
    )
    # LaTeX's $ and \( \), and Markdown's ** where it is not a power as in 2**3.
    _DELIMITERS = re.compile(r"(?<!\\)\$|\\[()\[\]]|(?<![\w)])\*\*|\*\*(?![\w(-])")

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        """Return the formula in a gold, or None if it is empty.

        The formula is the content of the last `\\boxed{}`. Without a box, it is the whole text,
        with delimiters such as $ removed.
        """
        require_math_verify()
        if boxes := plain_text(written).boxes:
            start, end = boxes[-1]
            latex = written[start:end]
        else:
            latex = self._DELIMITERS.sub("", written)
        return latex.strip() or None

    def find(self, final_part: PlainText, clues: AnswerClues) -> AnswerSpan:
        """Return the reply's answer, as a list if "and" or "or" joins other values to it.

        For example, a boxed 2 followed by "or 3" gives "2, 3". That is right only if the gold is
        the same list, so a reply gains nothing by offering several values.
        """
        answer = super().find(final_part, clues)
        if answer.value is None:
            return answer
        # Prepend each earlier box that is joined to the answer, as in "\boxed{2} and \boxed{3}".
        for start, end in reversed(final_part.boxes):
            if end > answer.start:
                continue  # this box is the answer itself, or comes after it
            gap = final_part.between_offsets(end, answer.start).text
            if not self._BETWEEN_BOXES.fullmatch(gap):
                break
            earlier_value = self.read_part(final_part.between_offsets(start, end), options=())
            answer = replace(answer, value=f"{earlier_value}, {answer.value}", start=start)
        if alternative := self._alternative_after(answer, final_part):
            _, end = alternative.source_span
            value = f"{answer.value}, {self.read_part(alternative, options=())}"
            answer = replace(answer, value=value, end=end)
        return answer

    def _alternative_after(self, answer: AnswerSpan, final_part: PlainText) -> PlainText | None:
        """Return a second value offered right after the answer, as the 13 of "12 or 13", or None.

        If either value has a decimal point, % or °, the second may only restate the first, as in
        "1/3, or 0.33". It then counts only after a hedge, as in "or maybe 0.33".
        """
        match = self._ALTERNATIVE.match(final_part.text, final_part.index_of_offset(answer.end))
        if match is None:
            return None
        may_restate = re.search("[.%°]", f"{answer.value} {match['value']}")
        if may_restate and not match["hedge"]:
            return None
        return final_part[match.start("value") : match.end("value")]

    def read_part(self, part: PlainText, options: Sequence[str]) -> str | None:
        """Return the formula in a part of a reply as LaTeX, or None if that part has none.

        Any words before the formula, and any remark after it, are removed.
        """
        leading_prose = self._PROSE_BEFORE.match(part.text)
        start = leading_prose.end() if leading_prose else 0
        end = len(self._REMARK.sub("", part.text).rstrip(". \n"))
        formula = part[start:end]
        if not formula.text:
            return None
        if self._ONLY_PROSE.fullmatch(formula.text) and not part.is_boxed:
            # One word alone, such as "odd", may be an answer. A piece of a sentence is not.
            is_in_sentence = start > 0 or " " in formula.text or DANGLING.search(formula.text)
            if is_in_sentence:
                return None
        return self._DELIMITERS.sub("", original_latex(formula)).strip()

    def same(self, answer: Answer, gold: Answer) -> bool | None:
        """Tell whether an answer equals the gold, or return None if Math-Verify cannot say.

        A text such as "2m" may mean 2 metres or 2 times m. One reading that is equal is enough.
        """
        if look_alike(str(answer), str(gold)):
            return True
        pairs = product(interpretations(str(answer)), interpretations(str(gold)))
        return _any_true(_same_quantity(*pair) for pair in pairs)


def _same_quantity(answer: Quantity, gold: Quantity) -> bool | None:
    """Tell whether both units and values agree, or return None if Math-Verify cannot say.

    If one quantity has pi in it and the other is in degrees, the degrees are converted to radians
    first.
    """
    if _may_be_radians(gold):
        answer = in_radians(answer)
    if _may_be_radians(answer):
        gold = in_radians(gold)
    if not answer.is_comparable_to(gold):
        return False
    if look_alike(answer.value, gold.value):
        return True
    # Math-Verify would take the digits of a numeral such as hexadecimal "1A" for variables.
    if answer.has_letter_digits or gold.has_letter_digits:
        return False
    return math_verify_equal(answer.value, gold.value)


def _may_be_radians(quantity: Quantity) -> bool:
    """Tell whether a quantity may be an angle in radians: it has pi, and no other unit."""
    return quantity.units in ((), (RADIAN,)) and bool(re.search("pi|π", quantity.value))


def _any_true(outcomes: Iterable[bool | None]) -> bool | None:
    """Return True if any outcome is true, else None if any is unknown, and else False."""
    is_unknown = False
    for outcome in outcomes:
        if outcome:
            return True
        if outcome is None:
            is_unknown = True
    return None if is_unknown else False


def require_math_verify() -> None:
    """Raise a `StudyError` unless Math-Verify and loky are installed."""
    if find_spec("math_verify") is None or find_spec("loky") is None:
        raise StudyError(f"The answer kind 'math' needs Math-Verify and loky: {_INSTALL}")


@lru_cache(maxsize=100_000)
def math_verify_equal(answer: str, gold: str) -> bool | None:
    """Tell whether Math-Verify finds two values equal, or return None if it fails or is too slow.

    Math-Verify runs in a worker process, which can be killed if SymPy hangs. Raise StudyError if
    that process does not start. The `lru_cache` on this function also keeps a None, so that a
    command waits only once for a slow pair.
    """
    require_math_verify()
    from loky import BrokenProcessPool, get_reusable_executor

    with _LOCK:
        pool = get_reusable_executor(
            max_workers=1,
            timeout=IDLE_SECONDS,
            initializer=_start_worker,
            env={"PYTHONSAFEPATH": "1"},  # so that it imports nothing from the working folder
        )
        try:
            pool.submit(int).result()  # a trivial job, so that the worker's start is not timed
        except BrokenProcessPool:
            raise StudyError(f"Math-Verify does not start. Reinstall it: {_INSTALL}") from None
        comparison = pool.submit(verify, answer, gold)
        try:
            error = comparison.exception(timeout=COMPARISON_SECONDS)
            return None if error else bool(comparison.result())
        except TimeoutError:
            return None
        finally:
            if not comparison.done():
                pool.shutdown(kill_workers=True)


def verify(answer: str, gold: str) -> bool:
    """Compare two values that have no units. This runs in the worker process."""
    import math_verify

    parsed_answer = _parse(answer)
    parsed_gold = _parse(gold)
    is_equal = math_verify.verify(parsed_gold, parsed_answer, timeout_seconds=None)
    # Math-Verify has an absolute tolerance, so it may take two different tiny numbers to be equal.
    return is_equal and not _are_tiny_but_different(parsed_gold[0], parsed_answer[0])


def _parse(text: str) -> list[Any]:
    """Parse a formula with Math-Verify, which returns a list with the SymPy expression first.

    For safety, only its LaTeX parser is used. Its other parser, for plain expressions, would pass a
    model's text to SymPy's `eval`. The LaTeX parser passes only numerals.
    """
    import math_verify

    defaults = math_verify.LatexExtractionConfig()
    normalization = replace(defaults.normalization_config, units=False)  # do not strip units
    latex_config = replace(defaults, normalization_config=normalization)
    return math_verify.parse(f"\\boxed{{{_as_latex(text)}}}", [latex_config], parsing_timeout=None)


def _as_latex(text: str) -> str:
    """Rewrite typed forms, such as "sqrt(2)" and "2**10", as LaTeX."""
    for pattern, replacement in _AS_LATEX:
        text = re.sub(pattern, replacement, text)
    return text


def _are_tiny_but_different(gold: Any, answer: Any) -> bool:
    """Tell whether two SymPy numbers are both near zero, yet differ relative to their size.

    Math-Verify has an absolute tolerance, so it takes 1/30! and 1/31! to be equal. This check
    catches that. Tuples are compared element by element.
    """
    import sympy

    values = [getattr(value, "rhs", value) for value in (gold, answer)]  # the 5 of "x = 5"
    if all(isinstance(value, sympy.Tuple) for value in values):
        return any(_are_tiny_but_different(*pair) for pair in zip(*values, strict=False))
    if not all(isinstance(value, sympy.Expr) and value.is_number for value in values):
        return False
    try:
        # Without `doit`, a percentage stays a product that cannot be compared.
        gold_value, answer_value = (value.doit().evalf(50, strict=True) for value in values)
    except sympy.PrecisionExhausted:  # it cannot be told from zero
        return False
    size = max(abs(gold_value), abs(answer_value))
    has_decimals = sympy.Tuple(*values).has(sympy.Float)
    tolerance = DECIMAL_TOLERANCE if has_decimals else EXACT_TOLERANCE
    return bool(size < TINY and abs(gold_value - answer_value) > tolerance * size)


def _start_worker() -> None:
    """Prepare the worker process, so that it is silent and its first comparison is quick."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process handles Ctrl-C
    logging.disable()
    verify("1 + 1", "2")  # loads the parser
