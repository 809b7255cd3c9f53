"""Free answers, such as a name."""

import re
from collections.abc import Iterator, Sequence

from cotstudy.chains.answers import Asked, Source, statements
from cotstudy.chains.markup.plain import Plain
from cotstudy.records import Answer
from cotstudy.tasks.declare import kind
from cotstudy.tasks.kinds import Kind, alike


@kind
class Text(Kind):
    """Any words or signs."""

    # In quotation marks, before a remark or after the words that lead to it.
    _QUOTED = re.compile(
        r'^["“]([^"“”]+)["”](?: \(|,? [a-z])|(?:\b(?:is|gives|get)|:) ["“]([^"“”]+)["”]\W*$'
    )

    # A stop that ends no sentence is matched without the group: in quotes, or after an initial or
    # an abbreviation, unless a new sentence plainly follows.
    _STOPS = re.compile(
        r'["“][^"“”]*["”]|\b(?:[A-Zv]|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,2}|vs|No|Col?|Inc|Bros'
        r"|Prof|Gen|Rev|Capt|Dept|Gov|Sen|Univ)\."  # and any without a vowel, as St. and Mrs.
        r"(?! (?:It|The|Th[ia][st]|I|He|She|We|Let|So|But) )|([.!?](?= [^a-z]|$)|[。।])"
    )

    def places(self, final: Plain, asked: Asked) -> Iterator[tuple[Plain, Source]]:
        first = self._first_sentence(final)
        is_one_sentence = "\n" not in first.text.strip() and len(final.text) - len(first.text) < 3
        for part, source in super().places(final, asked):
            yield first if is_one_sentence and source == "concluded" else part, source

    def statements(self, final: Plain, phrase: str) -> Iterator[Plain]:
        for line in statements(final, phrase, sentence_end=None):
            is_enclosed = line.is_boxed or line.source.endswith('"', 0, line.starts[0])  # as JSON
            yield line if is_enclosed else self._first_sentence(line)

    def _first_sentence(self, line: Plain) -> Plain:
        stops = (stop for stop in self._STOPS.finditer(line.text) if stop[1])
        return next((line[: stop.start()] for stop in stops), line)

    def read_gold(self, written: str, options: Sequence[str] = ()) -> str | None:
        return written.strip() or None

    def read(self, text: str, options: Sequence[str]) -> str | None:
        quoted = self._QUOTED.search(text)
        return (quoted[1] or quoted[2] if quoted else text).strip(" \n\"'“”‘’.。") or None

    def same(self, answer: Answer, gold: Answer) -> bool:
        return alike(str(answer), str(gold))
