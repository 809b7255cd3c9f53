import json
import shutil
import socket
from pathlib import Path

import pytest
from helpers import GPT2, cli, stale_ids, texts_of, tiny_experiment, write

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.storage.tracking.tracker import Tracker

pytestmark = pytest.mark.usefixtures("store")


@pytest.fixture
def run(caplog):
    """Runs an experiment, and says for each of its runs how many replies were generated."""

    def counts(name="tiny", **selection):
        caplog.clear()
        with caplog.at_level("INFO", "cotstudy"):
            run_experiment(name, **selection)
        lines = [line for line in caplog.messages if "accuracy" in line]
        return [
            None if "up to date" in line else int(line.split("(")[1].split()[0]) for line in lines
        ]

    return counts


@pytest.mark.slow
def test_what_a_run_logs(tiny_model):
    tiny_experiment(tiny_model)
    run_experiment("tiny")
    tracker = Tracker()
    standard, cot = tracker.runs("tiny")
    assert (standard.params["condition"], cot.params["model"]) == ("standard", str(tiny_model))
    assert {"model_revision", "dtype", "engine", "exemplars_hash", "hardware"} <= cot.params.keys()
    parts = sum(cot.metrics[f"time/{part}_seconds"] for part in ("prompt", "useful", "loop"))
    assert cot.metrics["time/total_seconds"] == pytest.approx(parts, rel=1e-3)
    table = tracker._client.load_table(cot.experiment_id, "generations.json", [cot.id])
    assert {"id", "question", "text", "answer", "gold", "correct"} <= set(table.columns)
    assert (len(table), round(table.correct.mean(), 4)) == (6, cot.metrics["accuracy"])
    assert tracker.read(cot.id, "prompt_prefix.txt").decode().endswith("The answer is 6.\n\nQ: ")


@pytest.mark.slow
def test_nothing_is_generated_or_logged_twice(tiny_model, run):
    tiny_experiment(tiny_model)
    assert run(limit=2) == [2, 2]
    assert run() == [4, 4]
    assert run() == run(limit=99) == [None, None]
    assert run(limit=3) == [0, 0]
    assert (len(Tracker().runs()), len(load_runs("tiny")), len(load_runs("tiny", limit=2))) == (
        6,
        12,
        4,
    )
    assert "(6 generated" in cli("run", "tiny", "--fresh").err
    assert (len(Tracker().runs()), len(stale_ids())) == (8, 2)
    assert "2 of 2" in cli("list").out


@pytest.mark.slow
def test_a_change_reruns_exactly_what_it_affects(save_random_model, run):
    shutil.copytree(save_random_model(), "model")
    write("p.csv", "question,answer\nOne?,1\nTwo?,2\n")
    tiny_experiment("../model")
    text = "extends: tiny\nproblems: p.csv\nconditions: {mine: {exemplars: e.csv}}\n"
    write("child.yaml", text)
    write("e.csv", "question,chain,answer\nHow many?,Two cups.,2")
    assert run(problems="p.csv") == [2, 2]
    assert run("child.yaml") == [0, 0, 2]
    write("child.yaml", f"# A note\ndescription: New\n{text}")
    assert run("child.yaml") == [None, None, None]
    write("e.csv", "question,chain,answer\nHow many?,Two mugs.,2")
    assert (
        "has changed since these runs, in the condition mine"
        in compare_runs("child.yaml")["notes"][0]
    )
    assert run("child.yaml") == [None, None, 2]
    write("p.csv", "question,answer\nOne?,1\nThree?,3\n")
    assert run("child.yaml") == [1, 1, 1]
    write("child.yaml", text + "decoding: {max_new_tokens: 9}")
    assert run("child.yaml") == [2, 2, 2]
    shutil.copy(save_random_model(seed=1) / "model.safetensors", "model")
    assert run("child.yaml") == [2, 2, 2]


@pytest.mark.slow
def test_deletions_need_no_model(tiny_model, run, monkeypatch):
    tiny_experiment(tiny_model)
    run()
    before, tracker = texts_of("tiny"), Tracker()
    monkeypatch.delattr("cotstudy.engines.local.backend.LocalBackend.load")
    tracker._client.delete_run(tracker.runs()[0].id)
    assert run() == [None, 0]
    tracker._client.delete_experiment(tracker.runs()[0].experiment_id)
    run()
    assert (texts_of("tiny"), len(tracker.runs())) == (before, 2)


@pytest.mark.slow
def test_rounded_weights_are_named_and_count_only_where_exact_ones_are_lacking(tiny_model):
    tiny_experiment(tiny_model)
    exact = run_experiment("tiny", conditions=["standard"])
    cli("run", "tiny", "--weights", "float16")
    control_alone = compare_runs("tiny", conditions=["standard"])
    assert [run["run_id"] for run in control_alone["runs"]] == exact
    result = compare_runs("tiny")  # Both conditions exist only with rounded weights.
    assert result["runs"][0]["run_id"] not in exact
    assert result["notes"][0].startswith("Also current, but passed over")
    assert any("weights rounded to float16" in note for note in result["notes"])


def test_a_prompt_is_never_cut(tiny_model):
    tiny_experiment(tiny_model, extra="  long: {exemplars: wei2022}\n")
    with pytest.raises(StudyError, match=r"long: problem \w+ .* is \d+ tokens over .* 1024"):
        run_experiment("tiny")
    assert not Tracker().runs()


@pytest.mark.slow
def test_a_bad_model_does_not_stop_the_others(tiny_model):
    tiny_experiment(f"./absent, {tiny_model}")
    assert "no such folder" in cli("run", "tiny", code=1).err
    assert [run.status for run in Tracker().runs()] == ["FINISHED"] * 2


@pytest.mark.slow
def test_dry_run_and_voting(tiny_model):
    vote = "{exemplars: none, method: {name: vote, samples: 3}, decoding: {temperature: 1}}"
    tiny_experiment(tiny_model, extra=f"  vote: {vote}\n")
    run_experiment("tiny", limit=2)
    shown = cli("run", "tiny", "--dry-run").out
    assert "21 - 15 = 6. The answer is 6.\n\nQ: " in shown
    assert "12 of 18 replies left" in shown
    assert list(compare_runs("tiny")["runs"][2]["accuracy_by_votes"]) == [1, 2, 3]


def cut_the_network():
    def refuse(_socket, address):
        Path("attempts").open("a").write(f"{address}\n")  # noqa: SIM115
        raise OSError("no network")

    socket.getaddrinfo = lambda *address, **_: refuse(None, address)
    socket.socket.connect = refuse


@pytest.mark.slow
def test_without_a_network(monkeypatch, tmp_path):
    from cotstudy.engines.local.checkpoint import Checkpoint

    Checkpoint(GPT2).download()
    tiny_experiment(GPT2)
    cli("run", "tiny", "--limit", 1, before=cut_the_network)
    assert not Path("attempts").exists()
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path))
    write("both.yaml", "extends: tiny\nproblems: [gsm8k, arithmetic]")
    assert "COTSTUDY_GSM8K" in cli("run", "both.yaml", "--limit", 1, before=cut_the_network).err
    assert "GSM8K is missing" in json.dumps(compare_runs("both.yaml")["notes"])
