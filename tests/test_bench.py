from dataclasses import replace

from helpers import be_killed

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.records import Generation, Request
from tools.bench.__main__ import peer_turn, table_row
from tools.bench.contestants import CONTESTANTS
from tools.bench.measure import Result, Turn


def test_a_killed_peer_is_listed_as_failed(tiny_model, monkeypatch, capsys):
    monkeypatch.setitem(
        CONTESTANTS, "generate", replace(CONTESTANTS["generate"], convert=be_killed)
    )
    assert peer_turn("generate", Checkpoint(str(tiny_model)), {"cot": []}) is None
    assert "generate: failed with BrokenProcessPool" in capsys.readouterr().out
    assert table_row("generate", {}, "cot")[:2] == ["generate", "failed"]


def test_a_peer_is_compared_on_the_prompts_that_it_ran():
    quick, slow = Request("quick"), Request("slow")
    made = {
        quick: Generation("a", "stop", [1], [0.5], 0.5, ""),
        slow: Generation("b", "stop", [1], [8], 1, ""),
    }
    ours = Result({quick: "a", slow: "b"}, 10, made)
    theirs = Result({quick: "other"}, 4, {})
    turns = {"fast": Turn({"cot": ours}, 2**30), "lm-eval": Turn({"cot": theirs}, 2**31)}
    assert table_row("lm-eval", turns, "cot") == ["lm-eval", "1", "4.00", "4.0x", "2.0", "", "0/1"]
