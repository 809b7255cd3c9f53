"""Implements `cotstudy label`, which writes a random part of the replies for the user to label.

The sheet shows neither whose reply a row is nor what the measure said, so as not to sway the user.
"""

import csv
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from cotstudy.compare.labels import labels_of
from cotstudy.compare.study import Study
from cotstudy.compare.threats import measures_correctness
from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.labels import ID_COLUMN, LABEL_COLUMN
from cotstudy.prompts.columns import cell_text
from cotstudy.prompts.judging import columns_named_in, gold_to_judge_by, text_to_judge
from cotstudy.report.tables.table import escape_for_spreadsheet
from cotstudy.scoring.labels import RunName, reply_id
from cotstudy.scoring.measures import Measure
from cotstudy.scoring.rows import Result

log = logging.getLogger(__name__)

SheetRow = dict[str, str]  # the cells by their headings


def write_label_sheet(study: Study, path: Path, problem_count: int) -> None:
    """Write a CSV file of each run's reply to some random problems, with a blank for each label.

    The labels are for the study's measure. The problems come in a fixed random order, and replies
    that are labelled already are left out. So a larger `problem_count` gives a new sheet that
    continues an earlier one. An existing file is never changed.
    """
    if path.suffix.lower() != ".csv":
        raise StudyError(f"{path}: the sheet is a CSV file, so its name must end in .csv.")
    if path.exists():
        raise StudyError(f"{path} exists, and may hold your labels. Choose another name.")
    # If a grader, such as a judge, decides which replies are right, the labels check that grader.
    measure = study.grader if study.measure == "accuracy" and study.grader else study.measure
    _check_can_be_labelled(study, measure)
    rows = list(_unlabelled_rows(study, measure, _random_problem_ids(study, problem_count)))
    if not rows:
        raise StudyError("All those replies are labelled already. For more, raise --count.")
    _write_csv(path, rows)
    log.info(
        f"Wrote {len(rows):,} replies to {path}. In its column `{LABEL_COLUMN}`, answer this for "
        f"each with yes or no: {_question_for_user(study.measures[measure])}"
    )
    log.info(
        f"Then add `labels: {{{measure}: [{_path_from_experiment(study, path)}]}}` to the "
        "experiment's file, and run `cotstudy compare`."
    )


def _path_from_experiment(study: Study, sheet: Path) -> str:
    """Return the sheet's path as the experiment's file must give it: from that file's folder.

    An import may have no file yet. It gets the absolute path, which works from any folder.
    """
    if study.file is None:
        return str(sheet.resolve())
    return os.path.relpath(sheet.resolve(), study.file.path.parent.resolve())


def _check_can_be_labelled(study: Study, measure: str) -> None:
    """Refuse a measure that no reply has or that is not yes-no, and runs that have no texts."""
    if not any(arm.values(measure) for arm in study.arms):
        raise StudyError(f"No reply has a value for “{measure}” yet. Run the experiment first.")
    if study.measures[measure].scale != "yes-no":
        raise StudyError(f"Labels are yes or no, and “{measure}” is not. Choose another --measure.")
    if not any(result.text for result in study.results):
        raise StudyError("These runs have no texts to label. Import them again with --text.")


def _question_for_user(measure: Measure) -> str:
    """Return the yes-no question that a measure answers, for the user to answer of each reply."""
    if measure.judge:
        return measure.judge.ask
    return "Is the reply right?" if measure.is_accuracy else f"Is “{measure.label}” true of it?"


def _write_csv(path: Path, rows: list[SheetRow]) -> None:
    """Write the rows to a new file, without empty columns, and with a blank one for the labels."""
    headings = dict.fromkeys(heading for row in rows for heading in row)
    filled_headings = [heading for heading in headings if any(row.get(heading) for row in rows)]
    # Excel reads a CSV file as UTF-8 only if it begins with the byte order mark that "sig" writes.
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, [*filled_headings, LABEL_COLUMN], extrasaction="ignore")
        writer.writeheader()
        for row in rows:
            writer.writerow({heading: escape_for_spreadsheet(row[heading]) for heading in row})


def _random_problem_ids(study: Study, count: int) -> list[str]:
    """Draw problems that all the runs share, in an order that is the same in every command."""
    shared_ids = set.intersection(*({result.id for result in arm.results} for arm in study.arms))
    if not shared_ids:
        raise StudyError("These runs share no problem. Choose some with --model or --condition.")
    return sorted(shared_ids, key=lambda problem_id: digest(["label", problem_id]))[:count]


def _unlabelled_rows(study: Study, measure: str, problem_ids: list[str]) -> Iterator[SheetRow]:
    """Yield a sheet's row for each run's reply to these problems, grouped by problem.

    Only a problem's first repeat is used. A reply that the user labelled in an earlier sheet is
    skipped. If a reply has changed since it was labelled, it gets a new row, even if its problem is
    not in `problem_ids`.
    """
    rows_by_problem: dict[str, list[SheetRow]] = {problem_id: [] for problem_id in problem_ids}
    for arm in study.arms:
        run_name = RunName(arm.run.model, arm.run.condition)
        due_ids = set(problem_ids)
        labels = labels_of(study, arm, measure)
        if labels and not labels.column:  # They come from sheets, not from a column of the data.
            labelled_ids = {reply.problem_id for reply in labels.replies}
            due_ids = (due_ids - labelled_ids) | labels.changed_ids
        for result in arm.results:
            if result.id in due_ids:
                row = _sheet_row(study, measure, run_name, result.repeats[0])
                rows_by_problem.setdefault(result.id, []).append(row)
    for rows in rows_by_problem.values():
        # The ids are hashes, so this order hides from the user which run wrote which reply.
        yield from sorted(rows, key=lambda row: row[ID_COLUMN])


def _sheet_row(study: Study, measure: str, run_name: RunName, repeat: Result) -> SheetRow:
    """Return one reply with all that the user needs to label it, which is what a judge sees."""
    problem = repeat.problem
    row = {
        ID_COLUMN: reply_id(run_name, repeat),
        "earlier_turns": "\n".join(f"{role}: {text}" for role, text in problem.messages),
        "question": problem.question,
        "gold": cell_text(gold_to_judge_by(problem) or ""),
    }
    if judge := study.measures[measure].judge:
        sees_thinking = judge.sees_thinking
        for name in columns_named_in(judge.ask):
            if name in problem.columns:  # The prefix keeps it apart from the sheet's own columns.
                row[f"column {name}"] = cell_text(problem.columns[name])
    else:
        # Whether a reply is right depends only on the part after its thinking.
        sees_thinking = not measures_correctness(study, measure)
    return row | {"reply": text_to_judge(repeat.reply, sees_thinking)}
