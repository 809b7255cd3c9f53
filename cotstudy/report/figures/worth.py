"""Accuracy against cost, to be read without the rest of the report."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from cotstudy.compare.cheapest import Cheapest
from cotstudy.compare.comparison import Comparison
from cotstudy.printable import printable
from cotstudy.report.cheapest import cheapest_verdict, cost_matters, plain_names
from cotstudy.report.figures.drawing import BLUE, GREY, WIDTH, label, percent
from cotstudy.report.wording import level, margin, span

UNITS = {"money": "price of 1,000 problems", "tokens": "tokens generated for a problem"}


def worth(c: Comparison) -> Figure | None:
    """A panel for each model, under its verdict."""
    if not (cost_matters(c) and (models := [found for found in c.cheapest if found.costs])):
        return None
    figure = Figure((WIDTH, 0.6 + 3.5 * len(models)), layout="constrained")
    for place, found in enumerate(models, start=1):
        _panel(c, found, figure.add_subplot(len(models), 1, place))
    sizes = span(len(arm.attempts) for found in models for arm in found.costs)
    about = f"{next(iter(c.short.values()))}, on" if len(c.short) == 1 else "On"
    key = f"Lines are 95% intervals. The band is within {margin(c)} of the highest."
    figure.supxlabel(f"{label(about, 50)} {sizes} problems.\n{key}", size=8, color="#555555")
    return figure


def _panel(c: Comparison, found: Cheapest, axes: Axes) -> None:
    means, names = c.means(c.measure), plain_names(c, found)
    for order, (arm, cost) in enumerate(found.costs.items()):
        mean, is_named = means[arm], arm is found.arm
        colour, weight = (BLUE, "bold") if is_named else ("#444444", "normal")
        axes.vlines(cost.value, mean.low, mean.high, colour, linewidth=1)
        axes.plot(cost.value, mean.value, "o", color=colour, ms=5 + 3 * is_named, clip_on=False)
        # Names go above and below in turn, so that neighbours keep apart.
        end, shift, side = (mean.low, -3, "top") if order % 2 else (mean.high, 3, "bottom")
        words = names[arm].removeprefix("a ").replace(" token", "\xa0token")
        text = f"{label(words, 13)}\n{level(mean)}"
        name = axes.annotate(text, (cost.value, end), (0, shift), textcoords="offset points")
        name.set(ha="center", va=side, size=8, color=colour, weight=weight, in_layout=False)
    highest = means[found.best].value
    axes.axhspan(highest - c.margin, highest, color=GREY, alpha=0.18, linewidth=0)
    costs = [cost.value for cost in found.costs.values()]
    if is_log := max(costs) > 4 * min(costs):
        axes.set_xscale("log", base=2 if found.unit == "tokens" else 10)
    axes.xaxis.set(major_formatter="{x:,g}", minor_locator=NullLocator())
    axes.margins(x=0.12, y=0.3)
    axes.set_yticks([tick for tick in axes.get_yticks()[1:-1] if -0.01 < tick < 1.01])
    axes.yaxis.set_major_formatter(percent)
    axes.grid(axis="y")
    axes.set_xlabel(UNITS[found.unit or "tokens"] + " (log scale)" * is_log)
    axes.set_ylabel(label(c.measures[c.measure].label, 40))
    axes.set_title(textwrap.fill(printable(cheapest_verdict(c, found).claim), 58), loc="left")
