"""Places the labels of a scatter plot's points so that no label covers another, or a point.

A label that has to stand away from its point is tied to it by a thin line, called a *leader*.
Distances are in typographic points, here written `pt` to tell them from the plot's points.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.path import Path
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

DIRECTION_COUNT = 16
# The rest are in pt.
DISTANCES = (7, 16, 28, 42, 60, 80)  # from a point to its label; all but the first need a leader
MARKER_RADIUS = 4
LABEL_PADDING = 1.5
# A label would rather move this much further away than have these faults.
PENALTY_FOR_COVERING_A_LINE = 12
PENALTY_FOR_MISLEADING = 100  # It could be taken for the label of another point.


class Placement(NamedTuple):
    """A position for the label of a point. The point and the box are in pixels."""

    point: np.ndarray
    box: Bbox
    distance: float  # one of `DISTANCES`, in pt

    @property
    def needs_leader(self) -> bool:
        """Whether the label stands so far from its point that a line must tie the two together."""
        return self.distance > DISTANCES[0]

    @property
    def leader(self) -> Path:
        """The shortest line from the point to the label's box."""
        return Path([self.point, np.clip(self.point, self.box.min, self.box.max)])


def place_labels(axes: Axes, labels: Sequence[Annotation]) -> None:
    """Move each label to the best free place near its point, or hide it if no place is free.

    Earlier labels choose first. The figure's layout must be final, and each label must be centred
    and have its offset in typographic points.
    """
    pixels_per_pt = axes.figure.dpi / 72
    points = [axes.transData.transform(label.xy) for label in labels]
    markers = [Bbox([point, point]).padded(MARKER_RADIUS * pixels_per_pt) for point in points]
    lines = [line.get_transform().transform_path(line.get_path()) for line in axes.lines]
    placed: list[Placement] = []
    for label, point in zip(labels, points, strict=True):
        size = np.array(label.get_window_extent().padded(LABEL_PADDING * pixels_per_pt).size)
        occupied = [*markers, *(placement.box for placement in placed)]
        free_placements = [
            placement
            for placement in _placements(point, size, pixels_per_pt)
            if _is_inside(placement.box, axes.bbox) and not placement.box.count_overlaps(occupied)
        ]
        if not free_placements:
            label.set_visible(False)
            continue
        other_markers = [marker for marker in markers if not marker.contains(*point)]
        penalties = [
            _penalty(placement, placed, other_markers, lines, pixels_per_pt)
            for placement in free_placements
        ]
        placed.append(free_placements[int(np.argmin(penalties))])
        _move_label(axes, label, placed[-1], pixels_per_pt)


def _placements(point: np.ndarray, size: np.ndarray, pixels_per_pt: float) -> Iterator[Placement]:
    """Yield candidate places for a label, in rings at several distances around its point.

    `point` is the point's (x, y), and `size` the label's (width, height), both in pixels.
    """
    for distance in DISTANCES:
        for step in range(DIRECTION_COUNT):
            angle = 2 * math.pi * step / DIRECTION_COUNT
            direction = np.array([math.cos(angle), math.sin(angle)])
            # The distance is measured to the box's near edge. The centre lies further out, by half
            # the box's width or height, whichever way the direction mainly points.
            edge_to_centre = direction / abs(direction).max() * size / 2
            centre = point + direction * distance * pixels_per_pt + edge_to_centre
            yield Placement(point, Bbox([centre - size / 2, centre + size / 2]), distance)


def _is_inside(box: Bbox, frame: Bbox) -> bool:
    return frame.contains(box.x0, box.y0) and frame.contains(box.x1, box.y1)


def _penalty(
    placement: Placement,
    placed: list[Placement],
    other_markers: list[Bbox],
    lines: list[Path],
    pixels_per_pt: float,
) -> float:
    """Rate a possible place for a label by its distance from its point. Lower is better.

    A place is penalised for covering one of the plot's `lines`, and for each way in which the label
    could be taken for another point's: its line to its point (the leader) crosses another point or
    label, another's leader crosses it, or it has no leader and touches another point. `placed` has
    the labels that are in place already.
    """
    box = placement.box
    obstacles = [*other_markers, *(other.box for other in placed)]
    confusions = sum(
        placement.leader.intersects_bbox(obstacle, filled=False) for obstacle in obstacles
    )
    confusions += sum(other.leader.intersects_bbox(box, filled=False) for other in placed)
    if not placement.needs_leader:
        confusions += box.padded(MARKER_RADIUS * pixels_per_pt).count_overlaps(other_markers)
    covered_lines = sum(line.intersects_bbox(box, filled=False) for line in lines)
    return (
        placement.distance  # in pt, as the penalties are
        + PENALTY_FOR_MISLEADING * confusions
        + PENALTY_FOR_COVERING_A_LINE * covered_lines
    )


def _move_label(axes: Axes, label: Annotation, placement: Placement, pixels_per_pt: float) -> None:
    """Move a label to its placement. If that is far from its point, join them by a dotted line."""
    centre = placement.box.get_points().mean(axis=0)
    label.set_position(tuple((centre - placement.point) / pixels_per_pt))
    if placement.needs_leader:
        xs, ys = axes.transData.inverted().transform(placement.leader.vertices).T
        colour = label.get_color()
        axes.plot(xs, ys, color=colour, linewidth=0.6, linestyle=":", scalex=False, scaley=False)
