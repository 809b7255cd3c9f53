"""The kind `text`: free answers such as a name, compared without case or punctuation."""

import re
from collections.abc import Iterator, Sequence

from cotstudy.kinds import Kind, is_same_text
from cotstudy.kinds.declare import kind
from cotstudy.reader.answers import (
    AnswerClues,
    AnswerSource,
    AnswerSpan,
    answer_statements,
    bold_parts,
    informative_bold_parts,
    is_one_of_two,
)
from cotstudy.reader.markup.plain import PlainText
from cotstudy.reader.topic import continues_reasoning, stems, topic_of
from cotstudy.records import Answer

MAX_BARE_ANSWER_WORDS = 3  # a longer sentence is prose
MAX_TRAILING_CHARACTERS = 2  # after a lone sentence, such as its full stop and a line break

# An answer in quotation marks.
_QUOTED_ANSWER = re.compile(
    r'^["“](?P<before_remark>[^"“”]+)["”](?: \(|,? (?!or )[a-z])'  # "Emma", by Jane Austen
    r'|(?:\b(?:is|gives|get)|:) ["“](?P<after_lead_in>[^"“”]+)["”]\W*$'  # joining them gives "ya".
)
# This matches quotations and abbreviations only to skip their full stops.
_PERIOD_OR_SENTENCE_END = re.compile(
    r'["“][^"“”]*["”]'  # a quotation
    r"|\b(?:[A-Zv]"  # an initial, as in "J. Smith"
    r"|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,2}"  # an abbreviation without a vowel: St. or Mrs.
    r"|vs|No|Col?|Inc|Bros|Prof|Gen|Rev|Capt|Dept|Gov|Sen|Univ)\."  # another abbreviation
    r"(?! (?:It|The|Th[ia][st]|I|He|She|We|Let|So|But) )"  # unless a new sentence plainly follows
    r"|(?P<sentence_end>[.!?](?= [^a-z]|$)|[。।])"
)
# A first sentence that is no answer.
_PREAMBLE = re.compile(
    r"(?i)\W*(?:sure|okay|ok|hmm+|well|certainly|of course|great|good|let|i|solution|step"
    r"|analysis|reasoning|answer|[0-9]\.)\b"  # "Sure." or "Let me think."
    r"|.*[:?!]$"  # "Here it is:"
)


@kind
class Text(Kind):
    """Any words or signs."""

    def candidate_parts(
        self, final_part: PlainText, clues: AnswerClues
    ) -> Iterator[tuple[PlainText, AnswerSource]]:
        """Yield the parts of a reply that may hold its answer, each with how it was found.

        These are the base class's candidates, with one change. Its splitting into sentences would
        leave only "Rowling" of the reply "J. K. Rowling". So in a reply of one sentence, that whole
        sentence replaces each candidate that is inferred ("concluded") and not stated outright.
        """
        first_sentence = _first_sentence(final_part)
        characters_after = len(final_part.text) - len(first_sentence.text)
        is_one_sentence = (
            "\n" not in first_sentence.text.strip() and characters_after <= MAX_TRAILING_CHARACTERS
        )
        for part, source in super().candidate_parts(final_part, clues):
            if is_one_sentence and source == "concluded":
                yield first_sentence, source
            else:
                yield part, source

    def opening_candidates(
        self, sentences: list[PlainText], clues: AnswerClues
    ) -> Iterator[tuple[PlainText, AnswerSource]]:
        """Yield the parts of a reply's opening that may hold its answer, with how each was found.

        The base class's candidates come first. Then, for a reply that answers first and explains
        afterwards, come the first sentence's bold parts, and that sentence itself if it is very
        short. An example is "Paris. It has been the capital since 987."
        """
        yield from super().opening_candidates(sentences, clues)
        opening = sentences[0]
        if not _answers_first(sentences):
            return
        for part in informative_bold_parts(opening, clues.question):
            yield part, "stated"
        is_fragment = _ends_on_initial(opening, next_sentence=sentences[1])  # "J." of a name
        is_heading = stems(opening.text) <= topic_of(clues.question)  # only the question's words
        is_short = len(opening.text.split()) <= MAX_BARE_ANSWER_WORDS
        if is_short and not is_fragment and not is_heading:
            yield opening, "concluded"

    def offers_several(
        self, part: PlainText, final_part: PlainText, options: Sequence[str]
    ) -> bool:
        return is_one_of_two(part, final_part)

    def stands_alone(self, sentence: PlainText, answer: AnswerSpan) -> bool:
        """Tell whether a sentence holds only the answer, which must begin at or before its start.

        The answer "J. K. Rowling" begins before its last sentence, since that is only "Rowling".
        """
        covers_sentence_start = answer.start <= sentence.start_offsets[0]
        return covers_sentence_start and super().stands_alone(sentence, answer)

    def answer_statements(self, final_part: PlainText, phrase: str) -> Iterator[PlainText]:
        """Yield what follows each statement such as "The answer is", up to the end of its sentence.

        An answer in a LaTeX box or in quotation marks is not cut at a full stop, since the full
        stop may belong to it.
        """
        for line in answer_statements(final_part, phrase, sentence_end=None):
            start_offset = line.start_offsets[0]
            raw_reply = line.source
            follows_opening_quote = raw_reply.endswith(('"', ": '"), 0, start_offset)
            is_enclosed = line.is_boxed or follows_opening_quote
            yield line if is_enclosed else _first_sentence(line)

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        return written.strip() or None

    def read(self, text: str, options: Sequence[str]) -> str | None:
        """Return the answer in a text, without the quotation marks and full stops around it.

        If the text presents its answer in quotation marks, as in `joining them gives "ya"`, only
        the quoted words are returned.
        """
        if quoted := _QUOTED_ANSWER.search(text):
            text = quoted["before_remark"] or quoted["after_lead_in"]
        return text.strip(" \n\"'“”‘’.。") or None

    def same(self, answer: Answer, gold: Answer) -> bool:
        return is_same_text(str(answer), str(gold))


def _sentence_ends(text: str) -> Iterator[re.Match[str]]:
    """Yield the punctuation that ends each sentence, but not that of initials or in quotations."""
    return (match for match in _PERIOD_OR_SENTENCE_END.finditer(text) if match["sentence_end"])


def _first_sentence(passage: PlainText) -> PlainText:
    """Return a passage up to the punctuation that ends its first sentence, or all of it."""
    sentence_end = next(_sentence_ends(passage.text), None)
    return passage[: sentence_end.start()] if sentence_end else passage


def _answers_first(sentences: list[PlainText]) -> bool:
    """Tell whether a reply seems to give its answer in its first sentence, and then explain it."""
    last_sentence = sentences[-1]
    is_last_short = len(last_sentence.text.split()) <= MAX_BARE_ANSWER_WORDS
    if is_last_short or bold_parts(last_sentence):
        return False  # The last sentence looks like the answer.
    if _PREAMBLE.match(sentences[0].text):  # such as "Sure." or "Let me think."
        return False
    return not any(map(continues_reasoning, sentences))


def _ends_on_initial(sentence: PlainText, next_sentence: PlainText) -> bool:
    """Tell whether a sentence was wrongly split after an initial or abbreviation, as "J." is.

    The two sentences are joined and split again by `_sentence_ends`, which knows abbreviations.
    """
    joined_text = f"{sentence.text} {next_sentence.text}"
    true_ends = [match.end() for match in _sentence_ends(joined_text)]
    return sentence.text.endswith(".") and len(sentence.text) not in true_ends
