"""Converts the log that `lm_eval --log_samples` writes to a row for each problem.

This module uses lm-eval's words. A *document* is a problem, and a *filter* is a way to extract the
answer from a reply, such as "strict-match". The log has a row, or *sample*, for each document and
filter. We call a metric with a filter a *scorer*.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

from cotstudy.digest import digest
from cotstudy.errors import StudyError, suggest
from cotstudy.inputs.harnesses.table import HarnessLog, HarnessResult
from cotstudy.inputs.layout import NO_COLUMN, Layout
from cotstudy.inputs.responses import HARNESS_NOTES, HarnessNotes
from cotstudy.table_row import InputRow, column_name, parse_nested_cell

# Such as exact_match, em, acc_norm, math_verify and pass@1.
ACCURACY_METRIC = re.compile(r"match|verify|correct|contains|(^|_)(acc|pass|em$)", re.IGNORECASE)
VOTING_FILTER = re.compile("maj|vote", re.IGNORECASE)  # such as maj@64
RIGHT_OR_WRONG = {"1": 1.0, "1.0": 1.0, "True": 1.0, "0": 0.0, "0.0": 0.0, "False": 0.0}
NO_ANSWER = "[invalid]"  # what a filter gives when its pattern does not match


@dataclass(frozen=True)
class Grade:
    """One metric's score of a document's first reply, under one filter."""

    score: float | None  # None if it is neither right nor wrong
    found_answer: bool


Grades = dict[str, Grade]  # by the document's key


def is_log_row(row: InputRow) -> bool:
    """Tell whether a row comes from an lm-eval log."""
    return {"doc", "resps"} <= row.cells.keys()


def read_log(rows: list[InputRow], layout: Layout) -> HarnessLog:
    """Convert an lm-eval log to a row for each document (problem), with its replies in `resps`.

    If the user named a scorer with --score, each row carries that scorer's score. Otherwise the
    import will grade the replies itself, and lm-eval's accuracy is returned as a cross-check.
    """
    # `NO_COLUMN` turns off the search for a column of thinking. A column such as `reasoning`
    # comes from the data set here, and not from the model.
    layout = replace(layout, text="resps", thinking=layout.thinking or NO_COLUMN)
    # The log repeats a document for each way to extract the answer, so we keep its first row.
    samples_by_key: dict[str, InputRow] = {}
    for row in rows:
        samples_by_key.setdefault(_document_key(row), row)
    samples = list(samples_by_key.values())
    all_targets_are_lists = all(_is_list_of_texts(row.cells.get("target")) for row in samples)

    imported_scores: dict[str, Any] = {}
    cross_check_scorer = ""
    cross_check_grades: Grades = {}
    if layout.score:
        imported_scores = _chosen_scores(rows, layout.score)
    else:
        cross_check_scorer, cross_check_grades = _most_lenient_scorer(rows)

    problem_rows = []
    for key, sample in samples_by_key.items():
        document = _document(sample)
        target = _target(sample, document, all_targets_are_lists)
        cells = {"doc_id": sample.cells.get("doc_id")}
        # The user may have named a column within the document, such as `doc.query`.
        if "doc" in layout.candidate_columns_and_parents():
            cells["doc"] = sample.cells["doc"]
        cells |= _with_gold(document, target, layout)
        if layout.score:
            # lm-eval gives a document one score, however many replies it has.
            texts = _generated_texts(sample)
            cells["resps"] = texts[0] if texts else ""
            cells[column_name(layout.score)] = imported_scores.get(key)
        else:
            cells["resps"] = _replies(sample, cross_check_grades.get(key))
        problem_rows.append(InputRow(sample.place, cells))

    result = _harness_result(cross_check_scorer, cross_check_grades) if cross_check_grades else None
    return HarnessLog(problem_rows, layout, result, id_column="doc_id")


def _harness_result(scorer: str, grades: Grades) -> HarnessResult:
    """Compute lm-eval's own accuracy, and count the replies in which it found no answer."""
    no_answer_count = sum(not grade.found_answer for grade in grades.values())
    return HarnessResult("lm-eval", scorer, _accuracy(grades), unanswered_count=no_answer_count)


def _document(sample: InputRow) -> dict[str, Any]:
    """Return the cells of the data set's row that a sample (a row of the log) was made from."""
    document = sample.cells.get("doc")
    if not isinstance(document, dict):
        raise sample.error("this is not a sample of an lm-eval task.")
    return InputRow.of(sample.place, document.items()).cells


def _generated_texts(sample: InputRow) -> list[Any]:
    """Return a sample's replies, or [] if its task only compares the likelihoods of choices."""
    # `resps` has a list of replies for each request, and a task that generates makes one request.
    match sample.cells.get("resps"):
        case [[str(), *_] as texts]:
            return list(texts)
    return []


def _chosen_scores(rows: list[InputRow], name: str) -> dict[str, Any]:
    """Return each document's score as lm-eval wrote it, for the scorer that the user named.

    lm-eval's full name for a scorer is a metric and a filter, as in "exact_match,strict-match".
    Either part alone is enough if only one scorer has it.
    """
    scores_by_scorer = _written_scores_by_scorer(rows)
    name_parts = {column_name(part) for part in name.split(",")}
    matches = [scorer for scorer in scores_by_scorer if name_parts <= set(scorer.split(","))]
    if not matches:
        advice = suggest(name, scores_by_scorer)
        raise StudyError(f"This lm-eval log has no scorer '{name}'. {advice}")
    if len(matches) > 1:
        raise StudyError(f"This lm-eval log has several of '{name}'. Name {' or '.join(matches)}.")
    return scores_by_scorer[matches[0]]


def _written_scores_by_scorer(rows: list[InputRow]) -> dict[str, dict[str, Any]]:
    """Collect every score in the log, by its scorer and then by its problem's key.

    A scorer's name joins a metric and an answer filter, as in "exact_match,strict-match".
    """
    scores: dict[str, dict[str, Any]] = defaultdict(dict)
    for row, key, filter_name in _rows_with_filters(rows):
        metrics = row.cells.get("metrics")
        if not isinstance(metrics, list):  # Early versions of lm-eval do not list the metrics.
            metrics = list(filter(ACCURACY_METRIC.search, row.cells))
        for metric in map(column_name, map(str, metrics)):
            scores[f"{metric},{column_name(filter_name)}"][key] = row.cells.get(metric)
    return scores


def _rows_with_filters(rows: list[InputRow]) -> Iterator[tuple[InputRow, str, str]]:
    """Yield each row of the log with its problem's key and the name of its answer filter."""
    occurrences: Counter[str] = Counter()
    for row in rows:
        key = _document_key(row)
        occurrences[key] += 1
        # Early versions of lm-eval do not name the filter, so a document's nth row is filter n.
        yield row, key, str(row.cells.get("filter") or f"filter {occurrences[key]}")


def _target(sample: InputRow, document: dict[str, Any], all_targets_are_lists: bool) -> Any:
    """Return the sample's gold answer, as a list if there are several accepted answers.

    lm-eval writes a list of targets as text, so "[1, 2]" may be two answers or one interval. We
    take it for one answer if `document`, the data set's row, holds exactly that text, as in MATH.
    But if every target in the log is a list of texts, it is always taken for a list.
    """
    target = sample.cells.get("target")
    answers = parse_nested_cell(target)
    if not isinstance(answers, list) or not all(map(_is_scalar, answers)):
        return target
    is_one_answer = target in document.values() and not all_targets_are_lists
    return target if is_one_answer else answers


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | int | float)


def _is_list_of_texts(target: object) -> bool:
    answers = parse_nested_cell(target)
    return isinstance(answers, list) and all(isinstance(answer, str) for answer in answers)


def _with_gold(document: dict[str, Any], target: Any, layout: Layout) -> dict[str, Any]:
    """Return the document with lm-eval's target in place of the data set's raw answer.

    For example, the target for MMLU's answer 2 is C. The raw answer stays if the user named its
    column, or if it is a GSM8K solution, which also gives the steps. It stays too if the target is
    empty, or is neither a text nor a list.
    """
    gold_columns = [name for name in layout.columns("gold") if name in document]
    if not gold_columns:
        return document | {"target": target}
    has_solution = any("####" in str(document[name]) for name in gold_columns)
    user_named_gold_column = bool(layout.gold)
    is_target_usable = bool(target) and isinstance(target, str | list)
    if user_named_gold_column or has_solution or not is_target_usable:
        return document
    return document | dict.fromkeys(gold_columns, target)


def _replies(sample: InputRow, grade: Grade | None) -> list[Any]:
    """Return a sample's generated texts, with lm-eval's score attached to the first.

    lm-eval scores only the first text. That one is wrapped in a mapping with the score, so that the
    import can check its own grading against lm-eval's. The others stay plain texts.
    """
    texts = _generated_texts(sample)
    if not texts:
        raise sample.error(
            "this is not a sample of an lm-eval task that generates text. "
            "To import only its scores, name the metric with --score."
        )
    first, *others = texts
    # If lm-eval extracted no answer, its score of 0 does not show that the reply is wrong.
    score = grade.score if grade and grade.found_answer else None
    first_with_score = {"text": first, HARNESS_NOTES: HarnessNotes(score=score)}
    return [first_with_score, *others]


def _document_key(sample: InputRow) -> str:
    """Return what a document's rows have in common, whatever their filter."""
    return digest([ascii(sample.cells.get(name)) for name in ("doc_id", "doc", "resps")])


def _most_lenient_scorer(rows: list[InputRow]) -> tuple[str, Grades]:
    """Return the name and grades of the scorer that counts the most replies as right.

    Our own grading accepts an answer in any format, so the most lenient scorer is the fairest to
    compare it with. Return "" and no grades if no scorer grades every reply as either right or
    wrong.
    """
    scorers = {
        name: grades
        for name, grades in _grades_by_scorer(rows).items()
        if all(grade.score is not None for grade in grades.values())
    }
    if not scorers:
        return "", {}
    best_name = max(scorers, key=lambda name: _leniency(scorers[name]))
    return best_name, scorers[best_name]


def _leniency(grades: Grades) -> tuple[int, int]:
    """Return a scorer's sort key: how many replies it accepts, then how many it could read."""
    right_count = sum(grade.score == 1 for grade in grades.values())
    answered_count = sum(grade.found_answer for grade in grades.values())
    return right_count, answered_count


def _accuracy(grades: Grades) -> float:
    return fmean(grade.score == 1 for grade in grades.values())


def _grades_by_scorer(rows: list[InputRow]) -> dict[str, Grades]:
    """Collect each problem's grade under each scorer, such as "exact_match, flexible-extract".

    Only metrics of accuracy count. Majority-vote filters, such as maj@64, are skipped, since they
    grade no single reply.
    """
    scorers: dict[str, Grades] = defaultdict(dict)
    for row, key, filter_name in _rows_with_filters(rows):
        if VOTING_FILTER.search(filter_name):
            continue
        found_answer = row.cells.get("filtered_resps") != [NO_ANSWER]
        for metric in filter(ACCURACY_METRIC.search, row.cells):
            name = metric if filter_name == "none" else f"{metric}, {filter_name}"
            score = RIGHT_OR_WRONG.get(str(row.cells[metric]))
            scorers[name][key] = Grade(score, found_answer=found_answer or score == 1)
    return scorers


def shared_exemplars(rows: list[InputRow]) -> tuple[str, ...]:
    """Return the few-shot examples in lm-eval's prompts, if every prompt has the same ones.

    A prompt has the form "Q: ... A: ... Q: ...". Each example is returned as its question and its
    answer, without the "Q:" and "A:". Return () if the prompts' examples differ.
    """
    exemplar_sets = set()
    for row in rows:
        match row.cells.get("arguments"):
            case {"gen_args_0": {"arg_0": str(prompt)}}:
                blocks = re.split(r"(?:^|\n\n)(?:Q|Question): ", row.as_text("prompt", prompt))
                # The first block is any instruction, and the last is the problem itself.
                exemplars = (re.sub(r"\n(?:A|Answer): ", "\n", block) for block in blocks[1:-1])
                exemplar_sets.add(tuple(exemplars))
    return exemplar_sets.pop() if len(exemplar_sets) == 1 else ()
