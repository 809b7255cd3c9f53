"""Logs that Inspect 0.3.299 and lm-eval 0.4.13 wrote for scripted models, and edits of them."""

import copy
import json
import random

import pytest
from helpers import ROOT, as_stored, score_problems, write, write_rows

from cotstudy.errors import StudyError
from cotstudy.inputs.files.tables import read_rows
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_import
from cotstudy.runner.analyze import analyze_file

LOGS = ROOT / "tests/fixtures/logs"


def attempts(path, **layout):
    return score_problems(as_stored(read_import(path, Layout(**layout)).record))


def grades(path, **layout):
    return [attempt.correct for attempt in attempts(path, **layout)]


def harness_scores(path, **layout):
    replies = [reply for attempt in attempts(path, **layout) for reply in attempt.replies]
    return [reply.harness_score for reply in replies]


def harness_result(path, **layout):
    return read_import(path, Layout(**layout)).harness_result


def inspect_samples(name):
    return [row.cells for row in read_rows(LOGS / f"inspect_{name}.eval", ["input"])]


def inspect_log(samples):
    return write("log.json", json.dumps({"samples": samples}))


def lm_eval_row(number, target, reply, **fields):
    document = {"question": f"Question {number}?"} | fields.pop("doc", {})
    return {"doc_id": number, "doc": document, "target": target, "resps": [[reply]]} | fields


@pytest.mark.parametrize(
    ("name", "kind", "accuracy"),
    [
        ("inspect_multi.eval", None, 0),
        ("inspect_multi.eval", "choice", 0),
        ("inspect_sets.eval", None, 4 / 6),
        ("inspect_critique.eval", None, 1),
        ("inspect_limit.eval", None, 0.7),
        ("inspect_token_limit.eval", None, 1),
        ("inspect_graded.eval", None, 1),
        ("lm_eval_list_target.jsonl", "text", 1),
    ],
)
def test_each_reply_is_graded_as_its_harness_graded_it(name, kind, accuracy):
    path = LOGS / name
    analyzed = [analysis["correct"] for analysis in analyze_file(path, Layout(kind=kind))]
    assert grades(path, kind=kind) == analyzed == harness_scores(path, kind=kind)
    assert sum(analyzed) / len(analyzed) == pytest.approx(accuracy)
    assert harness_result(path, kind=kind).accuracy == pytest.approx(accuracy)


@pytest.mark.parametrize("target", [["C", "A"], "AC", "A, C"])
def test_each_way_to_write_a_set_of_choices(target):
    samples = [sample | {"target": target} for sample in inspect_samples("sets")[:2]]
    assert grades(inspect_log(samples)) == [True, False]


def test_a_list_of_targets_is_any_of_them_under_another_scorer():
    samples = [
        sample | {"scores": {"match": {"value": "C"}}} for sample in inspect_samples("multi")
    ]
    assert grades(inspect_log(samples)) == [True] * 10


def test_a_set_of_choices_in_a_log_that_was_not_scored():
    samples = [sample | {"scores": None} for sample in inspect_samples("multi")]
    assert grades(inspect_log(samples)) == [False] * 10
    assert harness_result(inspect_log(samples)) is None


def test_several_choices_are_wrong_where_the_target_is_one():
    samples = [sample | {"target": "A"} for sample in inspect_samples("sets")[:2]]
    assert grades(inspect_log(samples)) == [False, True]


@pytest.mark.parametrize(
    ("name", "calls"),
    [("critique", 30), ("graded", 6), ("token_limit", 4), ("limit", 7), ("epochs", 30)],
)
def test_the_solvers_calls_are_counted_and_the_graders_are_not(name, calls):
    # A vote costs the sum of its epochs, where repeats cost their mean.
    costs = [attempt.cost for attempt in attempts(LOGS / f"inspect_{name}.eval", vote=True)]
    assert sum(cost["useful_tokens"] for cost in costs) == 100 * calls
    assert sum(cost["prompt_tokens"] for cost in costs) == 10 * calls


def test_a_grader_in_a_log_without_spans():
    sample = inspect_samples("graded")[0]
    *solving, grading = [event for event in sample["events"] if event["event"] == "model"]
    sample["events"] = [*solving, {"event": "step", "type": "scorer"}, grading]
    assert attempts(inspect_log([sample]))[0].cost["useful_tokens"] == 300


def test_samples_that_reached_a_limit_are_cut_off():
    log = attempts(LOGS / "inspect_limit.eval")
    assert [attempt.values["cut_off"] for attempt in log] == [False] * 7 + [True] * 3
    assert [attempt.values["unfinished"] for attempt in log] == [False] * 7 + [True] * 3


def test_a_sample_with_an_error_counts_only_if_inspect_scored_it():
    sound, scored, unscored = inspect_samples("critique")[:3]
    failure = {"error": {"message": "500"}, "output": {"choices": []}}
    scored |= failure | {"scores": {"match": {"value": "I"}}}
    unscored |= failure | {"scores": {}}
    assert grades(inspect_log([sound, scored, unscored])) == [True, False]


def test_an_answer_that_an_agent_submitted():
    sample = inspect_samples("critique")[0]
    submission = {"content": "I will submit it.", "tool_calls": [{"function": "submit"}]}
    sample["output"]["choices"][0]["message"] |= submission
    assert grades(inspect_log([sample])) == [True]


def test_each_epoch_keeps_its_score():
    path = LOGS / "inspect_epochs.eval"
    assert harness_result(path).accuracy == pytest.approx(2 / 3)
    assert harness_result(path).epochs == 3
    for attempt in attempts(path):
        assert [reply.harness_score for reply in attempt.replies] == [
            row.correct for row in attempt.rows
        ]


@pytest.mark.parametrize(
    ("scores", "stored", "accuracy"),
    [
        ([{"a": "C"}, {"a": "P"}], [1, None], 0.75),
        ([{"a": True}, {"a": 0.0}], [1, 0], 0.5),
        ([{"refused": 0, "match": "C"}, {"refused": 0, "match": "N"}], [1, 0], 0.5),
        ([{"a": "C"}, {"a": float("nan")}], [1, None], 1),
        ([{"f1": 1.0}, {"f1": 0.4}], [None, None], None),
        ([{"a": {"x": 1}}, {"a": [1]}], [None, None], None),
    ],
)
def test_only_right_or_wrong_scores_are_kept(scores, stored, accuracy):
    samples = inspect_samples("critique")[:2]
    for sample, values in zip(samples, scores, strict=True):
        sample["scores"] = {name: {"value": value} for name, value in values.items()}
    path = inspect_log(samples)
    assert harness_scores(path) == stored
    assert getattr(harness_result(path), "accuracy", None) == accuracy


@pytest.mark.parametrize(
    ("targets", "in_data_set", "golds"),
    [
        (["['NYC', \"Hell's Kitchen\"]", "Oslo"], False, ["NYC", "Hell's Kitchen"]),
        ([["NYC", "New York"]], False, ["NYC", "New York"]),
        (["[1, 2]"], False, ["1", "2"]),
        (["[1, 2]"], True, ["[1, 2]"]),
        (["['a', 'b']", "7"], True, ["['a', 'b']"]),
        (["['a', 'b']", "['c']"], True, ["a", "b"]),
    ],
)
def test_when_lm_evals_target_is_a_list(targets, in_data_set, golds):
    rows = [
        lm_eval_row(number, target, "NYC", doc={"answer": target if in_data_set else 0})
        for number, target in enumerate(targets)
    ]
    problem = attempts(write_rows("log.jsonl", rows), kind="text")[0].problem
    assert [problem.gold, *problem.also] == golds


def filtered_rows(name, extracted, score):
    fields = {"filter": name, "filtered_resps": [extracted], "exact_match": score}
    return [lm_eval_row(number, "4", "So she has 4.", **fields) for number in range(3)]


def test_the_most_lenient_filter_is_compared():
    rows = filtered_rows("strict-match", "[invalid]", 0.0) + filtered_rows("flexible", "4", 1.0)
    path = write_rows("log.jsonl", rows)
    assert harness_scores(path) == [1, 1, 1]
    assert harness_result(path).scorer == "exact_match, flexible"


def test_filters_that_have_no_names():
    rows = filtered_rows(None, "[invalid]", 0.0) + filtered_rows(None, "4", 1.0)
    assert harness_scores(write_rows("log.jsonl", rows)) == [1, 1, 1]


def test_a_filter_that_found_no_answer_has_not_graded_it():
    path = write_rows("log.jsonl", filtered_rows("strict-match", "[invalid]", 0.0))
    assert harness_scores(path) == [None] * 3
    assert harness_result(path).accuracy == 0
    assert harness_result(path).unanswered_count == 3


def test_the_score_of_a_vote_is_no_samples_score():
    row = lm_eval_row(0, "4", "", resps=[["3", "4", "4"]])
    rows = [
        row | {"filter": "score-first", "exact_match": 0.0, "f1": 0.5},
        row | {"filter": "maj@3", "exact_match": 1.0},
    ]
    assert harness_scores(write_rows("log.jsonl", rows)) == [0, None, None]


@pytest.mark.slow
def test_a_damaged_log_is_read_or_refused_in_words():
    rng = random.Random(0)
    lm_eval_sample = json.loads((LOGS / "lm_eval_list_target.jsonl").read_bytes().splitlines()[0])
    originals = [inspect_samples("graded")[0], inspect_samples("sets")[0], lm_eval_sample]

    def damage(value):
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if isinstance(value[key], dict | list) and value[key] and rng.random() < 0.8:
            damage(value[key])
        else:
            value[key] = rng.choice([None, True, -1, "", "x", [], [[]], [None], {}, {"a": []}])

    readable = 0
    for _ in range(150):
        sample = copy.deepcopy(rng.choice(originals))
        for _ in range(6):
            damage(sample)
        try:
            readable += bool(attempts(write_rows("log.jsonl", [sample]), kind="text"))
        except StudyError as error:
            assert str(error).startswith("log.jsonl")
    assert readable > 30
