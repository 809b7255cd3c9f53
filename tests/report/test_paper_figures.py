"""Figures that can go into a paper as they are."""

from dataclasses import replace
from fractions import Fraction
from itertools import pairwise

import matplotlib
import pytest
from helpers import PENCILS, arm, arm_of

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.report.figures import FIGURES, draw_figures
from cotstudy.report.figures.drawing import STYLE


def split_by(sizes):
    """Two problems of each size. `cot` is always right, and `standard` only at the first size."""
    problems = [
        Problem(f"{PENCILS} {size} {copy}", Fraction(4), columns={"size": size})
        for size in sizes
        for copy in "ab"
    ]

    def run(condition, right_count):
        texts = ["4"] * right_count + ["7"] * (len(problems) - right_count)
        replies = [[Reply([Segment(text, True, "stop")])] for text in texts]
        return arm_of("m", condition, Record((), problems, replies))

    arms = [run("standard", 2), run("cot", len(problems))]
    return compare_study(Study("e", arms, "standard", ("cot",), by="size"))


def test_a_numeric_column_gives_curves_on_a_true_axis():
    (axes,) = FIGURES["groups"].draw(split_by(["2", "10", "3", ""])).axes
    curves = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert curves == {"standard": [[2, 1], [3, 0], [10, 0]], "cot": [[2, 1], [3, 1], [10, 1]]}
    assert (axes.get_xscale(), list(axes.get_xticks())) == ("linear", [2, 3, 10])


def test_an_exploratory_difference_stands_under_its_own_model():
    conditions = "standard", "cot", "other"
    arms = [arm(model, condition, ["4", "7"]) for model in "ab" for condition in conditions]
    comparison = compare_study(Study("e", arms, "standard", ("cot",)))
    axes = FIGURES["differences"].draw(comparison).axes[0]
    headings = [(text.xy[1], text.get_text()) for text in axes.texts]
    rows = [(label.get_position()[1], label.get_text()) for label in axes.get_yticklabels()]
    top_to_bottom = [text for _, text in sorted(headings + rows)]
    assert top_to_bottom == ["a", "cot", "other", "b", "cot", "other"]


def test_a_column_of_texts_keeps_its_panels():
    assert len(FIGURES["groups"].draw(split_by(["2", "3", "many"])).axes) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "scale"),
    [([16, 64, 256, 1024], "log"), ([0, 16, 32, 4096], "linear"), (range(1, 31), "linear")],
)
def test_the_ticks_never_overlap(sizes, scale):
    with matplotlib.rc_context(STYLE):
        figure = FIGURES["groups"].draw(split_by(list(sizes)))
        figure.draw_without_rendering()
    (axes,) = figure.axes
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert (axes.get_xscale(), len(boxes) > 2) == (scale, True)
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


@pytest.mark.slow
def test_an_exported_figure_has_no_title():
    figure = draw_figures(replace(split_by([1]), by=None))["differences"]
    svg = figure.files["svg"].decode()  # It has each text in a comment beside its outlines.
    assert "points over standard" in svg
    assert figure.title not in svg
