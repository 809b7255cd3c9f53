"""Rows with earlier turns, contexts and ids: which problems they make, and what the model gets."""

import csv
import io
import json

import pandas
import pytest
from helpers import write

from cotstudy.digest import digest
from cotstudy.errors import StudyError
from cotstudy.experiment.load import load_experiment
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.methods.draft import Draft
from cotstudy.prompts.prompt import Prompt
from cotstudy.settings import Selection
from cotstudy.storage.file import details_hash

HISTORY = [{"role": "user", "content": "I have 2."}, {"role": "assistant", "content": "Noted."}]
TURNS = (("user", "I have 2."), ("assistant", "Noted."))
ASKED = {"role": "user", "content": "And 3 more?"}
PRODUCTION = "{production: {system: 'Answer from this passage: {context}'}}"
GRADER = "judges: {agrees: {model: m, ask: 'Right? {gold}'}}\ngrader: agrees"
PASSAGES = [
    {"ticket": 1, "question": "How long?", "context": "It takes 5 days.", "answer": 5},
    {"ticket": 2, "question": "How long?", "context": "It takes 9 days.", "answer": 9},
    {"ticket": 3, "question": "How long?", "context": "Allow 5 days.", "answer": 5},
    {"ticket": 4, "question": "How much?", "context": "It costs 7.", "answer": 7},
]


def write_rows(rows, name="p.jsonl"):
    if name.endswith(".csv"):
        text = io.StringIO()
        writer = csv.DictWriter(text, rows[0].keys())
        writer.writeheader()
        writer.writerows(rows)
        return write(name, text.getvalue())
    return write(name, "\n".join(map(json.dumps, rows)))


def experiment(problems="p.jsonl", conditions="{plain: {}}", more="", models="m"):
    text = f"models: {models}\nproblems: {problems}\nconditions: {conditions}\n{more}"
    return load_experiment(write("e.yaml", text))


def problems_of(rows, name="p.jsonl", keys="", **settings):
    write_rows(rows, name)
    return experiment(f"[{{source: {name}, {keys}}}]", **settings).load_problems().problems


def request_for(row, condition="{}", chat=True):
    write_rows([row])
    loaded = experiment(conditions=f"{{c: {condition}}}")
    (problem,) = loaded.load_problems().problems
    return Draft.begin(Prompt(loaded.conditions["c"], chat), problem).request


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("p.jsonl", {"messages": HISTORY, "question": "And 3 more?", "answer": 5}),
        ("p.csv", {"Messages": json.dumps(HISTORY), "question": "And 3 more?", "answer": 5}),
        ("p.csv", {"messages": repr([*HISTORY, ASKED]), "answer": 5}),
        ("p.jsonl", {"messages": [*HISTORY, ASKED], "question": "And 3  more?", "answer": 5}),
        ("p.jsonl", {"messages": [*HISTORY, ASKED, {"role": "assistant", "content": "5"}]}),
        ("p.jsonl", {"input": [*HISTORY, ASKED], "target": "5"}),
        ("p.jsonl", {"answer": 5, "messages": [
            {"from": "human", "value": "I have 2."}, {"from": "gpt", "value": "Noted."}, ASKED]}),
        ("p.jsonl", {"answer": 5, "messages": [
            {"Role": "User", "Content": [{"type": "text", "text": "I have 2."}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."},
                                              {"type": "text", "text": "Noted."}]},
            {"role": "user", "content": [{"type": "input_text", "text": "And 3 more?"}]}]}),
    ],
)  # fmt: skip
def test_conversations_as_people_store_them(name, row):
    (problem,) = problems_of([row], name)
    assert (problem.messages, problem.question.split(), problem.gold) == (
        TURNS,
        ["And", "3", "more?"],
        5,
    )


def test_parquet_gives_every_turn_every_key():
    history = [HISTORY[0] | {"name": "x"}, HISTORY[1]]
    pandas.DataFrame([{"messages": history, "question": "Q?", "answer": 5}]).to_parquet("p.parquet")
    assert experiment("p.parquet").load_problems().problems[0].messages == TURNS


def test_a_reference_reply_in_the_turns_is_never_sent(caplog):
    question = "What is 2 + 3, as a number?"
    turns = [
        {"role": "user", "content": f"Solve: {question}"},
        {"role": "assistant", "content": "5"},
    ]
    rows = [{"problem": question, "messages": turns, "answer": 5}]
    (problem,) = problems_of(rows)
    assert (problem.id, problem.messages) == (digest(question), ())
    assert "set `question: messages`" in caplog.text
    assert problems_of(rows, keys="question: messages")[0].question == f"Solve: {question}"


def test_a_user_who_repeats_a_message_keeps_the_history():
    questions = ["I have 2.", "More?", "Less?"]
    rows = [{"messages": HISTORY, "question": question, "answer": 1} for question in questions]
    assert [problem.messages for problem in problems_of(rows)] == [TURNS] * 3


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ('[{"role": "user", "content": "cut', "messages must be a list of turns"),
        ([{"role": "wizard", "content": "Hi"}], "the role 'wizard'"),
        ([{"role": "user", "body": "Hi"}], "has no content"),
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}], "'image_url'"),
    ],
)
def test_turns_that_cannot_be_sent_name_their_row(cell, message):
    with pytest.raises(StudyError, match=f"line 1: .*{message}"):
        problems_of([{"messages": cell, "question": "Q?", "answer": 1}])


def test_a_column_of_that_name_may_be_no_conversation(caplog):
    rows = [{"messages": HISTORY, "question": "Q?", "answer": 1}]
    assert not problems_of(rows, conditions="{c: {instruction: '{messages}'}}")[0].messages
    assert not caplog.text
    assert not problems_of([{"messages": "User: hi", "question": "Q?", "answer": 1}])[0].messages
    assert "`messages` is not sent" in caplog.text


def test_tool_turns_are_sent_as_text(caplog):
    call = {"id": "1", "function": {"name": "count", "arguments": '{"of": "pens"}'}}
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "2"}]
    (problem,) = problems_of([{"messages": turns, "question": "Q?", "answer": 1}])
    assert problem.messages == (
        ("assistant", '{"name": "count", "arguments": {"of": "pens"}}'),
        ("user", "2"),
    )
    assert "A call is sent as JSON text" in caplog.text


def test_a_production_prompt_gets_none_of_our_words():
    row = {"messages": HISTORY, "question": "And {context}?", "context": "P {x}", "answer": 5}
    request = request_for(row, "{system: 'Answer from this passage: {context}'}")
    assert request.messages == (
        ("system", "Answer from this passage: P {x}"),
        *TURNS,
        ("user", "And {context}?"),
    )
    assert (request.prompt, request.stop, request.max_new_tokens) == ("", (), 16_384)


def test_the_rows_system_turn_comes_before_the_conditions():
    row = {"messages": [{"role": "developer", "content": "Row."}, *HISTORY, ASKED], "answer": 5}
    condition = "{system: Condition., instruction: Be brief.}"
    assert request_for(row, condition).messages == (
        ("system", "Row.\n\nCondition."),
        *TURNS,
        ("user", "And 3 more?\nBe brief."),
    )
    assert request_for(row, condition, chat=False).prompt == (
        "Row.\n\nCondition.\n\nQ: I have 2.\nA: Noted.\n\nQ: And 3 more?\nBe brief.\nA:"
    )


@pytest.mark.parametrize(
    ("keys", "control", "is_chat"),
    [("", "{}", True), ("chat_template: false", "{}", False), ("", "{exemplars: none}", False)],
)
def test_a_server_gets_a_production_prompt_as_a_chat(keys, control, is_chat):
    models = f"[{{name: m, endpoint: 'http://server.invalid/v1', {keys}}}]"
    loaded = experiment("arithmetic", f"{{c: {control}}}", models=models)
    assert loaded.models[0].chat_template == is_chat


def test_rows_that_differ_in_their_context_are_different_problems(caplog):
    ids = [problem.id for problem in problems_of(PASSAGES, conditions=PRODUCTION)]
    assert len(set(ids)) == 4
    assert ids[3] == digest("How much?")  # as stored runs have it
    assert not caplog.text
    assert [p.id for p in problems_of(PASSAGES[::-1], conditions=PRODUCTION)] == ids[::-1]

    imported = write_rows([row | {"text": "5"} for row in PASSAGES], "replies.jsonl")
    assert [problem.id for problem in read_generations(imported, Layout()).problems] == ids


def test_choosing_a_condition_changes_no_id():
    write_rows(PASSAGES)
    whole = experiment(conditions="{closed: {}, open: {instruction: '{context}'}}")
    narrowed = whole.narrowed(Selection(conditions=["closed"]))
    assert narrowed.load_problems().problems == whole.load_problems().problems


def test_a_context_that_no_prompt_shows_is_pointed_out():
    with pytest.raises(StudyError, match=r"differ in `context`.* put \{context\} in"):
        problems_of(PASSAGES)


def test_rows_that_differ_in_their_history_are_different_problems():
    rows = [{"messages": turns, "question": "Yes", "answer": 1} for turns in (HISTORY, [], None)]
    assert [problem.messages for problem in problems_of(rows)] == [TURNS, ()]


def test_an_edit_to_a_long_history_is_a_change_of_the_problems():
    def hash_with(ending):
        turns = [{"role": "user", "content": "word " * 1000 + ending}]
        return details_hash(problems_of([{"messages": turns, "question": "Q?", "answer": 1}]))

    assert hash_with("a") != hash_with("b")


def test_a_long_list_of_passages_is_kept_for_the_prompt():
    row = {"question": "Q?", "context": ["word " * 1000], "answer": 1}
    assert problems_of([row], conditions=PRODUCTION)[0].columns == {"context": row["context"]}


def test_a_named_id_is_the_problems_id(caplog):
    problems = problems_of(PASSAGES, keys="id: Ticket")
    assert [problem.id for problem in problems] == ["1", "2", "3", "4"]
    assert "2 repeated question(s) have their own ids" in caplog.text
    with pytest.raises(StudyError, match="line 1 has the same id, but another context"):
        rows = [row | {"ticket": 1} for row in PASSAGES]
        problems_of(rows, keys="id: ticket", conditions=PRODUCTION)
    with pytest.raises(StudyError, match="no column named tikket"):
        problems_of(PASSAGES, keys="id: tikket")


def test_two_sets_may_number_their_rows_alike():
    write_rows(PASSAGES[:1], "a.jsonl")
    write_rows([PASSAGES[1] | {"ticket": 1}, PASSAGES[0] | {"ticket": 8}], "b.jsonl")
    sets = "[{source: a.jsonl, id: ticket}, {source: b.jsonl, id: ticket}]"
    problems = experiment(sets, PRODUCTION).load_problems().problems
    assert [(problem.id, problem.gold) for problem in problems] == [("1", 5), ("b/1", 9)]


@pytest.mark.parametrize("name", ["p.jsonl", "p.csv"])
def test_a_reference_of_several_paragraphs_loads_whole(name, caplog):
    reference = "Refunds take five days or less.\n\n"
    reference += "#### Steps\nOpen the page and then pick one of these:\na | b"
    rows = [{"question": "How?", "answer": reference}]
    (problem,) = problems_of(rows, name, more=GRADER)
    assert (problem.kind, problem.gold, problem.also) == ("text", reference, ())
    assert not caplog.text
    assert problems_of(rows, name)[0].gold == reference
    assert "name it as `grader`" in caplog.text


def test_a_grader_takes_short_references_or_none():
    rows = [{"question": "Where?", "answer": "Oslo"}, {"question": "When?", "answer": "5"}]
    assert [problem.gold for problem in problems_of(rows, more=GRADER)] == ["Oslo", "5"]
    without_gold = GRADER.replace("{gold}", "")
    assert problems_of([{"question": "Hello?"}], more=without_gold)[0].gold is None
    with pytest.raises(StudyError, match="'Oslo' is not a number"):
        problems_of(rows)
