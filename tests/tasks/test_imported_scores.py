"""Scores, costs and repeats in imported files."""

import csv
import random
import re

import pytest
from helpers import ROOT, as_stored, cli, write, write_rows

from cotstudy import compare_runs
from cotstudy.errors import StudyError
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations, read_run, read_table
from cotstudy.inputs.scores import read_money, read_score
from cotstudy.inputs.splitting import RunNaming, rows_by_run
from cotstudy.table_row import InputRow

ROW = InputRow("t.csv, row 2", {})


def record_of(rows, **layout):
    path = write("t.csv", rows) if isinstance(rows, str) else write_rows("t.jsonl", rows)
    return as_stored(read_generations(path, Layout(**layout)))


def field_by_problem(record, name):
    return [[getattr(reply, name) for reply in replies] for replies in record.replies]


@pytest.mark.parametrize(
    ("cells", "score"),
    [
        ([1, 1.0, True, "1", "TRUE", " Pass ", "passed", "C", "yes", "100%", "5/5"], 1),
        ([0, 0.0, False, "0", "false", "FAIL", "I", "N", "no", "0 %", "incorrect"], 0),
        ([0.5, "P", ".5", "0,5", "50%", "1/2", "5e-1"], 0.5),
        ([None, "", " ", float("nan"), "NaN", "N/A"], None),
    ],
)
def test_scores_as_people_write_them(cells, score):
    assert [read_score(ROW, "score", cell) for cell in cells] == [score] * len(cells)


@pytest.mark.parametrize("cell", [80, -1, "120%", "good", "1/0", "inf", "9" * 5000])
def test_what_is_no_score(cell):
    with pytest.raises(StudyError, match=r"row 2: the score .* is not a score"):
        read_score(ROW, "score", cell)


def test_amounts_as_people_write_them():
    cells = [0.012, "1.2e-2", "$0.012", "US$ 0.012", "0,012 €", "0.012 USD", "EUR0.012"]
    assert {read_money(ROW, "cost", cell) for cell in cells} == {0.012}
    assert read_money(ROW, "cost", "$1,250.50") == 1250.5


def test_any_text_is_a_number_in_range_or_a_clear_error():
    rng = random.Random(0)
    for _ in range(3000):
        text = "".join(rng.choices("0019.,%/e-+$ ²", k=rng.randint(1, 7)))
        for read, highest in (read_score, 1), (read_money, 1e110):
            try:
                assert 0 <= (read(ROW, "x", text) or 0) <= highest
            except StudyError as error:
                assert str(error).startswith("t.csv, row 2")


def test_scores_need_no_question_text_or_gold():
    table = "ID;Passed;Output tokens;Cost;Topic\n7;pass;30;0,5 €;a\n8;80%;40;1,25 €;b"
    record = record_of(table, score="Passed", cost="cost")
    assert [(problem.id, problem.gold) for problem in record.problems] == [("7", None), ("8", None)]
    assert [problem.columns["topic"] for problem in record.problems] == ["a", "b"]
    assert field_by_problem(record, "score") == [[1], [0.8]]
    assert field_by_problem(record, "money") == [[0.5], [1.25]]
    assert [replies[0].segments[0].tokens for replies in record.replies] == [30, 40]
    assert (record.score_name, record.currency) == ("Passed", "€")


@pytest.mark.parametrize(
    ("golds", "kept"),
    [
        (["4", ""], ["4", "None"]),
        (["4", "Paris, or near it"], ["4", "Paris, or near it"]),
        (["4", [["x"]]], ["None", "None"]),
    ],
)
def test_no_gold_costs_a_scored_row_its_place(golds, kept):
    rows = [{"question": f"{n}?", "gold": gold, "ok": 1} for n, gold in enumerate(golds)]
    assert [str(problem.gold) for problem in record_of(rows, score="ok").problems] == kept


@pytest.mark.parametrize(
    "rows",
    [
        "id,ok,usd\na,1,1\na,0,1\na,1,1",
        'id,ok,usd\na,"[1, 0, 1]",3',
        [{"id": "a", "text": ["x", "y", "z"], "ok": [True, False, True], "usd": [1, 1, 1]}],
        [{"id": "a", "text": [{"text": "x", "ok": ok, "usd": 1} for ok in "CIC"]}],
    ],
)
def test_each_form_of_repeats(rows):
    record = record_of(rows, score="ok", cost="usd")
    assert field_by_problem(record, "score") == [[1, 0, 1]]
    assert field_by_problem(record, "money") == [[1, 1, 1]]
    assert field_by_problem(record, "repeat") == [[0, 1, 2]]


@pytest.mark.parametrize("texts_by_row", [[["3", "4", "4"]], ["3", "4", "4"], ["3", ["4", "4"]]])
def test_texts_are_repeats_unless_they_vote(texts_by_row):
    rows = [{"question": "A", "gold": 4, "text": texts} for texts in texts_by_row]
    assert field_by_problem(record_of(rows), "text") == [["3", "4", "4"]]
    assert field_by_problem(record_of(rows), "repeat") == [[0, 1, 2]]
    assert field_by_problem(record_of(rows, vote=True), "repeat") == [[0, 0, 0]]


def test_a_blank_score_is_unknown_and_a_row_without_an_id_is_left_out(caplog):
    table = "id,ok\n,1\n0,\n" + "".join(f"{number},1\n" for number in range(1, 30))
    assert field_by_problem(record_of(table, score="ok"), "score") == [[None]] + [[1]] * 29
    assert "A row is left out. t.csv, row 2: the id is empty" in caplog.text
    assert "1 of 30 replies have no ok" in caplog.text


@pytest.mark.parametrize(
    ("table", "layout", "message"),
    [
        ("id,ok\n1,1", {}, "name their column or scorer with --score"),
        ("key,ok\n1,1", {"score": "ok"}, "tells problems apart with --id"),
        ("question,ok\nA,1", {"score": "okay"}, "no column named okay in question, ok"),
        ("id,ok\n1,", {"score": "ok"}, "the ok is empty, here and in every other row"),
        ("id,ok\n1,1", {"score": "ok", "cost": "usd"}, "no column named usd"),
        ("id,ok,c\n1,1,$1\n2,1,€1", {"score": "ok", "cost": "c"}, "row 3: this c is in €"),
        ('id,ok,text\n1,"[1, 0]",So', {"score": "ok"}, "lists 2 values for 1 text"),
        ("id,ok,model\n1,1,a\n1,0,b", {"score": "ok"}, "row 3: .* leave out --model"),
    ],
)
def test_refusals(table, layout, message):
    with pytest.raises(StudyError, match=message):
        record_of(table, **layout)


def test_rows_of_one_question_that_have_their_own_ids(caplog):
    table = "id,question,ok\n1,Fix it.,1\n2,Fix it.,0"
    assert len(record_of(table, score="ok", id="id").problems) == 2
    assert len(record_of(table, score="ok").problems) == 1
    assert "If they are different problems, add --id id" in caplog.text


def test_a_text_can_be_left_unread():
    rows = [{"id": 1, "ok": 1, "message": {"steps": 3}}]
    assert field_by_problem(record_of(rows, score="ok", text=""), "text") == [[""]]


def test_the_manuals_file_of_scores():
    table = re.search(r"```csv\n(.*?)```", (ROOT / "docs/inputs.md").read_text(), re.DOTALL)[1]
    layout = Layout(score="passed", cost="usd")
    runs = rows_by_run(read_table(write("t.csv", table), layout), RunNaming())
    scores = [field_by_problem(read_run(rows, layout).record, "score") for rows in runs.values()]
    assert scores == [[[1], [0.8]], [[0], [1]]]


@pytest.mark.parametrize(
    ("table", "warns"),
    [
        ("id,ok,effort\n1,1,low\n1,0,high", True),
        ("id,ok,thinking\n1,1,true\n1,0,false", True),
        ("id,ok,thinking\n1,1,Let me add them.\n1,0,I will guess it.", False),
        ("id,ok,effort\n1,1,low\n1,0,low", False),
    ],
)
def test_repeats_that_differ_in_a_setting_get_a_warning(table, warns, caplog):
    record_of(table, score="ok")
    assert ("name it with --condition-column" in caplog.text) == warns


@pytest.mark.parametrize(
    ("naming", "names"),
    [
        (RunNaming(), [("a", "standard"), ("b", "standard")]),
        (RunNaming(condition_column="Effort"), [("a", "low"), ("a", "high"), ("b", "low")]),
        (RunNaming("m", condition_column="effort"), [("m", "low"), ("m", "high")]),
        (RunNaming(condition="c", model_column="effort"), [("low", "c"), ("high", "c")]),
    ],
)
def test_a_file_is_split_by_its_columns(naming, names):
    path = write("t.csv", "id,ok,model,effort\n1,1,a,low\n1,0,a,high\n1,1,b,low")
    assert list(rows_by_run(read_table(path, Layout(score="ok")), naming)) == names


def test_a_model_needs_a_condition():
    with pytest.raises(StudyError, match="Say which condition"):
        rows_by_run([ROW], RunNaming("m"))


@pytest.mark.slow
def test_one_import_gives_eight_models_published_accuracy_and_bill(public_data, store):
    path = public_data / "pricing_reversal_gpqa_scores.csv"
    cli("import", path, "--experiment", "gpqa", "--score", "score", "--cost", "cost")
    assert {
        run["model"]: (round(run["accuracy"]["value"], 3), round(run["cost"]["price/total"], 2))
        for run in compare_runs("gpqa")["runs"]
    } == {
        "gemini-3.1-pro-preview": (0.949, 15.41),
        "claude-opus-4.6-thinking": (0.904, 18.36),
        "gpt-5.2-high": (0.889, 9.15),
        "gemini-3-flash-preview": (0.889, 11.28),
        "kimi-k2.5": (0.823, 7.68),
        "gpt-5-mini": (0.793, 1.09),
        "claude-haiku-4.5": (0.611, 0.75),
        "MiniMax-M2.5": (0.232, 0.46),
    }


def test_eight_models_keep_their_scores_tokens_and_bills(public_data):
    path = public_data / "pricing_reversal_gpqa_scores.csv"
    layout = Layout(score="score", cost="cost")
    runs = rows_by_run(read_table(path, layout), RunNaming())
    file_rows = list(csv.DictReader(path.read_text().splitlines()))
    assert len(runs) == 8
    for (model, _), rows in runs.items():
        replies = [reply for (reply,) in read_run(rows, layout).record.replies]
        assert [(reply.score, reply.money, reply.segments[0].tokens) for reply in replies] == [
            (float(row["score"]), float(row["cost"]), int(row["completion_tokens"]))
            for row in file_rows
            if row["model"] == model
        ]
