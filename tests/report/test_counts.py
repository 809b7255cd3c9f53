"""A count or a share says what it is of."""

from fractions import Fraction

import pytest
from helpers import PENCILS, arm, arm_of

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.report.tables import tables
from cotstudy.report.wording import format_mean
from cotstudy.stats.estimates import Estimate


def only_row(run, table_name, **study_fields):
    comparison = compare_study(Study("e", [run], "a", (), **study_fields))
    headings, row = tables(comparison)[table_name].as_text_rows()
    return dict(zip(headings, row, strict=True))


def run_of(texts, stop_reason):
    problems = [Problem(f"{PENCILS} {'i' * n}", Fraction(4)) for n in range(len(texts))]
    replies = [[Reply([Segment(text, True, stop_reason)])] for text in texts]
    return arm_of("m", "a", Record((), problems, replies))


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (4023 / 4024, "99.98%"),
        (1 / 4024, "0.02%"),
        (1 / 10**6, "0.0001%"),
        (0.999, "99.9%"),
        (1, "100.0%"),
        (1 - 1e-12, "100.0%"),
        (0, "0.0%"),
    ],
)
def test_only_all_is_100_percent_and_only_none_is_0(share, text):
    assert format_mean(Estimate(share)) == text


def test_a_mean_of_some_problems_says_how_many():
    texts = ["<think>So 9 - 5 = 4. Sure.</think>The answer is 4."] * 2
    run = arm("m", "a", [*texts, "<think>Hm.</think>The answer is 4."])
    row = only_row(run, "thinking")
    assert row["With thinking"] == "3/3"
    assert row["Answer first appears at (95%)"].endswith(") of 2 problems")
    assert only_row(run, "verdicts", measure="first_answer_at")["Mean"].endswith("% of 2 problems")
    assert only_row(run, "verdicts")["Accuracy"] == "100.0%"


def test_cut_off_loops_are_not_said_to_have_answered():
    row = only_row(run_of(["So he has 9. " * 20, "Sam has"], "length"), "replies")
    assert (row["Cut off"], row["Cut off before an answer, not in a loop"]) == ("2/2", "1/2")


def test_an_import_that_does_not_say_why_a_reply_ended_counts_it_as_unknown():
    row = only_row(run_of(["The answer is 4.", "Sam has", "He had"], None), "replies")
    assert "Cut off" not in row
    assert row["Cut off before an answer, not in a loop"] == row["Refused"] == "0/1, 2 unknown"
