"""A log's own scores and tokens, against the totals that its harness reported.

Inspect 0.3.299 and lm-eval 0.4.13 wrote the logs, for scripted models and problems of our own.
"""

import json
import re
import shutil
from statistics import fmean

import pytest
from helpers import ROOT, as_stored, cli, score_problems, write, write_rows

from cotstudy import compare_runs
from cotstudy.errors import StudyError
from cotstudy.inputs.files.tables import ZipFile, read_rows
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations

LOGS = ROOT / "tests/fixtures/logs"


def record_of(name, **layout):
    return as_stored(read_generations(LOGS / name, Layout(**layout)))


def mean_score(record):
    return fmean(fmean(reply.score for reply in replies) for replies in record.replies)


def inspect_header(name):
    with ZipFile(LOGS / name) as archive:
        return json.loads(archive.read("header.json"))


@pytest.mark.parametrize("name", ["inspect_tools_low.eval", "inspect_tools_high.eval"])
def test_a_task_with_tools_and_epochs_has_inspects_own_figures(name):
    header = inspect_header(name)
    match, looked_up, brief = (score["metrics"] for score in header["results"]["scores"])
    for scorer, metric in [
        ("match", match["accuracy"]),
        ("conduct.looked_up", looked_up["mean"]),
        ("conduct.brief", brief["mean"]),
    ]:
        assert mean_score(record_of(name, score=scorer)) == pytest.approx(metric["value"])

    record = record_of(name, score="match", cost="total_cost")
    assert [[reply.repeat for reply in replies] for replies in record.replies] == [[0, 1, 2]] * 3
    replies = [reply for replies in record.replies for reply in replies]
    segments = [segment for reply in replies for segment in reply.segments]
    usage = header["stats"]["model_usage"]["mockllm/model"]
    assert sum(segment.tokens for segment in segments) == usage["output_tokens"]
    assert sum(segment.prompt_tokens for segment in segments) == usage["input_tokens"]
    assert sum(reply.money for reply in replies) == pytest.approx(usage["total_cost"])


@pytest.mark.slow
def test_the_recipe_for_two_harness_logs(store):
    for effort in "high", "low":
        shutil.copy(LOGS / f"inspect_tools_{effort}.eval", f"{effort}.eval")
    for condition in "plain", "cot":
        shutil.copy(LOGS / "lm_eval_filters.jsonl", f"{condition}.jsonl")
    recipe = (ROOT / "docs/workloads.md").read_text().split("## Two harness logs")[1]
    for command in re.findall(r"^cotstudy (import .*)", recipe, re.MULTILINE):
        cli(*command.split())
    for experiment, accuracies in ("agent", [1, 4 / 9]), ("harness", [0.8, 0.8]):
        runs = compare_runs(experiment)["runs"]
        assert [run["accuracy"]["value"] for run in runs] == pytest.approx(accuracies)


def test_a_call_that_inspect_did_not_run_is_the_reply():
    results = score_problems(record_of("inspect_tool_call.eval", kind="json"))
    assert [result.correct for result in results] == [True, True]


def test_samples_with_one_instruction_are_told_apart_by_inspects_ids(caplog):
    rows = read_rows(LOGS / "inspect_tools_low.eval", ["input"])
    samples = [row.cells | {"input": "Fix the bug."} for row in rows]
    record = record_of(write("log.json", json.dumps(samples)).resolve(), score="match")
    assert {problem.id for problem in record.problems} == {"tea", "jam", "rice"}
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "scorer", "printed_by_lm_eval"),
    [
        ("lm_eval_filters.jsonl", "exact_match,strict-match", 0.6),
        ("lm_eval_filters.jsonl", "exact_match, flexible-extract", 0.8),
        ("lm_eval_filters.jsonl", "Flexible-Extract", 0.8),
        ("lm_eval_likelihoods.jsonl", "acc", 0.4),
    ],
)
def test_lm_evals_own_figures(name, scorer, printed_by_lm_eval):
    record = record_of(name, score=scorer)
    assert mean_score(record) == pytest.approx(printed_by_lm_eval)
    assert [problem.id for problem in record.problems] == list("01234")


def test_two_runs_of_lm_eval_in_one_file_are_repeats():
    rows = [json.loads(line) for line in (LOGS / "lm_eval_filters.jsonl").read_bytes().splitlines()]
    rows += [row | {"resps": [["No idea."]], "exact_match": 0} for row in rows]
    record = record_of(write_rows("log.jsonl", rows).resolve(), score="flexible-extract")
    assert (len(record.problems), mean_score(record)) == (5, pytest.approx(0.4))


@pytest.mark.parametrize(
    ("name", "layout", "message"),
    [
        ("inspect_tools_low.eval", {"score": "conduct"}, "no scorer 'conduct'.*conduct.brief"),
        ("inspect_tool_call.eval", {"score": "match"}, "has no scores"),
        ("inspect_critique.eval", {"cost": "total_cost"}, "total_cost is empty"),
        ("lm_eval_filters.jsonl", {"score": "exact_match"}, "Name exact_match,strict-match or"),
        ("lm_eval_filters.jsonl", {"score": "f1"}, "no scorer 'f1'"),
        ("lm_eval_likelihoods.jsonl", {}, "name the metric with --score"),
    ],
)
def test_refusals(name, layout, message):
    with pytest.raises(StudyError, match=message):
        record_of(name, **layout)
