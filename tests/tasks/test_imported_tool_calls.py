"""Tool calls in imported replies, in each API's form."""

import json

import pandas
import pytest
from helpers import write, write_rows

from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations

ARGUMENTS = {"city": "Tromsø", "days": 3, "exact": 0.5}
CALL = {"name": "forecast", "arguments": ARGUMENTS}
FUNCTION = {"name": "forecast", "arguments": json.dumps(ARGUMENTS)}
CHAT_CALL = {"id": "call_1", "type": "function", "function": FUNCTION}
CHAT_MESSAGE = {"role": "assistant", "content": None, "tool_calls": [CHAT_CALL]}
RESPONSES_CALL = {"type": "function_call", "call_id": "call_1", **FUNCTION}
TOOL_USE = {"type": "tool_use", "id": "toolu_1", "name": "forecast", "input": ARGUMENTS}
WORDS = {"type": "text", "text": "It will snow."}


def reply_to(row, **layout):
    path = write_rows("t.jsonl", [{"question": "Snow?", "gold": "x"} | row])
    ((reply,),) = read_generations(path, Layout(kind="text", **layout)).replies
    return reply


@pytest.mark.parametrize(
    ("row", "layout"),
    [
        ({"response": {"choices": [{"message": CHAT_MESSAGE}]}}, {}),
        ({"choices": [{"message": CHAT_MESSAGE}]}, {}),
        ({"raw": CHAT_MESSAGE}, {"text": "raw.content"}),
        ({"response": [{"role": "user", "content": "Snow?"}, CHAT_MESSAGE]}, {}),
        ({"response": {"role": "assistant", "function_call": FUNCTION}}, {}),
        ({"response": {"message": {"content": "", "tool_calls": [{"function": CALL}]}}}, {}),
        ({"response": {"output": [{"type": "reasoning", "summary": []}, RESPONSES_CALL]}}, {}),
        ({"response": {"content": [WORDS, TOOL_USE], "stop_reason": "tool_use"}}, {}),
        ({"text": None, "tool_calls": [CHAT_CALL]}, {}),
        ({"tool_calls": [CHAT_CALL]}, {}),
        ({"text": "Let me look.", "tool_calls": [CHAT_CALL]}, {"text": "tool_calls"}),
    ],
)
def test_a_call_in_each_form(row, layout):
    assert json.loads(reply_to(row, **layout).text) == CALL


def test_calls_in_a_table_that_pandas_wrote():
    rows = [{"question": "Snow?", "gold": 1, "text": None, "tool_calls": [CHAT_CALL] * 2}]
    path = write("t.csv", pandas.DataFrame(rows).to_csv())
    ((reply,),) = read_generations(path, Layout()).replies
    assert json.loads(reply.text) == [CALL, CALL]


@pytest.mark.parametrize(
    "fields", [{"reasoning_content": "I need data."}, {"content": "<think>I need data.</think>Hm."}]
)
def test_thinking_comes_before_the_call(fields):
    reply = reply_to({"response": CHAT_MESSAGE | fields})
    assert reply.text.startswith("<think>I need data.</think>")
    assert json.loads(reply.final_part) == CALL


@pytest.mark.parametrize(
    "row",
    [
        {"response": {"content": [TOOL_USE, WORDS]}},
        {"response": {"role": "assistant", "content": "It will snow.", "tool_calls": []}},
        {"text": "It will snow.", "tool_calls": [CHAT_CALL]},
    ],
)
def test_a_call_before_the_final_words_is_no_reply(row):
    assert reply_to(row).text == "It will snow."
