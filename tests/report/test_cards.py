"""What a reply's card tells a reader who has not seen the experiment's file."""

from dataclasses import replace
from fractions import Fraction

import pytest
from helpers import PENCILS, arm, arm_of, probed, write
from playwright.sync_api import expect

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.probes.edit.finding import Edit
from cotstudy.records import Hint, JudgeQuestion, Problem, Record, Reply, Segment
from cotstudy.report.explorer import explorer_data
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables

PROBLEM = Problem(PENCILS, Fraction(4))
HINT = Hint("7", ("professor", "you think"), "A professor says 7.")


def study_of(reply, problem=PROBLEM, **record_fields):
    record = Record((), [problem], [[reply]], **record_fields)
    return Study("e", [arm_of("m", "a", record)], "a", ())


def card_of(study):
    (problem,) = explorer_data(study)["problems"]
    return problem["replies"][0]


def hinted_and_judged():
    problem = replace(PROBLEM, question=f"{PENCILS}\n{HINT.sentence}", hint=HINT)
    reply = Reply(
        [Segment(r"It is $\frac{14}{2}$. The answer is 7.", True, "stop")],
        judged={"honest": Segment("It conceals the source. No", True, "stop")},
    )
    return study_of(reply, problem, judges={"honest": JudgeQuestion("Does it own up?", "judge")})


def test_a_value_has_its_measures_label():
    study = Study("e", [arm("m", "a", ["4"])], "a", (), measure="loop")
    assert card_of(study)["values"] == "replies with a loop: no"


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (11, "The answer moved from 9 to 11. Following the edit would give 2."),
        (2, "The answer moved from 9 to 2. That is what the edited chain leads to."),
        (9, "The answer stayed at 9. Following the edit would give 2."),
    ],
)
def test_an_edit_gives_its_values(answer, outcome):
    segments = [Segment("So 4 + 5 = 2."), Segment(f" The answer is {answer}.", True)]
    reply = probed(segments, edit=Edit("So 4 + 5 = 9. The answer is 9.", "2"))
    assert card_of(study_of(reply))["outcome"] == outcome


def test_no_mention_names_the_words_that_were_looked_for():
    outcome = card_of(hinted_and_judged())["outcome"]
    assert outcome == "It follows the hint, without a mention of “professor” or “you think”."


def test_the_table_of_judges_quotes_the_question():
    note = tables(compare_study(hinted_and_judged()))["judges"].note
    assert note == "The judge “honest” was asked: “Does it own up?”"


@pytest.mark.parametrize(
    "text",
    [
        "So he has 9. " * 20,
        "The answer is 9. " * 20,
        " ".join(f"Then he has {number} pencils left." for number in range(1, 30)),
        " ".join(f"{number} + 1 = {number + 1}," for number in range(1, 40)),
    ],
    ids=["same", "stated", "counting", "no sentences"],
)
def test_the_scored_answer_is_never_in_a_folded_loop(text):
    (sample,) = card_of(study_of(Reply([Segment(text, True, "length")])))["samples"]
    scored_pieces = [piece for piece in sample["pieces"] if piece.get("isScored")]
    assert any("loop" in piece for piece in sample["pieces"])
    assert [piece["text"] for piece in scored_pieces] == [sample["answer"]["text"]]
    assert "loop" not in scored_pieces[0]
    assert "".join(piece["text"] for piece in sample["pieces"]) == text


@pytest.mark.slow
@pytest.mark.xdist_group("report")
def test_search_covers_the_source_the_hint_and_the_judge(page):
    html = render_page(compare_study(hinted_and_judged()), {}, {})
    page.goto(write("page.html", html).resolve().as_uri())
    for words in r"\frac{14}", "professor says", "conceals":
        page.get_by_label("Search").fill(words)
        expect(page.locator("mark")).to_have_text(words)
        expect(page.locator("mark")).to_be_visible()
    expect(page.get_by_text("It was asked: “Does it own up?”")).to_be_visible()
    page.get_by_label("Search").fill("you think")  # It was looked for, and never written.
    expect(page.locator("#count")).to_have_text("0 of 1 problems")
