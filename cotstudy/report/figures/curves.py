"""Figures of a measure against something that varies."""

import re

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from cotstudy.compare.comparison import Comparison
from cotstudy.report.figures.drawing import BLUE, Points, label, panels

SIZE_IN_NAME = re.compile(r"-(small|medium|large|xl|[\d.]+[mb])\b", re.IGNORECASE)
OPERATIONS = {"+": "a + b", "-": "a − b", "*": "a × b", "/": "a ÷ b"}


def votes(c: Comparison) -> Figure | None:
    if not (found := c.select("accuracy_by_votes")):
        return None
    points = {
        (c.short[arm.model], arm.condition, size): mean for (arm, size), mean in found.items()
    }
    figure = panels(points, "samples that vote", "accuracy", c.control)
    for axes in figure.axes:
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def scale(c: Comparison) -> Figure | None:
    """A panel for each family of models: between families, the training data differs too."""
    tested = next((test.arm.condition for test in c.family("primary")), c.control)
    points: Points = {}
    for arm in sorted(c.means("accuracy"), key=lambda arm: arm.run.model_parameters or 0):
        if arm.run.model_parameters and arm.condition in (c.control, tested):
            family, size = SIZE_IN_NAME.sub("", c.short[arm.model]), arm.run.model_parameters / 1e6
            points[family, f"accuracy of {arm.condition}", size] = c.means("accuracy")[arm]
            if arm.condition == tested and (rate := c.get(arm, "true_equations", "all")):
                points[family, f"true equations of {tested}", size] = rate
    if len({key[:2] for key in points}) == len(points):  # no curve has a second point
        return None
    figure = panels(points, "parameters, millions", "share", f"accuracy of {c.control}")
    least, most = (end(size for _, _, size in points) for end in (min, max))
    for axes in figure.axes:
        axes.set(xscale="log", xlim=(least / 1.3, most * 1.3))
        axes.xaxis.set(major_formatter="{x:g}", minor_locator=NullLocator())
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 20 * least else (1,)))
    return figure


def sweeps(c: Comparison) -> Figure | None:
    """A panel for each sweep of each model. Seeds have no order, so a band gives their spread."""
    if not c.sweeps:
        return None
    measure = c.measures[c.measure].label
    points = {
        (f"{c.short[sweep.model]} · {sweep.name}", measure, label(value, 12)): mean
        for sweep in c.sweeps
        for value, _, mean in sweep.points
    }
    figure = panels(points, "", measure)
    for axes, sweep in zip(figure.axes, c.sweeps, strict=True):
        axes.set_xlabel(sweep.key)
        if spread := sweep.spread:
            mean, deviation = spread["mean"], spread["standard_deviation"]
            axes.lines[0].set_linestyle("")
            axes.axhspan(mean - deviation, mean + deviation, color=BLUE, alpha=0.12, linewidth=0)
            axes.axhline(mean, color=BLUE, linewidth=0.8)
    return figure


def trace(c: Comparison) -> Figure | None:
    """A right reply's own answer is the gold one, so it needs no curve."""
    if not (found := c.select("trace")):
        return None
    points: Points = {}
    for (arm, replies, answer, place), height in found.items():
        starts = {each: found.get((arm, each, "gold", 0)) for each in ("right", "wrong")}
        counts = ", ".join(f"{start.of} {each}" for each, start in starts.items() if start)
        name = f"{replies} replies: {'gold' if answer == 'gold' else 'their own'} answer"
        if (replies, answer) != ("right", "final"):
            points[f"{c.name_of(arm)}\n{counts}", name, 100 * place] = height
    figure = panels(points, "percent of the chain written", "mean probability", is_joined=False)
    for axes in figure.axes:
        axes.set_xlim(-10, 110)
    return figure


def guided(c: Comparison) -> Figure | None:
    points: Points = {}
    for (arm, steps, part), mean in c.select("guided").items():
        if steps != "all" and part in ("expression", "result"):
            title = f"{c.name_of(arm)}\nby {'size of number' if 'digit' in steps else 'operation'}"
            points[title, f"the step's {part}", OPERATIONS.get(steps, steps)] = mean
    return panels(points, "", "mean probability", is_joined=False) if points else None
