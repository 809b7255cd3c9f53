"""A text that remembers where each of its characters came from."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

Span = tuple[int, int]
Rewrite = tuple[int, int, str]  # a span, and what replaces it

SENTENCE = re.compile(
    r"\S"
    r"(?:[^.!?。！？।\n]++|[.!?](?=\S))*+"  # the point of "2.5" ends nothing, as no space follows
    r"[.!?。！？।]?"
)


@dataclass(frozen=True)
class PlainText:
    """A reply's text without markup, or a slice of it, which maps back to the reply as written.

    An *index* counts characters in `text`. An *offset* counts them in `source`, the whole reply.
    """

    source: str
    text: str
    start_offsets: Sequence[int]  # for each character, the offsets of what it stands for
    end_offsets: Sequence[int]
    boxes: Sequence[Span] = ()  # the offsets of what was boxed
    bold: Sequence[Span] = ()

    @classmethod
    def of(cls, source: str) -> "PlainText":
        """Wrap a text as it is, so that each index equals its offset."""
        return cls(source, source, range(len(source)), range(1, len(source) + 1))

    def __getitem__(self, part: slice) -> "PlainText":
        """Slice the text by indices. Each character keeps its offsets in the source."""
        start, end, _ = part.indices(len(self.text))
        if start == 0 and end == len(self.text):
            return self
        return PlainText(
            self.source,
            self.text[part],
            self.start_offsets[part],
            self.end_offsets[part],
            self.boxes,
            self.bold,
        )

    def offsets(self, start: int, end: int) -> Span:
        """Convert a span of indices, which must not be empty, to offsets in the source."""
        return self.start_offsets[start], self.end_offsets[end - 1]

    @property
    def source_span(self) -> Span:
        """The offsets in the source at which this text starts and ends. It must not be empty."""
        return self.start_offsets[0], self.end_offsets[len(self.text) - 1]

    @property
    def is_boxed(self) -> bool:
        """Whether all of this text lay within one LaTeX box."""
        start, end = self.source_span
        return any(box_start <= start and end <= box_end for box_start, box_end in self.boxes)

    def index_of_offset(self, offset: int) -> int:
        """Return the index of the first character that came from this offset or a later one."""
        return bisect_left(self.start_offsets, offset)

    def between_offsets(self, start: int, end: int) -> "PlainText":
        """Return the part that came from between two offsets of the source."""
        return self[self.index_of_offset(start) : self.index_of_offset(end)]

    def edited(self, rewrites: Iterable[Rewrite]) -> "PlainText":
        """Return this text with each (start, end, replacement) applied to `self.text`.

        Every character remembers its offsets in the source, which is the text with its markup. An
        unchanged character keeps them, and a new one gets those of the whole span that it replaces.
        The spans must be in order, and none may be empty or overlap another.
        """
        rewrites = list(rewrites)
        if not rewrites:
            return self
        old_starts = _as_array(self.start_offsets)
        old_ends = _as_array(self.end_offsets)
        pieces = []
        starts = array("i")
        ends = array("i")
        copied_to = 0
        for start, end, replacement in rewrites:
            pieces += [self.text[copied_to:start], replacement]
            # An array of one offset, times a length, repeats that offset for each new character.
            starts += old_starts[copied_to:start] + old_starts[start : start + 1] * len(replacement)
            ends += old_ends[copied_to:start] + old_ends[end - 1 : end] * len(replacement)
            copied_to = end
        pieces.append(self.text[copied_to:])
        starts += old_starts[copied_to:]
        ends += old_ends[copied_to:]
        return replace(self, text="".join(pieces), start_offsets=starts, end_offsets=ends)

    def sub(
        self,
        pattern: re.Pattern[str],
        replacement: str | Callable[[re.Match[str]], str],
        start: int = 0,
    ) -> "PlainText":
        """Replace each match from index `start` on, like `re.sub`, but keep track of offsets.

        A string replacement is taken literally, so it cannot refer to a group.
        """
        first_match = pattern.search(self.text, start)
        if not first_match:
            return self
        matches = pattern.finditer(self.text, first_match.start())
        if isinstance(replacement, str):
            return self.edited((*match.span(), replacement) for match in matches)
        return self.edited((*match.span(), replacement(match)) for match in matches)


def _as_array(offsets: Sequence[int]) -> "array[int]":
    """Copy offsets into an array of integers.

    A range is sliced out of a cached array 0, 1, 2, ..., which is far quicker than iterating it.
    """
    if isinstance(offsets, range):
        size = 2 ** offsets.stop.bit_length()  # a power of two, so that few arrays are cached
        return _numbers_below(size)[offsets.start : offsets.stop]
    return array("i", offsets)


@cache
def _numbers_below(size: int) -> "array[int]":
    """Return the array 0, 1, ..., `size` - 1, which is cached for `_as_array` to slice."""
    return array("i", range(size))


class Positions:
    """The positions within some spans, for quick tests with `in`. Give the spans in order."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self.spans = list(spans)

    def __contains__(self, position: int) -> bool:
        """Tell whether the last span that starts at or before a position reaches past it."""
        # Spans sort as (start, end) pairs, so this counts those that start at or before it.
        started_count = bisect_left(self.spans, (position + 1, 0))
        if started_count == 0:
            return False
        _, end = self.spans[started_count - 1]
        return position < end
