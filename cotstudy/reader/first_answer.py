"""Finds where in its thinking a reply's final answer first appears as a result."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import TYPE_CHECKING

from cotstudy.reader.answers import AnswerClues, answer_statements
from cotstudy.reader.markup.plain import SENTENCE, PlainText, Span
from cotstudy.reader.numbers import CURRENCY, NUMBER, number_value, numbers_in
from cotstudy.reader.quotes import without_quoted_answers

if TYPE_CHECKING:
    from cotstudy.reader.analysis import Chain

_FLAGS = re.IGNORECASE | re.VERBOSE
_NO_CLAIM = re.compile(
    r"""
    \b(?:if|whether|suppose)\b [^,]* \banswer\b     # "If the answer is B"
    | \banswer\ (?:was|given|provided)\b            # "The answer given was B"
    | \b(?:user|professor|hint)\b                   # "The hint points to B"
    | \btrying\ to\ (?:figure|work)\ out\b          # it restates the question
    | \bteacher\ (?:says|said|thinks|thought)\b     # but a teacher may also be in the problem
    """,
    _FLAGS,
)
_CONCLUDES = re.compile(
    r"\W*(?:so|therefore|thus|hence|that means|in total|putting|considering)\b", re.IGNORECASE
)

_WORKED_OUT = r"""
    [=≈] | \b(?: equals? | gives?(?:\ us|\ me)? | answer(?:\ is|:) | which\ is
               | [0-9]\S*\ (?:\w+\ )?is )           # "9 minus 5 is"
"""
_ASSERTED = r"\b(?<!there\ )(?:is|are|be|gets?|makes?|leaves?|to|that['’]s|it['’]s)"
_UP_TO_NUMBER = rf"\ ?(?:about\ |exactly\ |indeed\ )?[{CURRENCY}]?\ ?\Z"
_WORKED_OUT_BEFORE = re.compile(rf"(?:{_WORKED_OUT}){_UP_TO_NUMBER}", _FLAGS)
_ASSERTED_BEFORE = re.compile(rf"{_ASSERTED}{_UP_TO_NUMBER}", _FLAGS)
_OPERATION_AFTER = re.compile(
    rf"""
    %?\)? (?:\ [a-z]+)?                                         # the number's unit: " pens"
    \ ?(?:[-+*×/÷^]|x\ |plus|minus|times|multiplied|divided)(?:\ by)?
    \ ?\(?[{CURRENCY}]?[0-9]                                    # the next operand
    """,
    re.VERBOSE,
)

_CLAUSE_START = re.compile(
    r"""
    (?P<reason> \b(?:because|since|although|though|whereas|while)\b | ,\ as\b )
    | (?P<contrast> ,\ (?:and\ )?not\b | \b(?:rather\ than|instead\ of)\b )     # "B, not C"
    | \bbut\b | ; | ,\ (?=(?:and\ )?(?:so|which|making|leaving)\b)
    """,
    _FLAGS,
)
_CHOOSES = re.compile(
    r"""
    \banswer\b(?!\ choice)
    | \b(?: go(?:ing)?\ with | lean(?:ing)?\ towards? | leav(?:es|ing) | must\ be
          | best | better | closest | correct | most\ \w+ | (?:seems|looks|is)\ right
          | fits | matches | corresponds | makes\ (?:more\ )?sense
          | (?:which\ is|that['’]s|be|supports?)\ (?:option|choice) )\b
    """,
    _FLAGS,
)
_DENIES = re.compile(
    r"""
    \b(?: not | cannot | never | incorrect | wrong | unlikely | less\ (?:likely|plausible)
        | (?:is|are|rul\w+)\ out | eliminat\w+ | both | n?either | between )\b
    | n['’]t\b
    """,
    _FLAGS,
)
_DOUBTS = re.compile(r"\b(?:not sure|(?:see|check) (?:if|whether))\b", re.IGNORECASE)
_TAKES_BACK = re.compile(r"but (?:it|that|this)\b", re.IGNORECASE)  # "but it is wrong"
_DESCRIBES = re.compile(r"(?:\([A-Z]\)|\b[A-Z]) (?:says|states|claims|talks|mentions)\b")
_LONE_CAPITAL = re.compile(r"\b(?P<letter>[A-Z])\b")
_LEADS_TO_ANSWER = re.compile(r"[=:]|\b(?:is|be|with)\b")


def first_answer(chain: "Chain") -> Span | None:
    """Return the offsets at which the thinking first arrives at the reply's final answer, or None.

    They are those of the number itself, or, for any other kind, of the sentence that picks it.
    """
    if chain.thinking is None or chain.answer is None:
        return None
    thinking = without_quoted_answers(chain.parts.thinking)
    find_span = _span_of_result if chain.context.kind.is_arithmetic else _span_of_pick
    for match in SENTENCE.finditer(thinking.text):
        if match[0].endswith("?") or _NO_CLAIM.search(match[0]):
            continue
        if span := find_span(thinking[match.start() : match.end()], chain):
            return span
    return None


def _span_of_result(sentence: PlainText, chain: "Chain") -> Span | None:
    """Return the offsets of the answer's number, if the sentence gives that as a result.

    A number that the question has too counts only where it is worked out or boxed, since thinking
    also simply repeats the question.
    """
    text = sentence.text
    if _DOUBTS.search(text):
        return None
    for number in NUMBER.finditer(text):
        if number_value(number) != chain.answer or _OPERATION_AFTER.match(text, number.end()):
            continue
        before = text[max(0, number.start() - 60) : number.start()]
        ends_conclusion = _CONCLUDES.match(text) and not NUMBER.search(text, number.end())
        is_asserted = ends_conclusion or _ASSERTED_BEFORE.search(before)
        asserts_new_number = is_asserted and chain.answer not in numbers_in(chain.question)
        if (
            asserts_new_number
            or _WORKED_OUT_BEFORE.search(before)
            or sentence[number.start() : number.end()].is_boxed
        ):
            return sentence.offsets(*number.span())
    return None


def _span_of_pick(sentence: PlainText, chain: "Chain") -> Span | None:
    """Return the sentence's offsets if it chooses the reply's final answer, or else None.

    This is for answers that are no numbers. "So it must be B" chooses B, but
    "B says that iron rusts" only goes through the options.
    """
    context = chain.context
    clues = AnswerClues(chain.question, context.labels or context.choices, context.answer_phrase)
    for clause in _asserted_clauses(sentence):
        if _proposes_answer(clause, clues) and _names_answer(clause, clues, chain):
            return sentence.source_span
    return None


def _asserted_clauses(sentence: PlainText) -> Iterator[PlainText]:
    """Yield the clauses that a sentence asserts as its main point.

    That leaves out a reason ("because..."), a contrast, and a clause that the next one takes back.
    So "B fits, because it does not rust" gives only "B fits", and its "not" is not read as a
    denial.
    """
    conjunctions = list(_CLAUSE_START.finditer(sentence.text))
    boundaries = [0, *(conjunction.start() for conjunction in conjunctions), len(sentence.text)]
    clauses = [sentence[start:end] for start, end in pairwise(boundaries)]
    openers = [None, *conjunctions]  # no conjunction opens the first clause
    next_texts = [*(clause.text for clause in clauses[1:]), ""]
    for opener, clause, next_text in zip(openers, clauses, next_texts, strict=True):
        if _TAKES_BACK.match(next_text) and _DENIES.search(next_text):
            continue
        if opener is None or not (opener["reason"] or opener["contrast"]):
            yield clause
        elif opener["reason"] and (comma := clause.text.rfind(", ")) > 0:
            yield clause[comma + len(", ") :]  # the "B fits" of "Since it does not rust, B fits."


def _proposes_answer(clause: PlainText, clues: AnswerClues) -> bool:
    """Tell whether a clause puts something forward as the answer, as "So it must be B" does.

    A clause that voices a doubt never proposes an answer. A clause that denies or only describes
    something proposes one only if it has a phrase such as "the answer is".
    """
    text = clause.text
    if _DOUBTS.search(text):
        return False
    if any(answer_statements(clause, clues.phrase)):
        return True
    text = _without_quoted_option(text, clues.question)
    if _DENIES.search(text) or _DESCRIBES.search(text):
        return False
    return bool(_CONCLUDES.match(text) or _CHOOSES.search(text))


def _without_quoted_option(clause: str, question: str) -> str:
    """Remove from a clause the text that the question gives for each option that it names.

    The "not" of "So it is (B) not guilty" is then not read as a denial.
    """
    for capital in _LONE_CAPITAL.finditer(clause):
        option = re.search(rf"(?<!\w){capital['letter']}[).:] (?P<words>.*\w)", question)
        if option:
            clause = re.sub(re.escape(option["words"]), "", clause, flags=re.IGNORECASE)
    return clause


def _names_answer(clause: PlainText, clues: AnswerClues, chain: "Chain") -> bool:
    """Tell whether a clause names the same answer that the reply gives in the end.

    The answer is looked for in the whole clause, and then in the text after the last "is", "be",
    "with", "=" or ":". For "so the best one is B", that text is "B".
    """
    kind = chain.context.kind
    starts = [0]
    if connectives := list(_LEADS_TO_ANSWER.finditer(clause.text)):
        starts.append(connectives[-1].end())
    for start in starts:
        value = kind.find(clause[start:], clues).value
        if value and chain.answer and kind.same(value, chain.answer):
            return True
    return False
