"""The report's figures. Each run is a row, so that eight conditions read as well as two."""

import re
import textwrap
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, PercentFormatter

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.summary import OPERATIONS, Summary
from cotstudy.report import drawing
from cotstudy.report.drawing import BLUE, COLOURS, GREY, STYLE, WIDTH
from cotstudy.report.wording import model_name, name_of
from cotstudy.scoring.measures import MEASURES

PHRASES = 12
SIZE_IN_NAME = re.compile(r"-(small|medium|large|xl|[\d.]+[mb])\b", re.IGNORECASE)


@dataclass(frozen=True)
class Picture:
    title: str
    svg: bytes
    png: bytes


def draw_figures(comparison: Comparison) -> dict[str, Picture]:
    """Those for which there is data, by name."""
    pictures = {}
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for name, (title, draw) in FIGURES.items():
            if figure := draw(comparison):
                figure.suptitle(title, x=0.01, ha="left", fontweight="bold")
                pictures[name] = Picture(title, *(drawing.saved(figure, k) for k in ("svg", "png")))
    return pictures


def _accuracy(c: Comparison) -> Figure:
    figure, (axes,) = drawing.rows(c, c.runs)
    for row, run in enumerate(c.runs):
        drawing.dot(axes, run.accuracy, row, GREY if run.condition == c.control else BLUE)
    for field, marker, label in ("shuffled", "|", "answers shuffled"), ("copying", "x", "copying"):
        levels = [getattr(run.chance, field) for run in c.runs]
        size, name = 12 if marker == "|" else 5, f"chance: {label}"
        axes.plot(levels, range(len(levels)), marker, color=COLOURS[3], markersize=size, label=name)
    axes.set(xlabel="accuracy, with its 95% interval", xlim=(0, None))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower right", ncols=2)
    return figure


def _differences(c: Comparison) -> Figure | None:
    tests = [test for test in c.tests if test.measure == c.measure and test.problem_set is None]
    if not tests:
        return None
    figure, (axes,) = drawing.rows(c, tests)
    for row, test in enumerate(tests):
        colour, result = BLUE if test.primary else GREY, test.paired
        axes.hlines(row, 100 * result.low, 100 * result.high, colour)
        fill = colour if test.is_finding else "white"
        axes.plot(100 * result.difference, row, "o", color=colour, markerfacecolor=fill)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_xlabel(
        f"{MEASURES[c.measure].label}: points over {drawing.label(c.control)}\n"
        "95% intervals; filled: significant after Holm's adjustment; grey: exploratory"
    )
    return figure


def _cost(c: Comparison) -> Figure | None:
    if not (runs := [run for run in c.runs if run.cost]):
        return None
    figure, (time, tokens) = drawing.rows(c, runs, panels=2)
    parts = ("useful", "loop", "prompt")
    drawing.stack(time, {p: [run.cost[f"time/{p}_seconds"] for run in runs] for p in parts})
    figure.legend(loc="outside lower right", ncols=3)
    drawing.stack(tokens, {p: [run.cost[f"tokens/{p}"] for run in runs] for p in parts[:2]})
    is_mixed = len({each.run.hardware for each in runs}) > 1
    time.set_xlabel("seconds" + " (on different hardware: not comparable)" * is_mixed)
    tokens.set_xlabel("tokens generated")
    tokens.xaxis.set_major_locator(MaxNLocator(4))
    return figure


def _operations(c: Comparison) -> Figure | None:
    if not (runs := [run for run in c.runs if run.true_equations]):
        return None
    used = [name for name in OPERATIONS if any(name in run.true_equations for run in runs)]
    figure, panels = drawing.rows(c, runs, panels=len(used), row_height=0.4)
    titles = {"+": "addition", "-": "subtraction", "*": "multiplication", "/": "division"}
    for axes, name in zip(panels, used, strict=True):
        for row, run in enumerate(runs):
            if rate := run.true_equations.get(name):
                drawing.dot(axes, rate, row, BLUE)
                axes.text(0.5, row - 0.2, f"{rate.count:.0f}/{rate.of:.0f}", ha="center", size=7)
        axes.set(title=titles.get(name, name), xlim=(-0.08, 1.08))
        axes.set_xticks([0, 0.5, 1], ["0", "50", "100"])
    figure.supxlabel("percent true, with the 95% interval", size=9)
    return figure


def _errors(c: Comparison) -> Figure:
    figure, (axes,) = drawing.rows(c, c.runs)
    drawing.stack(axes, {kind: [run.errors[kind] for run in c.runs] for kind in ERROR_KINDS})
    axes.set_xlabel("wrong answers")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower right", ncols=4)
    return figure


def _leaks(c: Comparison) -> Figure | None:
    """A phrase's source is given run by run: exemplar 7 of one condition is not another's."""
    if not (runs := [run for run in c.runs if run.leaks]):
        return None
    totals = sum((Counter({k.phrase: k.chains for k in run.leaks}) for run in runs), Counter[str]())
    phrases = [phrase for phrase, _ in totals.most_common(PHRASES)]
    figure, (axes,) = drawing.rows(c, runs, row_height=0.45)
    found = [{leak.phrase: leak for leak in run.leaks} for run in runs]
    counts = [[own[phrase].chains if phrase in own else 0 for phrase in phrases] for own in found]
    axes.imshow(counts, cmap="Blues", aspect="auto", vmin=0, vmax=2 * max(map(max, counts)))
    for row, own in enumerate(found):
        for column, phrase in enumerate(phrases):
            if leak := own.get(phrase):
                source = next(iter(leak.sources)).replace(" or", ",")
                text = f"{leak.chains}\n#{textwrap.shorten(source, 7, placeholder='…')}"
                axes.text(column, row, text, ha="center", va="center", size=7)
    axes.set_xticks(range(len(phrases)), map(drawing.label, phrases), rotation=35, ha="right")
    axes.set_xlabel("replies with the phrase, and # its commonest source exemplar")
    axes.grid(False)
    return figure


def _votes(c: Comparison) -> Figure | None:
    if not (runs := [run for run in c.runs if run.accuracy_by_votes]):
        return None
    figure = Figure((WIDTH, 3.5), layout="constrained")
    axes = figure.subplots()
    for index, run in enumerate(runs):
        curve = [(size + 0.04 * index, each) for size, each in run.accuracy_by_votes.items()]
        drawing.line(axes, curve, index, name_of(c, run))
    axes.set(xlabel="samples that vote", ylabel="accuracy, with its 95% interval")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside right center")
    return figure


def _scale(c: Comparison) -> Figure | None:
    """Lines join only sizes of one family: between families, the training data differs too."""
    shown = [c.control, *(test.condition for test in c.tests if test.primary)][:2]
    curves: dict[tuple[str, str], dict[float, Summary]] = defaultdict(dict)
    for each in c.runs:
        if each.run.model_parameters and each.condition in shown:
            family = SIZE_IN_NAME.sub("", model_name(c, each.model))
            curves[family, each.condition][each.run.model_parameters / 1e6] = each
    if len({size for curve in curves.values() for size in curve}) < 2:
        return None
    figure = Figure((WIDTH, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    families = list(dict.fromkeys(family for family, _ in curves))
    for (family, condition), curve in curves.items():
        index, dashed = families.index(family), condition == c.control
        accuracies = [(size, curve[size].accuracy) for size in sorted(curve)]
        rates = [(s, rate) for s in sorted(curve) if (rate := curve[s].true_equations.get("all"))]
        drawing.line(left, accuracies, index, f"{family} · {condition}", dashed)
        drawing.line(right, rates, index, "", dashed)
    for axes, title in (left, "accuracy"), (right, "true equations"):
        axes.set(xscale="log", xlabel="parameters, millions", ylabel=f"{title}, with 95% interval")
        axes.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    figure.legend(loc="outside lower center", ncols=3)
    return figure


FIGURES: dict[str, tuple[str, Callable[[Comparison], Figure | None]]] = {
    "accuracy": ("Accuracy beside chance", _accuracy),
    "differences": ("Paired differences from the control", _differences),
    "votes": ("Accuracy by number of samples", _votes),
    "scale": ("Accuracy and arithmetic by model size", _scale),
    "operations": ("True equations by operation", _operations),
    "errors": ("What kind of error each wrong answer was", _errors),
    "leaks": ("Phrases leaked from the exemplars", _leaks),
    "cost": ("Where the time and the tokens went", _cost),
}
