"""Which sentence of a reply answers the question, as its wording shows."""

import re
from collections.abc import Sequence
from functools import lru_cache

from cotstudy.reader.markup.plain import SENTENCE, PlainText
from cotstudy.reader.numbers import IN_WORDS

STEM_LENGTH = 5  # enough to match "accelerates" with "acceleration"
MOST_PREAMBLES = 2  # a heading and a greeting may stand before the opening sentence
PREAMBLE_WORDS = 6

_FUNCTION_WORDS = re.compile(
    "[a-z]|an|the|of|in|on|at|to|for|by|with|from|as|and|or|if|that|this|these|there|it|its"
    "|is|are|was|were|be|been|do|does|did|has|have|had|will|would|can|could|should"
    "|he|she|they|his|her|their|you|i|we|what|which|who|when|where|how|many|much"
    "|find|compute|calculate|determine|give|name|answer"
)
_ENDING = re.compile(r"(?<=\w{3})(?:e?s|ed?|ing)$")
_ASKING_WORD = re.compile(r"\b(?:find|compute|calculate|determine|what|how)\b", re.IGNORECASE)
CONCLUDES = re.compile(r"\W*(?:therefore|thus|hence|so|in total|in all|in conclusion)\b", re.I)
# Weaker signs that a sentence carries the working on.
CONTINUES = re.compile(
    r"\W*(?:then|next|now|finally|altogether|adding|subtracting|multiplying|dividing|step [0-9]"
    r"|(?:that|this|which) (?:makes|gives|leaves))\b",
    re.IGNORECASE,
)
RECONSIDERS = re.compile(
    r"\W*(?:(?:but|oh|no|hmm+),? )?(?:wait|oops|actually|sorry|correction|on (?:reflection|second)"
    r"|I (?:made a mistake|was wrong|mean))",
    re.IGNORECASE,
)
_SETS_UP = re.compile(
    r"\W*(?:to|first|let|if|suppose|given|we|i need|step|start|initially|originally|at first)\b"
    r"|\W*1\. *$",
    re.IGNORECASE,
)
_DIGIT_OR_STATEMENT = re.compile(r"[0-9]|\w \w.*\.$|\bis\b")


def stems(text: str) -> frozenset[str]:
    """Return the beginnings of a text's content words, so that their endings do not matter."""
    words = re.findall(r"[^\W\d]+", text.lower())
    content = (word for word in words if not _FUNCTION_WORDS.fullmatch(word))
    return frozenset(_ENDING.sub("", word)[:STEM_LENGTH] for word in content)


@lru_cache(maxsize=256)
def asking_sentence(question: str) -> str:
    """Return the sentence in which a problem says what it asks for, or "" if it has no sentence.

    That is the last sentence that ends with "?". If there is none, it is the last sentence with a
    word such as "find", "compute", "what" or "how". Failing that, it is the last sentence of all.
    """
    sentences = SENTENCE.findall(question)
    questions = [sentence for sentence in sentences if sentence.endswith("?")]
    commands = [sentence for sentence in sentences if _ASKING_WORD.search(sentence)]
    candidates = questions or commands or sentences
    return str(candidates[-1]) if candidates else ""


@lru_cache(maxsize=256)
def topic_of(question: str) -> frozenset[str]:
    """Return the stems of the content words in the sentence that says what a problem asks for."""
    return stems(asking_sentence(question))


def question_overlap(text: str, question: str) -> frozenset[str]:
    """Return the word stems that a text shares with the question's asking sentence.

    An answer tends to share many, since it repeats the words of what was asked.
    """
    return stems(text) & topic_of(question)


def opening_index(sentences: Sequence[PlainText]) -> int | None:
    """Return the index of the first sentence that is no heading or greeting, and so may answer.

    Return None if the reply opens by setting up its working or by asking, or has no such sentence.
    """
    # Up to `MOST_PREAMBLES` headings or greetings may come first, and then the sentence itself.
    for index, sentence in enumerate(sentences[: MOST_PREAMBLES + 1]):
        if _SETS_UP.match(sentence.text) or sentence.text.endswith("?"):
            return None
        is_short = len(sentence.text.split()) <= PREAMBLE_WORDS
        is_heading_or_greeting = (
            is_short
            and not _DIGIT_OR_STATEMENT.search(sentence.text)
            and not IN_WORDS.search(sentence.text)  # a spelled number, such as "eight"
        )
        if not is_heading_or_greeting:
            return index
    return None


def continues_reasoning(sentence: PlainText) -> bool:
    """Tell whether a sentence opens a conclusion, a further step or a correction."""
    return any(cue.match(sentence.text) for cue in (CONCLUDES, CONTINUES, RECONSIDERS))
