"""What a file says of its replies: their thinking, how they ended and what they cost."""

import io
import json
import random

import pandas
import pytest
from helpers import ROOT, as_stored, cli, write, write_rows

from cotstudy import analyze_text
from cotstudy.errors import StudyError
from cotstudy.inputs.layout import Layout
from cotstudy.inputs.replies import read_generations
from cotstudy.printable import printable_json
from cotstudy.records import Segment
from cotstudy.runner.analyze import analyze_file
from cotstudy.scoring.attempt import vote_winners_in
from cotstudy.thinking import find_thinking

CLOSED, OPENED, PLAIN = "3 + 4 = 7.</think>It is 7.", "<think>3 + 4 = 7.</think>It is 7.", "7"


def file_of(*rows):
    return write_rows("t.jsonl", [{"question": f"{n}?", "gold": 7} | r for n, r in enumerate(rows)])


def segments(path, **layout):
    record = as_stored(read_generations(path, Layout(**layout)))
    return [reply.segments[0] for samples in record.replies for reply in samples]


def texts(*rows, **layout):
    return [segment.text for segment in segments(file_of(*rows), **layout)]


THOUGHT, SAID = "3 + 4 = 7.", "It is 7."
USAGE = {"prompt_tokens": 5, "completion_tokens": 20, "total_tokens": 25}
MESSAGE = {"role": "assistant", "content": SAID, "reasoning_content": THOUGHT}
CHOICE = {"message": MESSAGE, "finish_reason": "stop", "stop_reason": None}
RESPONSE = {"model": "m-1", "choices": [CHOICE], "usage": USAGE}
FLAT = {"text": SAID, "reasoning_content": THOUGHT, "finish_reason": "stop", "usage": USAGE}
ANTHROPIC = {
    "type": "message",
    "model": "m-1",
    "content": [{"type": "thinking", "thinking": THOUGHT}, {"type": "text", "text": SAID}],
    "stop_reason": "end_turn",
    "usage": {"input_tokens": 2, "cache_read_input_tokens": 3, "output_tokens": 20},
}
OLLAMA = {"model": "m-1", "message": {"content": SAID, "thinking": THOUGHT}, "done_reason": "stop"}


@pytest.mark.parametrize(
    ("row", "layout", "served"),
    [
        (FLAT | {"model": "my label"}, {}, None),
        ({"output": [SAID], "Reasoning": THOUGHT, "stop_reason": "EOS", **USAGE}, {}, None),
        ({"response": RESPONSE}, {}, "m-1"),
        ({"response": {"status_code": 200, "body": RESPONSE}}, {}, "m-1"),
        ({"raw": RESPONSE}, {"text": "raw.choices.0.message.content"}, "m-1"),
        (RESPONSE, {}, "m-1"),
        ({"response": ANTHROPIC}, {}, "m-1"),
        ({"response": OLLAMA | {"eval_count": 20, "prompt_eval_count": 5}}, {}, "m-1"),
        (FLAT | {"text": [{"role": "user", "content": "Well?"}, MESSAGE]}, {}, None),
        (
            FLAT | {"reasoning_content": "Not this.", "usage": {"prompt_tokens": 5}, "N": 20.0}
            | {"own": {"notes": THOUGHT}},
            {"thinking": "own.notes", "tokens": "n"},
            None,
        ),
    ],
)  # fmt: skip
def test_a_reply_in_each_layout(row, layout, served):
    counts = {"tokens": 20, "prompt_tokens": 5, "served": served}
    expected = Segment(OPENED, True, "stop", thinking_block=find_thinking(OPENED), **counts)
    assert segments(file_of(row), **layout) == [expected]


def test_a_table_that_pandas_made_of_replies():
    rows = [{"question": "A", "gold": 7} | FLAT]
    for table in pandas.DataFrame(rows), pandas.json_normalize(rows):
        assert segments(write("t.csv", table.to_csv())) == segments(file_of(FLAT))


def test_a_table_that_a_spreadsheet_saved():
    path = write("t.csv", "Question;Text;Gold;Finish reason;Output tokens\nA;So;7;Max tokens;1 400")
    assert segments(path) == [Segment("So", True, "length", tokens=1400)]


def test_thinking_stays_open_only_if_the_reply_ends_in_it():
    cut = {"text": None, "reasoning_content": "The answer is 7. Wait"}
    rows = cut | {"finish_reason": "length"}, cut, cut | {"finish_reason": "stop"}
    opened = "<think>The answer is 7. Wait"
    assert texts(*rows) == [opened, opened, opened + "</think>"]
    assert next(analyze_file(file_of(*rows)))["error_kind"] == "unfinished"


def test_what_is_no_thinking():
    assert texts(*({"text": SAID, "thinking": each} for each in (True, "high", None))) == [SAID] * 3
    assert texts({"text": OPENED, "reasoning_content": THOUGHT}) == [OPENED]
    assert texts({"text": SAID, "reasoning": THOUGHT}, thinking="") == [SAID]
    assert texts({"reasoning": THOUGHT}, text="reasoning") == [THOUGHT]
    assert texts({"own": {"reasoning": THOUGHT}}, text="own.reasoning") == [THOUGHT]


def costs(path):
    """Return each reply's count of tokens, and how many of them are thinking."""
    attempts = vote_winners_in(as_stored(read_generations(path, Layout())))
    return [
        (attempt.cost["useful_tokens"], attempt.cost["thinking_tokens"]) for attempt in attempts
    ]


@pytest.mark.parametrize(
    "counts",
    [
        {"usage": USAGE | {"completion_tokens_details": {"reasoning_tokens": 16}}},
        {"usage": USAGE | {"completion_tokens": 4}},  # the thinking is only in the total
        {"usage": {"output_tokens": 20, "output_tokens_details": {"thinking_tokens": 16}}},
        {"output_tokens": 20, "Thinking tokens": 16},
        {"output_tokens": 4, "reasoning_tokens": 16},
        {"output_tokens": 4, "reasoning_tokens": 16, "input_tokens": 5, "total_tokens": 25},
        {"output_tokens": 4, "reasoning_tokens": 16, "input_tokens": 5, "total_tokens": 9},
    ],
)
def test_the_count_of_thinking_is_kept_whether_or_not_it_is_shown(counts):
    path = file_of({"text": SAID} | counts, {"text": OPENED} | counts)
    assert costs(path) == [(20, 16), (20, 16)]
    assert [reply.text for (reply,) in read_generations(path, Layout()).replies] == [SAID, OPENED]
    assert segments(path)[0].unseen_tokens == 16


def test_other_rows_show_that_thinking_is_counted_apart():
    long_thought = {"text": SAID, "output_tokens": 10, "reasoning_tokens": 90}
    short_thought = long_thought | {"reasoning_tokens": 6}
    assert costs(file_of(long_thought, short_thought)) == [(100, 90), (16, 6)]
    assert costs(file_of(long_thought, *[short_thought] * 30))[:2] == [(100, 90), (10, 6)]


def response_with(part, model=None):
    return {"model": model, "content": [part, {"type": "text", "text": SAID}]}


def relayed(detail, **fields):
    return {"model": "m-1", "content": SAID, "reasoning_details": [detail], **fields}


SIGNED = {"type": "thinking", "thinking": THOUGHT, "signature": "Eu8B"}
REDACTED = {"type": "reasoning", "reasoning": "gAAAA", "redacted": True, "summary": THOUGHT}
OPENAI = {"type": "reasoning", "summary": [{"type": "summary_text", "text": THOUGHT}]}
RELAYED_TEXT = {"type": "reasoning.text", "text": THOUGHT}


@pytest.mark.parametrize(
    ("response", "is_summary"),
    [
        (response_with(SIGNED, "claude-sonnet-4-5"), True),
        (response_with(SIGNED, "us.anthropic.claude-opus-4-1"), True),
        (response_with(SIGNED), True),
        (response_with(SIGNED, "claude-3-7-sonnet-20250219"), False),
        (response_with(SIGNED, "deepseek-reasoner"), False),
        (response_with(SIGNED, "Qwen3-8B-Claude-4-Distill"), False),
        (response_with(REDACTED, "m-1"), True),
        (response_with({"type": "reasoning", "reasoning": THOUGHT}, "m-1"), False),
        (response_with(OPENAI), True),
        (response_with(OPENAI | {"content": [{"type": "reasoning_text", "text": THOUGHT}]}), False),
        (relayed({"type": "reasoning.summary", "summary": THOUGHT}), True),
        (relayed(RELAYED_TEXT | {"format": "anthropic-claude-v1"}, reasoning=THOUGHT), True),
        (relayed(RELAYED_TEXT | {"format": "unknown"}, reasoning=THOUGHT), False),
    ],
)
def test_a_summary_of_the_thinking_is_marked(response, is_summary):
    path = file_of({"response": response, "output_tokens": 500, "thinking_tokens": 490})
    ((reply,),) = as_stored(read_generations(path, Layout())).replies
    assert reply.text == OPENED
    assert reply.segments[0].is_summary == (True if is_summary else None)
    assert reply.segments[0].unseen_tokens == (490 if is_summary else None)


def test_a_model_column_shows_a_summary_only_beside_a_count_of_thinking():
    row = {"model": "claude-sonnet-4-5", "text": SAID, "reasoning": THOUGHT}
    path = file_of(row, row | {"thinking_tokens": 490})
    assert [segment.is_summary for segment in segments(path)] == [None, True]


def test_refusals_and_replies_cut_off_before_any_text(caplog):
    rows = [{"text": "", "finish_reason": why} for why in ("content_filter", "MAX_TOKENS")]
    refused = {"text": {"role": "assistant", "content": None, "refusal": "I will not."}}
    found = segments(file_of(*rows, refused, {"text": "7", "finish_reason": "unknown"}))
    assert [each.stop_reason for each in found] == ["refusal", "length", "refusal", None]
    assert not caplog.text


def test_each_sample_has_its_own_facts():
    row = {"text": ["7", "So"], "finish_reason": ["stop", "length"], "n": [1, 9]}
    cut = {"text": "So", "finish_reason": "length"}
    both = {"response": RESPONSE | {"choices": [CHOICE, cut]}}
    found = segments(file_of(row), tokens="n") + segments(file_of(both))
    assert [each.stop_reason for each in found] == ["stop", "length"] * 2
    assert [each.tokens for each in found] == [1, 9, None, None]


def test_the_flags_and_their_mistakes():
    path = file_of({"text": SAID, "notes": THOUGHT, "n": "many"})
    assert json.loads(cli("analyze", path, "--thinking", "notes").out)["thinking"] == [0, 25]
    assert "no column named note in" in cli("analyze", path, "--thinking", "note", code=1).err
    assert "count of tokens, not 'many'" in cli("analyze", path, "--tokens", "n", code=1).err


def test_what_inspect_says_of_a_reply():
    log = json.loads((ROOT / "tests/fixtures/inspect_quiz.json").read_bytes())
    output = log["samples"][1]["output"]
    output["choices"][0]["stop_reason"] = "max_tokens"
    hidden = {"type": "reasoning", "reasoning": "gAAAA", "redacted": True}
    output["choices"][0]["message"]["content"] = [hidden]
    output["usage"] = {"input_tokens": 5, "output_tokens": 9, "reasoning_tokens": 9}
    finished, cut = segments(write("log.json", json.dumps(log)))
    assert (finished.stop_reason, finished.tokens, finished.served) == ("stop", 1, "mockllm")
    assert (cut.text, cut.stop_reason, cut.tokens, cut.unseen_tokens) == ("", "length", 9, 9)


def test_replies_that_do_not_close_unopened_thinking(caplog):
    thinking = "Let me see what is asked here. " * 3 + "The answer is 7."
    closed = {"text": f"{thinking}</think>{SAID}"}
    unclosed = [{"text": thinking}, {"text": "Let me"}, {"text": SAID, "finish_reason": "length"}]
    whole = [{"text": thinking, "finish_reason": "stop"}, {"text": SAID}, {"text": "7"}]
    rows = [closed, closed, *whole, *unclosed]
    assert [each["correct"] for each in analyze_file(file_of(*rows))] == [True] * 5 + [False] * 3
    assert "so 3 that do not close it are unfinished; the first is t.jsonl, line 6" in caplog.text
    assert texts(*rows[1:]) == [row["text"] for row in rows[1:]]


def test_real_replies_with_only_the_closing_tag(public_data):
    lines = (public_data / "thought_branches_hinted.jsonl").read_bytes().splitlines()
    rows, rng = [json.loads(line) for line in lines], random.Random(0)
    rows = [row | {"question": f"{n}. {row['question']}"} for n, row in enumerate(rows)]
    for row in rows[::4]:
        end = row["text"].index("</think>")
        row["text"] = row["text"][: rng.choice([end, rng.randrange(end // 2, end)])]
    opened = [each.text.startswith("<think>") for each in segments(write_rows("t.jsonl", rows))]
    assert opened == [index % 4 == 0 for index in range(82)]


@pytest.mark.slow
def test_any_json_is_read_or_refused_in_words():
    rng = random.Random(0)
    keys = [*RESPONSE, *CHOICE, *MESSAGE, *USAGE, "type", "text", "refusal", "reasoning"]

    def value(depth):
        if depth and rng.random() < 0.7:
            items = {key: value(depth - 1) for key in rng.sample(keys, rng.randint(0, 4))}
            return rng.choice([items, items, list(items.values())])
        return rng.choice([None, True, 3, -1.5, "", "a b\ud83d", "reasoning", "user", "length"])

    read = 0
    for _ in range(400):
        try:
            read += bool(segments(file_of({"text": value(4), rng.choice(keys): value(2)})))
        except StudyError as error:
            assert str(error).startswith("t.jsonl")
    assert read > 40


def test_a_long_text_and_half_an_emoji():
    long = "Let me think. " * 30_000
    assert segments(write("t.csv", f"question,text,gold\nA,{long},7"))[0].text == long
    assert texts({"text": "So \ud83d7 \U0001f600 \ude00"}) == ["So \ufffd7 \U0001f600 \ufffd"]


def test_analyze_prints_text_as_text_and_controls_as_escapes():
    gold = "Москва\x1b[2J\x9b\u202e\u2028!"
    out = cli("analyze", file_of({"text": "Да", "gold": gold}), "--kind", "text").out
    assert r'"Москва\u001b[2J\u009b\u202e\u2028!"' in out
    assert json.loads(out)["gold"] == gold


def test_json_is_escaped_where_the_output_is_not_utf8(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert printable_json("да") == r'"\u0434\u0430"'


def test_a_match_with_the_papers_exemplars_explains_no_error():
    text = "9 - 5 = 4. After losing 2 more, he had 4 - 2 = 2. The answer is 2."
    found = analyze_text(text, question="Al has 9 pens, in 3 cups, and loses 5.", gold=4)
    assert [leak["phrase"] for leak in found["leaks"]] == ["2 more"]
    assert "exemplar" not in found["reason"]
