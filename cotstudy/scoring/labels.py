"""Matches the user's labels to a run's replies. A label is their own yes or no for one reply.

Labels come from a column of the imported file, or from sheets that `cotstudy label` wrote.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import BaseModel

from cotstudy.digest import digest
from cotstudy.kinds import KINDS
from cotstudy.scoring.estimates import Entries
from cotstudy.scoring.rows import Result, measures_of
from cotstudy.stats.estimates import Estimate, estimate, ratio
from cotstudy.table_row import column_name

SHORT_SPELLINGS = {"1": "yes", "y": "yes", "0": "no", "n": "no"}


class LabelSource(BaseModel, frozen=True):
    """Where the user's labels for one measure are: in a column, or else in `by_reply_id`."""

    column: str | None = None
    by_reply_id: dict[str, bool] = {}  # the labels that were read from sheets


class RunName(NamedTuple):
    """The model and condition of a run, which stay the same when it is made again or exported."""

    model: str
    condition: str


class LabelledReply(NamedTuple):
    """The user's yes or no for one reply, beside the measure's."""

    problem_id: str
    label: bool  # the user's
    value: bool  # the measure's


@dataclass(frozen=True)
class RunLabels:
    """The user's labels of one run's replies, for one measure."""

    column: str | None  # None if they come from sheets
    replies: list[LabelledReply]
    unreadable_cells: list[str]  # These are in the column, and are neither blank nor yes or no.
    changed_ids: set[str]  # the problems whose reply has changed since a sheet labelled it

    def errors(self) -> dict[str, float]:
        """Return the measure's error on each labelled problem, by id, as a mean over any repeats.

        The error is the user's label minus the measure's value, with yes as 1 and no as 0. So it is
        1 where the user said yes and the measure said no.
        """
        errors_by_problem = defaultdict(list)
        for reply in self.replies:
            errors_by_problem[reply.problem_id].append(reply.label - reply.value)
        return {problem_id: fmean(errors) for problem_id, errors in errors_by_problem.items()}


def read_label(cell: object) -> bool | None:
    """Read a label such as "Yes", "n", false or 1.0. Return None for a blank or any other text."""
    text = str(cell).strip().lower().removesuffix(".0")
    word = KINDS["yes-no"].read_gold(SHORT_SPELLINGS.get(text, text))
    return None if word is None else word == "yes"


def reply_id(run_name: RunName, repeat: Result) -> str:
    """Return the id of a reply in a sheet, which does not tell the labeller whose reply it is.

    It has two parts: a digest of the reply's place (its run, problem and repeat), and one of its
    text. The "r" keeps a spreadsheet from reading it as a number.
    """
    place = digest([run_name, repeat.id, repeat.reply.repeat], length=12)
    return f"r{place}-{digest(repeat.text, length=6)}"


def _place_in(labelled_id: str) -> str:
    """Return the part of a reply's id that stays the same when the reply is generated anew."""
    place, _, _ = labelled_id.partition("-")
    return place


def match_labels(
    run_name: RunName, results: list[Result], sources: Mapping[str, LabelSource]
) -> dict[str, RunLabels]:
    """Find the user's own yes or no for a run's replies, for each yes-no measure that they check.

    `sources` says where each measure's labels are: in a column of the problems, or in spreadsheets
    that the user filled in. A judge's own settings may name such a column too. The result is keyed
    by the measure's name.
    """
    labels_by_measure = {}
    for name, measure in measures_of(results).items():
        source = sources.get(name)
        if source is None and measure.judge and measure.judge.labels:
            source = LabelSource(column=measure.judge.labels)
        if source is None or measure.scale != "yes-no":
            continue
        if source.column:
            labels_by_measure[name] = _labels_in_column(results, name, source.column)
        else:
            labels_by_measure[name] = _labels_in_sheets(results, name, run_name, source.by_reply_id)
    return labels_by_measure


def _labels_in_column(results: list[Result], measure: str, column: str) -> RunLabels:
    """Read a run's labels for a measure from one of its problems' columns."""
    replies = []
    unreadable_cells = []
    for result in results:
        for repeat, cell in _cells_by_repeat(result, column_name(column)):
            if cell is None or not str(cell).strip():
                continue
            label = read_label(cell)
            if label is None:
                unreadable_cells.append(str(cell))
            elif measure in repeat.values:
                replies.append(LabelledReply(result.id, label, bool(repeat.values[measure])))
    return RunLabels(column, replies, unreadable_cells, changed_ids=set())


def _cells_by_repeat(result: Result, column: str) -> list[tuple[Result, Any]]:
    """Pair a problem's repeats with their cells in the column of labels.

    A repeat that is a majority vote takes the cell of its winning sample.

    If the problem was imported from several rows, each reply has its own row's cell. Otherwise the
    problem has one cell: a list with a label for each reply, or a single label for the first.
    """
    if any(reply.row_cells is not None for reply in result.replies):
        return [(repeat, (repeat.reply.row_cells or {}).get(column)) for repeat in result.repeats]
    cell = result.columns.get(column)
    samples = result.rows  # Each is one generated reply.
    if not (isinstance(cell, list) and len(cell) == len(samples)):
        return [(result.repeats[0], cell)]
    label_by_sample = dict(zip(samples, cell, strict=True))
    # `repeat.row` is the repeat's winning sample, or its only one.
    return [(repeat, label_by_sample[repeat.row]) for repeat in result.repeats]


def _labels_in_sheets(
    results: list[Result], measure: str, run_name: RunName, labels_by_id: Mapping[str, bool]
) -> RunLabels:
    """Pick out one run's labels from the spreadsheets in which the user labelled replies.

    `labels_by_id` covers all runs. A reply's id has two parts: its place (the run, problem and
    repeat), and a digest of its text. If only the place matches, the reply was generated again
    after it was labelled. That label is not used, and its problem is listed in `changed_ids`.
    """
    labelled_places = set(map(_place_in, labels_by_id))
    replies = []
    changed_ids = set()
    for result in results:
        for repeat in result.repeats:
            current_id = reply_id(run_name, repeat)
            if current_id not in labels_by_id:
                if _place_in(current_id) in labelled_places:
                    changed_ids.add(result.id)
            elif measure in repeat.values:
                value = bool(repeat.values[measure])
                replies.append(LabelledReply(result.id, labels_by_id[current_id], value))
    return RunLabels(column=None, replies=replies, unreadable_cells=[], changed_ids=changed_ids)


def agreement_entries(labels_by_measure: Mapping[str, RunLabels]) -> Entries:
    """Yield how often each measure agrees with the user's own labels of some replies.

    There are three rates: on all labelled replies, on those labelled yes, and on those labelled no.
    The topic is "judges" for any measure, since `compare --json` has always called it that.
    """
    for measure, labels in labels_by_measure.items():
        replies_by_key = {
            "agreement": labels.replies,
            "agreement_on_yes": [reply for reply in labels.replies if reply.label],
            "agreement_on_no": [reply for reply in labels.replies if not reply.label],
        }
        for key, replies in replies_by_key.items():
            yield ("judges", measure, key), _agreement_rate(replies)


def _agreement_rate(replies: list[LabelledReply]) -> Estimate | None:
    """Return the share of labelled replies on which the measure agrees with the user's label.

    Replies to one problem are not independent. So if a problem has several labelled replies, the
    interval takes the problem as its unit.
    """
    agreements_by_problem = defaultdict(list)
    for reply in replies:
        agreements_by_problem[reply.problem_id].append(reply.value == reply.label)
    has_one_reply_per_problem = len(agreements_by_problem) == len(replies)
    if has_one_reply_per_problem:
        return estimate([reply.value == reply.label for reply in replies], "yes-no")
    return ratio(
        [(sum(agreements), len(agreements)) for agreements in agreements_by_problem.values()]
    )
