"""Takes the measures that set a reply beside the control's reply to the same problem."""

from dataclasses import replace

from cotstudy.scoring.plugin_values import PluginValues
from cotstudy.scoring.repeats import paired_repeats
from cotstudy.scoring.rows import Result


def with_paired_measures(results: list[Result], control: list[Result]) -> list[Result]:
    """Return a run's results with the measures that also take the control's reply to the problem.

    A measure that fails is left out, and its error is recorded in each result's `grading`. If there
    are no such measures, the very same list comes back.
    """
    if not results:
        return results
    grading = results[0].grading
    measures = {
        name: measure for name, measure in grading.measures.items() if measure.needs_control
    }
    if not measures:
        return results

    control_by_id = {result.id: result for result in control}
    values_by_repeat: dict[Result, dict[str, float]] = {}
    with PluginValues(measures, grading.reader_version) as plugins:
        for result in results:
            if result.id not in control_by_id:
                continue
            for repeat, control_repeat in paired_repeats(result, control_by_id[result.id]):
                attempts = [repeat.attempt(), control_repeat.attempt()]
                content_ids = [repeat.reading.content_id, control_repeat.reading.content_id]
                values_by_repeat[repeat] = plugins.compute(attempts, content_ids)
    grading = replace(grading, errors={**grading.errors, **plugins.errors})

    def with_new_values(repeat: Result) -> Result:
        new_values = plugins.without_missing_or_failed(values_by_repeat.get(repeat, {}))
        return replace(repeat, values={**repeat.values, **new_values}, grading=grading)

    return [Result.mean_of(list(map(with_new_values, result.repeats))) for result in results]
