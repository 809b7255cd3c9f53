"""Figures of what the chains do: their arithmetic, errors, leaks and cost."""

import textwrap
from collections import Counter

from matplotlib.figure import Figure

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.summary import OPERATIONS
from cotstudy.report.figures.drawing import BLUE, dot, label, rows, stack

PHRASES = 8
OPERATION_NAMES = {"+": "addition", "-": "subtraction", "*": "multiplication", "/": "division"}


def operations(c: Comparison) -> Figure | None:
    if not (runs := [run for run in c.runs if run.true_equations]):
        return None
    used = [name for name in OPERATIONS if any(name in run.true_equations for run in runs)]
    figure, panels, places = rows(c, runs, panels=len(used), height=0.3)
    for axes, name in zip(panels, used, strict=True):
        for row, run in zip(places, runs, strict=True):
            if rate := run.true_equations.get(name):
                dot(axes, rate, row, BLUE)
                axes.text(0.5, row - 0.2, f"{rate.count:.0f}/{rate.of:.0f}", ha="center", size=7)
        axes.set(title=OPERATION_NAMES.get(name, name), xlim=(-0.08, 1.08))
        axes.set_xticks([0, 0.5, 1], ["0", "50", "100"])
    figure.supxlabel("percent true, with 95% interval")
    return figure


def errors(c: Comparison) -> Figure | None:
    if not any(any(run.errors.values()) for run in c.runs):
        return None
    figure, (axes,), places = rows(c, c.runs)
    named = [kind for kind in ERROR_KINDS if kind != "other"]
    kinds: dict[str, list[float]] = {kind: [run.errors[kind] for run in c.runs] for kind in named}
    # Most kinds are arithmetic's, so other tasks' wrong answers often have none.
    kinds["other"] = [
        round(run.accuracy.of - run.accuracy.count) - sum(run.errors[kind] for kind in named)
        for run in c.runs
    ]
    stack(axes, places, kinds)
    axes.set_xlabel("wrong answers")
    figure.legend(loc="outside lower center", ncols=3)
    figure.set_figheight(figure.get_figheight() + 0.4)
    return figure


def leaks(c: Comparison) -> Figure | None:
    """A phrase's source is given run by run: exemplar 7 of one condition is not another's."""
    if not (runs := [run for run in c.runs if run.leaks]):
        return None
    totals = sum((Counter({k.phrase: k.chains for k in run.leaks}) for run in runs), Counter[str]())
    phrases = [phrase for phrase, _ in totals.most_common(PHRASES)]
    largest = max(leak.chains for run in runs for leak in run.leaks)
    figure, (axes,), places = rows(c, runs, height=0.34)
    for row, run in zip(places, runs, strict=True):
        for leak in (leak for leak in run.leaks if leak.phrase in phrases):
            column, shade = phrases.index(leak.phrase), 0.05 + 0.5 * leak.chains / largest
            source = textwrap.shorten(
                next(iter(leak.sources)).replace(" or", ","), 6, placeholder="…"
            )
            axes.barh(row, 0.94, 0.94, column - 0.47, color=BLUE, alpha=shade)
            axes.text(column, row, f"{leak.chains}\n#{source}", ha="center", va="center", size=7)
    axes.set_xticks(range(len(phrases)), map(label, phrases), rotation=45, ha="right", size=8)
    axes.set(xlim=(-0.5, len(phrases) - 0.5), xlabel="replies, and # the commonest source exemplar")
    axes.grid(False)
    figure.set_figheight(figure.get_figheight() + 0.6)
    return figure


def cost(c: Comparison) -> Figure | None:
    if not (runs := [run for run in c.runs if run.cost]):
        return None
    figure, (time, tokens), places = rows(c, runs, panels=2)
    parts = ("useful", "loop", "prompt")
    stack(time, places, {p: [run.cost.get(f"time/{p}_seconds", 0) for run in runs] for p in parts})
    stack(tokens, places, {p: [run.cost.get(f"tokens/{p}", 0) for run in runs] for p in parts[:2]})
    drawn = [*time.containers, *tokens.containers]
    bars = {str(each.get_label()): each[0] for each in drawn}
    figure.legend(bars.values(), bars, loc="outside lower center", ncols=3)
    is_mixed = len({each.run.hardware for each in runs} - {None}) > 1
    time.set_xlabel("seconds, on\ndifferent hardware" if is_mixed else "seconds")
    if not any("time/total_seconds" in run.cost for run in runs):
        time.set(xlabel="no times are known", xticks=[])
    tokens.set_xlabel("tokens generated")
    tokens.locator_params("x", nbins=3)
    return figure
