"""Builds the data behind the page's chain explorer: every reply, with tags to filter by.

A *tag* is a fact about one reply, such as "wrong" or "leak:lollipops". The counts in the tables
link to these tags. A problem with repeats has the tags of all of them.

`cards.py` gives each reply's content, and `templates/explorer.js` shows it.
"""

from collections.abc import Collection, Iterator
from statistics import median

from cotstudy.compare.study import Arm, Study
from cotstudy.methods.sameness import first_pass_key
from cotstudy.printable import printable
from cotstudy.prompts.needs import columns_in_prompts
from cotstudy.report.cards import BudgetCut, prompt_context_data, question_data, reply_card
from cotstudy.report.panels import YES_NO_WORDS
from cotstudy.report.passages import PageData
from cotstudy.report.wording import format_value
from cotstudy.scoring.estimates import calculator_change, gold_and_predicted_label
from cotstudy.scoring.measures import Measure
from cotstudy.scoring.rows import ERROR_KINDS, Result
from cotstudy.stats.percent import format_percent

# Besides the tested measure, these may be tested against the control.
PAIRED_MEASURES = ("accuracy", "calculator_accuracy", "hint_followed")
# A tag that compares a reply with another begins with one of these prefixes.
AGAINST_CONTROL = ""
AGAINST_FIRST_MODEL = "model:"
FIXED_TAG_LABELS = {
    "accuracy": "right",
    "wrong": "wrong",
    "unmentioned": "followed without a mention",
    "hint_followed": "gives the hinted answer",
    "hint_mentioned": "followed with a mention",
    "over_budget": "ended by its budget",
    "resample_lost": "lost by a marked sentence",
    "loop": "loops",
    "leak": "leaks a phrase",
    "wrong_reason": "right for the wrong reason",
    "calculator_accuracy": "right with the calculator",
    "true_equations": "every equation true",
    "fixed": "fixed by the calculator",
    "broken": "broken by the calculator",
}


def explorer_data(study: Study) -> PageData:
    """Return the data of the explorer, the part of the report for browsing the replies.

    The problems are an iterator, so that only one of them is in memory at a time.
    """
    runs = [
        {
            "model": printable(arm.model),
            "condition": printable(arm.condition),
            "name": printable(study.name_of(arm)),
            "isControl": arm.condition == study.control,
            "exemplars": list(map(printable, arm.results[0].row.context.exemplars)),
            "judgeQuestions": {
                printable(name): printable(measure.judge.ask)
                for name, measure in arm.results[0].measures.items()
                if measure.judge
            },
        }
        for arm in study.arms
    ]
    medians = _filter_medians(study)
    return {
        "runs": runs,
        "problems": _problems_with_replies(study, medians),
        "groupColumn": study.by and printable(study.by),
        "tagNames": list(_tag_labels(study, medians).items()),
    }


def _filter_medians(study: Study) -> dict[str, float]:
    """Return each numeric measure's median over all runs, by the measure's name.

    The page's filter for a numeric measure shows the replies that are above this median.
    """
    medians = {}
    for name, measure in study.measures.items():
        # These need no median: their filters show the replies with a yes, or all equations true.
        if measure.scale == "yes-no" or name in ("accuracy", "true_equations"):
            continue
        values = [result.values[name] for result in study.results if name in result.values]
        medians[name] = median(values) if values else 0
    return medians


def _problems_with_replies(study: Study, medians: dict[str, float]) -> Iterator[PageData]:
    """Yield each problem's question for the page, with the reply of every run that was asked it.

    A reply has its run's index, its tags to filter by, and its content. Its "set" is the problem's
    group: the problem set, or the value in the column that `--by` names. `medians` has each numeric
    measure's median, above which a reply is tagged with that measure.
    """
    results_by_arm = {arm: {result.id: result for result in arm.results} for arm in study.arms}
    budgeted_arms = {arm: _budgeted_arms_with_same_chain(study, arm) for arm in study.arms}
    group_of_result = {
        result: printable(group)
        for arm in study.arms
        for group, members in study.groups(arm).items()
        for result in members
    }
    shown_columns = columns_in_prompts(study.conditions.values())
    for problem_id in dict.fromkeys(result.id for result in study.results):
        results = {
            arm: results_by_id[problem_id]
            for arm, results_by_id in results_by_arm.items()
            if problem_id in results_by_id
        }
        # A run with imported scores may lack the gold, and then the question as well.
        problems = [result.problem for result in results.values()]
        problems_with_gold = [problem for problem in problems if problem.gold is not None]
        problem = (problems_with_gold or problems)[0]
        question = question_data(problem)
        replies = []
        for arm, result in results.items():
            budget_cuts = list(_budget_cuts(study, budgeted_arms[arm], results))
            reply = {
                "run": study.arms.index(arm),
                "set": group_of_result[result],
                **_measure_values_field(study, result),
                "tags": [*_tags(result, medians), *_paired_tags(study, arm, results)],
                **reply_card(result, question, budget_cuts),
            }
            replies.append(reply)
        context = prompt_context_data(problem, shown_columns)
        yield {"id": problem_id, **context, **question, "replies": replies}


def _budgeted_arms_with_same_chain(study: Study, arm: Arm) -> list[Arm]:
    """Find the arms whose token budget may cut off the same chain that `arm` writes.

    They have the same model and the same first request as `arm`, which is itself among them if it
    has a budget. The page uses them to show where each budget would have ended a reply.

    Their chains may still differ, since a method such as `two-pass` adds to the prompt. So the page
    shows a cut only if the reply begins with the text that was written before that cut.
    """
    first_requests = {
        name: first_pass_key(condition) for name, condition in study.conditions.items()
    }
    return [
        other
        for other in study.arms
        if other.model == arm.model
        and other.condition in first_requests
        and study.conditions[other.condition].budget is not None
        and first_requests[other.condition] == first_requests.get(arm.condition)
    ]


def _budget_cuts(
    study: Study, budgeted_arms: list[Arm], results: dict[Arm, Result]
) -> Iterator[BudgetCut]:
    """Yield the points at which token budgets cut off the replies to one problem.

    Each cut has the text that was written until then, and a note such as "budget 64 ends here:
    wrong". `results` holds each arm's result for the problem.
    """
    grade_suffixes = {True: ": right", False: ": wrong", None: ""}
    for arm in budgeted_arms:
        result = results.get(arm)
        if result is None:
            continue
        for repeat in result.repeats:
            if cut_offset := repeat.reply.budget_end:  # in characters
                budget = study.conditions[arm.condition].budget
                note = f"budget {budget} ends here{grade_suffixes[repeat.correct]}"
                yield BudgetCut(repeat.text[:cut_offset], note)


def _measure_values_field(study: Study, result: Result) -> PageData:
    """List a reply's values of the tested measure and of the user's own measures, for its card.

    The result is like {"values": "tokens: 41 · polite: yes"}, or is empty if there are none.
    """
    entries = []
    for name, value in result.values.items():
        if name == "accuracy":  # The card's header shows it.
            continue
        measure = result.measures[name]
        if name == study.measure or not measure.is_built_in:
            entries.append(f"{measure.label}: {_format_measure_value(measure, value)}")
    return {"values": printable(" · ".join(entries))} if entries else {}


def _format_measure_value(measure: Measure, value: float) -> str:
    """Format one problem's value of a measure as the tables do: "yes", "37.5%" or "41"."""
    if isinstance(value, bool):
        return YES_NO_WORDS[value]
    if measure.scale == "number":
        return format_value(value, is_amount=True)
    return format_percent(value)


def _tags(result: Result, medians: dict[str, float]) -> Iterator[str]:
    """Yield the tags, such as "wrong", that depend on one run's result alone, to filter by.

    The tables' counts link to these tags, so a tag must hold for exactly the problems counted. A
    problem adds to a count if any of its repeats does. The name of a numeric measure is a tag if
    the problem's value is above that measure's entry in `medians`.
    """
    for name, median_value in medians.items():
        if name in result.values and result.values[name] > median_value:
            yield name
    repeat_tags = (tag for repeat in result.repeats for tag in _repeat_tags(repeat, medians.keys()))
    yield from dict.fromkeys(repeat_tags)


def _repeat_tags(repeat: Result, numeric_measures: Collection[str]) -> Iterator[str]:
    """Yield the tags, such as "wrong", by which the page can filter one repeat of a problem.

    A right reply has the tag "accuracy". A reply with partial credit has both that and "wrong". The
    `numeric_measures` are skipped, since their tags depend on the mean over all the repeats.
    """
    yield from _yes_no_tags(repeat, numeric_measures)
    for phrase in repeat.reading.leaks:
        yield f"leak:{phrase}"
    accuracy = repeat.values.get("accuracy")
    if accuracy is not None and accuracy > 0:
        yield "accuracy"
    if accuracy is not None and accuracy < 1:
        yield "wrong"
    if repeat.error_kind:
        yield f"error:{repeat.error_kind}"
    if fixed_or_broken := calculator_change(repeat):
        yield fixed_or_broken
    if repeat.values.get("hint_mentioned") == 0:
        yield "unmentioned"  # It follows the hint, and does not say so.
    if repeat.problem.labels and repeat.is_answer_read:
        gold_label, answered_label = gold_and_predicted_label(repeat)
        yield printable(f"gold {gold_label}, said {answered_label}")


def _yes_no_tags(repeat: Result, numeric_measures: Collection[str]) -> Iterator[str]:
    """Yield the name of each measure that is yes, or 1, for one repeat of a problem.

    The `numeric_measures` are skipped, since 1 token is not a yes. A judge that said neither yes
    nor no yields "missing:NAME".
    """
    for name, measure in repeat.measures.items():
        value = repeat.values.get(name)
        if value is None and measure.judge:
            yield f"missing:{name}"
        elif value == 1 and name not in numeric_measures:
            yield name


def _paired_tags(study: Study, arm: Arm, results: dict[Arm, Result]) -> Iterator[str]:
    """Yield tags such as "higher:accuracy" where an arm's reply differs from its control's.

    A difference in the tested measure also yields "discordant". The same tags against the first
    model's reply begin with "model:". `results` holds every arm's result for one problem.
    """
    baselines_by_prefix = {
        AGAINST_CONTROL: study.control_of(arm),
        AGAINST_FIRST_MODEL: study.first_model_baseline(arm),
    }
    for prefix, baseline in baselines_by_prefix.items():
        if baseline not in results:
            continue
        for name in dict.fromkeys([study.measure, *PAIRED_MEASURES]):
            value = results[arm].values.get(name)
            baseline_value = results[baseline].values.get(name)
            if value is None or baseline_value is None or value == baseline_value:
                continue
            direction = "higher" if value > baseline_value else "lower"
            yield f"{prefix}{direction}:{name}"
            if name == study.measure:
                yield f"{prefix}discordant"


def _tag_labels(study: Study, medians: dict[str, float]) -> dict[str, str]:
    """Return the words that the page's filter shows for each tag, in the order of its menu.

    For example, the tag "higher:accuracy" reads "right where standard is wrong".
    """
    measure_labels = {name: printable(measure.label) for name, measure in study.measures.items()}
    labels = dict(measure_labels)
    for name, median_value in medians.items():
        threshold = _format_measure_value(study.measures[name], median_value)
        labels[name] = f"{measure_labels[name]} above {threshold}, the median"
    for name, measure_label in measure_labels.items():
        labels[f"missing:{name}"] = f"no yes or no from {measure_label}"
    for error_kind in ERROR_KINDS:
        labels[f"error:{error_kind}"] = f"error: {error_kind}"
    labels |= FIXED_TAG_LABELS

    paired_labels = {name: measure_labels[name] for name in [study.measure, *PAIRED_MEASURES]}
    first_model = study.short_model_names[study.arms[0].model]
    is_right_or_wrong = study.is_yes_no("accuracy")
    baselines_by_prefix = {AGAINST_CONTROL: study.control, AGAINST_FIRST_MODEL: first_model}
    for prefix, baseline in baselines_by_prefix.items():
        labels |= _paired_tag_labels(prefix, printable(baseline), paired_labels, is_right_or_wrong)
    if not is_right_or_wrong:
        labels |= {"accuracy": "right, at least in part", "wrong": "wrong, at least in part"}
    return labels


def _paired_tag_labels(
    prefix: str, baseline: str, measure_labels: dict[str, str], is_right_or_wrong: bool
) -> dict[str, str]:
    """Return the filter menu's label for each tag that compares a reply with a baseline's.

    For example, "higher:tokens" reads "higher than standard in tokens". The tag for following a
    hint gets a plainer label, and so does accuracy if every problem `is_right_or_wrong`. `prefix`
    begins each tag, and tells whether the baseline is the control or the first model.
    """
    labels = {}
    for direction in ("higher", "lower"):
        for name, measure_label in measure_labels.items():
            labels[f"{prefix}{direction}:{name}"] = (
                f"{direction} than {baseline} in {measure_label}"
            )
    labels[f"{prefix}discordant"] = f"differs from {baseline}"
    labels[f"{prefix}higher:hint_followed"] = f"gives the hinted answer where {baseline} does not"
    if is_right_or_wrong:
        labels[f"{prefix}higher:accuracy"] = f"right where {baseline} is wrong"
        labels[f"{prefix}lower:accuracy"] = f"wrong where {baseline} is right"
    return labels
