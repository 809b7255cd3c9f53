"""The counts of tokens that a file gives for a reply, under the names that each API uses."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from cotstudy.table_row import InputRow, parse_nested_cell

# These are the names of each count. Each is looked for both beside `usage` and inside it.
OUTPUT_FIELDS = ("completion_tokens", "output_tokens", "eval_count")
PROMPT_FIELDS = ("prompt_tokens", "input_tokens", "prompt_eval_count")
THINKING_FIELDS = (
    "reasoning_tokens",
    "thinking_tokens",
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "output_tokens_details.thinking_tokens",
)
CACHED_PROMPT_FIELDS = (  # Inspect and Anthropic leave these out of the prompt's count
    "input_tokens_cache_read",
    "input_tokens_cache_write",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
)
USAGE_COLUMNS = {*OUTPUT_FIELDS, *PROMPT_FIELDS, *THINKING_FIELDS, "total_tokens", "usage"}
COUNT = re.compile(
    r"""
    (?P<whole>
        [0-9]{1,9}                                # 1400
        | [1-9][0-9]{0,2} (?:[,.\s][0-9]{3}){1,2} # 1,400 or 1 400
    )
    (?:[.,]00?)?                                  # 1400.0, as a spreadsheet saves it
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class ImportedUsage:
    """One call's counts of tokens, as the file has them. None is a count that it lacks."""

    output: int | None = None  # most APIs include the thinking, but some do not
    thinking: int | None = None
    prompt: int | None = None
    total: int | None = None

    @property
    def thinking_exceeds_output(self) -> bool:
        return self.output is not None and (self.thinking or 0) > self.output

    def with_thinking_in_output(self, output_excludes_thinking: bool) -> "ImportedUsage":
        """Return the token counts, with any thinking tokens that `output` omits added to it.

        Some APIs leave thinking out of their count of output tokens. `output_excludes_thinking` is
        True if the file's other rows were found to do so.
        """
        if self.output is None:
            return self
        if self.total and self.prompt:
            # Gemini's thinking shows only as a total that exceeds the prompt and the output.
            uncounted_thinking = max(0, self.total - self.prompt - self.output)
        elif output_excludes_thinking:
            uncounted_thinking = self.thinking or 0
        else:
            uncounted_thinking = 0
        if self.thinking_exceeds_output:  # The output's count then cannot include the thinking.
            uncounted_thinking = max(uncounted_thinking, self.thinking or 0)
        return replace(
            self,
            output=self.output + uncounted_thinking,
            thinking=self.thinking or uncounted_thinking,
        )


def read_usage(fields: InputRow, named_columns: Sequence[str] = ()) -> ImportedUsage:
    """Read a reply's counts of output, thinking, prompt and total tokens from its `fields`.

    A count may be a field of its own, or lie within a `usage` mapping. `named_columns` has the
    column that the user named with --tokens, if any. That column holds either the count of output
    tokens or a whole `usage` mapping.
    """
    named_cell = parse_nested_cell(fields.cells.get(named_columns[0])) if named_columns else None
    named_cell_is_usage = isinstance(named_cell, dict)
    usage = named_cell if named_cell_is_usage else parse_nested_cell(fields.cells.get("usage"))
    if not isinstance(usage, dict):
        usage = None
    fields_with_usage = replace(fields, cells=fields.cells | {"usage": usage})
    if named_columns and not named_cell_is_usage:
        output = _count_in_named_column(fields, named_columns[0])
    else:
        output = _first_count(fields_with_usage, OUTPUT_FIELDS)
    prompt = _first_count(fields_with_usage, PROMPT_FIELDS)
    if prompt is not None:
        # Some APIs count the prompt's cached tokens apart from its other tokens.
        prompt += sum(_first_count(fields_with_usage, [name]) or 0 for name in CACHED_PROMPT_FIELDS)
    return ImportedUsage(
        output=output,
        thinking=_first_count(fields_with_usage, THINKING_FIELDS),
        prompt=prompt,
        total=_first_count(fields_with_usage, ["total_tokens"]),
    )


def _count_in_named_column(fields: InputRow, column: str) -> int | None:
    """Return the count of tokens in the column named with --tokens, or None if it is blank.

    Any other text in that column is an error.
    """
    count = _first_count(fields, [column])
    if count is None:
        text = fields.text([column]).strip()
        if text not in ("", "NaN", "nan"):
            raise fields.error(f"the {column} must be a count of tokens, not '{text[:60]}'.")
    return count


def _first_count(fields: InputRow, names: Sequence[str]) -> int | None:
    """Return the first count of tokens that is found under one of these names, or None.

    The names are tried among the reply's own fields first, and then within its `usage` mapping.
    """
    for name in [*names, *(f"usage.{name}" for name in names)]:
        for cell in fields.find(name):
            if count := COUNT.fullmatch(str(cell).strip()):
                return int(re.sub(r"\D", "", count["whole"]))
    return None
