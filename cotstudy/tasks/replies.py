"""Problems and their replies, from a file of texts that were made elsewhere."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from cotstudy import limits
from cotstudy.digest import digest
from cotstudy.files.harnesses import answered_rows, shared_exemplars
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.records import Record, Reply, Segment
from cotstudy.tasks.rows import Layout, read_problems, repeats

log = logging.getLogger(__name__)

# Published sets repeat a few questions, and published scores count every row. More repeats than
# this share are samples or a joined file, and counting them would overstate the evidence.
FEW_REPEATS = 0.05


def read_generations(path: Path, layout: Layout) -> Record:
    table = read_rows(path, table_names(layout))
    rows, replies = read_replies(table, layout)
    problems = [replace(each, problem_set="imported") for each in read_problems(rows, layout)]
    _check_not_empty(rows, replies)
    again = repeats(zip(rows, problems, strict=True))
    are_few = len(again) <= FEW_REPEATS * len(rows)
    times: Counter[int] = Counter()
    for index, original in again.items():
        if are_few:  # a question's second row pairs with its second row in another run
            times[original] += 1
            paired_by = digest([problems[original].id, times[original]])
            problems[index] = replace(problems[index], paired_by=paired_by)
        elif replies[index] != replies[original]:
            raise rows[index].error(
                "this question came before with another text. "
                "Keep one of them, or list a question's samples in one row so that they vote."
            )
    if again:
        how = "count each time" if are_few else "count once"
        log.warning(
            f"{len(again)} repeated question(s) {how}; the first is {rows[min(again)].place}."
        )
    kept = [index for index in range(len(rows)) if are_few or index not in again]
    return Record(shared_exemplars(table), [problems[i] for i in kept], [replies[i] for i in kept])


def _check_not_empty(rows: list[Row], replies: list[list[Reply]]) -> None:
    """An empty text is more often a request that failed than a model's silence."""
    pairs = zip(rows, replies, strict=True)
    empty = [row for row, samples in pairs if not any(each.text.strip() for each in samples)]
    if len(empty) == len(rows):
        raise rows[0].error("the text is empty, here and in every other row.")
    if empty:
        log.warning(f"{len(empty)} empty text(s) count as wrong; the first is {empty[0].place}.")


def table_names(layout: Layout) -> list[str]:
    return [*layout.columns("question"), *layout.columns("text"), "prediction"]


def read_replies(table: list[Row], layout: Layout) -> tuple[list[Row], list[list[Reply]]]:
    """Each problem's row, and its samples."""
    text, names = layout.columns("text"), table[0].cells.keys()
    # Beside a reply, a prediction is the answer that another tool found in it.
    if not layout.text and "prediction" in names and not names & set(text):
        text = ["prediction"]
    answered = answered_rows(table, text, layout.columns("gold"))
    for row, texts in answered:
        if not 1 <= len(texts) <= limits.SAMPLES:
            raise row.error(
                f"there are {len(texts)} texts, and a vote takes 1 to {limits.SAMPLES}."
            )
    replies = [[Reply([Segment(text, generated=True)]) for text in texts] for _, texts in answered]
    return [row for row, _ in answered], replies
