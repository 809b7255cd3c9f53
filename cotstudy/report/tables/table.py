"""A table, and its files: CSV, markdown and LaTeX. In each, a cell's text stays text."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from cotstudy.compare.study import Arm
from cotstudy.printable import printable
from cotstudy.report.wording import with_interval
from cotstudy.stats.estimates import Estimate

LATEX = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}
LATEX |= {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "·": r"$\cdot$"}
LATEX_LINE, LATEX_CELL = 80, 16  # characters, at the size of a footnote
LONGEST_WORD = 32
NOT_IN_LATEX = r"[^ -~·À-ÏÑ-ÖØ-Ýß-ïñ-öø-ý]"  # pdflatex stops at a character that its font lacks


@dataclass(frozen=True)
class Cell:
    """A text that shows numbers. In a CSV file each of them also gets a column of its own."""

    text: str
    numbers: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Count(Cell):
    """A cell that counts problems, with the filter that finds them in the explorer."""

    arm: Arm
    tag: str
    group: str | None = None  # of the problems


def number(value: float | None, show: Callable[[float], str] = "{:.1%}".format) -> Cell:
    """An unknown value is an empty cell."""
    return Cell("") if value is None else Cell(show(value), numbers={"value": value})


def interval(found: Estimate | None, sign: str = "") -> Cell:
    if found is None:
        return Cell("")
    factor = 100 if sign and not found.is_amount else 1  # a difference is in points
    numbers = {key: factor * getattr(found, key) for key in ("value", "low", "high")}
    return Cell(with_interval(found, sign), numbers=numbers)


Cells = dict[str, str | Cell]  # a row, by its headings


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    note: str = ""

    @classmethod
    def of(cls, name: str, title: str, rows: Sequence[Cells], note: str = "") -> "Table":
        """Without the columns that no row has a value in."""
        headings = dict.fromkeys(heading for row in rows for heading in row)
        columns = [each for each in headings if any(str(row.get(each, "")) for row in rows)]
        return cls(
            name, title, columns, [[r.get(each, "") for each in columns] for r in rows], note
        )

    def files(self) -> dict[str, bytes]:
        return {
            f"{self.name}.csv": self.as_csv().encode("utf-8-sig"),  # as Excel needs
            f"{self.name}.md": self.as_markdown().encode(),
            f"{self.name}.tex": self.as_latex().encode(),
        }

    def as_text(self) -> list[list[str]]:
        return [[printable(str(cell)) for cell in row] for row in (self.columns, *self.rows)]

    def parts(self, widths: Sequence[int], room: int) -> Iterator[list[int]]:
        """The columns' places. A table that is too wide goes on below, with its first again."""
        part = [0]
        for place in range(1, len(self.columns)):
            if len(part) > 1 and sum(widths[each] for each in [*part, place]) > room:
                yield part
                part = [0]
            part.append(place)
        yield part

    def as_csv(self) -> str:
        """The columns as shown, and after them the numbers, unrounded."""
        lines = [list(map(_for_a_spreadsheet, row)) for row in (self.columns, *self.rows)]
        for place, heading in enumerate(list(lines[0])):
            numbers = [getattr(row[place], "numbers", {}) for row in self.rows]
            for key in dict.fromkeys(key for each in numbers for key in each):
                lines[0].append(
                    f"{heading.partition(' (')[0] if '95%)' in heading else heading}: {key}"
                )
                for line, each in zip(lines[1:], numbers, strict=True):
                    line.append(f"{each[key]:.10g}" if key in each else "")
        buffer = io.StringIO()
        csv.writer(buffer).writerows(lines)
        return buffer.getvalue()

    def as_markdown(self) -> str:
        header, *rows = ([_for_markdown(cell) for cell in row] for row in self.as_text())
        return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))

    def as_latex(self) -> str:
        """Tabulars that need no package, and whose cells wrap to fit an article's line."""
        text, lines = self.as_text(), [f"% {_for_latex(self.title)}"]
        widths = [least_width(column, LATEX_CELL) + 2 for column in zip(*text, strict=True)]
        for part in self.parts(widths, LATEX_LINE):
            shares = (widths[place] / sum(widths[each] for each in part) for place in part)
            columns = "".join(
                rf"p{{\dimexpr{share - 0.001:.3f}\linewidth-6pt}}" for share in shares
            )
            cells = (
                [rf"\raggedright\hspace{{0pt}}{_for_latex(row[at])}" for at in part] for row in text
            )
            header, *rows = (" & ".join(row) + r" \tabularnewline" for row in cells)
            lines += [r"{\par\smallskip\noindent\footnotesize\tabcolsep=3pt"]
            lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows]
            lines += [r"\hline", r"\end{tabular}\par}"]
        return "\n".join([*lines, ""])


def least_width(column: Sequence[str], most: int) -> int:
    """In characters, if its heading wraps, and so do cells of over `most`."""
    words = [min(len(word), LONGEST_WORD) for text in column for word in text.split()]
    return max([1, *words, *(min(len(cell), most) for cell in column[1:])])


def _for_a_spreadsheet(cell: str | Cell) -> str:
    """A sign would begin a formula. Our own figures can do without it; other text gets a quote."""
    text = re.sub(r"^(\d+)/(\d+)$", r"\1 of \2", printable(str(cell)))  # 1/12 would be a date
    if not re.match(r"\s*[=+\-@]", text) or re.fullmatch(r"[+-][\d.]*", text):
        return text
    return text.removeprefix("+").replace("-", "−") if isinstance(cell, Cell) else f"'{text}"


def _for_markdown(cell: str) -> str:
    return re.sub(r"[\\`*\[\]<>|$&~]|\b_|_\b", r"\\\g<0>", cell).replace("\n", " ")


def _for_latex(cell: str) -> str:
    cell = re.sub(NOT_IN_LATEX, lambda sign: f"<U+{ord(sign[0]):04X}>", " ".join(cell.split()))
    return "".join(LATEX.get(sign, sign) for sign in cell)
