"""A row's replies, with what stands beside each: its thinking, how it ended, and its tokens.

A reply is a text, or a response as an API or Inspect gave it. The fields of everything that
encloses the text are searched alike, so `usage` may be a column or a part of the response.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from cotstudy import limits, tool_calls
from cotstudy.inputs.called_tools import CALL_FIELDS, final_tool_calls
from cotstudy.inputs.layout import NO_COLUMN, Layout
from cotstudy.inputs.message_parts import (
    Thought,
    thought_in_details,
    thought_in_parts,
    visible_text,
)
from cotstudy.inputs.scores import listed_cells, read_money, read_score
from cotstudy.inputs.usage import USAGE_COLUMNS, ImportedUsage, read_usage
from cotstudy.records import Reply, Segment, StopReason
from cotstudy.table_row import InputRow, column_name, parse_nested_cell
from cotstudy.thinking import ThinkingBlock, find_thinking, join_thinking
from cotstudy.tool_calls import ToolCall

# The first of these keys that a response has leads towards its text, as in choices -> message.
KEYS_TOWARDS_TEXT = ("body", "choices", "output", "message", "content", "text", "response")
STOP_REASON_FIELDS = ("finish_reason", "stop_reason", "done_reason", "incomplete_details.reason")
# Each of our stop reasons, with a pattern of the ways in which APIs spell it.
STOP_REASONS: dict[StopReason, str] = {
    "length": r"length|max_(\w+_)?tokens|model_length|model_context_window_exceeded",
    "refusal": "refusal|content_filter|safety|recitation|prohibited_content",
    "stop": "stop|stop_sequence|eos|eos_token|end_turn|tool_calls|tool_use|function_call",
    "failed": "failed",
}
REPLY_METADATA_COLUMNS = {*STOP_REASON_FIELDS, *USAGE_COLUMNS, "reasoning_details"}
HARNESS_NOTES = "harness_notes"  # the field in which a log's reader puts a reply's `HarnessNotes`


Fields = dict[str, Any]


@dataclass(frozen=True)
class HarnessNotes:
    """What a harness recorded about a reply, outside the model's response."""

    score: float | None = None
    other_calls: tuple[ImportedUsage, ...] = ()  # that the solver made for it, such as a critique


@dataclass(frozen=True)
class Sample:
    """One reply of a file. Its token counts stay apart until the file shows what they include."""

    segment: Segment
    usage: ImportedUsage
    notes: HarnessNotes
    score: float | None = None  # from --score
    money: float | None = None  # from --cost

    def as_reply(self, output_excludes_thinking: bool) -> Reply:
        """Convert the sample to a `Reply` whose segments carry all the tokens that it cost.

        A harness may have called the model several times for one reply, as for a critique. Each of
        the extra calls becomes a leading segment with tokens but no text.
        `output_excludes_thinking` says that the file's output counts omit the thinking tokens, so
        those must be added.
        """
        textless_segment = Segment("", generated=True, stop_reason="stop")
        calls = [(textless_segment, usage) for usage in self.notes.other_calls]
        segments = []
        for segment, usage in [*calls, (self.segment, self.usage)]:
            whole_usage = usage.with_thinking_in_output(output_excludes_thinking)
            segments += _with_token_counts(segment, whole_usage)
        return Reply(segments, harness_score=self.notes.score, score=self.score, money=self.money)


def _with_token_counts(segment: Segment, usage: ImportedUsage) -> list[Segment]:
    """Return a segment of a reply with the token counts in `usage`, split in two if they allow.

    It is split into the thinking and the final text if it has the model's complete thinking, and
    `usage` counts both the thinking tokens and the output tokens. The tokens of hidden or
    summarized thinking are recorded as the one segment's `unseen_tokens`.
    """
    segment = replace(segment, tokens=usage.output, prompt_tokens=usage.prompt)
    if not usage.thinking:
        return [segment]
    thinking = Reply([segment]).thinking_block
    if thinking is None or segment.thinking_form == "summary":
        return [replace(segment, unseen_tokens=usage.thinking)]
    if usage.output is None or not thinking.is_closed:
        return [segment]
    thinking_part = replace(
        segment,
        text=segment.text[: thinking.end],
        stop_reason="stop",
        tokens=usage.thinking,
    )
    final_part = replace(
        segment,
        text=segment.text[thinking.end :],
        thinking_block=None,
        tokens=usage.output - usage.thinking,
        prompt_tokens=None if usage.prompt is None else 0,  # They count in the thinking part.
    )
    return [thinking_part, final_part]


def read_samples(row: InputRow, layout: Layout) -> list[Sample]:
    """Return the replies in a row's text column, which may hold one or a list of them.

    Each reply comes with its token counts, and with its score and cost if the user named such
    columns.
    """
    name, cell = _reply_cell(row, layout)
    model_label = str(row.cells.get("model") or "")
    try:
        contents = list(_contents_with_fields(cell, _reply_metadata(row, name, layout)))
        if not 1 <= len(contents) <= limits.SAMPLES:
            raise row.error(
                f"there are {len(contents)} texts, and a problem takes 1 to {limits.SAMPLES}."
            )
        samples = [
            _read_sample(name, content, InputRow(row.place, fields), layout, model_label)
            for content, fields in contents
        ]
    except RecursionError as error:
        raise row.error(f"the {name} is nested too deeply.") from error
    fields_by_sample = [InputRow(row.place, fields) for _, fields in contents]
    scores = _scores_of_samples(row, fields_by_sample, layout)
    costs = _costs_of_samples(row, fields_by_sample, layout)
    return [
        replace(sample, score=score, money=cost)
        for sample, score, cost in zip(samples, scores, costs, strict=True)
    ]


def _scores_of_samples(
    row: InputRow, fields_by_sample: list[InputRow], layout: Layout
) -> list[float | None]:
    """Return the score of each of a row's replies. One score for the row holds for all of them.

    `fields_by_sample` has each reply's own fields, which may include its score.
    """
    if not layout.score:
        return [None] * len(fields_by_sample)
    column = column_name(layout.score)
    return [
        read_score(row, column, cell) for cell in _cells_of_samples(row, fields_by_sample, column)
    ]


def _costs_of_samples(
    row: InputRow, fields_by_sample: list[InputRow], layout: Layout
) -> list[float | None]:
    """Return the money that each of a row's replies cost, or None where that is unknown.

    A single cost for the whole row is divided equally among its replies. `fields_by_sample` has
    each reply's own fields, which may include its cost.
    """
    if not layout.cost:
        return [None] * len(fields_by_sample)
    column = column_name(layout.cost)
    cells = _cells_of_samples(row, fields_by_sample, column)
    costs = [read_money(row, column, cell) for cell in cells]
    is_cost_of_whole_row = row.has_column(column) and listed_cells(row, column) is None
    if is_cost_of_whole_row:
        return [None if cost is None else cost / len(costs) for cost in costs]
    return costs


def _cells_of_samples(row: InputRow, fields_by_sample: list[InputRow], column: str) -> list[Any]:
    """Return a column's value for each of a row's replies, or None where a reply has no value.

    The row's cell may list a value for each reply, or have one value for all. A row without the
    column may have it within each reply, as in `samples: [{"text": "4", "score": 1}]`.
    """
    sample_count = len(fields_by_sample)
    cells = listed_cells(row, column)
    if cells is None:
        rows_to_search = [row] * sample_count if row.has_column(column) else fields_by_sample
        return [next(iter(fields.find(column)), None) for fields in rows_to_search]
    if len(cells) != sample_count:
        raise row.error(f"the {column} lists {len(cells)} values for {sample_count} text(s).")
    return cells


def _reply_cell(row: InputRow, layout: Layout) -> tuple[str, Any]:
    """Return the name and the value of the column that holds a row's reply or replies.

    This is normally the text column. If the row has several usual ones, such as `text` and
    `output`, a column that holds a list or a mapping is preferred. If the row has tool calls and no
    text, the calls are the reply. A file that brings its own scores (--score) needs no replies, and
    a row without one gets an empty text for each of its scores.
    """
    if calls_message := _message_of_row_with_calls(row, layout):
        return "tool_calls", calls_message
    if layout.score and layout.text == NO_COLUMN:  # The file has only scores.
        scores = listed_cells(row, column_name(layout.score))
        return "text", "" if scores is None else [""] * len(scores)
    names = layout.columns("text")
    if layout.score and not row.present_columns(names):  # JSON may omit a failed request's text.
        return "text", ""
    row.require_column(names, layout.missing_column_advice("text"))
    present_names = row.present_columns(names)
    for name in present_names:
        (cell,) = row.find(name)
        if isinstance(cell, list | dict):
            return name, cell
    return present_names[0], row.text(names)


def _message_of_row_with_calls(row: InputRow, layout: Layout) -> Fields | None:
    """Return an assistant's message made of a row's `tool_calls`, if the calls are the reply.

    Return None if the row also has a text, since the calls are then only an agent's steps. Return
    None too if `tool_calls` is the gold column, which holds the expected calls.
    """
    calls = parse_nested_cell(row.cells.get("tool_calls"))
    # The last test is true only if the user named `tool_calls` as the gold column.
    if not calls or not isinstance(calls, list) or "tool_calls" in layout.columns("gold"):
        return None
    text_columns = [name for name in layout.columns("text") if name != "tool_calls"]
    has_text = any(cell for name in text_columns for cell in row.find(name))
    return None if has_text else {"role": "assistant", "tool_calls": calls}


def _reply_metadata(row: InputRow, text_column: str, layout: Layout) -> Fields:
    """Collect the fields that may describe a reply, such as `usage` or `finish_reason`.

    These are the row's cells, and the fields of each mapping that encloses the text. For the column
    `reply.message.text`, those mappings are `reply` and `reply.message`. Where names clash, the
    inner field wins, and a column that the user named wins over all.
    """
    fields = _with_normalized_keys(row.cells)
    # A row's `tool_calls` column may hold the expected calls, which must not pass for the reply.
    for name in CALL_FIELDS:
        fields.pop(name, None)
    row_is_api_response = text_column.startswith("choices.")
    if not row_is_api_response:
        fields.pop("model", None)  # it is the user's own label, and not what a server reported
    for dot in re.finditer(r"\.", text_column):
        for enclosing_cell in row.find(text_column[: dot.start()]):
            if isinstance(enclosing_cell, dict):
                fields |= _with_normalized_keys(enclosing_cell)
    named_columns = layout.user_named_columns() - set(CALL_FIELDS)
    return fields | {name: cell for name in named_columns for cell in row.find(name)}


def _with_normalized_keys(mapping: Fields) -> Fields:
    return {field_name(name): value for name, value in mapping.items()}


def field_name(written: str) -> str:
    """Normalize a field's name, so that a spreadsheet's "Finish reason" is `finish_reason`."""
    return column_name(written).replace(" ", "_")


def _contents_with_fields(cell: Any, fields: Fields) -> Iterator[tuple[Any, Fields]]:
    """Yield the content of each reply in a cell, with the metadata that belongs to it.

    The cell may be a text, an API's response, a conversation, or a list of those. A content is a
    text or a list of a message's parts. For example, {"text": "4", "finish_reason": "stop"} yields
    "4", with that mapping's fields added to `fields`.
    """
    match cell:
        case dict() if "role" in cell or cell.keys() & {*KEYS_TOWARDS_TEXT, *CALL_FIELDS}:
            inner_cell = next((cell[key] for key in KEYS_TOWARDS_TEXT if key in cell), None)
            yield from _contents_with_fields(inner_cell, fields | _with_normalized_keys(cell))
        case [{"role": "system" | "developer" | "user"}, *_, last_message]:  # a conversation
            yield from _contents_with_fields(last_message, fields)
        case list() if not any(map(_is_message_part, cell)):  # several samples
            for index, sample in enumerate(cell):
                sample_fields = _fields_of_sample(fields, index, sample_count=len(cell))
                yield from _contents_with_fields(sample, sample_fields)
        case _:
            yield cell, fields


def _is_message_part(value: Any) -> bool:
    """Tell whether a value is a part of one message, such as {"type": "text", "text": "Hi"}."""
    return isinstance(value, dict) and value.get("type", "message") != "message"


def _fields_of_sample(fields: Fields, index: int, sample_count: int) -> Fields:
    """Pick one reply's metadata, where a row lists `sample_count` replies.

    A field that lists a value for each reply, such as `tokens: [12, 30]`, gives its value at
    `index`. A field such as `tokens: 42` cannot be assigned to one of several replies, so it is
    dropped. Only `model` is shared by all.
    """
    shared_fields = fields if sample_count == 1 else {"model": fields.get("model")}
    sample_fields = {
        name: cell[index]
        for name, cell in fields.items()
        if isinstance(cell, list) and len(cell) == sample_count
    }
    return shared_fields | sample_fields


def _read_sample(
    column: str, content: Any, fields: InputRow, layout: Layout, model_label: str
) -> Sample:
    """Build one sampled reply, with its text, thinking, stop reason, model and token counts.

    `content` is a text or a message's parts, and `fields` is the metadata beside it. `column` names
    the content in errors. `model_label` is what the user wrote in the row's `model` column.
    """
    text = fields.as_text(column, visible_text(content) if isinstance(content, list) else content)
    if calls := final_tool_calls(content, fields):
        text = fields.as_text(column, _with_calls_as_final_part(text, calls))
    stop_reason = _read_stop_reason(fields)
    # OpenAI's API leaves the content empty for a refusal, and puts its words in this field.
    refusal = fields.cells.get("refusal")
    if not text.strip() and _has_several_words(refusal):
        text = fields.as_text("refusal", refusal)
        stop_reason = "refusal"
    thought = _read_thought(content, fields, layout)
    model = fields.cells.get("model")
    served_model = fields.as_text("model", model) if isinstance(model, str) else ""
    usage = read_usage(fields, layout.columns("tokens"))
    # The model's name tells whether its thinking is only a summary, as Claude's is. We fall back on
    # the user's label only if thinking tokens were counted. Without those, the "thinking" may be
    # ordinary text that the prompt asked for, which is never summarized.
    model_name = served_model or (model_label if usage.thinking else "")
    text, block = _with_thinking(text, fields.as_text("thinking", thought.text), stop_reason)
    segment = Segment(
        text,
        generated=True,
        stop_reason=stop_reason,
        served=served_model or None,
        is_summary=thought.is_summary(model_name) or None,  # The field is True or unset.
        thinking_block=block,
    )
    notes = fields.cells.get(HARNESS_NOTES)
    if not isinstance(notes, HarnessNotes):
        notes = HarnessNotes()
    return Sample(segment, usage, notes)


def _with_calls_as_final_part(text: str, calls: list[ToolCall]) -> str:
    """Return any thinking in the text, followed by the tool calls as JSON.

    Words before a call, such as "Let me look that up", are dropped, as they are when we call a
    model ourselves.
    """
    block = find_thinking(text)
    thinking = text[: block.end] if block and block.is_closed else ""
    return thinking + tool_calls.as_text(calls)


def _with_thinking(
    text: str, thought: str, stop_reason: StopReason | None
) -> tuple[str, ThinkingBlock | None]:
    """Put separately stored thinking before a reply's text, as in "<think>thought</think>text".

    Return the joined text and the position of its thinking block. If `thought` is empty, or the
    text already includes it, return the text unchanged, with None for the block.
    """
    thought = thought.strip()
    if not thought or (find_thinking(text) and thought in text):
        return text, None
    # With no text after it, the thinking may have been cut off.
    is_closed = bool(text.strip()) or stop_reason == "stop"
    return join_thinking(thought, text, is_closed)


def _read_thought(content: Any, fields: InputRow, layout: Layout) -> Thought:
    """Return the thinking among the content's parts, or else that in a field beside it."""
    thought = thought_in_parts(content) if isinstance(content, list) else Thought()
    if thought.text:
        return thought
    text = _thinking_field(content, fields, layout)
    # OpenRouter's details may hold the text too, and they tell whether it is only a summary.
    details = parse_nested_cell(fields.cells.get("reasoning_details"))
    if not isinstance(details, list) or layout.thinking == NO_COLUMN:
        return Thought(text)
    detailed_thought = thought_in_details(details)
    return replace(detailed_thought, text=text or detailed_thought.text)


def _thinking_field(content: Any, fields: InputRow, layout: Layout) -> str:
    """Return the thinking that is stored beside a reply, or "" if there is none.

    `content` is the reply itself, and `fields` is its metadata. The thinking is in the column that
    the user named, or else in a usual one, such as `reasoning`.
    """
    if layout.thinking == NO_COLUMN:
        return ""
    if layout.thinking is not None:
        return fields.text(layout.columns("thinking"))
    for name in layout.columns("thinking"):
        cell = fields.cells.get(name)
        if not cell or cell is content:  # The reply's own text may be in a column of this name.
            continue
        # `thinking` and `reasoning` also name settings, with values such as true or high.
        if name == "reasoning_content" or _has_several_words(cell):
            return fields.as_text(name, cell)
    return ""


def _has_several_words(cell: Any) -> bool:
    """Tell whether a cell is a text of at least two words."""
    return isinstance(cell, str) and len(cell.split(maxsplit=1)) > 1


def _read_stop_reason(fields: InputRow) -> StopReason | None:
    """Return why the reply ended, or None if no field gives a reason that we know."""
    written_reasons = [cell for name in STOP_REASON_FIELDS for cell in fields.find(name)]
    for written_reason in written_reasons:
        normalized_reason = field_name(str(written_reason)).rstrip(".")
        for reason, spellings_pattern in STOP_REASONS.items():
            if re.fullmatch(spellings_pattern, normalized_reason):
                return reason
    return None
