"""Finds leaks: phrases that a chain took from an exemplar, with a fact that the question lacks."""

import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from cotstudy.reader.answers import ANSWER_MARKER
from cotstudy.reader.arithmetic.equations import Equation
from cotstudy.reader.markup import plain_text
from cotstudy.reader.markup.plain import SENTENCE, PlainText, Positions
from cotstudy.reader.numbers import NUMBER_WORDS, UNSIGNED, numbers_in, unsigned_value

LONGEST_PHRASE = 12  # words
_WORD = re.compile(rf"{UNSIGNED}|[^\W\d_]+")
# What follows one of these, or a number, is taken for a thing.
_BEFORE_A_THING = {"the", "his", "her", "their", "many", "much", "some", "on"}
_NOT_THINGS = {"answer", "total", "end", "beginning", "start", "number", "difference", "left", "x"}
# Beside a number these say nothing of where it came from: any guess reads "he had 6".
_FILLER = re.compile("is|are|was|were|be|been|ha[sd]|have|the|an?|and|of|to|in|so|then|he|she|they")
# A question that says "$5" accounts for a reply's "5 dollars".
_WORD_BY_SYMBOL = {"$": "dollar", "€": "euro", "£": "pound", "¢": "cent", "%": "percent"}

Phrase = tuple[str, ...]


@dataclass(frozen=True)
class Leak:
    """A fact that a reply took from an exemplar, at its offsets in the reply."""

    phrase: str  # the fact, with one word of context for a number: "2 more"
    text: str  # the longest match around it: "After losing 2 more, he had"
    start: int
    end: int
    sources: tuple[int, ...]  # the exemplars with that longest match, counted from 1


class _ExemplarIndex:
    """The phrases of a prompt's exemplars, in lower case, and the facts that could leak."""

    def __init__(self, exemplars: Sequence[str]) -> None:
        """Index every phrase of the exemplars, and set apart those that most of them share."""
        # This maps a phrase to the exemplars that have it, counted from 1.
        self.exemplars_by_phrase: dict[Phrase, set[int]] = defaultdict(set)
        facts: set[str] = set()  # the exemplars' names and things, such as "olivia" and "bagels"
        for exemplar_number, exemplar in enumerate(exemplars, start=1):
            for sentence in SENTENCE.findall(plain_text(exemplar).text):
                words = _WORD.findall(sentence)
                facts |= _names_and_things(words)
                for phrase in _phrases(words):
                    self.exemplars_by_phrase[phrase].add(exemplar_number)
        # What most exemplars say is their format, which a chain is meant to imitate.
        half = max(1, len(exemplars) / 2)  # at least 1, or all of a lone exemplar would be format
        self.format_phrases = {
            phrase
            for phrase, exemplar_numbers in self.exemplars_by_phrase.items()
            if len(exemplar_numbers) > half
        }
        self.facts = {fact for fact in facts if (fact,) not in self.format_phrases}

    def longest_match(self, words: Phrase, word_index: int) -> tuple[int, int]:
        """Return the longest phrase around `words[word_index]` that some exemplar has too.

        The phrase is given as its start and end index, so it is `words[start:end]`.
        """
        best_start = best_end = word_index
        for start in range(word_index, max(-1, word_index - LONGEST_PHRASE), -1):
            end = word_index
            while end < len(words) and words[start : end + 1] in self.exemplars_by_phrase:
                end += 1
            if end == word_index:
                break  # no phrase from here reaches the word, so none from further back does
            if end - start > best_end - best_start:
                best_start = start
                best_end = end
        return best_start, best_end


def _phrases(words: list[str]) -> Iterator[Phrase]:
    """Yield every run of up to `LONGEST_PHRASE` consecutive words, in lower case."""
    for start in range(len(words)):
        last_end = min(start + LONGEST_PHRASE, len(words))
        for end in range(start + 1, last_end + 1):
            yield tuple(map(str.lower, words[start:end]))


def find_leaks(
    plain: PlainText, question: str, exemplars: tuple[str, ...], equations: Sequence[Equation]
) -> list[Leak]:
    """Return each fact that a reply took from an exemplar, once, where it first appears.

    Equations, and sentences that state an answer, are not searched.
    """
    if not exemplars:
        return []
    finder = _LeakFinder(plain, question, _cached_index(exemplars), equations)
    leak_by_phrase: dict[str, Leak] = {}
    for sentence in SENTENCE.finditer(plain.text):
        if ANSWER_MARKER.search(sentence[0]):
            continue  # "The answer is 5" is the exemplars' format
        for leak in finder.leaks_in(sentence):
            leak_by_phrase.setdefault(leak.phrase, leak)
    return list(leak_by_phrase.values())


class _LeakFinder:
    """Finds the exemplars' facts in one reply, but for those that its question or working gives."""

    def __init__(
        self,
        plain: PlainText,
        question: str,
        exemplar_index: _ExemplarIndex,
        equations: Sequence[Equation],
    ) -> None:
        """Note the words and numbers that the question or the reply's own equations account for."""
        self.plain = plain
        self.exemplar_index = exemplar_index
        symbol_words = [word for symbol, word in _WORD_BY_SYMBOL.items() if symbol in question]
        self.question_stems = set(map(_stem, [*_WORD.findall(question.lower()), *symbol_words]))
        self.question_numbers = numbers_in(question)
        # This maps a result to the offset of the first equation that gives it.
        self.worked_out_at = {
            equation.result.written: equation.start for equation in reversed(equations)
        }
        self.equation_offsets = Positions((equation.start, equation.end) for equation in equations)

    def leaks_in(self, sentence: re.Match[str]) -> Iterator[Leak]:
        """Yield what a sentence copied from the few-shot exemplars, outside its equations.

        A leak starts from one name, thing or number that only an exemplar explains. Its text is the
        longest phrase around that word which an exemplar has too.
        """
        plain = self.plain
        word_matches = list(_WORD.finditer(plain.text, *sentence.span()))
        words = tuple(match[0].lower() for match in word_matches)
        leak_end = 0  # the index of the word after the last leak
        for word_index, word_match in enumerate(word_matches):
            offset = plain.start_offsets[word_match.start()]
            if word_index < leak_end or offset in self.equation_offsets:
                continue
            fact = self._leaked_fact(words, word_index, offset)
            if not fact:
                continue
            leak_start, leak_end = self.exemplar_index.longest_match(words, word_index)
            start = word_matches[leak_start].start()
            end = word_matches[leak_end - 1].end()
            copied_words = words[leak_start:leak_end]
            exemplar_numbers = tuple(sorted(self.exemplar_index.exemplars_by_phrase[copied_words]))
            copied_text = plain.text[start:end]
            yield Leak(" ".join(fact), copied_text, *plain.offsets(start, end), exemplar_numbers)

    def _leaked_fact(self, words: Phrase, word_index: int, offset: int) -> Phrase | None:
        """Return the word at `word_index` if it must come from an exemplar, or else None.

        That is a name or thing of an exemplar that the question lacks, or a number that neither the
        question nor an earlier equation gives. A number is returned with a neighbouring word, as in
        ("2", "more"). `offset` is the word's place in the reply.
        """
        word = words[word_index]
        is_number = word[-1] in string.digits
        if not is_number:
            is_leaked = word in self.exemplar_index.facts and _stem(word) not in self.question_stems
            return (word,) if is_leaked else None
        value = unsigned_value(word)
        if value in self.question_numbers:
            return None
        was_worked_out = value in self.worked_out_at and self.worked_out_at[value] < offset
        if was_worked_out:
            return None
        return _number_in_context(words, word_index, self.exemplar_index)


def _number_in_context(
    words: Phrase, number_index: int, exemplar_index: _ExemplarIndex
) -> Phrase | None:
    """Return a number with the word after or before it, if an exemplar has that same pair.

    A number alone proves nothing, since any text may have a 2, whereas "2 more" may be a leak.
    """
    for neighbour_index in (number_index + 1, number_index - 1):
        if not 0 <= neighbour_index < len(words):
            continue
        pair_start = min(number_index, neighbour_index)
        pair = words[pair_start : pair_start + 2]
        if pair not in exemplar_index.exemplars_by_phrase or pair in exemplar_index.format_phrases:
            continue
        neighbour = words[neighbour_index]
        if neighbour.isalpha() and not _FILLER.fullmatch(neighbour):
            return pair
    return None


def _names_and_things(words: list[str]) -> set[str]:
    """Return the words of a sentence that look like a name or a thing, in lower case."""
    nouns = set()
    for previous, word, following in zip(["", *words], words, [*words[1:], ""], strict=False):
        # Any first word has a capital, so it is a name only before such a verb: "Olivia has".
        is_name = word.istitle() and (previous != "" or following in ("had", "has", "started"))
        is_counted = previous[-1:].isdigit() or previous.lower() in NUMBER_WORDS
        is_thing = is_counted or previous.lower() in _BEFORE_A_THING
        # A word in "-ed" is probably a verb or an adjective, as in "3 painted eggs".
        if word.isalpha() and (is_name or is_thing) and not word.endswith("ed"):
            nouns.add(word.lower())
    return nouns - _stop_words() - _NOT_THINGS - set(NUMBER_WORDS)


def _stem(word: str) -> str:
    """Remove a final "s" and then a final "e", so that "box" and "boxes" compare equal."""
    return word.removesuffix("s").removesuffix("e")


@lru_cache
def _stop_words() -> frozenset[str]:
    """Return the English words that are too common to be a name or a thing."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS  # slow to import

    return frozenset(ENGLISH_STOP_WORDS)


_cached_index = lru_cache(maxsize=32)(_ExemplarIndex)  # a run's replies share their exemplars
