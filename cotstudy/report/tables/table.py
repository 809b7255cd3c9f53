"""Defines a table and its cells, and writes a table as CSV, Markdown or LaTeX.

A cell may hold a user's or a model's text, so each format escapes whatever it would interpret.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cotstudy.compare.study import Arm
from cotstudy.printable import printable
from cotstudy.report.wording import format_with_interval
from cotstudy.stats.estimates import Estimate

# These widths are in characters, for LaTeX at the size of a footnote.
LATEX_LINE_WIDTH = 50  # This fills one column of a page that has two.
LATEX_WRAP_WIDTH = 12  # A longer cell may wrap.
LATEX_COLUMN_GAP = 2
LONGEST_UNBROKEN_WORD = 32

LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "·": r"$\cdot$",
}
# This matches all but printable ASCII, the middle dot and most accented letters of Latin-1.
NOT_IN_LATEX_FONT = re.compile(r"[^ -~·À-ÏÑ-ÖØ-Ýß-ïñ-öø-ý]")
MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]<>|$&~]"  # a character with a meaning, such as the * of *emphasis*
    r"|\b_|_\b"  # an underscore at the edge of a word, as in _emphasis_ but not in snake_case
)


@dataclass(frozen=True)
class Cell:
    """A cell's text, with the numbers that it shows. In CSV each number also gets a column."""

    text: str
    numbers: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class CountCell(Cell):
    """A cell that counts problems, with the filters that find them in the page's explorer."""

    arm: Arm
    tag: str
    group: str | None = None  # the problem set or `--by` group, if it counts within one


TableRow = dict[str, str | Cell]  # a row's cells by their headings


def number_cell(value: float | None, format_number: Callable[[float], str]) -> Cell:
    """Return a cell that shows one number, or an empty cell if the number is unknown."""
    if value is None:
        return Cell("")
    return Cell(format_number(value), numbers={"value": value})


def interval_cell(estimate: Estimate | None, sign: str = "") -> Cell:
    """Return a cell with an estimate and its interval, as text and as numbers for the CSV.

    Pass `sign="+"` if the estimate is a difference. A difference of shares, such as accuracies, is
    given in percentage points. One of amounts, such as tokens, keeps its unit.
    """
    if estimate is None:
        return Cell("")
    is_in_points = bool(sign) and not estimate.is_amount
    factor = 100 if is_in_points else 1
    numbers = {
        "value": factor * estimate.value,
        "low": factor * estimate.low,
        "high": factor * estimate.high,
    }
    return Cell(format_with_interval(estimate, sign), numbers=numbers)


@dataclass(frozen=True)
class Table:
    """A table of the report, independent of the format that it is shown in."""

    name: str  # the stem of its files' names, and its id on the page
    title: str
    columns: Sequence[str]  # the headings
    rows: Sequence[Sequence[str | Cell]]
    note: str = ""

    @classmethod
    def from_rows(cls, name: str, title: str, rows: Sequence[TableRow], note: str = "") -> "Table":
        """Build a table from rows keyed by heading, without the columns that are wholly empty."""
        all_headings = dict.fromkeys(heading for row in rows for heading in row)
        headings = [
            heading for heading in all_headings if any(str(row.get(heading, "")) for row in rows)
        ]
        cells = [[row.get(heading, "") for heading in headings] for row in rows]
        return cls(name, title, headings, cells, note)

    def files(self) -> dict[str, bytes]:
        """Return the table in each format for export, by file name."""
        return {
            # Excel reads UTF-8 only if it begins with a byte order mark.
            f"{self.name}.csv": self.as_csv().encode("utf-8-sig"),
            f"{self.name}.md": self.as_markdown().encode(),
            f"{self.name}.tex": self.as_latex().encode(),
        }

    def as_text_rows(self) -> list[list[str]]:
        """Return the headings and then each row, as strings that are safe to print."""
        return [[printable(str(cell)) for cell in row] for row in (self.columns, *self.rows)]

    def column_indices_by_part(self, widths: Sequence[int], max_width: int) -> Iterator[list[int]]:
        """Split a wide table into parts that fit in `max_width`, and yield their column indices.

        Every part repeats the columns that name the rows, and has at least one other if any exist.
        """
        name_count = self._count_naming_columns()
        indices = list(range(name_count))
        for next_index in range(name_count, len(self.columns)):
            width = sum(widths[index] for index in [*indices, next_index])
            if len(indices) > name_count and width > max_width:
                yield indices
                indices = list(range(name_count))
            indices.append(next_index)
        yield indices

    def _count_naming_columns(self) -> int:
        """Return how many of the leftmost columns are needed to tell the rows apart.

        For example, it is 2 if each row is named by its "Run" and its "Group". If the rows are
        still alike before the last column, only the first column is taken as their name.
        """
        for count in range(1, len(self.columns)):
            row_names = {tuple(map(str, row[:count])) for row in self.rows}
            if len(row_names) == len(self.rows):
                return count
        return 1

    def as_csv(self) -> str:
        """Return CSV with the columns as they are shown, and then a column for each raw number."""
        headings = [escape_for_spreadsheet(heading) for heading in self.columns]
        rows = [[escape_for_spreadsheet(cell) for cell in row] for row in self.rows]
        number_headings = []
        for index, heading in enumerate(headings):
            for number_name, texts in self._raw_numbers(index).items():
                number_headings.append(f"{_without_interval_note(heading)}: {number_name}")
                for row, text in zip(rows, texts, strict=True):
                    row.append(text)
        buffer = io.StringIO()
        csv.writer(buffer).writerows([headings + number_headings, *rows])
        return buffer.getvalue()

    def _raw_numbers(self, column_index: int) -> dict[str, list[str]]:
        """Return the numbers behind one column: for each name, such as "low", a text per row."""
        cells = [row[column_index] for row in self.rows]
        numbers_by_row = [cell.numbers if isinstance(cell, Cell) else {} for cell in cells]
        names = dict.fromkeys(name for numbers in numbers_by_row for name in numbers)
        return {
            name: [f"{numbers[name]:.10g}" if name in numbers else "" for numbers in numbers_by_row]
            for name in names
        }

    def as_markdown(self) -> str:
        headings, *rows = (
            [_escape_for_markdown(cell) for cell in row] for row in self.as_text_rows()
        )
        rule = ["---"] * len(headings)
        return "".join(f"| {' | '.join(row)} |\n" for row in (headings, rule, *rows))

    def as_latex(self) -> str:
        """Return LaTeX that needs no package, for a paper that is set in two columns.

        A table that is wider than one such column is split into several tabulars.
        """
        text_rows = self.as_text_rows()
        widths = [_latex_column_width(column) for column in zip(*text_rows, strict=True)]
        lines = [f"% {_escape_for_latex(self.title)}"]
        for indices in self.column_indices_by_part(widths, LATEX_LINE_WIDTH):
            part_rows = [[row[index] for index in indices] for row in text_rows]
            part_widths = [widths[index] for index in indices]
            lines += _latex_tabular(part_rows, part_widths)
        return "\n".join(lines) + "\n"


def min_column_width(column: Sequence[str], wrap_width: int) -> int:
    """Return how many characters wide a column must be, given as its heading and then its cells.

    The heading may wrap at any space, and a cell only if it is longer than `wrap_width`.
    """
    _heading, *cells = column
    word_widths = [
        min(len(word), LONGEST_UNBROKEN_WORD) for text in column for word in text.split()
    ]
    cell_widths = [min(len(cell), wrap_width) for cell in cells]
    return max([1, *word_widths, *cell_widths])


def _latex_column_width(column: Sequence[str]) -> int:
    """Return the characters that a column takes in LaTeX, which also wraps a name at a hyphen."""
    wrappable_texts = [re.sub(r"(?<=\w-)", " ", text) for text in column]
    return min_column_width(wrappable_texts, LATEX_WRAP_WIDTH) + LATEX_COLUMN_GAP


def _latex_tabular(text_rows: list[list[str]], widths: list[int]) -> list[str]:
    """Return the lines of a full-width tabular, whose columns are in the ratio of `widths`."""
    # Each share is lowered a little, so that rounding cannot make them add up to over a line.
    shares = [width / sum(widths) - 0.001 for width in widths]
    # A column's padding, a `tabcolsep` of 3pt on each side, comes out of its share.
    column_specs = "".join(rf"p{{\dimexpr{share:.3f}\linewidth-6pt}}" for share in shares)
    heading_line, *row_lines = map(_latex_row, text_rows)
    return [
        r"{\par\smallskip\noindent\footnotesize\tabcolsep=3pt",
        rf"\begin{{tabular}}{{{column_specs}}}",
        r"\hline",
        heading_line,
        r"\hline",
        *row_lines,
        r"\hline",
        r"\end{tabular}\par}",
    ]


def _latex_row(texts: list[str]) -> str:
    """Return a tabular's row. The empty space lets LaTeX hyphenate each cell's first word."""
    cells = [rf"\raggedright\hspace{{0pt}}{_escape_for_latex(text)}" for text in texts]
    return " & ".join(cells) + r" \tabularnewline"


def _without_interval_note(heading: str) -> str:
    """Shorten a heading such as "Accuracy (95%)" to "Accuracy"."""
    if "95%)" not in heading:
        return heading
    name, _, _ = heading.partition(" (")
    return name


def escape_for_spreadsheet(cell: str | Cell) -> str:
    """Return a cell's text so that a spreadsheet sees no formula in it, and no date in 1/12.

    A `Cell` holds a figure that we formatted. A plain string may be a user's or a model's text. If
    it begins like a formula, it gets the leading apostrophe that tells a spreadsheet to show it as
    it is.
    """
    text = printable(str(cell))
    text = re.sub(r"^(\d+)/(\d+)$", r"\1 of \2", text)  # 1/12 would be read as a date.
    begins_like_formula = re.match(r"\s*[=+\-@]", text)
    is_signed_number = re.fullmatch(r"[+-][\d.]*", text)  # "-4.5" is to stay a number.
    if not begins_like_formula or is_signed_number:
        return text
    # Our own figures, such as "+4.0 (-1.5 to +9.5)", lose a leading plus, and get typographic
    # minus signs.
    if isinstance(cell, Cell):
        return text.removeprefix("+").replace("-", "−")
    return f"'{text}"


def _escape_for_markdown(text: str) -> str:
    """Put a backslash before each character of Markdown's syntax, and keep the text on one line."""
    escaped = MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)
    return escaped.replace("\n", " ")


def _escape_for_latex(text: str) -> str:
    """Escape LaTeX's syntax, and write as <U+4E2D> any character that would stop pdflatex."""
    one_line = " ".join(text.split())
    in_font = NOT_IN_LATEX_FONT.sub(lambda match: f"<U+{ord(match.group()):04X}>", one_line)
    return "".join(LATEX_ESCAPES.get(character, character) for character in in_font)
