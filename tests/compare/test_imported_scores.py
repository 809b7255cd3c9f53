"""Runs whose grades and costs came from a file, with no gold and perhaps no text."""

from dataclasses import replace

import pytest
from helpers import arm, arm_of, cli, score_problems
from playwright.sync_api import expect

from cotstudy import compare_runs
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.pull import apply_measure_and_by
from cotstudy.compare.study import Study
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.report.findings import as_json
from cotstudy.report.publish import publish
from cotstudy.report.tables import tables
from cotstudy.scoring.metrics import run_metrics
from cotstudy.settings import Selection

# These are the accuracy and the bill in dollars that the data's authors published.
PUBLISHED = {
    "gemini-3.1-pro": ("94.9%", "15.41"),
    "claude-opus-4.6": ("90.4%", "18.36"),
    "gpt-5.2-high": ("88.9%", "9.15"),
    "gemini-3-flash": ("88.9%", "11.28"),
    "kimi-k2.5": ("82.3%", "7.68"),
    "gpt-5-mini": ("79.3%", "1.09"),
    "claude-haiku-4.5": ("61.1%", "0.75"),
    "MiniMax-M2.5": ("23.2%", "0.46"),
}


def scored_record(scores, money=0.01, text=""):
    """Each problem has a score, or a list of them for its repeats."""
    problems = [
        Problem(f"Problem {number}", kind="text", columns={"subject": f"subject {number}"})
        for number in range(len(scores))
    ]
    replies = [
        [
            Reply([Segment(text, True, tokens=100)], repeat=repeat, score=score, money=money)
            for repeat, score in enumerate(repeats if isinstance(repeats, list) else [repeats])
        ]
        for repeats in scores
    ]
    return Record((), problems, replies, score_name="passed", currency="USD")


def scored_arm(condition, scores, model="m", **fields):
    return arm_of(model, condition, scored_record(scores, **fields), kind="imported")


def compared(*arms):
    conditions = [run.condition for run in arms]
    return compare_study(Study("e", list(arms), conditions[0], tuple(conditions[1:])))


def test_a_run_without_texts_has_only_the_metrics_that_its_file_gives():
    metrics = run_metrics(score_problems(scored_record([1, 0, 0.5, 1])))
    metrics = {name: value for name, value in metrics.items() if "by_set" not in name}
    assert metrics == pytest.approx(
        {
            "accuracy": 0.625,
            "measure/tokens": 100,
            "tokens/useful": 400,
            "price/per_1000": 10,
            "price/total": 0.04,
        }
    )


def test_a_reply_with_no_thinking_counts_where_the_others_have_some():
    record = scored_record([1, 1])
    thinking_reply = Reply([Segment("", True, tokens=100, unseen_tokens=60)], score=1)
    record = replace(record, replies=[[thinking_reply], record.replies[1]])
    metrics = run_metrics(score_problems(record))
    assert (metrics["measure/thought"], metrics["tokens/thinking"]) == (0.5, 60)


def test_a_text_without_a_gold_is_measured_but_not_searched_for_an_answer():
    (result,) = score_problems(scored_record([0], text="def f(): return 1"))
    assert set(result.values) == {"accuracy", "tokens", "empty", "loop", "thought"}
    assert (result.correct, result.error_kind, result.reason) == (False, None, None)


def test_a_score_overrules_our_grade_and_a_grader_needs_a_text():
    record = scored_record([1], text="The answer is no.")
    record = replace(record, problems=[replace(record.problems[0], gold="yes")])
    assert score_problems(record)[0].correct is True
    assert "answer_guessed" not in score_problems(record)[0].values
    assert score_problems(record, "contains")[0].correct is False
    assert score_problems(scored_record([1]), "contains")[0].correct is True


def test_scores_are_tested_and_nothing_misfires():
    comparison = compared(scored_arm("a", [0.25] * 20), scored_arm("b", [1] * 20))
    (test,) = comparison.tests
    assert (test.verdict, test.paired.difference) == ("helps", 0.75)
    assert comparison.warnings == []
    assert set(as_json(comparison)["runs"][0]["errors"].values()) == {None}
    assert not {"answers", "replies", "errors", "thinking"} & tables(comparison).keys()
    assert tables(comparison)["accuracy"].columns[1:] == ["Correct", "Accuracy (95%)"]


def test_missing_scores_can_change_a_verdict():
    comparison = compared(scored_arm("a", [0] * 8 + [None] * 8), scored_arm("b", [1] * 8 + [0] * 8))
    assert comparison.tests[0].verdict == "cannot tell"
    assert "no score" in comparison.warnings[0]


def test_the_cheapest_condition_goes_by_the_imported_cost():
    scores = [1, 1, 0] * 40
    comparison = compared(scored_arm("a", scores, money=0.04), scored_arm("b", scores, money=0.01))
    (choice,) = comparison.cheapest
    assert (choice.arm.condition, choice.unit, choice.arm.currency) == ("b", "money", "USD")
    assert choice.costs[choice.arm].value == pytest.approx(10)


def test_a_score_against_our_own_grade_gets_a_warning():
    warnings = compared(arm("m", "a", ["4"]), scored_arm("b", [1])).warnings
    assert any("our own grade in m · a; the imported score passed" in text for text in warnings)


def test_two_models_without_a_common_condition_are_tested():
    comparison = compared(
        scored_arm("high", [0] * 10, model="x"), scored_arm("thinking", [1] * 10, model="y")
    )
    (test,) = comparison.tests
    assert (test.family, test.control.condition, test.paired.difference) == ("models", "high", 1)
    findings = " ".join(as_json(comparison)["findings"])
    assert "y · thinking is 100.0 points above x · high" in findings


def test_by_takes_57_subjects():
    study = Study("e", [scored_arm("a", [1] * 57)], "a", ())
    study = apply_measure_and_by(study, Selection(by="subject"))
    assert list(study.groups(study.arms[0])) == [f"subject {number}" for number in range(57)]


@pytest.mark.slow
def test_the_page_shows_repeats_and_scores_without_texts(page, store):
    comparison = compared(scored_arm("a", [0.25, 0]), scored_arm("b", [[1, 0, 1, 1], [0, 0, 0, 0]]))
    page.goto(publish(comparison, Selection()).resolve().as_uri())
    problem = page.locator("#problems article").first
    expect(problem.locator("header .verdict")).to_have_text(
        ["scored 25%", "75% right, over 4 repeats"]
    )
    expect(problem.locator("summary").nth(1)).to_have_text("Repeat 2 · ✗ wrong")
    for phrase in "Gold answer", "No answer", "empty":
        expect(problem).not_to_contain_text(phrase)


@pytest.mark.slow
def test_eight_models_have_their_published_accuracy_and_bill(public_data, store):
    scores = public_data / "pricing_reversal_gpqa_scores.csv"
    cli("import", scores, "--experiment", "gpqa", "--score", "score", "--cost", "cost")
    comparison = compare_runs("gpqa")
    figures = {}
    for run in comparison["runs"]:
        (name,) = (name for name in PUBLISHED if run["model"].startswith(name))
        figures[name] = (f"{run['accuracy']['value']:.1%}", f"{run['cost']['price/total']:.2f}")
    assert figures == PUBLISHED
    assert len(comparison["model_tests"]) == 7
    printed = cli("compare", "gpqa").out
    assert all(accuracy in printed and bill in printed for accuracy, bill in PUBLISHED.values())
