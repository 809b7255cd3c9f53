"""Judges, labels, votes and received values, without a store."""

import json
import random
from dataclasses import replace
from itertools import combinations
from statistics import fmean

import pytest
from helpers import arm, as_stored, score_problems, write

from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.plugins import use_plugins
from cotstudy.records import ExportedMeasure, JudgeQuestion, Problem, Record, Reply, Segment
from cotstudy.report.explorer import explorer_data
from cotstudy.report.findings import as_json
from cotstudy.report.tables import tables
from cotstudy.scoring.metrics import run_metrics
from cotstudy.scoring.score import with_plugin_values
from cotstudy.storage.file import parse_record

LABELS = ("billing", "login", "refund")


def record(problems, texts):
    samples = ([each] if isinstance(each, str) else each for each in texts)
    return Record((), problems, [[Reply([Segment(t, True, "stop")]) for t in ts] for ts in samples])


def compared(*records, grader=None, **settings):
    arms = [
        replace(arm("m", name, []), results=score_problems(each, grader))
        for name, each in zip("ab", records, strict=False)
    ]
    return compare_study(Study("e", arms, "a", ("b",), **settings))


def judged(answers, labels=None):
    mine = labels or [None] * len(answers)
    problems = [Problem(f"Q{n}?", "4", columns={"mine": each}) for n, each in enumerate(mine)]
    said = (a if isinstance(a, Segment) else Segment(a, True, "stop", tokens=3) for a in answers)
    replies = [
        [Reply([Segment("It is 7.", True, "stop", tokens=5)], judged={"j": s})] for s in said
    ]
    return Record(
        (), problems, replies, judges={"j": JudgeQuestion("Is it?", "x", labels and "mine")}
    )


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("Yes.", True),
        ("<think>Yes? Yes.</think>No, it does not.", False),
        ("<think>So yes.", None),
        ("I cannot say.", None),
        ("", None),
        (Segment("Yes", True, "length"), None),
        (Segment("No.", True, "refusal"), None),
    ],
)
def test_an_unreadable_judgement_is_missing(said, value):
    (attempt,) = score_problems(judged([said]), "j")
    assert (attempt.values.get("j"), attempt.correct) == (value, value)


@pytest.mark.parametrize("settings", [{"measure": "j"}, {"grader": "j"}])
@pytest.mark.parametrize(
    ("a", "b", "is_sound"),
    [
        (["No"] * 30, ["Yes"] * 30, True),
        (["No"] * 29 + ["Hm"], ["Hm"] + ["Yes"] * 29, True),
        (["No"] * 8 + ["Yes"] * 22, ["Yes"] * 8 + ["Hm"] * 22, False),
        (["No"] * 8 + ["Hm"] * 22, ["Yes"] * 8 + ["No"] * 22, False),
        (["No"] * 100 + ["Hm"] * 40, ["No"] * 140, False),
    ],
)
def test_missing_judgements_do_not_pass_for_a_finding(a, b, is_sound, settings):
    test = compared(judged(a), judged(b), **settings).tests[0]
    assert (test.is_finding, test.verdict == "cannot tell") == (is_sound, not is_sound)


def test_a_judge_is_checked_against_the_users_labels_and_costed_apart():
    c = compared(
        judged(["Yes", "Yes", "No", "No", "Hm", "No"], ["Yes", 0, "false", "1.0", "no", ""])
    )
    (row,) = tables(c)["judges"].as_text_rows()[1:]
    assert row[:5] == ["m · a", "j", "1", "2/4", "50.0% (15.0 to 85.0)"]
    assert "checked" not in str(c.warnings)
    assert "Nobody has checked the judge “j”" in compared(judged(["Yes"])).warnings[0]
    cost = as_json(c)["runs"][0]["cost"]
    assert (cost["tokens/judge"], cost["tokens/useful"], c.means("tokens")[c.arms[0]].value) == (
        18,
        30,
        5,
    )
    replies = [problem["replies"][0] for problem in explorer_data(c)["problems"]]
    panel = {"title": "The judge “j” says yes", "text": "Yes", "judge": "j"}
    assert replies[0]["samples"][0]["panels"] == [panel]
    assert ("j" in replies[0]["tags"], "missing:j" in replies[4]["tags"]) == (True, True)


def tickets(reply, kind="label", golds=LABELS * 10):
    labels = LABELS if kind == "label" else ()
    problems = [Problem(f"T{n}", gold, kind=kind, labels=labels) for n, gold in enumerate(golds)]
    return record(problems, map(reply, golds))


def test_accuracy_by_class_and_the_confusion_matrix():
    c = compared(tickets({"billing": "Category: Billing", "login": "billing", "refund": "Hm."}.get))
    assert tables(c)["confusion"].as_text_rows() == [
        ["Run", "Gold", "Said (no label)", "Said billing", "Said login", "Said refund"],
        ["m · a", "billing", "0", "10", "0", "0"],
        ["m · a", "login", "0", "10", "0", "0"],
        ["m · a", "refund", "10", "0", "0", "0"],
    ]
    assert tables(c)["classes"].as_text_rows()[1][1:] == [
        "billing",
        "10/10",
        "100.0% (72.2 to 100.0)",
        "0.67",
    ]
    tags = [problem["replies"][0]["tags"] for problem in explorer_data(c)["problems"]]
    assert sum(tables(c)["confusion"].rows[1][3].tag in each for each in tags) == 10


@pytest.mark.parametrize(
    ("kind", "golds", "reply", "grader", "verdict"),
    [
        ("label", LABELS * 10, "Sorry to hear that.", None, "cannot tell"),
        ("label", LABELS * 10, "Category: login", None, "hurts"),
        ("text", LABELS * 10, "It looks like {} to me.", None, "cannot tell"),
        ("text", LABELS * 10, "It looks like {} to me.", "contains", "undecided"),
        ("text", LABELS * 10, "The answer is Login.", None, "hurts"),
        ("text", [f"name{n}" for n in range(30)], "The answer is Oslo.", None, "hurts"),
    ],
)
def test_answers_that_match_no_label(kind, golds, reply, grader, verdict):
    c = compared(tickets(str, kind, golds), tickets(reply.format, kind, golds), grader=grader)
    test = as_json(c)["tests"][0]
    assert (test["verdict"], bool(test["remedy"])) == (verdict, verdict == "cannot tell")


@pytest.mark.parametrize(
    ("kind", "gold", "also", "text", "expected"),
    [
        ("text", "New York", (), "It must be **new  york**, I think", True),
        ("text", "art", (), "A party.", False),
        ("text", "NYC", ("New York",), "New York it is", True),
        ("text", "Oslo", (), "<think>Oslo?</think>Bergen.", False),
        ("text", "C++", (), "I like C++.", True),
        ("text", "東京", (), "それは東京です。", True),
        ("number", "1200", (), "Either 1,200 or 7.", True),
        ("number", "4", (), "It is 14.", False),
        ("choice", "A", (), "It is a hard one: (B)", False),
    ],
)
def test_contains(kind, gold, also, text, expected):
    (attempt,) = score_problems(
        record([Problem("?", gold, kind=kind, also=also)], [text]), "contains"
    )
    assert attempt.correct == expected


@pytest.mark.slow
def test_the_voting_curve_and_pass_at_k_are_means_over_subsets():
    rng = random.Random(0)
    for _ in range(8):
        texts = [rng.choice(["4", "7", "9", "No idea."]) for _ in range(5)]
        metrics = run_metrics(score_problems(record([Problem("?", "4")], [texts])))
        for size in range(1, 6):
            subsets = list(combinations(texts, size))
            votes = score_problems(record([Problem("?", "4")] * len(subsets), subsets))
            assert metrics[f"votes/accuracy_of_{size}"] == pytest.approx(
                fmean(a.correct for a in votes)
            )
            assert metrics[f"votes/pass_at_{size}"] == pytest.approx(
                fmean("4" in s for s in subsets)
            )


def test_a_grader_grades_every_sample():
    metrics = run_metrics(
        score_problems(record([Problem("?", "4")], [["Not 4: 7", "9"]]), "contains")
    )
    assert [metrics[f"votes/{name}"] for name in ("accuracy_of_1", "pass_at_2")] == [0.5, 1]


def test_problem_sets_keep_their_metrics_apart():
    names = ["счёт", "日本", "a b", "a_b", "a+b", "🙂", "🙁"]
    metrics = run_metrics(
        score_problems(record([Problem(n, "4", problem_set=n) for n in names], "4" * 7))
    )
    sets = {name.partition("/")[2] for name in metrics if name.startswith("accuracy_by_set/")}
    assert (len(sets), {"счёт", "a_b"} <= sets) == (7, True)


def exported(record, grader):
    return with_plugin_values(record, score_problems(record, grader), grader)


PLUGIN = """
from cotstudy import kind, measure
from cotstudy.kinds import Kind

@kind
class Initial(Kind):
    def read(self, text, options):
        return text.strip()[{}]

@measure
def long(attempt):
    return len(attempt.text) > 3
"""


@pytest.mark.parametrize(("grader", "right"), [(None, [True, False]), ("long", [False, True])])
def test_a_received_run_shows_the_values_that_it_came_with(grader, right):
    write("mlruns/store", "")
    sent = record([Problem(f"Q{n}", "a", kind="initial") for n in "12"], ["ab", "bbba"])
    try:
        use_plugins([write("mine.py", PLUGIN.format(0))])
        expected, received = (
            [a.values for a in score_problems(sent, grader)],
            as_stored(exported(sent, grader)),
        )
        use_plugins([write("mine.py", PLUGIN.format(-1).replace("> 3", "< 3"))])
        assert [a.correct for a in score_problems(sent, grader)] == [not each for each in right]
        assert [a.values for a in score_problems(received, grader)] == expected
    finally:
        use_plugins([])
    assert [a.values for a in score_problems(received)] == expected
    assert [a.correct for a in score_problems(received, grader)] == right
    assert exported(received, grader) == received
    c = compared(sent, sent, grader=grader)
    assert ("have no grade" in c.warnings[0], as_json(c)["runs"][0]["accuracy"]) == (True, None)
    assert tables(c)


@pytest.mark.parametrize(
    ("name", "scale", "values"),
    [
        ("m", "share", [2]),
        ("m", "number", ["NaN"]),
        ("m", "yes-no", []),
        ("accuracy", "number", [1]),
    ],
)
def test_received_values_must_fit(name, scale, values):
    sound = replace(
        record([Problem("?", "4")], ["4"]), measured={"m": ExportedMeasure("m", "share", [1])}
    )
    fields = json.loads(sound.to_json())
    fields["measured"] = {name: {"label": "m", "scale": scale, "values": values}}
    with pytest.raises(ValueError, match="do not fit"):
        parse_record(fields)
