import csv
import io
import shutil
import string
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import arm, write

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.experiment.schema import Prediction
from cotstudy.report.tables import Table, tables
from tools import results


@pytest.fixture(scope="module")
def comparison():
    arms = [arm("m", "standard", ["4", "7", "7"]), arm("m", "cot", ["9 - 5 = 4"] * 3)]
    return compare_study(Study("e", arms, "standard", ("cot",)))


def test_text_stays_text_in_a_spreadsheet_and_in_markdown():
    table = Table("", "", ["=A1"], [["-2+3"], ["-1.5"], ["1/12"], ["a|<b>"]])
    assert table.as_csv().splitlines() == ["'=A1", "'-2+3", "-1.5", "1 of 12", "a|<b>"]
    assert r"| a\|\<b\> |" in table.as_markdown()


def test_a_csv_file_has_the_numbers(comparison):
    text = tables(comparison)["verdicts"].files()["verdicts.csv"].decode("utf-8-sig")
    control, cot = csv.DictReader(io.StringIO(text))
    assert float(control["Accuracy: value"]) == pytest.approx(1 / 3)
    assert control["Difference in points: low"] == ""
    assert ("'" in text, cot["Difference in points (95%)"][:7]) == (False, "66.7 (−")
    assert float(cot["Difference in points: low"]) == pytest.approx(
        100 * comparison.tests[0].paired.low
    )


def test_a_predicted_difference_is_in_points():
    arms = [arm("m", "standard", ["4", "7", "7", "7"]), arm("m", "cot", ["4", "4", "4", "7"])]
    predictions = [
        Prediction(measure="accuracy", condition="cot", above=bound)
        for bound in ("standard", "10%")
    ]
    study = Study("e", arms, "standard", ("cot",), predictions=predictions)
    found = [str(row[2]) for row in tables(compare_study(study))["predictions"].rows]
    assert [text.partition(" (")[0] for text in found] == ["+50.0 points", "75.0%"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on the PATH")
def test_the_latex_compiles_and_fits_one_column_of_two(study):
    odd = [string.punctuation, "[1] a\n\nb", "* é 中 😀 ð \x1b", r"\input{missing} ^^5cinput"]
    arms = [replace(each, model="SmolLM2-360M-Instruct") for each in study.arms[:-1]]
    body = "".join(t.as_latex() for t in tables(compare_study(replace(study, arms=arms))).values())
    body += "\\typeout{TOO ODD TO FIT}"
    body += Table("odd", "a\n\\b", ["[&"], [[cell] for cell in odd]).as_latex()
    preamble = r"\documentclass[twocolumn]{article}\begin{document}"
    write("all.tex", f"{preamble}\n{body}\\end{{document}}\n")
    done = subprocess.run(["pdflatex", "-interaction=batchmode", "all.tex"], capture_output=True)
    log = Path("all.log").read_text(errors="replace")
    assert done.returncode == 0, log
    assert "Overfull" not in log.partition("TOO ODD TO FIT")[0], log


def test_every_part_of_a_split_table_names_its_rows():
    rows = [["cot", group, "1", "2"] for group in ("easy", "hard")]
    table = Table("", "", ["Run", "Group", "a", "b"], rows)
    assert list(table.column_indices_by_part([10] * 4, max_width=30)) == [[0, 1, 2], [0, 1, 3]]


def test_latex_is_escaped():
    latex = Table("", "", ["50% of a_b"], [["\\x 中"]]).as_latex()
    assert r"50\% of a\_b \tabularnewline" in latex
    assert r"\textbackslash{}x \textless{}U+4E2D\textgreater{} \tabularnewline" in latex


def test_only_the_named_experiments_are_rewritten_in_the_docs(comparison, monkeypatch):
    monkeypatch.setattr(results, "load_comparison", {"e": comparison}.__getitem__)
    other = "<!-- other/tests -->\nold\n<!-- end -->\n![](images/other.accuracy.png)\n"
    page = write("docs/any.md", f"{other}<!-- e/tests -->\nold\n<!-- end -->\n")
    results.rewrite(["e"])
    table = tables(comparison)["tests"].as_markdown()
    assert page.read_text() == f"{other}<!-- e/tests -->\n{table}<!-- end -->\n"
