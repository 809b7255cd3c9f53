"""DataFrames into and out of the Python interface."""

from pathlib import Path

import numpy as np
import pandas
import pytest
from helpers import write
from scripted_server import delta, scripted_server

from cotstudy import StudyError, import_run, load_runs, run_experiment
from cotstudy.inputs.files.frames import frame_rows, save_frame
from cotstudy.inputs.files.tables import read_rows
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_run
from cotstudy.inputs.rows import read_problems


def test_a_frame_with_numpy_values_gaps_and_an_index():
    frame = pandas.DataFrame(
        {
            "Passed": pandas.array([True, None], dtype="boolean"),
            "text": [np.array(["a", "b"]), np.nan],
            "output_tokens": [np.array([3, 4]), 5.0],
            "asked": [pandas.Timestamp("2026-01-02"), pandas.NaT],
        },
        index=pandas.Index([7, 8], name="ticket"),
    )
    record = read_run(frame_rows(frame), Layout(score="passed", id="ticket")).record
    assert [problem.id for problem in record.problems] == ["7", "8"]
    assert [problem.columns["asked"] for problem in record.problems] == [
        "2026-01-02 00:00:00",
        None,
    ]
    replies = [reply for replies in record.replies for reply in replies]
    facts = [(reply.text, reply.score, reply.segments[0].tokens) for reply in replies]
    assert facts == [("a", 1, 3), ("b", 1, 4), ("", None, 5)]


def test_equal_frames_of_problems_share_a_file():
    frame = pandas.DataFrame({"question": ["Ett?", "Två?"], "answer": [1.0, 2.5]})
    path = save_frame(frame)
    assert path == save_frame(frame.copy()) != save_frame(frame.head(1))
    problems = read_problems(read_rows(path, ["question"]), Layout())
    assert [(problem.question, problem.gold) for problem in problems] == [
        ("Ett?", 1),
        ("Två?", 2.5),
    ]


@pytest.mark.parametrize(
    ("frame", "keywords", "message"),
    [
        ([{"id": 1}], {}, "not a list"),
        (pandas.DataFrame(), {}, "has 0 rows"),
        (pandas.DataFrame({"id": [1], "ok": [7]}), {"score": "ok"}, "DataFrame, row 1: the ok '7'"),
        (pandas.DataFrame({"id": [1]}), {"scor": "ok"}, "'scor' is unknown. Did you mean"),
        (pandas.DataFrame({"id": [1]}), {"score": "id", "vote": True}, "Leave out --vote"),
        (pandas.DataFrame({"id": [1]}), {"currency": "USD"}, "needs --cost"),
    ],
)
def test_a_refused_import_stores_nothing(frame, keywords, message):
    with pytest.raises(StudyError, match=message):
        import_run(frame, experiment="e", model="m", condition="c", **keywords)
    assert not Path("mlruns").exists()


@pytest.mark.slow
def test_scores_and_money_come_back_without_empty_measures(store):
    frame = pandas.DataFrame({"id": [1, 1, 2], "ok": [1, 0, 1], "usd": [0.25, 0.75, 2]})
    run_id = import_run(frame, experiment="e", model="m", condition="c", score="ok", cost="usd")
    rows = load_runs("e")
    assert rows[["run_id", "accuracy", "money"]].values.tolist() == [
        [run_id, 0.5, 0.5],
        [run_id, 1, 2],
    ]
    assert not {"hint_followed", "seconds"} & set(rows.columns)
    samples = load_runs("e", samples=True)
    assert samples[["repeat", "money"]].values.tolist() == [[0, 0.25], [1, 0.75], [0, 2]]


@pytest.mark.slow
def test_a_frame_of_problems_is_asked_and_found_again(store):
    frame = pandas.DataFrame({"question": ["3 + 4?", "3 + 5?"], "answer": [7, 8]})
    with scripted_server() as server:
        server.script = [[delta("The answer is 7."), delta("", "stop")]] * 2
        model = f"{{name: m, endpoint: '{server.url}', chat_template: true}}"
        write("e.yaml", f"models: [{model}]\nproblems: [arithmetic]\nconditions: {{plain: {{}}}}")
        run_experiment("e.yaml", problems=frame)
    assert list(load_runs("e.yaml", problems=frame.copy()).correct) == [True, False]
