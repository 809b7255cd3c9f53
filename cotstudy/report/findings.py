"""Words what was compared and what was seen outside the tests, and gives a comparison as JSON."""

from collections.abc import Iterator
from typing import Any

from cotstudy.compare.cheapest import Cheapest
from cotstudy.compare.comparison import Comparison, SweepResult
from cotstudy.compare.contrasts import Contrast
from cotstudy.compare.predictions import PredictionOutcome
from cotstudy.compare.stopping import Stopping
from cotstudy.compare.study import Arm, listed
from cotstudy.compare.threats import Threat
from cotstudy.reader import SCORER_VERSION
from cotstudy.report.answer import headline_verdicts, secondary_verdicts
from cotstudy.report.corrections import corrected_json
from cotstudy.report.decision_json import cascade_json, mixture_json, recommendation_json
from cotstudy.report.repeats import describe_how_scored, format_count, repeats_json
from cotstudy.report.wording import EXPLORATORY, counted, format_mean, format_range, whole_percent
from cotstudy.scoring.rows import ERROR_KINDS
from cotstudy.stats.bounds import ALPHA
from cotstudy.stats.estimates import Estimate

JsonObject = dict[str, Any]
MAX_NAMES_LISTED = 3


def what_was_compared(comparison: Comparison) -> str:
    """Say which runs were compared on how many problems, and whether a run was cut short."""
    arms = comparison.arms
    problem_count = format_range(len(arm.results) for arm in arms)
    noun = "problem" if problem_count == "1" else "problems"
    sentences = [f"Compared: {_compared_runs(comparison)}, on {problem_count} {noun}."]
    if comparison.grader and any(arm.results[0].grading.has_texts for arm in arms):
        sentences.append(f"Accuracy is graded by “{comparison.grader}”.")
    sentences += describe_how_scored(comparison)
    if limits := [arm.run.limit for arm in arms if arm.run.limit]:
        clause = "This is a limited run" if len(limits) == len(arms) else "Some runs are limited"
        limit = format_range(limits, str)
        sentences.append(f"{clause} (--limit {limit}), not the whole experiment.")
    # Runs may stop early once their test is decided. `saved` counts the problems never asked.
    early_stop = comparison.stopping
    if early_stop and early_stop.saved:
        sentences.append(
            f"Stopping once decided saved {early_stop.saved:,} "
            f"of the runs' {early_stop.planned:,} problems."
            " The tests and the measures' intervals allow for that, and other intervals do not."
            " A difference that stopped a run tends to be overstated."
        )
    return " ".join(sentences)


def describe_problem_count(comparison: Comparison) -> str:
    """Say in a few words how many problems the answer rests on, such as "on 40 problems"."""
    problem_count = min(len(arm.results) for arm in comparison.arms)
    at_least = (
        "at least " if any(len(arm.results) > problem_count for arm in comparison.arms) else ""
    )
    is_limited = any(arm.run.limit for arm in comparison.arms)
    limited = ", which is only part of it (--limit)" if is_limited else ""
    return f"on {at_least}{counted(problem_count, 'problem')}{limited}"


def _compared_runs(comparison: Comparison) -> str:
    """Name the runs of a comparison, such as "cot against standard, for gpt2"."""
    control = comparison.control
    # If the user named two runs of different models, the control's name includes its model.
    if comparison.control_name != control:
        return f"{comparison.name_of(comparison.arms[-1])} against {comparison.control_name}"
    models = _list_or_count(list(comparison.short_model_names.values()), "model")
    conditions = [arm.condition for arm in comparison.arms if arm.condition != control]
    if not conditions:
        return f"{control}, for {models}"
    return f"{_list_or_count(conditions, 'condition')} against {control}, for {models}"


def _list_or_count(names: list[str], noun: str) -> str:
    """List the distinct names, as in "a and b", or count them if they are many: "5 models"."""
    count = len(set(names))
    return listed(names) if count <= MAX_NAMES_LISTED else counted(count, noun)


def exploratory_findings(comparison: Comparison) -> list[str]:
    """Return sentences on side observations: chance level, equations, leaks and seeds.

    They are labelled as exploratory, since they do not answer the study's planned question.
    """
    sentences = [
        _describe_chance(comparison),
        _describe_equations(comparison),
        _describe_commonest_leak(comparison),
        *_describe_seed_sweeps(comparison),
    ]
    return [f"Exploratory: {sentence}" for sentence in sentences if sentence]


def _describe_chance(comparison: Comparison) -> str | None:
    """Say which runs are not shown to be more accurate than chance.

    Nothing is said or implied of a run that has no test against chance, such as one that a judge
    graded. Return None if every run with such a test beats chance, or if the study is about another
    measure than accuracy.
    """
    at_chance = []
    above_chance = []
    for arm in comparison.arms:
        p_above_chance = comparison.estimate_of(arm, "chance", "p")
        if p_above_chance is None:
            continue
        if p_above_chance.value >= ALPHA:
            at_chance.append(arm)
        else:
            above_chance.append(arm)
    if not at_chance or comparison.measure != "accuracy":
        return None

    are_all_tested = len(at_chance) + len(above_chance) == len(comparison.arms)
    has_few_exceptions = len(above_chance) < len(at_chance) / 2
    if are_all_tested and not above_chance:
        runs = "any run"
    elif are_all_tested and has_few_exceptions:  # It is much shorter to name the exceptions.
        runs = f"any run but {listed(map(comparison.name_of, above_chance))}"
    else:
        runs = listed(map(comparison.name_of, at_chance))
    return f"accuracy is not shown to beat chance (its own answers, shuffled) in {runs}."


def _describe_equations(comparison: Comparison) -> str | None:
    """Say what share of the equations in all the replies is true, if any were written."""
    rates = [
        rate
        for arm in comparison.arms
        if (rate := comparison.estimate_of(arm, "true_equations", "all"))
    ]
    if not rates:
        return None
    true_count = sum(rate.count for rate in rates)
    total = int(sum(rate.denominator for rate in rates))
    rate_range = format_range((rate.value for rate in rates), whole_percent)
    do_runs_differ = " to " in rate_range  # Otherwise the range is a single figure.
    by_run = f" ({rate_range} by run)" if do_runs_differ else ""
    share = f"{whole_percent(true_count / total)} of the {counted(total, 'equation')}"
    verb = "is" if total == 1 else "are"
    return f"{share} that the runs write {verb} true{by_run}."


def _describe_commonest_leak(comparison: Comparison) -> str | None:
    """Name the commonest leak, a phrase that replies copy from the few-shot exemplars.

    The replies are counted for each run apart. Return None if no reply has a leak.
    """
    leak_counts = comparison.estimates_on("leaks")
    if not leak_counts:
        return None
    arm, phrase = max(leak_counts, key=lambda key: leak_counts[key].value)
    reply_count = format_count(leak_counts[arm, phrase].value)
    exemplars_commonest_first = comparison.leak_counts_by_exemplar(arm, phrase)
    commonest_exemplar = next(iter(exemplars_commonest_first))
    return (
        f'the commonest leak is "{phrase}", in {reply_count} of {len(arm.results)} replies of '
        f"{comparison.name_of(arm)}, most often from exemplar {commonest_exemplar}."
    )


def _describe_seed_sweeps(comparison: Comparison) -> Iterator[str]:
    """Yield the range of the tested measure in each sweep over seeds."""
    measure_label = comparison.measures[comparison.measure].label
    for sweep in comparison.sweeps:
        if not sweep.spread:  # Only a sweep over seeds has one.
            continue
        mean_range = _format_range_of_means([mean for _seed, _arm, mean in sweep.points])
        model_name = comparison.short_model_names[sweep.model]
        yield (
            f"over {len(sweep.points)} values of {sweep.key}, {model_name} · "
            f"{sweep.name} has {mean_range} in {measure_label}."
        )


def _format_range_of_means(means: list[Estimate]) -> str:
    """Format the lowest and the highest mean in their own unit, such as "40.0% to 45.0%"."""
    texts_by_value = {mean.value: format_mean(mean) for mean in means}
    return format_range(texts_by_value.keys(), format_number=lambda value: texts_by_value[value])


def as_json(comparison: Comparison) -> JsonObject:
    """Return the object that `compare --json` prints. docs/python.md describes its keys."""
    condition_tests = comparison.family("primary", "hints", "calculator", EXPLORATORY)
    model_tests = comparison.family("models", "gains")
    all_verdicts = headline_verdicts(comparison) + secondary_verdicts(comparison)
    return {
        "experiment": comparison.name,
        "description": comparison.description,
        "control": comparison.control,
        "measure": comparison.measure,
        "grader": comparison.grader,
        "by": comparison.by,
        "margin": comparison.margin,
        "notes": comparison.warnings,
        "runs": [_run_json(comparison, arm) for arm in comparison.arms],
        "tests": [_test_json(comparison, test) for test in condition_tests],
        "model_tests": [_test_json(comparison, test) for test in model_tests],
        "predictions": [_prediction_json(outcome) for outcome in comparison.prediction_outcomes],
        "recommendation": recommendation_json(comparison.decision),
        "mixture": mixture_json(comparison.mixture) if comparison.mixture else None,
        "cascades": [cascade_json(cascade) for cascade in comparison.cascades],
        "cheapest": [_cheapest_json(choice) for choice in comparison.cheapest],
        "stopping": _stopping_json(comparison.stopping) if comparison.stopping else None,
        "sweeps": [_sweep_json(sweep) for sweep in comparison.sweeps],
        "scorer_version": SCORER_VERSION,
        "findings": [*map(str, all_verdicts), *exploratory_findings(comparison)],
    }


def _run_json(comparison: Comparison, arm: Arm) -> JsonObject:
    """Return one run as JSON, with all its estimates.

    The estimates are nested by their keys, so the key ("chance", "p") becomes `run["chance"]["p"]`.
    Accuracy is repeated at the top. The leaks become a list, in which each phrase has the few-shot
    exemplars that it was copied from as its "sources".
    """
    run = _run_json_without_estimates(arm)
    for (estimated_arm, *parent_keys, last_key), estimate in comparison.estimates.items():
        if estimated_arm is not arm:
            continue
        parent = run
        for key in parent_keys:
            parent = parent.setdefault(key, {})
        parent[last_key] = _estimate_json(estimate)

    run["accuracy"] = run["measures"].get("accuracy")
    leak_sources = run.pop("leak_sources", {})
    run["leaks"] = [
        {"phrase": phrase, "chains": count, "sources": leak_sources[phrase]}
        for phrase, count in run.get("leaks", {}).items()
    ]
    return run


def _run_json_without_estimates(arm: Arm) -> JsonObject:
    """Return what identifies a run, with defaults for the estimates that are always in the JSON."""
    # A run of imported scores may have no answers to diagnose, and then these counts are unknown.
    default_count = 0 if arm.results[0].is_answer_read else None
    return {
        "model": arm.model,
        "condition": arm.condition,
        "run_id": arm.run.id,
        "accuracy_by_set": {},
        "accuracy_by_votes": {},
        "true_equations": {},
        "cost": {},
        "params": arm.run.params,
        "planned": arm.run.planned,
        "time_over_control": None,
        "calculator": {"fixed": default_count, "broken": default_count},
        "errors": dict.fromkeys(ERROR_KINDS, default_count),
        "chance": {"shuffled": None, "p": None, "copying": None, "guessing": None},
    }


def _estimate_json(estimate: Estimate) -> JsonObject | float:
    """Return a mean or a rate as an object with its interval.

    An estimate without a denominator, such as a total or a p-value, becomes a plain number.
    """
    if not estimate.denominator:
        return estimate.value
    fields: JsonObject = {
        "value": estimate.value,
        "low": estimate.low,
        "high": estimate.high,
        "count": estimate.count,
        "of": estimate.denominator,
    }
    if estimate.is_amount:  # An unbounded quantity, such as tokens, has no exact interval.
        fields["approximate"] = True
    return fields


def _sweep_json(sweep: SweepResult) -> JsonObject:
    """Return as JSON a sweep: one model's mean at each value of the setting `sweep.key`.

    "spread" says how much the means vary in a sweep over several random seeds. It is null for any
    other sweep.
    """
    points = [
        {"value": value, "condition": arm.condition, "estimate": _estimate_json(mean)}
        for value, arm, mean in sweep.points
    ]
    return {
        "model": sweep.model,
        "name": sweep.name,
        "key": sweep.key,
        "points": points,
        "spread": sweep.spread,
    }


def _stopping_json(early_stop: Stopping) -> JsonObject:
    return {"asked": early_stop.asked, "planned": early_stop.planned, "saved": early_stop.saved}


def _test_json(comparison: Comparison, test: Contrast) -> JsonObject:
    """Return a statistical test in the form that `compare --json` prints.

    A test of the family "gains" compares how much two models gain over the study's control
    condition, so its "control" is that condition. A test's group is a problem set, unless `--by`
    chose another grouping.

    "detectable" is the smallest true difference that the test would probably find. "left_out"
    counts the problems where the measure applies in only one of the two runs.
    """
    return {
        "model": test.arm.model,
        "condition": test.arm.condition,
        "control_model": test.control.model,
        "control": comparison.control if test.family == "gains" else test.control.condition,
        "problem_set": None if comparison.by else test.group,
        "paired": vars(test.paired),
        "measure": test.measure,
        "group": test.group,
        "family": test.family,
        "primary": test.primary,
        "adds_chain": test.adds_chain,
        "left_out": test.left_out,
        "holm_p": test.holm_p,
        "verdict": test.verdict,
        "detectable": test.detectable,
        "problems_needed": test.problems_needed,
        **repeats_json(comparison, test),
        "corrected": corrected_json(test),
        **_threat_json(test.threat),
    }


def _cheapest_json(choice: Cheapest) -> JsonObject:
    """Return one model's cheapest condition that scores about as well as its best, as JSON."""
    return {
        "model": choice.model,
        "unit": choice.unit,
        "cost_ratio": choice.cost_ratio,
        "time_ratio": choice.time_ratio,
        "condition": choice.arm.condition if choice.arm else None,
        "best": choice.best.condition,
        "undecided": [arm.condition for arm in choice.undecided],
        **_threat_json(choice.threat),
    }


def _prediction_json(outcome: PredictionOutcome) -> JsonObject:
    """Return what the user predicted, what was measured for one model, and whether it held."""
    estimate = outcome.observed
    return {
        "claim": outcome.claim,
        "model": outcome.model,
        "verdict": outcome.verdict,
        "fails_holm": outcome.fails_holm,  # significant alone, but not as one of several tests
        "left_out": outcome.left_out,  # how many problems have a value in only one of the runs
        "afterwards": outcome.was_written_after_run,
        "value": estimate.value if estimate else None,
        "low": estimate.low if estimate else None,
        "high": estimate.high if estimate else None,
        **_threat_json(outcome.threat),
    }


def _threat_json(threat: Threat | None) -> JsonObject:
    """Return the reason and the remedy of a flaw in the runs. Both are null if there is none."""
    if threat is None:
        return {"reason": None, "remedy": None}
    return {"reason": threat.reason, "remedy": threat.remedy}
