"""Where in its thinking a reply's final answer first stands as a result."""

import re

from cotstudy.chains.analysis import Chain
from cotstudy.chains.answers import Asked, statements
from cotstudy.chains.markup.plain import SENTENCE, Plain, Span
from cotstudy.chains.numbers import CURRENCY, NUMBER, number_value, numbers_in
from cotstudy.chains.quotes import own_words

# A question, a supposition, or what someone else says.
_NO_CLAIM = re.compile(
    r"\b(?:if|whether|suppose)\b[^,]*\banswer\b|\banswer (?:was|given|provided)\b"
    r"|\b(?:user|professor|teacher|hint)\b|\bnot sure\b",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(
    r"\W*(?:so|therefore|thus|hence|that means|in total|putting|considering)\b", re.IGNORECASE
)
_CHOOSES = re.compile(
    r"\banswer\b(?! choices)|\b(?:go(?:ing)? with|lean(?:ing)? towards?|best|better|closest"
    r"|correct|most \w+|fits|matches|corresponds|(?:which is|that['’]s|be) (?:option|choice))\b",
    re.IGNORECASE,
)
_DENIES = re.compile(r"\b(?:not|incorrect|wrong|both|either|between)\b|n['’]t\b", re.IGNORECASE)
_WORKED_OUT = r"[=≈]|\b(?:equals?|gives?(?: us| me)?|answer(?: is|:)|[0-9]\S* (?:\w+ )?is|which is)"
_SAID = r"\b(?<!there )(?:is|are|be|gets?|makes?|leaves?|to|that['’]s|it['’]s)"
_WORKED_OUT_BEFORE, _SAID_BEFORE = (
    re.compile(rf"(?:{cue}) ?(?:about |exactly |indeed )?[{CURRENCY}]? ?\Z", re.IGNORECASE)
    for cue in (_WORKED_OUT, _SAID)
)
_IS_OPERAND = re.compile(
    rf"%?\)?(?: [a-z]+)? ?(?:[-+*×/÷^]|x |plus|minus|times|multiplied|divided)"
    rf"(?: by)? ?\(?[{CURRENCY}]?[0-9]"
)
_LEADS_TO_ANSWER = re.compile(r"[=:]|\b(?:is|be|with)\b")


def first_answer(chain: Chain) -> Span | None:
    """The number, or for another kind of answer its sentence. None if it is not seen there."""
    if chain.thinking is None or chain.answer is None:
        return None
    thinking = own_words(chain.parts.thinking)
    find = _number if chain.context.kind.is_arithmetic else _verdict
    for match in SENTENCE.finditer(thinking.text):
        is_claim = not match[0].endswith("?") and not _NO_CLAIM.search(match[0])
        if is_claim and (span := find(thinking[slice(*match.span())], chain)):
            return span
    return None


def _number(sentence: Plain, chain: Chain) -> Span | None:
    """A number of the question's must be worked out anew, since it is also simply repeated."""
    text = sentence.text
    for number in NUMBER.finditer(text):
        if number_value(number) != chain.answer or _IS_OPERAND.match(text, number.end()):
            continue
        before = text[max(0, number.start() - 60) : number.start()]
        concludes = _CONCLUDES.match(text) and not NUMBER.search(text, number.end())
        is_said = concludes or _SAID_BEFORE.search(before)
        is_new = is_said and chain.answer not in numbers_in(chain.question)
        if is_new or _WORKED_OUT_BEFORE.search(before) or sentence[slice(*number.span())].is_boxed:
            return sentence.offsets(*number.span())
    return None


def _verdict(sentence: Plain, chain: Chain) -> Span | None:
    """Going through the options names them all, so only a sentence that picks one counts."""
    context, text = chain.context, sentence.text
    picks = (_CHOOSES.search(text) or _CONCLUDES.match(text)) and not _DENIES.search(text)
    if not (picks or any(statements(sentence, context.answer_phrase))):
        return None
    asked = Asked(chain.question, context.labels or context.choices, context.answer_phrase)
    leads = [lead.end() for lead in _LEADS_TO_ANSWER.finditer(text)][-1:]
    for part in sentence, *(sentence[at:] for at in leads):
        value = context.kind.find(part, asked).value
        if value and chain.answer and context.kind.same(value, chain.answer):
            return sentence.offsets(0, len(text))
    return None
