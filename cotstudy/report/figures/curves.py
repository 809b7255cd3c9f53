"""Figures of a measure against something that varies."""

import re
from collections import defaultdict

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from cotstudy.compare.comparison import Comparison
from cotstudy.report.figures.drawing import BLUE, Curves, label, panels
from cotstudy.report.wording import model_name, name_of
from cotstudy.scoring.measures import MEASURES

SIZE_IN_NAME = re.compile(r"-(small|medium|large|xl|[\d.]+[mb])\b", re.IGNORECASE)
OPERATIONS = {"+": "a + b", "-": "a − b", "*": "a × b", "/": "a ÷ b"}


def _no_curves() -> Curves:
    return defaultdict(lambda: defaultdict(dict))


def votes(c: Comparison) -> Figure | None:
    curves = _no_curves()
    for run in c.runs:
        for size, estimate in run.accuracy_by_votes.items():
            curves[model_name(c, run.model)][run.condition][size] = estimate
    if not curves:
        return None
    figure = panels(curves, "samples that vote", "accuracy, with 95% interval", c.control)
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def scale(c: Comparison) -> Figure | None:
    """A panel for each family of models: between families, the training data differs too."""
    tested = next((test.condition for test in c.tests if test.primary), c.control)
    curves, sizes = _no_curves(), set()
    for each in sorted(c.runs, key=lambda each: each.run.model_parameters or 0):
        if each.run.model_parameters and each.condition in (c.control, tested):
            family = curves[SIZE_IN_NAME.sub("", model_name(c, each.model))]
            sizes.add(size := each.run.model_parameters / 1e6)
            family[f"accuracy of {each.condition}"][size] = each.accuracy
            if each.condition == tested and (rate := each.true_equations.get("all")):
                family[f"true equations of {tested}"][size] = rate
    if not any(len(curve) > 1 for family in curves.values() for curve in family.values()):
        return None
    y, control = "share, with 95% interval", f"accuracy of {c.control}"
    figure = panels(curves, "parameters, millions", y, control)
    steps = (1, 2, 5) if max(sizes) < 20 * min(sizes) else (1,)
    for axes in figure.axes:
        axes.set(xscale="log", xlim=(min(sizes) / 1.3, max(sizes) * 1.3))
        axes.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
        axes.xaxis.set_major_locator(LogLocator(subs=steps))
    return figure


def sweeps(c: Comparison) -> Figure | None:
    """A panel for each sweep of each model. Seeds have no order, so a band gives their spread."""
    if not c.sweeps:
        return None
    curves, measure = _no_curves(), MEASURES[c.measure].label
    for sweep in c.sweeps:
        for point in sweep.points:
            title = f"{model_name(c, sweep.model)} · {sweep.name}"
            curves[title][measure][label(point.value, 12)] = point.estimate
    figure = panels(curves, "", f"{measure}, with 95% interval")
    for axes, sweep in zip(figure.axes, c.sweeps, strict=True):
        axes.set_xlabel(sweep.key)
        if spread := sweep.spread:
            mean, deviation = spread.mean, spread.standard_deviation
            axes.lines[0].set_linestyle("")
            axes.axhspan(mean - deviation, mean + deviation, color=BLUE, alpha=0.12, linewidth=0)
            axes.axhline(mean, color=BLUE, linewidth=0.8)
    return figure


def trace(c: Comparison) -> Figure | None:
    """A right reply's own answer is the gold one, so it needs no curve."""
    curves = _no_curves()
    shown = [("right", "gold", "gold"), ("wrong", "gold", "gold"), ("wrong", "final", "their own")]
    for run in c.runs:
        counts = ", ".join(f"{curve.replies} {name}" for name, curve in run.trace.items())
        title = f"{name_of(c, run)}\n{counts}"
        for replies, answer, words in shown:
            if (found := run.trace.get(replies)) and (heights := getattr(found, answer)):
                points = ((100 * place, height) for place, height in heights.items())
                curves[title][f"{replies} replies: {words} answer"] = dict(points)
    if not curves:
        return None
    y = "mean probability, with 95% interval"
    figure = panels(curves, "percent of the chain written", y, is_joined=False)
    for axes in figure.axes:
        axes.set_xlim(-10, 110)
    return figure


def guided(c: Comparison) -> Figure | None:
    curves = _no_curves()
    for run in c.runs:
        for group in (group for group in run.guided if group != "all"):
            by = "size of number" if group.endswith("digit") else "operation"
            for part in "expression", "result":
                curve = curves[f"{name_of(c, run)}\nby {by}"][f"the step's {part}"]
                curve[OPERATIONS.get(group, group)] = run.guided[group][part]
    y = "mean probability, with 95% interval"
    return panels(curves, "", y, is_joined=False) if curves else None
