from dataclasses import replace

import pytest
from helpers import arm, result_of
from matplotlib.figure import Figure

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.records import Problem, Reply, Segment
from cotstudy.report.figures import FIGURES, DrawnFigure, draw_figures
from cotstudy.report.figures.drawing import _limit_y_axis
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables


def drawn(name, arms):
    return FIGURES[name][1](compare_study(Study("e", arms, "standard", ("cot",))))


def curves(figure):
    """By panel and by name, as their points."""
    return {
        (axes.get_title().replace("\n", " "), line.get_label()): [
            (round(x), round(y, 3)) for x, y in line.get_xydata()
        ]
        for axes in figure.axes
        for line in axes.lines
        if not line.get_label().startswith("_")
    }


@pytest.fixture(scope="module")
def comparison(study):
    return compare_study(study)


def test_the_scale_figure_joins_the_sizes_of_one_family():
    arms = [
        arm(model, condition, ["4"] * right + ["7"] * (4 - right), model_parameters=size * 10**6)
        for model, size, rights in [
            ("a-large", 800, (1, 4)),
            ("a", 100, (1, 0)),
            ("b-1B", 1000, (2, 3)),
        ]
        for condition, right in zip(("standard", "cot"), rights, strict=True)
    ]
    figure = drawn("scale", arms)
    assert curves(figure) == {
        ("a", "accuracy of standard"): [(100, 0.25), (800, 0.25)],
        ("a", "accuracy of cot"): [(100, 0), (800, 1)],
        ("b", "accuracy of standard"): [(1000, 0.5)],
        ("b", "accuracy of cot"): [(1000, 0.75)],
    }
    first, second = figure.axes[0].lines
    places = [line.get_transform().transform((100, 0))[0] for line in (first, second)]
    assert (places[1] - places[0] > 3, first.get_color() != second.get_color()) == (True, True)
    assert drawn("scale", arms[:2]) is None


def test_the_votes_figure_averages_over_subsets():
    arms = [arm("m", "standard", ["4", "7"]), arm("m", "cot", [["7", "4", "4"], ["4", "7", "4"]])]
    assert curves(drawn("votes", arms)) == {("m", "cot"): [(1, 0.667), (2, 0.5), (3, 1)]}
    assert drawn("votes", arms[:1]) is None


def test_a_dot_at_zero_is_whole():
    (axes,) = drawn("accuracy", [arm("m", "standard", ["7"] * 4)]).axes
    assert (axes.get_xlim()[0], axes.lines[0].get_xdata()[0]) == (0, 0)
    assert not axes.lines[0].get_clip_on()


def test_the_errors_figure_holds_wrong_answers_of_no_kind():
    texts = "The answer is yes.", "The answer is no.", "The answer is no.", ""
    attempts = [
        result_of(Problem(f"Is it {n}?", "yes", kind="yes-no"), [Reply([Segment(text, True)])])
        for n, text in enumerate(texts)
    ]
    attempts += arm("m", "standard", ["Then 9 + 5 = 14. The answer is 14."]).results
    assert attempts[-1].reading.error_kind == "other"
    (axes,) = drawn("errors", [replace(arm("m", "standard", []), results=attempts)]).axes
    widths = {bars.get_label(): bars[0].get_width() for bars in axes.containers}
    assert widths == {"unfinished": 1, "other": 3}


def test_sweeps_show_their_values_and_seeds_their_spread(comparison):
    figure = FIGURES["sweeps"][1](comparison)
    assert curves(figure) == {
        ("m · shots", "accuracy"): [(1, 0), (4, 0.25)],
        ("m · order", "accuracy"): [(0, 0.5), (1, 0.75), (2, 1)],
    }
    shots, order = figure.axes
    assert [tick.get_text() for tick in shots.get_xticklabels()] == ["1", "4"]
    assert not shots.patches
    assert (order.patches[0].get_y(), order.patches[0].get_height()) == (0.5, 0.5)


def test_swept_texts_that_begin_alike_keep_their_own_points(study):
    comparison = compare_study(study)
    points = comparison.sweeps[0].points
    points[:] = [(f"Think step by step, and then say {value}", *rest) for value, *rest in points]
    figure = FIGURES["sweeps"][1](comparison)
    assert curves(figure)["m · shots", "accuracy"] == [(0, 0), (1, 0.25)]


@pytest.mark.slow
def test_only_a_sweep_of_seeds_is_said_to_have_a_band(study, comparison):
    shots = [each for each in study.arms if not each.condition.startswith("order")]
    pictures = {"sweeps": DrawnFigure("Sweeps", {"svg": b""})}
    for c, has_band in (comparison, True), (compare_study(replace(study, arms=shots)), False):
        page = render_page(c, tables(c), pictures)
        assert ("the band is one standard deviation" in page) == has_band


def test_trace_and_guided(comparison):
    ends = {name: (c[0], c[-1]) for (_, name), c in curves(FIGURES["trace"][1](comparison)).items()}
    assert ends == {
        "right replies: gold answer": ((0, 0.3), (100, 0.9)),
        "wrong replies: gold answer": ((0, 0.2), (100, 0.05)),
        "wrong replies: their own answer": ((0, 0.1), (100, 0.8)),
    }
    figure = FIGURES["guided"][1](comparison)
    ticks = [[tick.get_text() for tick in axes.get_xticklabels()] for axes in figure.axes]
    assert ticks == [["a + b", "a − b"], ["1-digit", "2-digit"]]
    assert list(curves(figure).values()) == [
        *([(0, 0.5), (1, 0.25)], [(0, 0.1), (1, 0.75)]),
        *([(0, 0.25), (1, 0.5)], [(0, 0.75), (1, 0.1)]),
    ]


@pytest.mark.slow
def test_the_figure_of_a_measure_is_titled_with_its_label():
    study = Study("e", [arm("m", "standard", ["4"])], "standard", (), measure="loop")
    assert draw_figures(compare_study(study))["measure"].title == "Replies with a loop"


@pytest.mark.slow
def test_the_same_runs_give_the_same_files(monkeypatch):
    comparison = compare_study(Study("e", [arm("m", "standard", ["4"])], "standard", ()))
    pictures = draw_figures(comparison)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    assert draw_figures(comparison) == pictures


@pytest.mark.parametrize(("values", "starts_at_zero"), [([5, 400], True), ([-5, 400], False)])
def test_an_axis_starts_at_zero_unless_a_value_is_negative(values, starts_at_zero):
    axes = Figure().subplots()
    axes.plot(values)
    _limit_y_axis(axes, is_amount=True)
    assert (axes.get_ylim()[0] == 0) == starts_at_zero
