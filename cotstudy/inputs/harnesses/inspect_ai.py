"""Converts the samples of an Inspect log to a row for each problem.

In Inspect's words, a *sample* is one try at a problem. A problem that is asked several times has a
sample in each *epoch*. Those samples become the replies of one row, in the form that `responses.py`
reads.
"""

import logging
import re
from collections import defaultdict
from dataclasses import replace
from statistics import fmean
from typing import Any

from cotstudy.errors import StudyError, suggest
from cotstudy.inputs.harnesses.table import HarnessLog, HarnessResult
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.message_parts import visible_text
from cotstudy.inputs.responses import HARNESS_NOTES, HarnessNotes
from cotstudy.inputs.scores import LETTER_GRADES, read_money
from cotstudy.inputs.usage import ImportedUsage, read_usage
from cotstudy.table_row import InputRow, column_name

log = logging.getLogger(__name__)

# The values of a score, as Inspect's `accuracy` counts them.
TRUTHS = {"1": 1.0, "1.0": 1.0, "true": 1.0, "yes": 1.0}
FALSEHOODS = {"0": 0.0, "0.0": 0.0, "false": 0.0, "no": 0.0}
SCORE_VALUES = LETTER_GRADES | TRUTHS | FALSEHOODS
CHOICE_SCORER = re.compile(r"(inspect_ai/)?choice\d*")  # a scorer that is used twice gets a number

Fields = dict[str, Any]


def is_log_row(row: InputRow) -> bool:
    """Tell whether a row comes from an Inspect log."""
    has_output = isinstance(row.cells.get("output"), dict)
    return has_output and {"epoch", "input", "target"} <= row.cells.keys()


def read_log(rows: list[InputRow], layout: Layout) -> HarnessLog:
    """Convert an Inspect log to a row for each problem, with its replies in `output`.

    If the user named a scorer with --score, each row carries that scorer's scores. Otherwise the
    import will grade the replies itself, and Inspect's accuracy is returned as a cross-check.
    """
    samples = _counted_samples(rows, keep_all_scored=bool(layout.score))
    cross_check_scorer = None if layout.score else _right_or_wrong_scorer(samples)
    epochs_by_id: dict[str, list[InputRow]] = defaultdict(list)
    for sample in samples:
        epochs_by_id[sample.text(["id"])].append(sample)
    epochs_by_problem = list(epochs_by_id.values())

    layout = replace(layout, text="output")
    # The kind choice-set is for questions in which several choices must all be selected. It is not
    # inferred if the user named a gold column, or any kind but choice.
    may_infer_kind = not layout.gold and (layout.kind or "choice").lower() == "choice"
    if may_infer_kind and any(map(_is_multiple_select, samples)):
        layout = replace(layout, kind="choice-set")
    if layout.score:
        _check_scorer_exists(samples, layout.score)
    problem_rows = [
        _problem_row(epochs, cross_check_scorer, layout) for epochs in epochs_by_problem
    ]
    result = _harness_result(epochs_by_problem, cross_check_scorer) if cross_check_scorer else None
    return HarnessLog(problem_rows, layout, result, id_column="id")


def _check_scorer_exists(samples: list[InputRow], scorer: str) -> None:
    """Raise an error that lists the log's scorers, unless one of them has this name."""
    names = dict.fromkeys(name for sample in samples for name in _values_by_scorer(sample))
    if not names:
        raise StudyError("This Inspect log has no scores. Run `inspect score` on it first.")
    if column_name(scorer) not in names:
        raise StudyError(f"This Inspect log has no scorer '{scorer}'. {suggest(scorer, names)}")


def _values_by_scorer(sample: InputRow) -> Fields:
    """Return a sample's scores as Inspect wrote them, by each scorer's name in lower case.

    A scorer may give several values in a mapping. Each then has a name such as `rubric.style`.
    """
    values: Fields = {}
    for scorer, score in _scores(sample).items():
        value = score.get("value")
        if isinstance(value, dict):
            values |= {column_name(f"{scorer}.{key}"): part for key, part in value.items()}
        else:
            values[column_name(scorer)] = value
    return values


def _cost_of_sample(sample: InputRow, usage_field: str) -> float | None:
    """Return the money that a sample's reply cost, summed over the model calls that produced it.

    `usage_field` names the field of a call's `usage` that has its cost, such as `total_cost`.
    Return None if any call lacks that field, as when Inspect was not told the model's prices.
    """
    calls = _solver_calls(sample) or [_mapping(sample.cells.get("output"))]
    costs = [
        read_money(sample, usage_field, _mapping(call.get("usage")).get(usage_field))
        for call in calls
    ]
    return None if None in costs else sum(filter(None, costs))


def _counted_samples(rows: list[InputRow], keep_all_scored: bool) -> list[InputRow]:
    """Return the Inspect samples that count towards accuracy.

    Warn of failed samples, which are left out, and of samples that one of Inspect's limits cut off,
    which are kept. With `keep_all_scored`, a sample that Inspect scored counts even if it has no
    reply.
    """
    samples = []
    failures = []
    for row in rows:
        if _is_included_in_accuracy(row) or (keep_all_scored and _scores(row)):
            samples.append(row)
        else:
            failures.append(row)
    if not samples:
        raise StudyError(f"{failures[0].place} has no reply, nor has any other sample of the log.")
    if failures:
        log.warning(
            f"{len(failures)} failed sample(s) are left out; the first is {failures[0].place}."
        )
    if cut_samples := [sample for sample in samples if _reached_limit(sample)]:
        log.warning(
            f"{len(cut_samples)} sample(s) reached one of Inspect's limits, and count as cut off; "
            f"the first is {cut_samples[0].place}. "
            "The log has no tokens for a call that was interrupted."
        )
    return samples


def _reached_limit(sample: InputRow) -> bool:
    """Tell whether Inspect ended the sample at one of its limits, such as on time or tokens."""
    return bool(sample.cells.get("limit"))


def _is_included_in_accuracy(sample: InputRow) -> bool:
    """Tell whether a sample counts towards accuracy, as one with a reply normally does.

    A sample that ran into a limit on time or tokens counts even without a reply. A sample that
    ended in an error counts only if Inspect scored it.
    """
    if _reached_limit(sample):
        return True
    if sample.cells.get("error"):
        return bool(_scores(sample))
    return bool(_completions(sample))


def _problem_row(epochs: list[InputRow], scorer: str | None, layout: Layout) -> InputRow:
    """Merge a problem's samples, one from each epoch, into a row that lists them in `output`.

    `scorer` names the Inspect scorer against which our own grading will be checked, if any. If the
    user named a score or a cost to import, the row also lists that value for each epoch.
    """
    first = epochs[0]
    names = ("id", "input", "target", "choices")
    cells = {name: first.cells[name] for name in names if first.cells.get(name) is not None}
    for name, value in _mapping(first.cells.get("metadata")).items():
        cells[f"metadata.{column_name(name)}"] = value
    responses = [_as_api_response(sample, scorer) for sample in epochs]
    if layout.score or layout.cost:
        # An epoch has one score and one cost. If it has several completions, we keep the first.
        responses = [response | {"choices": response["choices"][:1]} for response in responses]
    cells["output"] = responses
    # Each loop runs once if the user named such a column, and otherwise not at all.
    for column in layout.columns("score"):
        cells[column] = [_values_by_scorer(sample).get(column) for sample in epochs]
    for column in layout.columns("cost"):
        cells[column] = [_cost_of_sample(sample, column) for sample in epochs]
    return InputRow(first.place, cells)


def _as_api_response(sample: InputRow, scorer: str | None) -> Fields:
    """Convert an Inspect sample to the shape of a chat API's response, which `read_samples` parses.

    Inspect may call the model several times for one sample, as for a critique. The tokens of each
    call must count exactly once: either in the response's `usage`, or in the `HarnessNotes` that
    are attached to the first completion. Those notes also hold Inspect's score.
    """
    output = _mapping(sample.cells.get("output"))
    calls = _solver_calls(sample)
    completions = _completions(sample)
    if completions and output.get("usage"):
        # `usage` already has the tokens of the call that wrote the reply.
        calls = _without_final_call(calls, completions[0])
    elif calls or not completions:
        # Either `calls` has all the tokens, or the model wrote nothing. So `usage` is 0, and not
        # unknown.
        output = output | {"usage": {"input_tokens": 0, "output_tokens": 0}}

    # A sample without any completion gets a failed one.
    completion, *other_completions = completions or [{"message": {}, "stop_reason": "failed"}]
    completion = completion | {"message": _scored_message(completion, output)}
    if _reached_limit(sample):
        completion["stop_reason"] = "length"
    usages = tuple(_call_usage(sample, call) for call in calls)
    completion[HARNESS_NOTES] = HarnessNotes(_checkable_score(sample, scorer), usages)
    return output | {"choices": [completion, *other_completions]}  # OpenAI's name for them


def _completions(sample: InputRow) -> list[Fields]:
    """Return the model's completions for a sample, which its output lists as `choices`."""
    choices = _mappings(_mapping(sample.cells.get("output")).get("choices"))
    return [choice for choice in choices if "message" in choice]


def _scored_message(completion: Fields, output: Fields) -> Fields:
    """Return a completion's message, with the text that Inspect scored as its content.

    Usually the message is that text already. But an agent submits its answer through a tool call,
    and Inspect keeps the submitted text in `output["completion"]`. The message is then rebuilt from
    its thinking and the submitted text.
    """
    message = _mapping(completion["message"])
    content = message.get("content") or ""
    scored_text = output.get("completion")
    # By default, the scored text is just the message's, with its parts on separate lines.
    repeats_message = "".join(str(scored_text).split()) == "".join(visible_text(content).split())
    is_plain_reply = bool(content) and not message.get("tool_calls")
    was_submitted_by_tool = bool(scored_text) and not repeats_message and not is_plain_reply
    if not was_submitted_by_tool:
        return message | {"content": content}  # Any tool call stays, since it is the reply.
    thinking = [part for part in _mappings(content) if part.get("type") == "reasoning"]
    submitted_content = [*thinking, {"type": "text", "text": scored_text}]
    return message | {"content": submitted_content, "tool_calls": None}


def _solver_calls(sample: InputRow) -> list[Fields]:
    """Return the output of each model call that the solver made, leaving out a grader's calls.

    The solver is the part of an Inspect task that produces the reply, as opposed to scoring it.
    A call that has no `usage` is left out too.
    """
    calls = []
    scoring_spans: list[object] = []  # the ids of the log's sections that lie within a scorer
    for event in _mappings(sample.cells.get("events")):
        match event:
            case {"event": "step", "type": "scorer"}:  # in logs from before Inspect had spans
                break
            case {"event": "span_begin", "id": span}:
                is_scorer = event.get("type") in ("scorer", "scorers")
                if is_scorer or event.get("parent_id") in scoring_spans:
                    scoring_spans.append(span)
            case {"event": "model", "output": {"usage": dict()} as output}:
                if event.get("role") != "grader" and event.get("span_id") not in scoring_spans:
                    calls.append(output)
    return calls


def _without_final_call(calls: list[Fields], completion: Fields) -> list[Fields]:
    """Return the model calls without the one that wrote `completion`, the sample's reply.

    That call is found by its message's id. If no id matches, it is taken to be the last call.
    """
    reply_id = _message_id(completion)
    for index, call in enumerate(calls):
        if reply_id and reply_id in map(_message_id, _mappings(call.get("choices"))):
            return calls[:index] + calls[index + 1 :]
    return calls[:-1]


def _message_id(completion: Fields) -> object:
    return _mapping(completion.get("message")).get("id")


def _call_usage(sample: InputRow, call: Fields) -> ImportedUsage:
    return read_usage(InputRow(sample.place, {"usage": call["usage"]}))


def _is_multiple_select(sample: InputRow) -> bool:
    """Tell whether an Inspect sample shows that its task is "select all that apply".

    The sample must be multiple choice, and its target or the model's answer must have several
    letters. Of Inspect's scorers, only `choice` requires all the target's letters and no others.
    The other scorers take a list of targets to mean that any one is right.
    """
    scores = _scores(sample)
    choice_scores = [scores[name] for name in scores if CHOICE_SCORER.fullmatch(name)]
    # A log that is not yet scored shows multiple choice only by its solver's name in an event.
    solvers = [event.get("name") for event in _mappings(sample.cells.get("events"))]
    is_unscored_multiple_choice = not scores and "multiple_choice" in solvers
    if not (choice_scores or is_unscored_multiple_choice):
        return False
    target = sample.cells.get("target")
    written_target = "".join(map(str, target)) if isinstance(target, list) else str(target)
    selections = [written_target, *(str(score.get("answer") or "") for score in choice_scores)]
    # The target or the model's answer has more than one letter, as in "A,C".
    return any(len(re.findall("[A-Za-z]", selection)) > 1 for selection in selections)


def _scores(sample: InputRow) -> dict[str, Fields]:
    scores = _mapping(sample.cells.get("scores"))
    return {name: score for name, score in scores.items() if isinstance(score, dict)}


def _written_score(sample: InputRow, scorer: str | None) -> str | None:
    """Return the score's value in lower case, or None if the scorer left the sample unscored."""
    value = _scores(sample).get(scorer or "", {}).get("value")
    written = str(value).lower()
    return None if written in ("none", "nan") else written


def _right_or_wrong_scorer(samples: list[InputRow]) -> str | None:
    """Return the name of a scorer whose values mean right or wrong, or None if there is none.

    A scorer that gives only Inspect's letter grades, such as C (correct), P (partly correct) and I
    (incorrect), is preferred. Failing that, values such as 1, 0, true and false are accepted too.
    """
    scorers = dict.fromkeys(name for sample in samples for name in _scores(sample))
    for allowed_values in LETTER_GRADES, SCORE_VALUES:
        for scorer in scorers:
            values = {_written_score(sample, scorer) for sample in samples} - {None}
            if values and values <= allowed_values.keys():
                return scorer
    return None


def _score(sample: InputRow, scorer: str | None) -> float | None:
    """Return the scorer's value for the sample as a number from 0 to 1, or None if it has none."""
    return SCORE_VALUES.get(_written_score(sample, scorer) or "")


def _checkable_score(sample: InputRow, scorer: str | None) -> float | None:
    """Return Inspect's score if our own grading can be checked against it, and otherwise None.

    Partial credit cannot be checked, nor can a reply in which Inspect found no answer.
    """
    score = _score(sample, scorer)
    return score if score in (0, 1) and not _scorer_found_no_answer(sample, scorer) else None


def _scorer_found_no_answer(sample: InputRow, scorer: str | None) -> bool:
    """Tell whether the scorer failed the reply only for the form of its answer."""
    return _scores(sample).get(scorer or "", {}).get("reason") == "invalid_response_format"


def _harness_result(epochs_by_problem: list[list[InputRow]], scorer: str) -> HarnessResult:
    """Compute Inspect's own accuracy, and count the replies in which it found no answer.

    Scores are averaged over each problem's epochs, and then over the problems.
    """
    problem_means = []
    for epochs in epochs_by_problem:
        scores = [_score(sample, scorer) for sample in epochs]
        if known_scores := [score for score in scores if score is not None]:
            problem_means.append(fmean(known_scores))
    return HarnessResult(
        harness="Inspect",
        scorer=scorer,
        accuracy=fmean(problem_means),
        epochs=max(map(len, epochs_by_problem)),
        unanswered_count=sum(
            _scorer_found_no_answer(sample, scorer)
            for epochs in epochs_by_problem
            for sample in epochs
        ),
    )


def _mapping(value: object) -> Fields:
    """Return a part of the log that should be a mapping, or an empty one if it is missing."""
    return value if isinstance(value, dict) else {}


def _mappings(value: object) -> list[Fields]:
    """Return the mappings in a list from the log, or [] if the value is not a list."""
    if not isinstance(value, list):
        return []
    return [element for element in value if isinstance(element, dict)]
