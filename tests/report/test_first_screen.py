"""The first screen: a dozen numbers at most, on one printed page."""

import re
from dataclasses import replace

import pytest
from helpers import arm, write
from studies import budgets

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.experiment.resolved import RunSettings
from cotstudy.experiment.schema import Prediction
from cotstudy.report.answer import first_screen_verdicts
from cotstudy.report.figures import draw_figures
from cotstudy.report.first_screen import count_numbers, fitting_first_screen
from cotstudy.report.page import render_page
from cotstudy.report.question import title_of
from cotstudy.report.verdicts import Verdict
from cotstudy.settings import Model


def served_budgets(message=""):
    """Return a study of budgets on llama.cpp, after which the model replies freely."""
    study = budgets({32: 5, 128: 18, None: 18}, 20)
    arms = []
    for budget_arm in study.arms:
        condition = replace(
            study.conditions[budget_arm.condition],
            after_budget="reply",
            budget_message=message,
        )
        settings = RunSettings(model=Model(name="m"), condition=condition)
        run = budget_arm.run.with_fields(asked=settings, params={"server": "llama.cpp"})
        arms.append(replace(budget_arm, run=run))
    return compare_study(replace(study, arms=arms))


def test_digits_in_a_name_are_no_number():
    assert count_numbers("gpt-5.2-high and budget-64 cost $1.19 for 1,000, or -0.5% less.") == 3


def test_evidence_is_dropped_before_a_claim_and_details_always():
    answer = Verdict("Yes.", "1 2 3 4 5 6 7 8.", "p = 0.01")
    others = [Verdict("Also 9.", "10 11 12."), Verdict("And 13.", "14."), Verdict("Not 15 16.")]
    assert list(map(str, fitting_first_screen([answer, *others]))) == [
        "Yes. 1 2 3 4 5 6 7 8.",
        "Also 9.",
        "And 13. 14.",
    ]


def test_a_test_is_not_restated_after_the_prediction_about_it():
    arms = [arm("m", "standard", ["7"] * 20), arm("m", "cot", ["4"] * 15 + ["7"] * 5)]
    prediction = Prediction(
        claim="It hurts.", measure="accuracy", condition="standard", below="cot"
    )
    study = Study("e", arms, "standard", ("cot",), predictions=(prediction,))
    (answer,) = first_screen_verdicts(compare_study(study))
    assert answer.claim == "m: “It hurts.” This prediction held."


def test_a_choice_without_a_description_has_a_question_as_its_title():
    arms = [arm("small", "cot", ["7"] * 20), arm("large", "cot", ["4"] * 20)]
    assert title_of(compare_study(Study("e", arms, "cot", ()))) == "Which setting should you use?"


@pytest.mark.slow
def test_a_recommended_budget_comes_with_its_flag():
    comparison = served_budgets(message="<b>`Time`</b>")
    (answer,) = first_screen_verdicts(comparison)
    assert "start llama-server with `--reasoning-budget 128 " in answer.evidence
    assert r"&lt;b&gt;\u0060Time\u0060&lt;/b&gt;&#39;</code>" in render_page(comparison, {}, {})


@pytest.mark.slow
def test_the_first_screen_prints_as_one_page(page):
    comparison = served_budgets()
    html = render_page(comparison, {}, draw_figures(comparison))
    page.goto(write("page.html", html).resolve().as_uri())
    assert page.locator("#first-screen img").count() == 1
    assert count_numbers(page.locator("#first-screen").inner_text()) <= 12
    page.add_style_tag(content="#first-screen ~ *, #findings ~ * { display: none }")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 1
