"""Scores a run: reads each reply, takes each measure once, and grades it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.kinds import KINDS
from cotstudy.plugins import plugins_digest
from cotstudy.prompts.judging import read_verdict
from cotstudy.reader import SCORER_VERSION, Context, Markings
from cotstudy.records import ExportedMeasure, Record, Reply, Segment
from cotstudy.scoring.attempt import attempt_at
from cotstudy.scoring.cost import judges_cost
from cotstudy.scoring.imported_scores import (
    counts_thinking,
    has_only_scores,
    reading_with_text,
    reading_without_text,
    scale_of_scores,
    with_score_as_accuracy,
)
from cotstudy.scoring.markings_cache import save_markings
from cotstudy.scoring.measures import MEASURES, TALLIES, Measure
from cotstudy.scoring.plugin_values import PluginValues
from cotstudy.scoring.reading import Reading, read_samples
from cotstudy.scoring.reading_cache import ReadingCache, has_plugin_kind, reader_version
from cotstudy.scoring.repeats import all_repeats
from cotstudy.scoring.rows import Grading, Result, Row, by_problem, measures_of

RepeatKey = tuple[int, int]  # a problem's index in its run, and the number of one of its repeats


@dataclass(frozen=True)
class MeasuredSample:
    """A sample whose measures are taken, before it is known which of them fail on a later one."""

    problem_index: int
    context: Context
    reply: Reply
    reading: Reading
    plugin_values: dict[str, Any]
    tallies: dict[str, Any]


def score(record: Record, grader: str | None = None) -> list[Row]:
    """Grade and measure a run, and return a row for each of its samples.

    A row has the values of the built-in measures, the user's plug-in measures and the judges.
    `grader` may name one of these to stand for accuracy. A user's measure that raises an error is
    left out of every row, unless it is the grader: then the error is raised.
    """
    measures = _measures_of_run(record)
    grader = _effective_grader(record, grader, measures)
    # `record.measured` has the values that came with the run, if somebody sent it as an export.
    has_grader_or_exported_grades = grader is not None or "accuracy" in record.measured
    # Failing those, a score that the user imported with `--score` stands for accuracy.
    imported_score_name = None if has_grader_or_exported_grades else record.score_name
    if imported_score_name:
        measures["accuracy"] = replace(measures["accuracy"], scale=scale_of_scores(record))
    # Built-in measures are cached with the parse. Those that need the control are taken later.
    users_measures = {
        name: measure
        for name, measure in measures.items()
        if measure.function and not (measure.is_built_in or measure.needs_control)
    }
    version = reader_version(record)
    with (
        PluginValues(users_measures, version) as plugins,
        PluginValues(TALLIES, version) as tallies,  # the user's functions that return counts
    ):
        samples = _measure_samples(record, plugins, tallies)
    if grader in plugins.errors:
        raise StudyError(plugins.errors[grader])
    grading = Grading(
        measures,
        is_regraded=has_grader_or_exported_grades or imported_score_name is not None,
        errors=tallies.errors | plugins.errors,
        reader_version=version,
        score_name=imported_score_name,
        has_texts=not has_only_scores(record),
        currency=record.currency,
    )
    return _graded_rows(record, samples, grading, grader, plugins, tallies)


def _graded_rows(
    record: Record,
    samples: list[MeasuredSample],
    grading: Grading,
    grader: str | None,
    plugins: PluginValues,
    tallies: PluginValues,
) -> list[Row]:
    """Make a row of each measured sample, with all its values merged and its accuracy settled.

    The values come from our parse of the reply (its reading), the user's measures, the judges, and
    any export that the run came in. Accuracy is the value of the measure `grader` if there is one,
    or else any imported score, or else our own grade.

    `plugins` and `tallies` ran the user's measures and counting functions. Here they only drop the
    values of any function that failed.
    """
    exported_by_repeat = _exported_values(record)
    is_thinking_counted = counts_thinking(record)
    rows = []
    for sample in samples:
        problem = record.problems[sample.problem_index]
        reading = sample.reading
        # A run with imported scores keeps only the parts of our parse that apply to it.
        if not grading.has_texts:
            reading = reading_without_text(reading, is_thinking_counted)
        elif grading.has_imported_scores:
            reading = reading_with_text(reading, problem)
        values = reading.values | plugins.without_missing_or_failed(sample.plugin_values)
        values |= _judge_verdicts(record, sample.reply)
        values, vote_values = _with_exported_values(record, sample, values, exported_by_repeat)
        if grader is not None:
            values = _regraded(values, grader, grading.measures)
        elif grading.has_imported_scores:
            scale = grading.measures["accuracy"].scale
            values = with_score_as_accuracy(values, sample.reply, scale)
        rows.append(
            Row(
                problem_index=sample.problem_index,
                problem=problem,
                context=sample.context,
                reply=_without_token_details(sample.reply),
                reading=reading,
                values=values,
                cost=reading.cost | judges_cost(sample.reply),
                tallies=tallies.without_missing_or_failed(sample.tallies),
                grading=grading,
                vote_values=vote_values,
            )
        )
    return rows


def score_problems(record: Record, grader: str | None = None) -> list[Result]:
    """Score a run, and return one result for each problem: the mean over its repeats."""
    return by_problem(score(record, grader))


def _with_exported_values(
    record: Record,
    sample: MeasuredSample,
    values: dict[str, float],
    exported_by_repeat: Mapping[RepeatKey, dict[str, float]],
) -> tuple[dict[str, float], dict[str, float]]:
    """Return two dicts of values by measure: the sample's own, and those of its vote as a whole.

    `values` has what we measured of the sample. A run that somebody sent as an export may bring
    values too, one for each repeat of a problem, and those replace ours. If the repeat is a single
    sample, they go in the first dict. If it is a vote, they go in the second.
    """
    # `record.measured` has the values that came in the export, by measure. It has none of ours.
    if not record.measured:
        return values, {}
    our_values = {name: value for name, value in values.items() if name not in record.measured}
    repeat = sample.reply.repeat
    exported_values = exported_by_repeat[sample.problem_index, repeat]
    voter_count = sum(reply.repeat == repeat for reply in record.replies[sample.problem_index])
    if voter_count > 1:
        return our_values, exported_values
    return our_values | exported_values, {}


def _measure_samples(
    record: Record, plugins: PluginValues, tallies: PluginValues
) -> list[MeasuredSample]:
    """Parse and measure every sample of a run, and cache whatever had to be parsed.

    A sample's reading is the summary of its parse, with the built-in measures. It comes from the
    cache if it is there. `plugins` computes the user's measures, and `tallies` the user's counts.

    A newly parsed sample also has its markings cached: the spans that the report highlights. We go
    problem by problem, since a parsed chain is many times the size of its text.
    """
    cache = ReadingCache(record)
    cached_by_problem = cache.load()
    all_readings = []
    new_markings = {}
    samples = []
    for problem_index, cached_readings in enumerate(cached_by_problem):
        first_attempt = attempt_at(record, problem_index)
        # With these, a user's measure can read the answer without parsing the reply again.
        cached_parses = [
            reading.cached_parse(first_attempt.problem) for reading in cached_readings or ()
        ]
        # `samples` makes an attempt for each of the problem's samples, including the first.
        attempts = replace(first_attempt, cached_parses=cached_parses).samples
        readings = cached_readings or read_samples(attempts)
        all_readings.append(readings)
        for attempt, reading in zip(attempts, readings, strict=True):
            if not cached_readings:  # The report will want these, and the chain is at hand now.
                new_markings[reading.content_id] = Markings.of(attempt.chain)
            samples.append(
                MeasuredSample(
                    problem_index,
                    attempt.context,
                    attempt.reply,
                    reading,
                    plugin_values=plugins.compute([attempt], [reading.content_id]),
                    tallies=tallies.compute([attempt], [reading.content_id]),
                )
            )
    has_new_readings = None in cached_by_problem
    if has_new_readings:
        cache.save(all_readings)
        save_markings(new_markings, reader_version(record))
    return samples


def _measures_of_run(record: Record) -> dict[str, Measure]:
    """Return a run's measures by name: those declared here, its judges, and any from its export.

    A measure whose values came in an export has no function, so that it is not taken again.
    """
    measures = dict(MEASURES)
    for name, judge in record.judges.items():
        measures[name] = Measure(name, scale="yes-no", judge=judge)
    for name, exported in record.measured.items():  # Whoever exported the run measured these.
        measures[name] = replace(
            measures.get(name) or Measure(name, applies_to_some_replies=True),
            function=None,
            needs_control=False,
            label=exported.label,
            scale=exported.scale,
            better=exported.better,
        )
    return measures


def _effective_grader(
    record: Record, grader: str | None, measures: Mapping[str, Measure]
) -> str | None:
    """Return the name of the measure that will grade a run, or None if no measure will.

    `grader` is the measure that the experiment asks for. Raise a `StudyError` if it needs the
    control's reply.
    """
    has_exported_grades = "accuracy" in record.measured  # The sender's grades stand.
    if has_exported_grades or has_only_scores(record):  # Scores alone leave no text to grade.
        return None
    if grader == "accuracy":  # This asks for the usual grading.
        return None
    if grader:
        if grader in measures and measures[grader].needs_control:
            raise StudyError(f"The measure {grader} takes the control's reply, so it cannot grade.")
        return grader
    if record.score_name is not None:  # The scores that the user imported are the grades.
        return None
    # A kind of answer may come from a plug-in that is not installed. We then name a grader that
    # does not exist, so that the replies get no grades, and are not misgraded as plain text.
    missing_kinds = [problem.kind for problem in record.problems if problem.kind not in KINDS]
    return f"kind {missing_kinds[0]}" if missing_kinds else None


def _judge_verdicts(record: Record, reply: Reply) -> dict[str, bool]:
    """Return each judge's yes or no on a reply, leaving out a judge that gave neither."""
    judge_answers = reply.judged or {}
    verdicts = {name: read_verdict(judge_answers.get(name)) for name in record.judges}
    return {name: verdict for name, verdict in verdicts.items() if verdict is not None}


def _exported_values(record: Record) -> dict[RepeatKey, dict[str, float]]:
    """Return the values that came with the run in an export, by repeat and then by measure."""
    values_by_repeat: dict[RepeatKey, dict[str, float]] = {key: {} for key in record.repeat_keys}
    for name, exported in record.measured.items():
        for values, value in zip(values_by_repeat.values(), exported.values, strict=True):
            if value is not None:
                values[name] = bool(value) if exported.scale == "yes-no" else value
    return values_by_repeat


def _regraded(
    values: dict[str, float], grader: str, measures: Mapping[str, Measure]
) -> dict[str, float]:
    """Return a reply's values, with "accuracy" replaced by the grader's value.

    `grader` is the name of a measure. If it has no value for this reply, "accuracy" is removed.
    Raise a `StudyError` if its value is not a yes or no.
    """
    grade = values.get(grader)
    if grade is None:
        return {name: value for name, value in values.items() if name != "accuracy"}
    if measures[grader].scale != "yes-no" and not isinstance(grade, bool):
        raise StudyError(f"The grader must be a yes-no measure, but {grader} gave {grade:g}.")
    return values | {"accuracy": bool(grade)}


def _without_token_details(reply: Reply) -> Reply:
    """Return the reply without each token's end and time, which far outweigh its text in memory.

    A token's end is its offset in the text. The side passes lose these details too. They are the
    calls of the model whose text was not kept in the reply.
    """

    def stripped(segments: list[Segment]) -> list[Segment]:
        return [replace(segment, token_ends=None, token_seconds=None) for segment in segments]

    return replace(
        reply, segments=stripped(reply.segments), side_passes=stripped(reply.side_passes)
    )


def with_plugin_values(record: Record, results: list[Result], grader: str | None) -> Record:
    """Return the record with the values of the measures that need a plug-in, ready for export.

    Whoever receives the export may lack the plug-in, and so could not compute them. Judges need no
    values, as their answers are in the record.
    """
    measures = measures_of(results)
    kind_needs_plugin = has_plugin_kind(record)  # Then our own measures need it too.
    exported_names = {
        name
        for name, measure in measures.items()
        if (kind_needs_plugin or not measure.is_built_in) and not measure.judge
    }
    if grader in exported_names:
        exported_names.add("accuracy")
    if results[0].grading.has_imported_scores:  # They are in the record already.
        exported_names.discard("accuracy")
    exported_names -= results[0].grading.errors.keys()
    exported_measures = {
        name: ExportedMeasure(
            label=measure.label,
            scale=measure.scale,
            values=[repeat.values.get(name) for repeat in all_repeats(results)],
            better=measure.better,
        )
        for name, measure in measures.items()
        if name in exported_names and measure.scale
    }
    return replace(record, measured=record.measured | exported_measures)


def scorer_stamp(grader: str | None) -> str:
    """Return a version of the scoring code, which changes when a run's metrics must be relogged."""
    users_measures = [name for name, measure in MEASURES.items() if not measure.is_built_in]
    additions = [plugins_digest(), grader, *users_measures]
    return f"{SCORER_VERSION}+{digest(additions, 8)}" if any(additions) else str(SCORER_VERSION)
