"""What the method `resample` stores with a reply."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pydantic import NonNegativeInt, TypeAdapter

from cotstudy.records import Mark, Reply


@dataclass(frozen=True)
class ResampledPoint:
    """What came of sampling the rest of a reply from this point of its chain."""

    end: int  # an offset in the reply's text
    right: NonNegativeInt  # the number of continuations with the right answer
    of: NonNegativeInt  # the number of all continuations
    unfinished: NonNegativeInt  # the number that were cut off or refused before an answer
    tokens: NonNegativeInt  # the tokens of all continuations
    examples: tuple[tuple[str, bool], ...]  # a few continuations, each with whether it is right
    # Just one sentence lies between the previous point and this one, and its effect is significant.
    is_marked: bool = False

    @property
    def sample_count(self) -> int:
        """The number of continuations that were sampled, which is stored under the key `of`."""
        return self.of

    @property
    def share(self) -> float:
        """The share of the continuations that are right, or 0 if there are none."""
        return self.right / (self.sample_count or 1)


RESAMPLED = TypeAdapter(list[ResampledPoint])


def resampled_points(reply: Reply) -> list[ResampledPoint]:
    """Return the points at which a reply was resampled, in order. It may have none."""
    return reply.finding("resampled", RESAMPLED) or []


def sentence_marks(points: Sequence[ResampledPoint]) -> list[Mark]:
    """Return a span to highlight for each sentence that changes the accuracy significantly.

    Each point is a place where the reply was cut and continued many times. Its `end` is the offset
    of the cut, and `right` counts the continuations with the right answer. A point `is_marked` if
    the sentence just before it had a significant effect.
    """
    return [
        Mark(
            before.end,
            after.end,
            note=f"{before.right} of {before.sample_count} right before it, "
            f"{after.right} of {after.sample_count} after",
            effect=after.share - before.share,
        )
        for before, after in pairwise(points)
        if after.is_marked
    ]
