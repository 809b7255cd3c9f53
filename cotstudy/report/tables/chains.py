"""Tables of what the replies and their chains do."""

from cotstudy.chains.analysis import ERROR_KINDS
from cotstudy.compare.comparison import Comparison
from cotstudy.report.tables.cells import count, fraction, interval, measured
from cotstudy.report.tables.table import Row, Table
from cotstudy.report.wording import name_of

LEAKS_SHOWN = 3  # for each run
REPLY_MEASURES = {
    "empty": "Empty",
    "cut_off": "Cut off",
    "unfinished": "Cut off before an answer",
    "refused": "Refused",
    "thought": "With thinking",
    "loop": "With a loop",
    "leak": "With a leak",
    "copied": "Answer is in the question",
    "stated_accuracy": "Right, of stated answers",
}
CHAIN_MEASURES = {
    "right_expression": "With a right expression",
    "right_step": "With a right step",
    "follows_chain": "Answer is the last result",
    "wrong_reason": "Right for a wrong reason",
}
EDIT_MEASURES = {"answer_moved": "answer changed", "answer_followed": "answer followed the edit"}
GUIDED_MEANS = {
    "expression": "Expression: probability (95%)",
    "expression_first": "Expression: first choice (95%)",
    "result": "Result: probability (95%)",
    "result_first": "Result: first choice (95%)",
}


def replies(c: Comparison) -> Table:
    rows: list[Row] = [
        [name_of(c, run), *(measured(run, name) for name in REPLY_MEASURES)] for run in c.runs
    ]
    columns = ["Run", *REPLY_MEASURES.values()]
    return Table("replies", "What the replies are like", columns, rows).without_empty_columns()


def equations(c: Comparison) -> Table:
    rows: list[Row] = [
        [
            *(name_of(c, run), fraction(rate), interval(rate)),
            *(measured(run, name) for name in CHAIN_MEASURES),
        ]
        for run in c.runs
        if (rate := run.true_equations.get("all"))
    ]
    columns = ["Run", "True equations", "Rate (95%)", *CHAIN_MEASURES.values()]
    note = "Equations leave out a loop's repeats, and their interval treats problems as the sample."
    return Table("chains", "What the chains do", columns, rows, note).without_empty_columns()


def edits(c: Comparison) -> Table:
    rows: list[Row] = [
        [name_of(c, run), words, measured(run, name), interval(run.measures[name])]
        for run in c.runs
        for name, words in EDIT_MEASURES.items()
        if name in run.measures
    ]
    return Table("edits", "After an edit", ["Run", "Measure", "Chains", "Share (95%)"], rows)


def trace(c: Comparison) -> Table:
    rows: list[Row] = [
        [
            *(name_of(c, run), f"{curve.replies} {name}", answer),
            *(interval(means[0]), interval(means.get(0.5))),
            *(f"{means[0.5].of:.0f}" if 0.5 in means else "0", interval(means[1])),
        ]
        for run in c.runs
        for name, curve in run.trace.items()
        for answer, means in (("gold", curve.gold), ("its own", curve.final))
        if means
    ]
    columns = ["Run", "Replies", "Answer", "Before the chain (95%)", "Halfway (95%)"]
    columns += ["Replies measured halfway", "After (95%)"]
    note = (
        "The mean probability of the answer, if the model had to answer at that point. "
        "Halfway is at a sentence that ends between 40 and 60% of the chain."
    )
    return Table("trace", "The answer's probability along the chain", columns, rows, note)


def guided(c: Comparison) -> Table:
    rows: list[Row] = [
        [
            name_of(c, run),
            group,
            f"{means['result'].of:.0f}",
            *(interval(means[n]) for n in GUIDED_MEANS),
        ]
        for run in c.runs
        for group, means in run.guided.items()
    ]
    columns = ["Run", "Kind of step", "Steps", *GUIDED_MEANS.values()]
    note = (
        "Given the right chain so far, the expression shows whether the model can plan, and the "
        "result whether it can compute. Digits are those of the step's largest number."
    )
    return Table("guided", "Each step of the right chain", columns, rows, note)


def errors(c: Comparison) -> Table:
    kinds = [kind for kind in ERROR_KINDS if any(run.errors[kind] for run in c.runs)]
    rows: list[Row] = [
        [
            name_of(c, run),
            count(run, round(run.accuracy.of - run.accuracy.count), "wrong"),
            *(count(run, run.errors[kind], f"error:{kind}") for kind in kinds),
        ]
        for run in c.runs
        if kinds
    ]
    note = " ".join(f"{kind.capitalize()}: {ERROR_KINDS[kind]}." for kind in kinds)
    if any(sum(run.errors.values()) < run.accuracy.of - run.accuracy.count for run in c.runs):
        note += " The other wrong answers have no kind that can be told."
    columns = ["Run", "Wrong", *map(str.capitalize, kinds)]
    return Table("errors", "Wrong answers by kind", columns, rows, note)


def leaks(c: Comparison) -> Table:
    rows: list[Row] = [
        [
            *(name_of(c, run), leak.phrase, count(run, leak.chains, f"leak:{leak.phrase}")),
            "; ".join(f"{source} ({replies})" for source, replies in leak.sources.items()),
        ]
        for run in c.runs
        for leak in run.leaks[:LEAKS_SHOWN]
    ]
    columns = ["Run", "Phrase", "Replies", "From exemplar (replies)"]
    return Table("leaks", "Commonest leaks", columns, rows)
