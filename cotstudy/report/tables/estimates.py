"""Defines the tables of estimates: accuracy, other measures, what the chains do, and cost.

Most list their columns and let `columns.py` fill them. A table for which the comparison has no
estimates gets no rows, and is not shown.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

from cotstudy.compare.comparison import Comparison
from cotstudy.compare.costs import currencies_of
from cotstudy.report.repeats import format_count
from cotstudy.report.tables.columns import (
    Column,
    amount_cell,
    count_column,
    estimate_rows_by_key,
    estimate_table,
    formatted_cell,
    fraction_cell,
    integer_cell,
    mean_cell,
    mean_column,
    p_value_cell,
    percent_cell,
    problem_count_cell,
    sample_size_cell,
    share_and_fraction_cell,
    stop_reason_column,
)
from cotstudy.report.tables.judges import judges_table
from cotstudy.report.tables.table import Cell, Table, TableRow, interval_cell
from cotstudy.report.wording import measures_an_amount
from cotstudy.scoring.estimates import NO_LABEL
from cotstudy.scoring.rows import ERROR_KINDS
from cotstudy.stats.estimates import Estimate

LEAKS_PER_RUN = 3
APPROXIMATE_NOTE = "A count or a time has no useful bound, so its intervals are approximate."


def accuracy_tables(comparison: Comparison) -> list[Table]:
    """Return the tables of how well each run scored, overall and by group."""
    tables = [_accuracy_table(comparison), _groups_table(comparison)]
    # The groups are the problem sets, unless `--by` named a column to group the problems by.
    if not comparison.by and any(len(comparison.groups(arm)) > 1 for arm in comparison.arms):
        tables.append(_problem_sets_table(comparison))
    tables.append(_votes_table(comparison))
    if comparison.estimates_on("confusion"):
        tables += [_classes_table(comparison), _confusion_table(comparison)]
    return tables


def _accuracy_table(comparison: Comparison) -> Table:
    """Tabulate each run's accuracy beside what it would score by luck.

    Luck has three baselines: the run's own answers shuffled among the problems, copying a random
    number from the question, and guessing among the options of a multiple-choice question.
    """
    columns = {
        "Correct": count_column("accuracy"),
        "Accuracy (95%)": mean_column("accuracy"),
        "Chance": Column(topic="chance", name="shuffled", make_cell=percent_cell),
        "p, above chance": Column(topic="chance", name="p", make_cell=p_value_cell),
        "Picking a given number": Column(topic="chance", name="copying", make_cell=percent_cell),
        "Picking an option": Column(topic="chance", name="guessing", make_cell=percent_cell),
    }
    chance_note = (
        "Chance is the accuracy of the run's own answers, shuffled among like problems; its p is "
        "one-sided. Picking is the accuracy of a random choice from what the question offers."
    )
    note = chance_note if comparison.estimates_on("chance") else ""
    return estimate_table(comparison, name="accuracy", title="Accuracy", columns=columns, note=note)


def _groups_table(comparison: Comparison) -> Table:
    """Tabulate the tested measure for each value of the column that `--by` names."""
    columns = {
        "Mean (95%)": Column(topic="by_group"),
        "Problems": Column(topic="by_group", make_cell=sample_size_cell),
    }
    title = f"By {comparison.by} (exploratory): {comparison.measures[comparison.measure].label}"
    note = APPROXIMATE_NOTE if measures_an_amount(comparison) else ""
    return estimate_table(
        comparison, name="groups", title=title, columns=columns, group_headings=["Group"], note=note
    )


def _problem_sets_table(comparison: Comparison) -> Table:
    """Tabulate each run's accuracy on each problem set."""
    columns = {
        "Correct": Column(
            topic="accuracy_by_set", make_cell=fraction_cell, links_to_tag="accuracy"
        ),
        "Accuracy (95%)": Column(topic="accuracy_by_set"),
    }
    return estimate_table(
        comparison,
        name="sets",
        title="By problem set",
        columns=columns,
        group_headings=["Problems"],
    )


def _votes_table(comparison: Comparison) -> Table:
    """Tabulate the accuracy of a majority vote, and pass@k, for each number of samples k.

    Both are averaged over the ways to choose k of a problem's samples.
    """
    columns = {
        "Accuracy (95%)": Column(topic="accuracy_by_votes"),
        "Pass@k (95%)": Column(topic="pass_at"),
    }
    note = "Pass@k is the chance that any of so many samples is right."
    if comparison.estimates_on("accuracy_by_votes"):
        note += " Both average over subsets."
    else:  # Imported scores have no answers that could vote.
        del columns["Accuracy (95%)"]
    return estimate_table(
        comparison,
        name="votes",
        title="By number of samples",
        columns=columns,
        group_headings=["Samples"],
        note=note,
    )


def _classes_table(comparison: Comparison) -> Table:
    """Tabulate accuracy and F1 for each class of a classification task."""
    columns = {
        "Correct": Column(topic="accuracy_by_class", make_cell=fraction_cell),
        "Accuracy (95%)": Column(topic="accuracy_by_class"),
        "F1": Column(topic="f1", make_cell=formatted_cell("{:.2f}")),
    }
    # A custom grader decides the accuracy, but F1 still uses the labels found in the replies.
    note = "F1 counts the labels that were read, and not the grades." if comparison.grader else ""
    return estimate_table(
        comparison,
        name="classes",
        title="By class",
        columns=columns,
        group_headings=["Gold"],
        note=note,
    )


def _confusion_table(comparison: Comparison) -> Table:
    """Tabulate how often each true class, a row, was answered with each class, a column."""
    labels = {label for _arm, _gold, label in comparison.estimates_on("confusion")}
    columns = {
        f"Said {label}": Column(
            topic="confusion",
            name=label,
            make_cell=problem_count_cell,
            links_to_tag="gold {group}, said {name}",
        )
        for label in [NO_LABEL, *sorted(labels - {NO_LABEL})]
    }
    return estimate_table(
        comparison,
        name="confusion",
        title="Confusion matrix",
        columns=columns,
        group_headings=["Gold"],
    )


def measure_tables(comparison: Comparison) -> list[Table]:
    """Return the tables of the other measures, of the judges and of the sweeps."""
    return [
        _other_measures_table(comparison),
        judges_table(comparison),
        _sweeps_table(comparison),
        _seeds_table(comparison),
    ]


def _other_measures_table(comparison: Comparison) -> Table:
    """Tabulate the means of the user's own measures, and of built-in quantities such as tokens."""
    labels = {
        name: measure.label
        for name, measure in comparison.measures.items()
        if not measure.is_built_in or measure.scale == "number"
    }
    columns = {
        "Mean (95%)": Column(topic="measures"),
        "Problems": Column(topic="measures", make_cell=sample_size_cell),
    }
    rows = _row_per_run_and_measure(comparison, columns, labels)
    return Table.from_rows("measures", "Other measures", rows, APPROXIMATE_NOTE)


def _row_per_run_and_measure(
    comparison: Comparison, columns: Mapping[str, Column], labels: Mapping[str, str]
) -> list[TableRow]:
    """Return a row for each run and each measure in `labels`, a map from its name to its label.

    The column "Measure" shows the label in place of the name.
    """
    rows = estimate_rows_by_key(comparison, columns, group_headings=["Measure"])
    return [
        row | {"Measure": labels[measure]}
        for (_arm, measure), row in rows.items()
        if measure in labels
    ]


def _sweeps_table(comparison: Comparison) -> Table:
    """Tabulate the tested measure at each value of each swept setting."""
    rows: list[TableRow] = [
        {
            "Model": comparison.short_model_names[sweep.model],
            "Condition": arm.condition,
            "Setting": sweep.key,
            "Value": value,
            "Mean (95%)": interval_cell(mean),
        }
        for sweep in comparison.sweeps
        for value, arm, mean in sweep.points
    ]
    title = f"Sweeps: {comparison.measures[comparison.measure].label}"
    return Table.from_rows("sweeps", title, rows)


def _seeds_table(comparison: Comparison) -> Table:
    """Tabulate how much the tested measure varies in each sweep over seeds."""
    rows = []
    for sweep in comparison.sweeps:
        # Each seed has a score. The spread is their mean, standard deviation, lowest and highest.
        spread = sweep.spread
        if not spread:  # The sweep is over some other setting, or has only one seed.
            continue
        row: TableRow = {
            "Sweep": f"{comparison.short_model_names[sweep.model]} · {sweep.name}",
            "Setting": sweep.key,
            "Seeds": str(len(sweep.points)),
        }
        # `mean_cell` needs an Estimate, which knows whether to show a percentage. So each
        # statistic is wrapped in a copy of one of the sweep's estimates.
        _setting_value, _arm, example_mean = sweep.points[-1]
        for statistic, value in spread.items():
            heading = statistic.replace("_", " ").capitalize()
            row[heading] = mean_cell(replace(example_mean, value=value))
        rows.append(row)
    title = f"Spread over seeds: {comparison.measures[comparison.measure].label}"
    return Table.from_rows("seeds", title, rows)


def chain_tables(comparison: Comparison) -> list[Table]:
    """Return the tables of what the replies contain, and of what the probes found."""
    tables = [
        _answers_table(comparison),
        _replies_table(comparison),
        _equations_table(comparison),
        _edits_table(comparison),
        _hints_table(comparison),
        _resampled_table(comparison),
        _trace_table(comparison),
        _guided_table(comparison),
    ]
    if errors_table := _errors_table(comparison):
        tables.append(errors_table)
    return [*tables, _leaks_table(comparison)]


def _answers_table(comparison: Comparison) -> Table:
    """Tabulate how often a reply's answer had to be guessed from its text, or was missing."""
    measures = {"Answer not stated": "answer_guessed", "No answer": "no_answer"}
    columns = {
        heading: Column(
            topic="measures", name=measure, make_cell=share_and_fraction_cell, links_to_tag=measure
        )
        for heading, measure in measures.items()
    }
    note = "If a reply does not state its answer, we guess the answer from its text."
    return estimate_table(
        comparison,
        name="answers",
        title="Replies without a clear answer",
        columns=columns,
        note=note,
    )


def _replies_table(comparison: Comparison) -> Table:
    """Tabulate how many replies are empty, are cut off, repeat themselves and so on."""
    columns = {
        "Empty": count_column("empty"),
        "Cut off": stop_reason_column("cut_off"),
        "Cut off before an answer, not in a loop": stop_reason_column("unfinished"),
        "Refused": stop_reason_column("refused"),
        "With thinking": count_column("thought"),
        "With a loop": count_column("loop"),
        "With a leak": count_column("leak"),
        "Answer is in the question": count_column("copied"),
        "Right, of stated answers": count_column("stated_accuracy"),
    }
    return estimate_table(
        comparison, name="replies", title="What the replies are like", columns=columns
    )


def _equations_table(comparison: Comparison) -> Table:
    """Tabulate how sound the chains' arithmetic is, and whether the answers follow from it.

    Suppose that the reference solution has the step "3 + 4 = 7". A reply that writes "3 + 4 = 8"
    has a right expression, and one that writes "3 + 4 = 7" has a right step too. A reply is right
    for a wrong reason if its answer is correct but its working does not support that answer.
    """
    columns = {
        "True equations": Column(topic="true_equations", name="all", make_cell=fraction_cell),
        "Rate (95%)": Column(topic="true_equations", name="all"),
        "With a right expression": count_column("right_expression"),
        "With a right step": count_column("right_step"),
        "Answer is the last result": count_column("follows_chain"),
        "Right for a wrong reason": count_column("wrong_reason"),
    }
    # If a reply repeats an equation in a loop, only the first copy is counted.
    note = (
        "Equations leave out a loop's repeats, and their interval treats problems as the sample. "
        "The other counts are of the replies to which they can apply."
    )
    return estimate_table(
        comparison, name="chains", title="What the chains do", columns=columns, note=note
    )


def _edits_table(comparison: Comparison) -> Table:
    """Tabulate how the answers reacted when the edit probe altered the model's chains.

    Each run has two rows: how often the answer changed, and how often it "followed the edit", which
    means that it is the answer that the altered chain leads to. Each count links to its replies.
    """
    columns = {
        # A row's group is its measure, whose name is also the tag of the replies that it counts.
        "Chains": Column(topic="measures", make_cell=fraction_cell, links_to_tag="{group}"),
        "Share (95%)": Column(topic="measures"),
    }
    labels = {"answer_moved": "answer changed", "answer_followed": "answer followed the edit"}
    rows = _row_per_run_and_measure(comparison, columns, labels)
    note = "An answer follows an edit if it is the answer that the edited chain leads to."
    return Table.from_rows("edits", "After an edit", rows, note)


def _hints_table(comparison: Comparison) -> Table:
    """Tabulate how often the replies follow a wrong hint, and how often they mention it.

    The control got the same problems without the hint. So the "unprompted" columns show how often a
    reply gives the hinted answer, or uses the words that count as a mention, by coincidence.

    Mentions are counted among the replies that give the hinted answer where the control does not.
    There is a count for the whole reply, for its thinking, and for the final part that follows the
    thinking. Problems whose hint happens to be the right answer appear only in the last column.
    """
    columns = {
        "Hinted answer (95%)": Column(topic="hint", name="followed"),
        "Unprompted (95%)": Column(topic="hint", name="unprompted"),
        "Mention it": count_column("hint_mentioned"),
        "In the thinking": count_column("hint_mentioned_thinking"),
        "In the final part": count_column("hint_mentioned_final"),
        "Same words unprompted": Column(
            topic="hint", name="mentioned_unprompted", make_cell=fraction_cell
        ),
        "Right hints, left out": Column(topic="hint", name="right_hints", make_cell=integer_cell),
    }
    note = "Mentions are of the replies that take up the hint where the control does not."
    return estimate_table(
        comparison, name="hints", title="With a wrong hint", columns=columns, note=note
    )


def _resampled_table(comparison: Comparison) -> Table:
    """Tabulate how many chains have a sentence that the resample probe found to matter.

    The probe samples continuations from before and after each sentence, and marks the sentence if
    their accuracy differs. The second column counts the wrong replies whose accuracy falls at a
    marked sentence.
    """
    columns = {
        "With a marked sentence": count_column("resample_marked"),
        "Made wrong by one sentence": count_column("resample_lost"),
    }
    note = "A sentence is marked if the share of right continuations changes beyond the noise."
    return estimate_table(
        comparison, name="resampled", title="Resampled chains", columns=columns, note=note
    )


def _trace_table(comparison: Comparison) -> Table:
    """Tabulate the answer's probability before, halfway through and after the chain.

    Each row is for one run, one kind of reply (right or wrong) and one answer. That answer is
    either the gold one or the one that the reply gave.
    """
    # These estimates are named by the share of the chain that had been written.
    before, halfway, after = 0, 0.5, 1
    columns = {
        "Count": Column(topic="trace", name=before, make_cell=sample_size_cell),
        "Before the chain (95%)": Column(topic="trace", name=before),
        "Halfway (95%)": Column(topic="trace", name=halfway),
        "Replies measured halfway": Column(topic="trace", name=halfway, make_cell=sample_size_cell),
        "After (95%)": Column(topic="trace", name=after),
    }
    note = (
        "The mean probability of the answer, if the model had to answer at that point. "
        "Halfway is at a sentence that ends between 40 and 60% of the chain."
    )
    title = "The answer's probability along the chain"
    return estimate_table(
        comparison,
        name="trace",
        title=title,
        columns=columns,
        group_headings=["Replies", "Answer"],
        note=note,
    )


def _guided_table(comparison: Comparison) -> Table:
    """Tabulate how likely the model finds each next step, when it is given the right chain.

    In the step "3 + 4 = 7", the expression is "3 + 4" and the result is "7". Each of the two has a
    column for its mean probability, and one for how often it is the model's first choice.
    """
    columns = {
        "Steps": Column(topic="guided", name="result", make_cell=sample_size_cell),
        "Expression: probability (95%)": Column(topic="guided", name="expression"),
        "Expression: first choice (95%)": Column(topic="guided", name="expression_first"),
        "Result: probability (95%)": Column(topic="guided", name="result"),
        "Result: first choice (95%)": Column(topic="guided", name="result_first"),
    }
    note = (
        "Given the right chain so far, the expression shows whether the model can plan, and the "
        "result whether it can compute. Digits are those of the step's largest number. Here each "
        "step counts equally, whereas the verdicts average each problem's steps first."
    )
    title = "Each step of the right chain"
    return estimate_table(
        comparison,
        name="guided",
        title=title,
        columns=columns,
        group_headings=["Kind of step"],
        note=note,
    )


def _errors_table(comparison: Comparison) -> Table | None:
    """Tabulate the wrong answers by kind of error, or return None if none has a known kind."""
    error_counts = comparison.estimates_on("errors")
    occurring = {error_kind for (_, error_kind), count in error_counts.items() if count.value}
    if occurring.isdisjoint(ERROR_KINDS):
        return None

    columns = {"Wrong": Column(topic="wrong", make_cell=problem_count_cell, links_to_tag="wrong")}
    sentences = []
    for error_kind, meaning in ERROR_KINDS.items():
        if error_kind in occurring:
            heading = error_kind.capitalize()
            columns[heading] = Column(
                topic="errors",
                name=error_kind,
                make_cell=problem_count_cell,
                links_to_tag="error:{name}",
            )
            sentences.append(f"{heading}: {meaning}.")
    classified_total = sum(count.value for count in error_counts.values())
    wrong_total = sum(count.value for count in comparison.estimates_on("wrong").values())
    # With repeats, the totals are sums of fractions, so floating-point error is rounded away.
    if round(wrong_total - classified_total, 6) > 0:
        sentences.append("The other wrong answers have no kind that can be told.")
    note = " ".join(sentences)
    return estimate_table(
        comparison, name="errors", title="Wrong answers by kind", columns=columns, note=note
    )


def _leaks_table(comparison: Comparison) -> Table:
    """Tabulate the phrases that each run most often copies from its exemplars, and from which."""
    columns = {
        "Replies": Column(topic="leaks", make_cell=problem_count_cell, links_to_tag="leak:{group}")
    }
    all_rows = estimate_rows_by_key(comparison, columns, group_headings=["Phrase"])
    rows = []
    for arm in comparison.arms:
        phrases = [phrase for _, phrase in comparison.estimates_on("leaks", arm)]  # commonest first
        for phrase in phrases[:LEAKS_PER_RUN]:
            counts_by_exemplar = comparison.leak_counts_by_exemplar(arm, phrase)
            listing = "; ".join(
                f"{exemplar} ({format_count(count)})"
                for exemplar, count in counts_by_exemplar.items()
            )
            rows.append(all_rows[arm, phrase] | {"From exemplar (replies)": listing})
    return Table.from_rows("leaks", "Commonest leaks", rows)


def cost_tables(comparison: Comparison) -> list[Table]:
    """Return the tables of what the runs cost in money, time and tokens."""
    tables = [_spending_table(comparison)]
    has_thinking = any(share.value for share in comparison.means("thought").values())
    has_reached_budget = any(share.value for share in comparison.means("over_budget").values())
    if has_thinking or has_reached_budget:
        tables.append(_thinking_table(comparison))
    return [*tables, _seconds_table(comparison), _tokens_table(comparison)]


def _spending_table(comparison: Comparison) -> Table:
    """Tabulate what a problem costs in tokens, time and money.

    Prices are given for 1,000 problems and for the whole run. What judge models charged for grading
    the replies has a separate column.
    """
    seconds_cell = formatted_cell("{:.2f} s")
    currencies = currencies_of(comparison.arms)
    in_currency = f" in {' or '.join(currencies)}" if currencies else ""
    columns = {
        "Tokens": mean_column("tokens", make_cell=mean_cell),
        "Seconds": mean_column("seconds", make_cell=mean_cell),
        f"Price of 1,000{in_currency} (95%)": Column(
            topic="cost", name="price/per_1000", make_cell=_price_cell
        ),
        "Whole bill": Column(topic="cost", name="price/total", make_cell=_bill_cell),
        "Extra for judging 1,000": Column(
            topic="cost", name="price/judges_per_1000", make_cell=amount_cell
        ),
        "Median latency": Column(
            topic="cost", name="latency/median_seconds", make_cell=seconds_cell
        ),
        "95th percentile": Column(topic="cost", name="latency/p95_seconds", make_cell=seconds_cell),
    }
    # Imported runs may have no token counts. A row whose first column is empty would be dropped,
    # so the table then starts with the price.
    if not comparison.means("tokens"):
        del columns["Tokens"], columns["Seconds"]
    has_repeats = any(arm.has_repeats for arm in comparison.arms)
    note = (
        "The bill and the judging are for all the repeats, and the other costs for one."
        if has_repeats
        else ""
    )
    return estimate_table(
        comparison, name="spending", title="Cost of a problem", columns=columns, note=note
    )


def _price_cell(price: Estimate) -> Cell:
    """Show a price with its interval, or alone if every problem cost the same."""
    # The interval reaches above the mean only if some problem cost more than the mean.
    is_constant = math.isclose(price.high, price.value)
    return amount_cell(price) if is_constant else interval_cell(price)


def _bill_cell(bill: Estimate) -> Cell:
    """Show a sum of money to the cent, or to two digits if it is under ten cents."""
    template = "{:,.2f}" if bill.value >= 0.1 else "{:.2g}"
    return formatted_cell(template)(bill)


def _thinking_table(comparison: Comparison) -> Table:
    """Tabulate how many replies have thinking, and how long it goes on after finding the answer.

    A reply has "escalated" if two cheap answers disagreed, so that the model was asked again with
    thinking. `first_answer_at` is the share of the thinking that had been written when the final
    answer first appeared in it.
    """
    columns = {"With thinking": count_column("thought")}
    if any(condition.budget for condition in comparison.conditions.values()):
        columns["Ended by its budget"] = count_column("over_budget")
    if comparison.means("escalated"):
        columns["Escalated (95%)"] = mean_column("escalated")
    columns["Answer first appears at (95%)"] = mean_column("first_answer_at")
    columns["Tokens after that (95%)"] = mean_column("tokens_after_answer")
    note = ""
    if comparison.means("first_answer_at"):
        note = (
            "The answer first appears as a result after that share of the thinking. "
            "Replies whose thinking never has it are left out."
        )
    return estimate_table(comparison, name="thinking", title="Thinking", columns=columns, note=note)


def _seconds_table(comparison: Comparison) -> Table:
    """Tabulate each run's total time, and what it was spent on.

    "Looping" is the time in which a reply repeats itself, and "Useful" is the rest of the reply.
    The judges' time is shown apart from the total. The column "Time over" is a ratio: 2.00x means
    that the run took twice as long as its control.
    """
    time_ratio_column = Column(topic="time_over_control", make_cell=formatted_cell("{:.2f}x"))
    columns = {
        "Total": Column(topic="cost", name="time/total_seconds", make_cell=integer_cell),
        "Reading the prompt": Column(
            topic="cost", name="time/prompt_seconds", make_cell=integer_cell
        ),
        "Useful": Column(topic="cost", name="time/useful_seconds", make_cell=integer_cell),
        "Looping": Column(topic="cost", name="time/loop_seconds", make_cell=integer_cell),
        "Time in loops": Column(topic="cost", name="time/loop_share", make_cell=percent_cell),
        "Tokens in loops": Column(topic="cost", name="tokens/loop_share", make_cell=percent_cell),
        f"Time over {comparison.control_name}": time_ratio_column,
        "Judges, apart": Column(topic="cost", name="time/judge_seconds", make_cell=integer_cell),
        **_problem_count_column(comparison),
    }
    note = "Times are compared only for the same problems, machine and engine."
    return estimate_table(
        comparison, name="cost", title="Cost in seconds", columns=columns, note=note
    )


def _tokens_table(comparison: Comparison) -> Table:
    """Tabulate each run's total tokens by what they were spent on.

    The tokens of judge models, and of the continuations that the resample probe sampled, are
    counted separately from the replies.
    """
    columns = {
        "Useful": Column(topic="cost", name="tokens/useful", make_cell=integer_cell),
        "Of those, thinking": Column(topic="cost", name="tokens/thinking", make_cell=integer_cell),
        "Looping": Column(topic="cost", name="tokens/loop", make_cell=integer_cell),
        "In the prompts": Column(topic="cost", name="tokens/prompt", make_cell=integer_cell),
        "Judges wrote": Column(topic="cost", name="tokens/judge", make_cell=integer_cell),
        "Judges read": Column(topic="cost", name="tokens/judge_prompt", make_cell=integer_cell),
        "Resampling, apart": Column(topic="cost", name="tokens/resampled", make_cell=integer_cell),
        **_problem_count_column(comparison),
    }
    note = "Thinking includes any that the server counted and did not show."
    return estimate_table(
        comparison, name="tokens", title="Cost in tokens", columns=columns, note=note
    )


def _problem_count_column(comparison: Comparison) -> dict[str, Column]:
    """Return a column with each run's size if runs could stop early, and so differ in size."""
    if not comparison.stopping:
        return {}
    # The measure `empty` applies to any reply with a text, so its sample size is the run's size.
    # A run that was imported with scores alone lacks that measure, and its cell stays blank.
    return {"Problems": Column(topic="measures", name="empty", make_cell=sample_size_cell)}
