"""A text that remembers where each of its characters came from."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

Span = tuple[int, int]
Edit = tuple[int, int, str]  # a span, and what replaces it

SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s|$)|$)", re.MULTILINE)


@dataclass(frozen=True)
class Plain:
    """Indices count in `text`. Offsets count in the source, the reply as it was written."""

    source: str
    text: str
    starts: Sequence[int]  # for each character, the offsets of what it stands for
    ends: Sequence[int]
    boxes: Sequence[Span] = ()  # the offsets of what was boxed
    bold: Sequence[Span] = ()

    @classmethod
    def of(cls, source: str) -> "Plain":
        return cls(source, source, range(len(source)), range(1, len(source) + 1))

    def __getitem__(self, part: slice) -> "Plain":
        return replace(self, text=self.text[part], starts=self.starts[part], ends=self.ends[part])

    def offsets(self, start: int, end: int) -> Span:
        return self.starts[start], self.ends[end - 1]

    def index(self, offset: int) -> int:
        return bisect_left(self.starts, offset)

    def between(self, start: int, end: int) -> "Plain":
        """The part that came from between two offsets."""
        return self[self.index(start) : self.index(end)]

    def edited(self, edits: Iterable[Edit]) -> "Plain":
        """The edits must be in order, and none may overlap another or have an empty span."""
        texts: list[str] = []
        starts: list[int] = []
        ends: list[int] = []
        done = 0
        for start, end, new in edits:
            texts += self.text[done:start], new
            starts += [*self.starts[done:start], *[self.starts[start]] * len(new)]
            ends += [*self.ends[done:start], *[self.ends[end - 1]] * len(new)]
            done = end
        if not texts:
            return self
        text = "".join(texts) + self.text[done:]
        return replace(
            self, text=text, starts=[*starts, *self.starts[done:]], ends=[*ends, *self.ends[done:]]
        )

    def sub(
        self, pattern: re.Pattern[str], new: str | Callable[[re.Match[str]], str], start: int = 0
    ) -> "Plain":
        matches = pattern.finditer(self.text, start)
        return self.edited((*m.span(), new if isinstance(new, str) else new(m)) for m in matches)
