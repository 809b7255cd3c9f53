"""Figures of the answer: how each run scored, and how it differs from the control."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cotstudy.compare.comparison import Comparison
from cotstudy.report.figures.drawing import (
    BLUE,
    GREY,
    RED,
    dot,
    figures_beside,
    label,
    percent,
    rows,
)
from cotstudy.report.reasons import REASONS
from cotstudy.report.wording import control_name
from cotstudy.scoring.measures import MEASURES


def accuracy(c: Comparison) -> Figure | None:
    figure, places = _levels(c, "accuracy")
    axes = figure.axes[0]
    chances: dict[str, tuple[str, int, list[float | None]]] = {
        "chance: answers shuffled": ("|", 11, [run.chance.shuffled for run in c.runs]),
        "chance: a number copied": ("x", 5, [run.chance.copying for run in c.runs]),
        "chance: a blind guess": ("x", 5, [run.chance.guessing for run in c.runs]),
    }
    for name, (marker, size, levels) in chances.items():
        if known := {row: x for row, x in zip(places, levels, strict=True) if x is not None}:
            axes.plot(
                [*known.values()], [*known], marker, c=RED, ms=size, label=name, clip_on=False
            )
    axes.set_xlim(left=0)
    figure.legend(loc="outside lower center", ncols=2, handletextpad=0)
    return figure


def measure(c: Comparison) -> Figure | None:
    if c.measure == "accuracy" or not any(c.measure in run.measures for run in c.runs):
        return None
    figure, _ = _levels(c, c.measure)
    figure.axes[0].set_xlim(left=None if MEASURES[c.measure].scale == "signed" else 0)
    return figure


def _levels(c: Comparison, name: str) -> tuple[Figure, list[int]]:
    runs = [run for run in c.runs if name in run.measures]
    figure, (axes,), places = rows(c, runs)
    for row, run in zip(places, runs, strict=True):
        dot(axes, run.measures[name], row, GREY if run.condition == c.control else BLUE)
    doubts = {
        test.doubt.facts[:2]: test.doubt for test in c.tests if test.doubt and test.measure == name
    }
    texts = []
    for run in runs:  # a doubt that is about one run names it first
        doubt = doubts.get((run.model, run.condition))
        remark = f", {REASONS[doubt.kind].label}" if doubt else ""
        texts.append(f"{run.measures[name].value:.1%}{remark}")
    figures_beside(axes, places, texts)
    axes.set_xlabel(label(f"{MEASURES[name].label}, with 95% interval", 44))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(percent)
    return figure, places


def differences(c: Comparison) -> Figure | None:
    tests = [test for test in c.tests if test.measure == c.measure and test.problem_set is None]
    if not tests:
        return None
    figure, (axes,), places = rows(c, tests)
    for row, test in zip(places, tests, strict=True):
        colour, result = BLUE if test.primary else GREY, test.paired
        line, marker = ("dotted", "x") if test.doubt else ("solid", "o")
        axes.hlines(row, 100 * result.low, 100 * result.high, colour, linestyle=line)
        fill = colour if test.is_finding else "white"
        axes.plot(100 * result.difference, row, marker, color=colour, markerfacecolor=fill)
    sizes = (t.verdict if t.doubt else f"{100 * t.paired.difference:+.1f}" for t in tests)
    figures_beside(axes, places, sizes)
    axes.axvspan(-100 * c.margin, 100 * c.margin, color=GREY, alpha=0.12, linewidth=0)
    axes.axvline(0, color="black", linewidth=0.8, zorder=1)
    axes.set_xlabel(label(f"points over {control_name(c)} in {MEASURES[c.measure].label}", 44))
    return figure
