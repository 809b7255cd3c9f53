"""Tables of each run's accuracy and cost."""

from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables.cells import count, fraction, interval, measured, number, p_cell
from cotstudy.report.tables.table import Row, Table
from cotstudy.report.wording import control_name, model_name, name_of
from cotstudy.scoring.measures import MEASURES


def accuracy(c: Comparison) -> Table:
    rows: list[Row] = [
        [
            *(name_of(c, run), measured(run, "accuracy"), interval(run.accuracy)),
            *(number(run.chance.shuffled), p_cell(run.chance.p)),
            *(number(run.chance.copying), number(run.chance.guessing)),
        ]
        for run in c.runs
    ]
    columns = ["Run", "Correct", "Accuracy (95%)", "Chance", "p, above chance"]
    columns += ["Picking a given number", "Picking an option"]
    note = (
        "Chance is the accuracy of the run's own answers, shuffled among like problems; its p is "
        "one-sided."
    )
    if any(run.chance.copying is not None or run.chance.guessing is not None for run in c.runs):
        note += " Picking is the accuracy of a random choice from what the question offers."
    return Table("accuracy", "Accuracy", columns, rows, note).without_empty_columns()


def by_set(c: Comparison) -> Table:
    rows: list[Row] = [
        [name_of(c, run), name, count(run, fraction(mean), "accuracy", name), interval(mean)]
        for run in c.runs
        for name, mean in run.accuracy_by_set.items()
        if len(run.accuracy_by_set) > 1
    ]
    return Table("sets", "By problem set", ["Run", "Problems", "Correct", "Accuracy (95%)"], rows)


def votes(c: Comparison) -> Table:
    rows: list[Row] = [
        [name_of(c, run), str(size), interval(mean)]
        for run in c.runs
        for size, mean in run.accuracy_by_votes.items()
    ]
    return Table("votes", "By number of samples", ["Run", "Samples", "Accuracy (95%)"], rows)


def sweeps(c: Comparison) -> Table:
    rows: list[Row] = [
        [
            model_name(c, sweep.model),
            point.condition,
            sweep.key,
            point.value,
            interval(point.estimate),
        ]
        for sweep in c.sweeps
        for point in sweep.points
    ]
    columns = ["Model", "Condition", "Setting", "Value", "Mean (95%)"]
    return Table("sweeps", f"Sweeps: {MEASURES[c.measure].label}", columns, rows)


def seeds(c: Comparison) -> Table:
    rows: list[Row] = [
        [
            *(f"{model_name(c, sweep.model)} · {sweep.name}", sweep.key, str(len(sweep.points))),
            *map(number, vars(sweep.spread).values()),
        ]
        for sweep in c.sweeps
        if sweep.spread
    ]
    columns = ["Sweep", "Setting", "Seeds", "Mean", "Standard deviation", "Lowest", "Highest"]
    return Table("seeds", f"Spread over seeds: {MEASURES[c.measure].label}", columns, rows)


def tokens(c: Comparison) -> Table:
    parts = {
        "prompt": "In the prompts",
        "useful": "Useful",
        "thinking": "Of those, thinking",
        "loop": "Looping",
    }
    rows: list[Row] = [
        [name_of(c, run), *(number(run.cost.get(f"tokens/{part}"), "{:,.0f}") for part in parts)]
        for run in c.runs
        if "tokens/useful" in run.cost
    ]
    note = "Thinking includes any that the server counted and did not show."
    columns = ["Run", *parts.values()]
    return Table("tokens", "Cost in tokens", columns, rows, note).without_empty_columns()


def cost(c: Comparison) -> Table:
    parts = {
        "total": "Total",
        "prompt": "Reading the prompt",
        "useful": "Useful",
        "loop": "Looping",
    }
    rows: list[Row] = [
        [
            name_of(c, run),
            *(number(run.cost.get(f"time/{part}_seconds"), "{:.0f}") for part in parts),
            *(number(run.cost.get(f"{unit}/loop_share"), "{:.0%}") for unit in ("time", "tokens")),
            number(run.time_over_control, "{:.1f}x"),
        ]
        for run in c.runs
        if "time/total_seconds" in run.cost
    ]
    columns = ["Run", *parts.values(), "Time in loops", "Tokens in loops"]
    columns.append(f"Time over {control_name(c)}")
    note = "Times are compared only for the same problems, machine and engine."
    return Table("cost", "Cost in seconds", columns, rows, note).without_empty_columns()
