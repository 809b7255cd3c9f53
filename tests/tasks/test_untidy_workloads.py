"""Files as a support team exports them: no history, reference or label may be lost unnoticed."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import arm_of, write

from cotstudy import limits
from cotstudy.compare.study import Study
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.prompts.judging import judge_question
from cotstudy.records import Problem, Record, Reply, Segment
from cotstudy.report.label_sheet import write_label_sheet
from cotstudy.scoring.labels import LabelSource
from cotstudy.storage.file import RECORD

HISTORY = [{"role": "user", "content": "I have 2."}, {"role": "assistant", "content": "Noted."}]
GRADER = "judges: {agrees: {model: m, ask: 'Right? {gold}'}}\ngrader: agrees"


def write_lines(*rows):
    return write("p.jsonl", "\n".join(map(json.dumps, rows)))


def only_problem(source="p.jsonl", condition="{}", more=""):
    write("e.yaml", f"models: m\nproblems: {source}\nconditions: {{c: {condition}}}\n{more}")
    (problem,) = load_experiment("e.yaml").load_problems().problems
    return problem


@pytest.mark.parametrize("column", ["History", "chat_history", "Conversation History"])
def test_earlier_turns_are_read_under_their_usual_names(column):
    write_lines({"question": "And 3 more?", "answer": 5, column: HISTORY})
    assert only_problem().messages == (("user", "I have 2."), ("assistant", "Noted."))


def test_a_sharegpt_file_works_as_it_is():
    turns = [{"from": "human", "value": "2 + 3?"}, {"from": "gpt", "value": "5"}]
    write_lines({"id": "a", "conversations": turns}, {"id": "b", "conversations": turns})
    problem = only_problem()
    assert (problem.question, problem.gold) == ("2 + 3?", 5)


@pytest.mark.parametrize(
    ("column", "cell", "condition", "is_warned_of"),
    [
        ("history", "Customer: I have 2.\nAgent: Noted.", "{}", True),
        ("thread", HISTORY, "{}", True),
        ("history", HISTORY, "{system: 'So far: {history}'}", False),
        ("history", "Model: X200\nBought in May.", "{}", False),
    ],
)
def test_turns_that_are_not_sent_get_a_warning(column, cell, condition, is_warned_of, caplog):
    write_lines({"question": "And 3 more?", "answer": 5, column: cell})
    assert only_problem(condition=condition).messages == ()
    assert (f"`{column}` is not sent" in caplog.text) == is_warned_of


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("Open Settings | Billing and ask for a refund.", None),
        ("NYC|New York", ["NYC", "New York"]),
        ("The Big Apple | New York City", ["The Big Apple", "New York City"]),
        ("It takes five days. | Allow one week.", ["It takes five days.", "Allow one week."]),
    ],
)
def test_a_judge_is_shown_all_of_a_reference(cell, shown):
    write("p.csv", f"question,answer\nHow?,{cell}\n")
    problem = only_problem("[{source: p.csv, kind: text}]", more=GRADER)
    gold = json.dumps({"any one of": shown} if shown else cell)
    assert f"Right? {gold} " in judge_question(problem, "So.", "Right? {gold}").question


def test_a_judge_that_quotes_the_gold_asks_for_its_column():
    write("p.csv", "question,reference\nWhen?,In May.\n")
    with pytest.raises(StudyError, match=r"in question, reference.*name it with `answer`"):
        only_problem("p.csv", more=GRADER)


def test_an_overlong_gold_in_a_list_gets_no_advice_about_json():
    write_lines({"question": "Why?", "answer": ["a" * (limits.TEXT_CHARACTERS + 1)]})
    with pytest.raises(StudyError, match=r"over the limit of [\d,]+ characters\.$"):
        only_problem()


@pytest.mark.parametrize(
    ("vote", "labels"), [(False, [False, True, True, True, False]), (True, [True, True])]
)
def test_each_row_of_an_import_labels_its_own_reply(vote, labels):
    path = write_lines(
        {"question": "2 + 2?", "answer": 4, "text": "7", "mine": "no"},
        {"question": "2 + 2?", "answer": 4, "text": "4", "mine": "yes"},
        {"question": "2 + 2?", "answer": 4, "text": "4", "mine": "yes"},
        {"question": "3 + 3?", "answer": 6, "text": "8"},
        {"question": "3 + 3?", "answer": 6, "text": ["6", "5", "6"], "mine": [True, 0, None]},
    )
    record = read_generations(Path(path), Layout(vote=vote))
    stored_record = RECORD.validate_json(RECORD.dump_json(record, exclude_none=True))
    sources = {"accuracy": LabelSource(column="mine")}
    arm = replace(arm_of("m", "c", stored_record), label_sources=sources)
    replies = arm.labels["accuracy"].replies
    assert [reply.label for reply in replies] == labels
    assert [reply.value for reply in replies] == labels


def test_the_path_that_label_prints_leads_from_the_experiment_to_the_sheet(caplog):
    caplog.set_level("INFO", "cotstudy")
    Path("experiments").mkdir(exist_ok=True)
    write("experiments/e.yaml", "models: m\nproblems: arithmetic\nconditions: {c: {}}")
    record = Record((), [Problem("2 + 2?", "4")], [[Reply([Segment("4", True, "stop")])]])
    study = Study("e", [arm_of("m", "c", record)], "c", (), file=load_experiment("e"))
    write_label_sheet(study, Path("labels.csv"), problem_count=1)
    assert "`labels: {accuracy: [../labels.csv]}`" in caplog.text
