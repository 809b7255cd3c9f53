"""What the explorer says of a resampled chain, besides the shading of its marked sentences."""

from collections.abc import Iterator
from itertools import pairwise

from cotstudy.probes.declare import Panel, panels
from cotstudy.probes.resample.finding import ResampledPoint, resampled_points
from cotstudy.reader import PlainText, plain_text
from cotstudy.scoring.attempt import Attempt

QUOTED_WORDS = 6


@panels("resampled")
def resample_panels(attempt: Attempt) -> Iterator[Panel]:
    """Yield the explorer's panels for a reply whose rest was sampled again from several points.

    A sentence is marked if it significantly changes the share of right answers. For each such
    sentence, a panel shows what the model wrote in its place. A table of all points comes last.
    """
    points = resampled_points(attempt.reply)
    if not points:
        return
    plain = plain_text(attempt.text)
    points_before_marks = [before for before, after in pairwise(points) if after.is_marked]
    for point in points_before_marks:
        title = f"What else it wrote {_describe_position(plain, point)}"
        yield Panel(title, graded_texts=point.examples, is_open=True)
    if not points_before_marks:
        yield Panel(note="No sentence's effect is beyond the noise.")
    yield Panel(
        f"Resampled at {len(points)} {'point' if len(points) == 1 else 'points'}",
        # The columns say where the reply was cut and continued, how many continuations from there
        # reached the right answer, and how many were stopped before any answer.
        headings=["Continued", "Right", "Unfinished"],
        rows=[
            [
                _describe_position(plain, point),
                f"{point.right} of {point.sample_count}",
                str(point.unfinished),
            ]
            for point in points
        ],
    )


def _describe_position(plain: PlainText, point: ResampledPoint) -> str:
    """Say where a point is by quoting the last words before it, as in: after “…has 4 left.”."""
    words = plain.between_offsets(0, point.end).text.split()
    return f"after “…{' '.join(words[-QUOTED_WORDS:])}”" if words else "from the start"
