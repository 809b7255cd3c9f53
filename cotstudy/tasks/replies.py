"""Problems and their replies, from a file of texts that were made elsewhere."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path

from cotstudy.chains.thinking import find_thinking, opened_unseen
from cotstudy.digest import digest
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.records import Record, Reply, Segment
from cotstudy.tasks.harnesses import plain_rows, shared_exemplars
from cotstudy.tasks.layout import Layout
from cotstudy.tasks.responses import FACTS, field_name, read_samples
from cotstudy.tasks.rows import FEW, repeats, usable_problems

log = logging.getLogger(__name__)


def read_generations(path: Path, layout: Layout) -> Record:
    table = read_table(path, layout)
    rows, replies = read_replies(table, layout)
    usable = usable_problems(rows, layout)
    problems = {index: replace(each, problem_set="imported") for index, each in usable.items()}
    _check_not_empty([(rows[index], replies[index]) for index in problems])
    again = repeats(problems)
    # Published sets repeat a few questions, and published scores count every row. More repeats
    # are samples or a joined file, and counting them would overstate the evidence.
    are_few = len(again) <= FEW * len(rows)
    times: Counter[int] = Counter()
    for index, original in again.items():
        if are_few:  # a question's second row pairs with its second row in another run
            times[original] += 1
            paired_by = digest([problems[original].id, times[original]])
            problems[index] = replace(problems[index], paired_by=paired_by)
        elif replies[index] == replies[original]:
            del problems[index]
        else:
            raise rows[index].error(
                "this question came before with another text. "
                "Keep one of them, or list a question's samples in one row so that they vote."
            )
    if again:
        how = "count each time" if are_few else "count once"
        log.warning(
            f"{len(again)} repeated question(s) {how}; the first is {rows[min(again)].place}."
        )
    return Record(shared_exemplars(table), [*problems.values()], [replies[i] for i in problems])


def read_table(path: Path, layout: Layout) -> list[Row]:
    names = [*layout.columns("question"), *layout.columns("text"), "prediction"]
    return read_rows(path, names, layout.advice("text"))


def read_replies(table: list[Row], layout: Layout) -> tuple[list[Row], list[list[Reply]]]:
    """Each problem's row, without the columns that describe a reply, and its samples."""
    rows, layout = plain_rows(table, layout)
    layout = layout.fitted_to(rows[0], "text")
    for part in "thinking", "tokens", "hint":  # not every row needs them
        names = layout.columns(part)
        if getattr(layout, part) and not any(row.find(names[0]) for row in rows):
            rows[0].require_column(names)
    samples = with_thinking_opened(written := [read_samples(row, layout) for row in rows])
    pairs = zip(rows, written, samples, strict=True)
    if cut := [row.place for row, old, new in pairs for n in range(len(old)) if old[n] != new[n]]:
        log.warning(
            f"Many texts close thinking that they never open, so {len(cut)} that do not close "
            f"it are unfinished; the first is {cut[0]}. A finish_reason of stop overrules that."
        )
    present = {name for row in rows for name in row.cells}
    of_replies = layout.outermost(["text", "thinking", "tokens"]) | FACTS
    kept = {name for name in present if not {name, field_name(name)} & of_replies}
    kept |= layout.outermost(["question", "gold", "choices", "id", "hint"])
    for_problems = [
        replace(row, cells={name: row.cells[name] for name in row.cells if name in kept})
        for row in rows
    ]
    return for_problems, [[Reply([segment]) for segment in own] for own in samples]


def with_thinking_opened(samples: list[list[Segment]]) -> list[list[Segment]]:
    """Where the template opened the thinking, a reply that was cut off in it has no mark at all."""
    texts = [segment.text for own in samples for segment in own]
    if not (mark := opened_unseen(texts)):
        return samples
    shortest = min(each.end for each in map(find_thinking, texts) if each and not each.is_opened)
    return [
        [replace(s, text=mark + s.text) if _ends_in_thinking(s, shortest) else s for s in own]
        for own in samples
    ]


def _ends_in_thinking(segment: Segment, shortest_thinking: int) -> bool:
    text = segment.text.strip()
    if not text or find_thinking(text):
        return False
    if segment.stop_reason:
        return segment.stop_reason == "length"
    # No limit that let the others finish cut this off: it is a plain reply among thinking ones.
    looks_whole = text.endswith((*".!)}$*", "\\]")) or len(text.split()) == 1
    return not (looks_whole and len(text) < shortest_thinking / 2)


def _check_not_empty(answered: list[tuple[Row, list[Reply]]]) -> None:
    """An empty text is more often a request that failed than a model's silence."""
    empty = [row for row, samples in answered if all(map(_is_empty_for_no_reason, samples))]
    if len(empty) == len(answered):
        raise empty[0].error("the text is empty, here and in every other row.")
    if empty:
        log.warning(
            f"{len(empty)} text(s) are empty; the first is {empty[0].place}. They lower the "
            "accuracy, but a verdict allows that they might have been right."
        )


def _is_empty_for_no_reason(reply: Reply) -> bool:
    return not reply.text.strip() and reply.segments[0].stop_reason not in ("length", "refusal")
