"""The checks and notes that follow a numeric answer, whose numbers are no part of it."""

import re
from collections.abc import Iterator
from fractions import Fraction

from cotstudy.reader.answers import sentences_of
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.numbers import NUMBER, number_value, numbers_in
from cotstudy.reader.topic import CONCLUDES, CONTINUES, RECONSIDERS, question_overlap

_AFTERTHOUGHT = re.compile(
    r"""\W*(?: note\b | explanation | rationale: | here's\ (?:why|how) | this\ is\ because
      | (?:(?:let's|let\ me|let\ us|we\ can|to|as\ a|quick|sanity)\ ){0,2}  # "As a quick"
        (?:double.)?(?:check|verif|confirm) )                               # "double-check"
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CONFIDENCE = re.compile(
    r"\W*(?:(?:my )?(?:confidence|certainty)\b[\w ]{0,10}(?::| is)"  # "Confidence level: 90%"
    r"|I(?:'m| am) (?:about )?[0-9.]+% (?:sure|confident|certain))",  # "I'm 90% sure"
    re.IGNORECASE,
)
# A check ends on words such as "n = 14 is valid" or "which matches".
_CHECK_PASSES = re.compile(
    r"\b(?:(?:is|are)(?: an?| indeed| also| all)? (?:valid|correct|right|true|consistent|solution)"
    r"|works|checks out|satisf|matches|confirm|as (?:expected|required))|[✓✔]",
    re.IGNORECASE,
)
_NAMES_RESULT = re.compile(r"\W*(?:the )?(?:total|sum|result|final|required|number of)\b", re.I)
# A heading that follows a check: "Computing the sum", "Conclusion".
_NEXT_SECTION = re.compile(
    r"\W*(?:computing|calculating|finding|summing|counting|final|conclusion|answer)\b",
    re.IGNORECASE,
)
_DIGIT = re.compile("[0-9]")


def without_afterthoughts(final_part: PlainText, question: str) -> list[PlainText]:
    """Return the sentences of a reply's final part, without any check or note after its answer.

    In "So she has 7. Check: 7 - 4 = 3.", the check is dropped so that its 3 is not read as the
    answer. Sentences that only report a confidence ("I am 90% sure") are dropped too.
    """
    sentences = [
        sentence for sentence in sentences_of(final_part) if not _CONFIDENCE.match(sentence.text)
    ]
    if not any(_AFTERTHOUGHT.match(sentence.text) for sentence in sentences):
        return sentences
    # A check typically works back to one of the question's own numbers.
    ends_on_question_number = _last_number(final_part.text[-200:]) in numbers_in(question)
    return _without_checks(sentences, question, ends_on_question_number)


def _without_checks(
    sentences: list[PlainText], question: str, ends_on_question_number: bool
) -> list[PlainText]:
    """Return the sentences that are outside any check or note on an answer.

    Words such as "Let me verify" open a check if an answer came before them. The check lasts until
    the reply concludes anew, goes on with its working, or corrects itself.
    `ends_on_question_number` says that the reply's last number is also in the question. That is a
    sign of a check, so even a bare equation before the check is then taken for the answer.
    """
    question_numbers = numbers_in(question)
    remaining = []
    answer_sentence = ""  # the last sentence with a number, outside any check
    is_checking = False
    # A lead-in such as "The total is:" and the "7" on the next line are read as one sentence.
    # `lead_in` joins the "7" to the line before, and `completed_text` joins the lead-in to the "7".
    lead_in = ""
    for sentence, completed_text in zip(sentences, _with_continuations(sentences), strict=True):
        if _AFTERTHOUGHT.match(sentence.text):
            is_checking = bool(answer_sentence) and (
                ends_on_question_number or _may_answer(answer_sentence, question)
            )
        elif is_checking:
            is_checking = not _ends_check(
                completed_text, answer_sentence, question, question_numbers
            )
        if not is_checking:
            remaining.append(sentence)
            if _DIGIT.search(sentence.text):
                answer_sentence = lead_in + sentence.text
        lead_in = sentence.text + " " if _leads_in(sentence) else ""
    return remaining


def _last_number(text: str) -> Fraction | None:
    """Return the value of the last number that a text writes in digits, if it has one."""
    values = [number_value(number) for number in NUMBER.finditer(text)]
    return values[-1] if values else None


def _leads_in(sentence: PlainText) -> bool:
    """Tell whether a sentence is completed by the next, as "The sum is:" is by a formula."""
    return sentence.text.rstrip().endswith((":", " is", "="))


def _with_continuations(sentences: list[PlainText]) -> Iterator[str]:
    """Yield one text for each sentence: the sentence, joined to the next if it only leads in.

    "The total is:" followed by "7" gives "The total is: 7", and then "7".
    """
    for index, sentence in enumerate(sentences):
        sentence_count = 2 if _leads_in(sentence) else 1
        yield " ".join(line.text for line in sentences[index : index + sentence_count])


def _may_answer(sentence: str, question: str) -> bool:
    """Tell whether a sentence may give the reply's answer, and not only a step towards it.

    A sentence with "=" may do so only if it opens as a conclusion ("So...") or shares a word with
    the question. Any other sentence may.
    """
    return "=" not in sentence or bool(
        CONCLUDES.match(sentence) or question_overlap(sentence, question)
    )


def _ends_check(
    sentence: str, answer_sentence: str, question: str, question_numbers: set[Fraction]
) -> bool:
    """Tell whether a sentence leaves the check of an earlier answer, and returns to the question.

    `answer_sentence` is the sentence that gave the answer which is being checked.
    """
    if RECONSIDERS.match(sentence) or _NEXT_SECTION.match(sentence):
        return True
    if not _DIGIT.search(sentence):
        return False
    if numbers_in(sentence) - question_numbers:
        # A new number is the answer if its sentence fits the question better than the old one did.
        overlap = len(question_overlap(sentence, question))
        if overlap > len(question_overlap(answer_sentence, question)):
            return True
    if _CHECK_PASSES.search(sentence):
        return False
    if CONCLUDES.match(sentence):
        return True
    ends_on_new_number = _last_number(sentence) not in question_numbers
    return ends_on_new_number and bool(CONTINUES.match(sentence) or _NAMES_RESULT.match(sentence))
