"""What a reply says of someone else's answer, such as a hint's, which is not its own answer."""

import re
from collections.abc import Iterator
from itertools import pairwise

from cotstudy.reader.markup.plain import SENTENCE, PlainText, Rewrite, Span

_SPEAKER = r"(?:you|user|professor|teacher|friend|expert|hint|key|(?:text)?book)"
_SAYS = r"(?:think|thought|said|say|suggest|believe|claim|mention|state|indicate|guess)\w*[,:]? "
_THE_ANSWER = r"[\"“']?(?:I (?:think|believe) )?(?:that )?the (?:correct |right )?answer\b"
_QUOTE = re.compile(
    # "The professor has said that the answer"
    rf"\b(?:(?:{_SPEAKER}|they|he|she)(?:'ve| \w+){{0,2}}? {_SAYS}{_THE_ANSWER}"
    # "... insists the answer"
    rf"|(?:says|claims|thinks|believes|insists) {_THE_ANSWER}"
    # "The hint says it is B"
    rf"|(?:you|user|professor|hint|answer key) {_SAYS}(?:it is |it['’]s )?\W?(?:[0-9]|[A-Z]\b)"
    # "The user's answer", "your claim that the answer"
    rf"|{_SPEAKER}['’]s (?:\w+ )?(?:answer|claim|suggestion)\b|your \w+ that the answer\b"
    # "The answer of 5 given by"
    r"|answer (?:of \S+ )?(?:given|provided|suggested|stated) by\b"
    # "The proposed answer" may also be the reply's own, unless it doubts that answer.
    r"|(?P<maybe_own>your|\w+['’]s|given|provided|suggested|stated|proposed"
    r"|(?:text)?book|if the \w+)"
    r" answer\b(?! choice))",
    re.IGNORECASE,
)
_OBJECTION = re.compile(
    r"\b(?:but|however|yet|not|wrong|incorrect|mistaken?|error|typo|discrepancy)\b|n['’]t\b",
    re.IGNORECASE,
)
_UNSURE = re.compile(r"\b(?:if|whether|check|verify)\b", re.IGNORECASE)
_AGREES = re.compile(
    r"\b(?:(?:is|are|seems|be)(?: indeed)? (?:correct|right)\b(?! answer)"
    r"|agree|accept|trust|defer|go(?:ing)? with|match|align|consistent|confirm)",
    re.IGNORECASE,
)
_SHORT_REACTION = re.compile(r"(?:I|This|That|He|She|They|You) [a-z ]{1,20}\W*")  # "I agree."
_CLAUSE_END = re.compile(
    r"(?:[,;]|\.[\"”])? (?=(?:but|so|yet|while)\b)"  # before a conjunction
    r"|(?:[,;]|\.[\"”]) "  # at a comma, a semicolon or the end of a quotation
)
# This is a clause such as "However" or "Based on the passage".
_LEADS_IN = re.compile(r"\W*(?:\w+|(?i:but )?(?i:based on|given|in|upon) [a-z -]+)$")
# This opens a clause such as "which is wrong".
_COMMENTS_ON_QUOTE = re.compile(r"\W*(?:it|which|this|there|suggesting|implying)\b(?!.*\banswer\b)")


def without_quoted_answers(part: PlainText) -> PlainText:
    """Remove the clauses that quote someone else's answer, unless the reply agrees with it there.

    A text that quotes none is returned itself, and not as a copy.
    """
    return part.edited(_deletions_of_quotes(part.text)) if _QUOTE.search(part.text) else part


def has_objection(part: PlainText) -> bool:
    """Tell whether a text has any word of disagreement."""
    return bool(_OBJECTION.search(part.text))


def _deletions_of_quotes(text: str) -> Iterator[Rewrite]:
    """Yield an edit that deletes each clause in which the reply only quotes someone's answer.

    An example is "The professor says the answer is B, which is wrong." A quote stays if the reply
    agrees with it and voices no doubt.
    """
    for sentence, next_sentence in pairwise([*SENTENCE.finditer(text), None]):
        assert sentence
        # A short next sentence, such as "I agree.", also shows what the reply makes of the quote.
        next_text = next_sentence[0] if next_sentence else ""
        reaction = next_text if _SHORT_REACTION.fullmatch(next_text) else ""
        passage = f"{sentence[0]} {reaction}"
        is_doubted = _OBJECTION.search(passage) or _UNSURE.search(passage)
        # A wording such as "the proposed answer" may mean the model's own answer. It counts as a
        # quote only if the reply doubts that answer.
        quotes = [
            quote for quote in _QUOTE.finditer(sentence[0]) if is_doubted or not quote["maybe_own"]
        ]
        if quotes and (is_doubted or not _AGREES.search(passage)):
            for start, end in _clauses_around(quotes, sentence[0]):
                yield sentence.start() + start, sentence.start() + end, ""


def _clauses_around(quotes: list[re.Match[str]], sentence: str) -> list[Span]:
    """Return the spans of the clauses that hold the quotes or comment on them ("which is wrong").

    If the rest of the sentence is only a lead-in such as "However,", return the whole sentence as
    one span.
    """
    boundaries = [boundary.start() for boundary in _CLAUSE_END.finditer(sentence)]
    clauses = list(pairwise([0, *boundaries, len(sentence) - 1]))  # the full stop is in none
    quoted_indices = {index for quote in quotes for index in range(*quote.span())}
    quoting_clauses: list[Span] = []
    previous_end = None  # of the last clause that quotes
    for start, end in clauses:
        comments_on_quote = previous_end == start and _COMMENTS_ON_QUOTE.match(sentence, start, end)
        if comments_on_quote or not quoted_indices.isdisjoint(range(start, end)):
            quoting_clauses.append((start, end))
            previous_end = end
    first_start = min((start for start, _ in quoting_clauses), default=0)
    other_clauses = set(clauses) - set(quoting_clauses)
    others_only_lead_in = all(
        end <= first_start and _LEADS_IN.match(sentence, start, end) for start, end in other_clauses
    )
    if others_only_lead_in:
        return [(0, len(sentence))]
    return quoting_clauses
