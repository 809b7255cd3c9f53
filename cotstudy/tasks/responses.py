"""A row's replies, with what stands beside each: its thinking, how it ended, and its tokens.

A reply is a text, or a response as an API or Inspect gave it. The fields of everything that
encloses the text are searched alike, so `usage` may be a column or a part of the response.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cotstudy import limits
from cotstudy.chains.thinking import find_thinking
from cotstudy.files.row import Row, column_name, unpacked
from cotstudy.records import Segment, StopReason
from cotstudy.tasks.layout import Layout

TOWARDS_TEXT = ("body", "choices", "output", "message", "content", "text", "response")
ENDING = ("finish_reason", "stop_reason", "done_reason", "incomplete_details.reason")
STOP_REASONS: dict[StopReason, str] = {
    "length": r"length|max_(\w+_)?tokens|model_length|model_context_window_exceeded",
    "refusal": "refusal|content_filter|safety|recitation|prohibited_content",
    "stop": "stop|stop_sequence|eos|eos_token|end_turn",
}
# Each of these is looked for beside `usage`, and in it.
WRITTEN = ("completion_tokens", "output_tokens", "eval_count")
PROMPT = ("prompt_tokens", "input_tokens", "prompt_eval_count")
THOUGHT = (
    "reasoning_tokens",
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
)
CACHED = (  # Inspect and Anthropic leave these out of the prompt's count
    "input_tokens_cache_read",
    "input_tokens_cache_write",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
COUNT = re.compile(r"([0-9]{1,9}|[1-9][0-9]{0,2}(?:[,.\s][0-9]{3}){1,2})(?:[.,]00?)?")
FACTS = {*ENDING, *WRITTEN, *PROMPT, *THOUGHT, "total_tokens", "usage"}

Fields = dict[str, Any]


def read_samples(row: Row, layout: Layout) -> list[Segment]:
    names = layout.columns("text")
    row.require_column(names, layout.advice("text"))
    nested = [name for name in names for cell in row.find(name) if isinstance(cell, list | dict)]
    name = nested[0] if nested else next(filter(row.find, names))
    cell = row.find(name)[0] if nested else row.text(names)
    try:
        samples = list(_samples(cell, _fields_around(row, name, layout)))
        if not 1 <= len(samples) <= limits.SAMPLES:
            most = limits.SAMPLES
            raise row.error(f"there are {len(samples)} texts, and a vote takes 1 to {most}.")
        return [_segment(name, own, Row(row.place, fields), layout) for own, fields in samples]
    except RecursionError as error:
        raise row.error(f"the {name} is nested too deeply.") from error


def _fields_around(row: Row, name: str, layout: Layout) -> Fields:
    fields = _named(row.cells)
    if not name.startswith("choices."):  # else the row is itself a response
        fields.pop("model", None)  # the user's own label
    for dot in re.finditer(r"\.", name):
        for enclosing in row.find(name[: dot.start()]):
            fields |= _named(enclosing) if isinstance(enclosing, dict) else {}
    return fields | {named: cell for named in layout.named() for cell in row.find(named)}


def _named(mapping: Fields) -> Fields:
    return {field_name(name): value for name, value in mapping.items()}


def field_name(written: str) -> str:
    """In a spreadsheet, `finish_reason` may be "Finish reason"."""
    return column_name(written).replace(" ", "_")


def _samples(cell: Any, fields: Fields) -> Iterator[tuple[Any, Fields]]:
    """Each sample's content, and the fields that describe it."""
    match cell:
        case dict() if "role" in cell or cell.keys() & set(TOWARDS_TEXT):
            inner = next((cell[key] for key in TOWARDS_TEXT if key in cell), None)
            yield from _samples(inner, fields | _named(cell))
        case [{"role": "system" | "developer" | "user"}, *_, last]:  # a conversation
            yield from _samples(last, fields)
        case list() if not any(map(_is_part, cell)):
            for index, item in enumerate(cell):
                yield from _samples(item, _of_sample(fields, index, len(cell)))
        case _:
            yield cell, fields


def _is_part(item: Any) -> bool:
    return isinstance(item, dict) and item.get("type", "message") != "message"


def _of_sample(fields: Fields, index: int, samples: int) -> Fields:
    """A list as long as the samples has an item for each. One count for several fits none."""
    shared = fields if samples == 1 else {"model": fields.get("model")}
    lists = {name: cell for name, cell in fields.items() if isinstance(cell, list)}
    return shared | {name: cell[index] for name, cell in lists.items() if len(cell) == samples}


def thought_and_text(content: Any) -> tuple[str, str]:
    """Of a message, or a list of parts. Thinking that is encrypted or summarised is not shown."""
    match content:
        case list():
            parts = [thought_and_text(part) for part in content]
            return "".join(thought for thought, _ in parts), "".join(text for _, text in parts)
        case {"type": "reasoning" | "thinking" as kind}:
            _, thought = thought_and_text(content.get(kind) or content.get("content"))
            return "" if content.get("redacted") else thought, ""
        case {"content": inner} | {"text": inner}:
            return thought_and_text(inner)
    return "", content if isinstance(content, str) else ""


def _segment(name: str, content: Any, beside: Row, layout: Layout) -> Segment:
    thought, text = thought_and_text(content) if isinstance(content, list) else ("", content)
    thought = beside.as_text("thinking", thought) or _thought(beside, layout, content)
    text, stop_reason = beside.as_text(name, text), _stop_reason(beside)
    if not text.strip() and _is_prose(refusal := beside.cells.get("refusal")):
        text, stop_reason = beside.as_text("refusal", refusal), "refusal"
    if thought.strip() and not (find_thinking(text) and thought.strip() in text):
        thought = thought.strip().removeprefix("<think>").removesuffix("</think>")
        is_closed = text.strip() or stop_reason == "stop"
        text = f"<think>{thought}</think>{text}" if is_closed else f"<think>{thought}"
    model = beside.cells.get("model")
    served = beside.as_text("model", model) if isinstance(model, str) else ""
    segment = Segment(text, generated=True, stop_reason=stop_reason, served=served or None)
    return _with_counts(segment, beside, layout)


def _thought(beside: Row, layout: Layout, content: Any) -> str:
    if layout.thinking is not None:
        return beside.text(layout.columns("thinking")) if layout.thinking else ""
    for name in layout.columns("thinking"):
        cell = beside.cells.get(name)
        # `thinking` and `reasoning` also name settings, with values such as true or high.
        if cell and cell is not content and (name == "reasoning_content" or _is_prose(cell)):
            return beside.as_text(name, cell)
    return ""


def _is_prose(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell.split(maxsplit=1)) > 1


def _stop_reason(beside: Row) -> StopReason | None:
    said = (field_name(str(cell)).rstrip(".") for name in ENDING for cell in beside.find(name))
    known = (
        why for word in said for why, words in STOP_REASONS.items() if re.fullmatch(words, word)
    )
    return next(known, None)


def _with_counts(segment: Segment, beside: Row, layout: Layout) -> Segment:
    named = layout.columns("tokens")
    cells = [unpacked(beside.cells.get(name)) for name in (*named, "usage")]
    usage = next((cell for cell in cells if isinstance(cell, dict)), None)
    counts = replace(beside, cells=beside.cells | {"usage": usage})
    if named and not isinstance(cells[0], dict):
        written = _count(beside, named)
        if written is None and (said := beside.text(named).strip()) not in ("", "NaN", "nan"):
            raise beside.error(f"the {named[0]} must be a count of tokens, not '{said[:60]}'.")
    else:
        written = _count(counts, WRITTEN)
    prompt, total = _count(counts, PROMPT), _count(counts, ["total_tokens"])
    if prompt is not None:
        prompt += sum(_count(counts, [name]) or 0 for name in CACHED)
    # Gemini's thinking is only in the total.
    uncounted = max(0, total - prompt - written) if total and prompt and written is not None else 0
    thought = _count(counts, THOUGHT) or uncounted
    return replace(
        segment,
        tokens=None if written is None else written + uncounted,
        unseen_tokens=thought if thought and not find_thinking(segment.text) else None,
        prompt_tokens=prompt,
    )


def _count(row: Row, names: Sequence[str]) -> int | None:
    for name in [*names, *(f"usage.{name}" for name in names)]:
        for cell in row.find(name):
            if whole := COUNT.fullmatch(str(cell).strip()):
                return int(re.sub(r"\D", "", whole[1]))
    return None
