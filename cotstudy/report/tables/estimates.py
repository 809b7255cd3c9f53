"""Tables that select from the estimates: a row for each run, or for each of its groups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.compare.comparison import Comparison
from cotstudy.compare.study import Arm
from cotstudy.report.tables.table import Cell, Count, Table, interval, number
from cotstudy.report.wording import is_amount, level, p_value
from cotstudy.scoring.estimates import NO_LABEL
from cotstudy.stats.estimates import Estimate

LEAKS_SHOWN = 3  # for each run
APPROXIMATE = "A count or a time has no useful bound, so its intervals are approximate."
REPLY_MEASURES = {
    "Empty": "empty",
    "Cut off": "cut_off",
    "Cut off before an answer": "unfinished",
    "Refused": "refused",
    "With thinking": "thought",
    "With a loop": "loop",
    "With a leak": "leak",
    "Answer is in the question": "copied",
    "Right, of stated answers": "stated_accuracy",
}
CHAIN_MEASURES = {
    "With a right expression": "right_expression",
    "With a right step": "right_step",
    "Answer is the last result": "follows_chain",
    "Right for a wrong reason": "wrong_reason",
}

Show = Callable[[Estimate], Cell]


def fraction(mean: Estimate) -> Cell:
    return Cell(f"{mean.count:.0f}/{mean.of:.0f}", numbers={"count": mean.count, "of": mean.of})


def plain(form: str = "{:,.0f}") -> Show:
    return lambda found: number(found.value, form.format)


def sample_size(mean: Estimate) -> Cell:
    return Cell(f"{mean.of:.0f}")


class Column(NamedTuple):
    """The estimates whose key is this topic, the row's group, and any name."""

    topic: str
    name: Any = None
    show: Show = interval
    tag: str = ""  # of the problems that it counts, in the explorer. `{0}` is the row's group.

    def cell(self, c: Comparison, arm: Arm, *group: Any) -> Cell:
        found = c.get(arm, self.topic, *group, *([] if self.name is None else [self.name]))
        cell = self.show(found) if found else Cell("")
        tag, problems = self.tag.format(*group), self.topic in ("accuracy_by_set", "by_group")
        count = Count(cell.text, arm, tag, group[0] if problems else None, numbers=cell.numbers)
        return count if found and tag else cell


def counts(measures: Mapping[str, str]) -> dict[str, Column]:
    return {heading: Column("measures", name, fraction, name) for heading, name in measures.items()}


def pivot(
    c: Comparison,
    name: str,
    title: str,
    columns: Mapping[str, Column],
    note: str = "",
    by: Sequence[str] = (),
    only: Mapping[Any, str] | None = None,
) -> Table:
    """It has the first column's rows. `by` heads their groups, which `only` picks and words."""
    first, rows = next(iter(columns.values())), []
    for arm, *group in dict.fromkeys(key[: 1 + len(by)] for key in c.select(first.topic)):
        cells = [column.cell(c, arm, *group) for column in columns.values()]
        if cells[0].text and (only is None or group[-1] in only):
            rows.append([c.name_of(arm), *((only or {}).get(g, str(g)) for g in group), *cells])
    return Table(name, title, ["Run", *by, *columns], rows, note)


def of_accuracy(c: Comparison) -> Iterator[Table]:
    columns = counts({"Correct": "accuracy"}) | {
        "Accuracy (95%)": Column("measures", "accuracy"),
        "Chance": Column("chance", "shuffled", plain("{:.1%}")),
        "p, above chance": Column("chance", "p", lambda p: number(p.value, p_value)),
        "Picking a given number": Column("chance", "copying", plain("{:.1%}")),
        "Picking an option": Column("chance", "guessing", plain("{:.1%}")),
    }
    note = (
        "Chance is the accuracy of the run's own answers, shuffled among like problems; its p is "
        "one-sided. Picking is the accuracy of a random choice from what the question offers."
    )
    yield pivot(c, "accuracy", "Accuracy", columns, note if c.select("chance") else "")

    if c.by:
        columns = {
            "Mean (95%)": Column("by_group"),
            "Problems": Column("by_group", None, sample_size),
        }
        title = f"By {c.by} (exploratory): {c.measures[c.measure].label}"
        yield pivot(c, "groups", title, columns, APPROXIMATE * is_amount(c), by=[c.by])
    elif any(len(c.groups(arm)) > 1 for arm in c.arms):
        columns = {"Correct": Column("accuracy_by_set", None, fraction, "accuracy")}
        columns["Accuracy (95%)"] = Column("accuracy_by_set")
        yield pivot(c, "sets", "By problem set", columns, by=["Problems"])

    columns = {"Accuracy (95%)": Column("accuracy_by_votes"), "Pass@k (95%)": Column("pass_at")}
    note = "Pass@k is the chance that any of so many samples is right. Both average over subsets."
    yield pivot(c, "votes", "By number of samples", columns, note, by=["Samples"])

    columns = {"Correct": Column("accuracy_by_class", None, fraction)}
    columns |= {
        "Accuracy (95%)": Column("accuracy_by_class"),
        "F1": Column("f1", None, plain("{:.2f}")),
    }
    yield pivot(c, "classes", "By class", columns, by=["Gold"])

    answers = sorted({key[-1] for key in c.select("confusion")}, key=lambda a: (a != NO_LABEL, a))
    columns = {
        f"Said {a}": Column("confusion", a, plain(), f"gold {{0}}, said {_as_is(a)}")
        for a in answers
    }
    if columns:
        yield pivot(c, "confusion", "Confusion matrix", columns, by=["Gold"])

    own = {
        n: m.label for n, m in c.measures.items() if not m.is_kept or m.judge or m.scale == "number"
    }
    columns = {"Mean (95%)": Column("measures"), "Problems": Column("measures", None, sample_size)}
    own.pop("accuracy", None)
    yield pivot(c, "measures", "Other measures", columns, APPROXIMATE, by=["Measure"], only=own)

    columns = {
        "No yes or no": Column("judges", "missing", plain(), "missing:{0}"),
        "Agrees with your labels": Column("judges", "agreement", fraction),
        "Agreement (95%)": Column("judges", "agreement"),
        "Where you said yes (95%)": Column("judges", "agreement_on_yes"),
        "Where you said no (95%)": Column("judges", "agreement_on_no"),
    }
    yield pivot(c, "judges", "The judges", columns, by=["Judge"])


def _as_is(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def of_sweeps(c: Comparison) -> Iterator[Table]:
    label, points, spreads = c.measures[c.measure].label, [], []
    for sweep in c.sweeps:
        model = c.short[sweep.model]
        points += [
            [model, a.condition, sweep.key, v, interval(mean)] for v, a, mean in sweep.points
        ]
        if spread := sweep.spread:
            shown = [
                number(n, lambda n: level(Estimate(n, is_amount=is_amount(c))))
                for n in spread.values()
            ]
            spreads.append([f"{model} · {sweep.name}", sweep.key, str(len(sweep.points)), *shown])
    yield Table(
        "sweeps",
        f"Sweeps: {label}",
        ["Model", "Condition", "Setting", "Value", "Mean (95%)"],
        points,
    )
    columns = ["Sweep", "Setting", "Seeds", "Mean", "Standard deviation", "Lowest", "Highest"]
    yield Table("seeds", f"Spread over seeds: {label}", columns, spreads)


def of_chains(c: Comparison) -> Iterator[Table]:
    yield pivot(c, "replies", "What the replies are like", counts(REPLY_MEASURES))

    columns = {"True equations": Column("true_equations", "all", fraction)}
    columns |= {"Rate (95%)": Column("true_equations", "all"), **counts(CHAIN_MEASURES)}
    note = "Equations leave out a loop's repeats, and their interval treats problems as the sample."
    yield pivot(c, "chains", "What the chains do", columns, note)

    columns = {
        "Chains": Column("measures", None, fraction, "{0}"),
        "Share (95%)": Column("measures"),
    }
    words = {"answer_moved": "answer changed", "answer_followed": "answer followed the edit"}
    yield pivot(c, "edits", "After an edit", columns, by=["Measure"], only=words)

    columns = {
        "Count": Column("trace", 0, sample_size),
        "Before the chain (95%)": Column("trace", 0),
        "Halfway (95%)": Column("trace", 0.5),
        "Replies measured halfway": Column("trace", 0.5, sample_size),
        "After (95%)": Column("trace", 1),
    }
    note = (
        "The mean probability of the answer, if the model had to answer at that point. "
        "Halfway is at a sentence that ends between 40 and 60% of the chain."
    )
    title, words = "The answer's probability along the chain", {"gold": "gold", "final": "its own"}
    yield pivot(c, "trace", title, columns, note, by=["Replies", "Answer"], only=words)

    columns = {"Steps": Column("guided", "result", sample_size)}
    for part in "expression", "result":
        columns[f"{part.title()}: probability (95%)"] = Column("guided", part)
        columns[f"{part.title()}: first choice (95%)"] = Column("guided", f"{part}_first")
    note = (
        "Given the right chain so far, the expression shows whether the model can plan, and the "
        "result whether it can compute. Digits are those of the step's largest number."
    )
    yield pivot(c, "guided", "Each step of the right chain", columns, note, by=["Kind of step"])

    errors, wrong = c.select("errors"), c.select("wrong")
    if kinds := [
        k for k in ERROR_KINDS if any(key[1] == k and n.value for key, n in errors.items())
    ]:
        columns = {"Wrong": Column("wrong", None, plain(), "wrong")}
        columns |= {k.capitalize(): Column("errors", k, plain(), f"error:{k}") for k in kinds}
        note = " ".join(f"{kind.capitalize()}: {ERROR_KINDS[kind]}." for kind in kinds)
        if sum(n.value for n in errors.values()) < sum(n.value for n in wrong.values()):
            note += " The other wrong answers have no kind that can be told."
        yield pivot(c, "errors", "Wrong answers by kind", columns, note)

    rows = [
        [
            *(c.name_of(arm), phrase, Count(str(count.value), arm, f"leak:{phrase}")),
            "; ".join(f"{source} ({n})" for source, n in c.sources(arm, phrase).items()),
        ]
        for arm in c.arms
        for (_, phrase), count in list(c.select("leaks", arm).items())[:LEAKS_SHOWN]
    ]
    headings = ["Run", "Phrase", "Replies", "From exemplar (replies)"]
    yield Table("leaks", "Commonest leaks", headings, rows)


def of_cost(c: Comparison) -> Iterator[Table]:
    parts = {
        "Total": "total",
        "Reading the prompt": "prompt",
        "Useful": "useful",
        "Looping": "loop",
    }
    columns = {
        h: Column("cost", f"time/{p}_seconds", plain("{:.0f}")) for h, p in parts.items()
    } | {
        "Time in loops": Column("cost", "time/loop_share", plain("{:.0%}")),
        "Tokens in loops": Column("cost", "tokens/loop_share", plain("{:.0%}")),
        f"Time over {c.control_name}": Column("time_over_control", None, plain("{:.1f}x")),
        "Judges, apart": Column("cost", "time/judge_seconds", plain("{:.0f}")),
    }
    note = "Times are compared only for the same problems, machine and engine."
    yield pivot(c, "cost", "Cost in seconds", columns, note)

    parts = {"Useful": "useful", "Of those, thinking": "thinking", "Looping": "loop"}
    parts |= {"In the prompts": "prompt", "Judges wrote": "judge", "Judges read": "judge_prompt"}
    columns = {h: Column("cost", f"tokens/{part}", plain()) for h, part in parts.items()}
    note = "Thinking includes any that the server counted and did not show."
    yield pivot(c, "tokens", "Cost in tokens", columns, note)
