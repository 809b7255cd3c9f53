"""The verdict `cannot tell`: each cause, and sound runs beside it."""

import json
from dataclasses import replace

import pytest
from helpers import PENCILS, arm, prompt_of, score_problems, write
from scripted_server import scripted_server

from cotstudy import compare_runs, run_experiment
from cotstudy.compare.comparison import compare_study
from cotstudy.compare.study import Study
from cotstudy.experiment.schema import Prediction
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.report import verdicts as claims
from cotstudy.report.figures import FIGURES
from cotstudy.report.findings import as_json
from cotstudy.report.page import render_page
from cotstudy.report.tables import tables
from cotstudy.settings import Exemplar


def verdicts(c):
    return list(map(str, claims.primary_verdicts(c)))


def notes(c):
    return c.warnings


def said(text, reason="stop", **fields):
    return Reply([Segment(text, True, reason, **fields)])


RIGHT, WRONG = said("The answer is 4."), said("The answer is 7.")
CUT, LOOP = said("Sam has 9, and then", "length"), said("So he has 9. " * 12, "length")
REFUSED, EMPTY = said("", "refusal"), said("\n")
THOUGHT = said("<think>Nine less five.</think>The answer is 4.")
UNSEEN = said("The answer is 4.", tokens=300, unseen_tokens=294)


def run(condition, replies, model="m", **fields):
    problems = [Problem(f"{PENCILS} (no. {'i' * n})", "4") for n in range(len(replies))]
    samples = [each if isinstance(each, list) else [each] for each in replies]
    empty = arm(model, condition, [])
    attempts = score_problems(Record((), problems, samples))
    return replace(empty, results=attempts, run=empty.run.model_copy(update=fields))


def study_of(*arms, **settings):
    return Study("e", list(arms), "a", ("b",), **settings)


def compared(*arms, **settings):
    return compare_study(study_of(*arms, **settings))


def verdict(c):
    return tables(c)["verdicts"].rows[-1][-1]


@pytest.mark.parametrize(
    ("reply", "fields", "expected"),
    [
        (CUT, {}, "cannot tell (replies cut off)"),
        (said("<think>Nine less", None), {"engine": "imported"}, "cannot tell (replies cut off)"),
        (said("<think>Nine less", "eos"), {}, "cannot tell (replies cut off)"),
        (said("", "length", tokens=160, unseen_tokens=160), {}, "cannot tell (replies cut off)"),
        (
            said("<think>" + "Let me see. " * 3 + "Now he loses", "length"),
            {},
            "cannot tell (replies cut off)",
        ),
        (said("The answer is 7. Wait, that is", "length"), {}, "cannot tell (replies cut off)"),
        (said("7\nQ: Jo has 3 hats and", "length"), {}, "hurts"),
        (REFUSED, {"engine": "server"}, "cannot tell (replies refused)"),
        (EMPTY, {"engine": "server"}, "cannot tell (replies empty)"),
        (EMPTY, {"engine": "imported"}, "cannot tell (replies empty)"),
        (EMPTY, {"engine": "fast"}, "hurts"),
        (LOOP, {}, "hurts"),
        (said("<think>" + "So he has 9. " * 12 + "So he", "length"), {}, "hurts"),
        (said("The answer is 7. Sam also", "length"), {}, "hurts"),
        (said("Sam has 9, and then", None), {"engine": "imported"}, "hurts"),
    ],
)
def test_a_worse_side_must_have_had_its_chance(reply, fields, expected):
    good, bad = [RIGHT] * 20, [reply] * 20
    assert verdict(compared(run("a", good), run("b", bad, **fields))) == expected
    mirrored = compared(run("a", bad, **fields), run("b", good))
    assert verdict(mirrored) == expected.replace("hurts", "helps")
    assert {test.threat for test in mirrored.tests} == {
        mirrored.tests[0].threat
    }  # the calculator's


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([RIGHT] * 20, [WRONG] * 6 + [CUT] * 14, "hurts"),
        ([RIGHT] * 20, [WRONG] * 5 + [CUT] * 15, "cannot tell"),
        ([WRONG] * 20, [RIGHT] * 10 + [CUT] * 10, "helps"),
        ([CUT] * 100, [CUT] * 100, "cannot tell"),
        ([CUT] * 20, [CUT] * 20, "cannot tell"),
        ([RIGHT] + [WRONG] * 199, [RIGHT] + [WRONG] * 198 + [CUT], "within margin"),
        ([RIGHT] + [WRONG] * 199, [RIGHT] + [WRONG] * 194 + [CUT] * 5, "cannot tell"),
        ([RIGHT] + [LOOP] * 99, [RIGHT] + [LOOP] * 99, "within margin"),
        ([WRONG] * 20, [RIGHT] * 5 + [CUT] + [WRONG] * 14, "undecided"),
        ([RIGHT] * 20, [[WRONG, WRONG, CUT]] * 20, "hurts"),
        ([RIGHT] * 20, [[WRONG, CUT, CUT]] * 20, "cannot tell"),
        ([RIGHT] * 20, [[WRONG, WRONG, RIGHT, REFUSED]] * 20, "cannot tell"),
    ],
)
def test_a_verdict_stands_if_it_survives(a, b, expected):
    assert compared(run("a", a), run("b", b)).tests[0].verdict == expected


def test_models_and_their_gains():
    c = compared(
        *(run("a", [WRONG] * 30), run("b", [RIGHT] * 30)),
        *(run("a", [WRONG] * 30, "cut"), run("b", [CUT] * 30, "cut")),
        *(run("a", [WRONG] * 30, "weak"), run("b", [WRONG] * 30, "weak")),
    )
    found = {
        (t.family, t.arm.model): t.verdict
        for t in c.family("models", "gains")
        if t.arm.condition == "b"
    }
    assert found == {
        (family, model): expected
        for family in ("models", "gains")
        for model, expected in (("cut", "cannot tell"), ("weak", "hurts"))
    }


def test_every_view_gives_the_reason_and_the_remedy():
    predictions = [
        Prediction(measure="accuracy", condition="b", **bound)
        for bound in ({"below": "a"}, {"below": "50%"}, {"above": "50%"})
    ]
    predictions.append(Prediction(measure="cut_off", condition="b", above="50%"))
    study = study_of(run("a", [RIGHT] * 20), run("b", [CUT] * 20), predictions=predictions)
    c = compare_study(study)
    data = json.loads(json.dumps(as_json(c)))
    assert [each["verdict"] for each in data["predictions"]] == ["cannot tell"] * 3 + ["held"]
    reason, remedy = data["tests"][0]["reason"], data["tests"][0]["remedy"]
    assert "m · b was cut off before an answer on 20 of 20 problems" in reason
    assert [each["reason"] for each in data["predictions"]] == [reason] * 3 + [None]
    for text in verdicts(c)[0], tables(c)["predictions"].note, render_page(c, {}, {}):
        assert (reason in text, remedy in text, "max_new_tokens" in text) == (True, True, True)
    assert verdicts(c)[0].startswith("m: cannot tell whether b differs from a in accuracy")
    for name, text in ("differences", "replies cut off"), ("accuracy", "0.0%, replies cut off"):
        (beside,) = FIGURES[name][1](c).axes[0].child_axes
        assert beside.get_yticklabels()[-1].get_text() == text


def test_a_doubt_about_one_group_does_not_mark_the_whole_runs_accuracy():
    arms = run("a", [RIGHT] * 100), run("b", [CUT] * 8 + [WRONG] * 92)
    for each in arms:
        each.results[:8] = [
            replace(result, problem=replace(result.problem, problem_set="long"))
            for result in each.results[:8]
        ]
    c = compared(*arms)
    assert [test.group for test in c.tests if test.threat] == ["long"]
    (beside,) = FIGURES["accuracy"][1](c).axes[0].child_axes
    assert beside.get_yticklabels()[-1].get_text() == "0.0%"


def served(name, reply):
    return Reply([replace(reply.segments[0], served=name)])


@pytest.mark.parametrize(
    ("names", "revisions", "is_sound"),
    [
        (("x", "x", "x"), ("1", "1"), True),
        ((None, "x", "x"), (None, "1"), True),
        (("x", "y", "y"), ("1", "1"), False),
        (("x", "x", "y"), ("1", "1"), False),
        ((None, None, None), ("1", "2"), False),
    ],
)
def test_two_models_never_pass_for_one(names, revisions, is_sound):
    a = run("a", [served(names[0], WRONG)] * 20, model_revision=revisions[0])
    b = run("b", [served(name, RIGHT) for name in names[1:]] * 10, model_revision=revisions[1])
    assert verdict(compared(a, b)) == ("helps" if is_sound else "cannot tell (two models)")
    named = compared(a, b, control_model="m")
    assert (verdict(named), not notes(named)) == ("helps", is_sound)


def test_models_with_their_own_names_may_differ():
    c = compared(run("a", [served("x", WRONG)] * 20, "x"), run("a", [served("y", RIGHT)] * 20, "y"))
    assert verdict(c) == "higher"


STEPS, ON, OFF = {"instruction": "Think step by step."}, {"thinking": True}, {"thinking": False}
WORKED = {"exemplars": [Exemplar("What is 1 and 1?", "1 + 1 = 2.", "2")]}
DIRECT = WORKED | {"style": "answer"}


@pytest.mark.parametrize(
    ("a", "a_reply", "b", "b_reply", "label"),
    [
        (DIRECT, UNSEEN, WORKED, UNSEEN, "thought anyway"),
        (WORKED, THOUGHT, DIRECT, UNSEEN, "thought anyway"),
        ({}, THOUGHT, ON, THOUGHT, "thinking unchanged"),
        ({}, UNSEEN, STEPS, UNSEEN, None),
        (OFF, UNSEEN, ON, UNSEEN, "thinking stayed on"),
        (OFF, RIGHT, ON, RIGHT, "no thinking seen"),
        ({}, RIGHT, OFF, RIGHT, "thinking unchanged"),
        (OFF, RIGHT, ON, UNSEEN, None),
        (OFF, RIGHT, ON, THOUGHT, None),
        ({}, THOUGHT, OFF, RIGHT, None),
        (
            {},
            said("<think>\n\n</think>The answer is 4.", tokens=9, unseen_tokens=0),
            STEPS,
            RIGHT,
            None,
        ),
        (ON, THOUGHT, ON | STEPS, THOUGHT, None),
        ({}, THOUGHT, {"system": "Be kind."}, THOUGHT, None),
    ],
)
def test_no_difference_is_no_finding_if_the_thinking_did_not_differ(a, a_reply, b, b_reply, label):
    conditions = {
        "a": prompt_of(**{"exemplars": []} | a).condition,
        "b": prompt_of(**{"exemplars": []} | b).condition,
    }
    c = compared(run("a", [a_reply] * 80), run("b", [b_reply] * 80), conditions=conditions)
    assert verdict(c) == (f"cannot tell ({label})" if label else "within margin")
    assert ("by less than 5 points" in verdicts(c)[0]) == (label is None)
    assert label or not notes(c)


def test_thinking_that_never_came_gets_no_credit():
    conditions = {"a": prompt_of([], **OFF).condition, "b": prompt_of([], **ON).condition}
    c = compared(run("a", [WRONG] * 20), run("b", [RIGHT] * 20), conditions=conditions)
    assert verdicts(c)[0].startswith("m: b is 100.0 points above a")
    assert notes(c)[0].startswith("Thinking was asked for")


ABOVE_A = {"measure": "accuracy", "condition": "b", "above": "a"}


@pytest.mark.parametrize(
    ("predictions_when_run", "afterwards"),
    [
        (None, False),
        ([ABOVE_A | {"claim": "In other words."}], False),
        ([{"measure": "accuracy", "condition": "a", "below": "b", "model": "m"}], False),
        ([], True),
        ([ABOVE_A | {"model": "another"}], True),
        ([ABOVE_A | {"measure": "loop"}], True),
        ([{"measure": "accuracy", "condition": "b", "below": "a"}], True),
    ],
)
def test_a_prediction_written_after_the_run_says_so(predictions_when_run, afterwards):
    earlier = replace(run("a", [WRONG] * 20), predictions_when_run=())
    then = predictions_when_run and tuple(Prediction(**each) for each in predictions_when_run)
    later = replace(run("b", [RIGHT] * 20, started=1), predictions_when_run=then)
    c = compared(earlier, later, predictions=(Prediction(**ABOVE_A),))
    assert as_json(c)["predictions"][0]["afterwards"] == afterwards
    shown = tables(c)["predictions"].rows[0][-1]
    assert shown == ("held, but it was written after the run" if afterwards else "held")


@pytest.mark.parametrize(("hardware", "expected"), [("cpu", "raises"), ("gpu", "cannot tell")])
def test_seconds_compare_only_on_one_machine(hardware, expected):
    slow = arm("m", "b", ["Let me see. The answer is 4."] * 30, params={"hardware": hardware})
    assert compared(arm("m", "a", ["4"] * 30), slow, measure="seconds").tests[0].verdict == expected


@pytest.mark.parametrize(("longer", "expected"), [(0, "within margin"), (30, "raises")])
def test_the_margin_of_an_amount_is_a_share_of_the_controls_mean(longer, expected):
    a, b = ([said("4", tokens=n + more) for n in range(90, 290)] for more in (0, longer))
    c = compared(run("a", a), run("b", b), measure="tokens")
    assert (c.tests[0].verdict, c.tests[0].margin) == (expected, pytest.approx(0.05 * 189.5))
    assert ("in tokens by less than 5%" in verdicts(c)[0]) == (longer == 0)


@pytest.mark.slow
def test_two_runs_by_name_keep_their_doubts_about_thinking(store):
    with scripted_server() as server:
        write(
            "experiments/e.yaml",
            f"models: [{{name: m, endpoint: '{server.url}', chat_template: true}}]\n"
            "problems: [{source: arithmetic, per_step: 1}]\n"
            "conditions:\n"
            "  direct: {exemplars: none, thinking: false}\n"
            "  thinks: {exemplars: none, thinking: true}\n",
        )
        run_experiment("e")
    (test, *_) = compare_runs(runs=("direct", "thinks"))["tests"]
    assert (test["verdict"], "asks for thinking" in test["reason"]) == ("cannot tell", True)
