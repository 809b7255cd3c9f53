"""`run --until-decided`, against a server whose replies depend only on what it is asked."""

import re
import shutil
import signal
import threading
from pathlib import Path

import pytest
from helpers import Command, tiny_experiment, wait_for, write
from scripted_server import scripted_server, text

from cotstudy import StudyError, compare_runs, load_runs, run_experiment
from cotstudy.storage.export import export_experiment, import_export

pytestmark = pytest.mark.usefixtures("store")

TOTAL = 128
REPLIES = {  # by the condition, to the problem with this number
    "plain": lambda n: n % 4 == 0,
    "strong": lambda n: True,
    "mild": lambda n: n % 4 == 0 or n % 3 == 0,
    "other": lambda n: n % 4 == 1,
    "short": lambda n: None,  # it is cut off
}


class Script:
    """In place of the server's list. It can hang after so many replies."""

    def __init__(self):
        self.asking, self.count, self.hang_after = threading.local(), 0, None
        self.released = threading.Event()

    def note(self, body):
        self.asking.prompt = body.get("prompt")

    def pop(self, _):
        self.count += 1
        if self.hang_after and self.count > self.hang_after:
            return self.released
        name, number = (re.search(f"{key} (\\w+)", self.asking.prompt)[1] for key in ("Be", "Sum"))
        if (is_right := REPLIES[name](int(number))) is None:
            return [text(" First we"), text("", "length")]
        return [text(f" The answer is {4 if is_right else 7}."), text("", "stop")]


@pytest.fixture
def server():
    with scripted_server() as server:
        server.script = Script()
        server.complain = server.script.note
        yield server
        server.script.released.set()


def experiment(server, *names, extra="", total=TOTAL):
    write("p.csv", "question,answer\n" + "".join(f"Sum {n}?,4\n" for n in range(total)))
    conditions = (f"  {n}: {{exemplars: none, instruction: Be {n}.}}\n" for n in ("plain", *names))
    write(
        "e.yaml",
        f"models: [{{name: m, endpoint: '{server.url}'}}]\nproblems: p.csv\ncontrol: plain\n"
        f"{extra}\nconditions:\n{''.join(conditions)}",
    )


def outcome(name="e.yaml"):
    result = compare_runs(name)
    sizes = {run["condition"]: run["accuracy"]["of"] for run in result["runs"]}
    tests = {test["condition"]: (test["verdict"], test["paired"]) for test in result["tests"]}
    return sizes, tests


@pytest.mark.slow
def test_each_condition_stops_with_its_test_and_a_plain_run_goes_on(server):
    experiment(server, "strong", "other")
    ids = run_experiment("e.yaml", until_decided=True)
    sizes, tests = stopped = outcome()
    assert sizes == {"plain": TOTAL, "strong": 32, "other": TOTAL}
    assert (tests["strong"][0], tests["other"][0]) == ("helps", "undecided")
    assert server.script.count == sum(sizes.values())
    found = tests["strong"][1]
    assert found["p"] == pytest.approx(2 * 0.5 ** found["only_condition"] / (0.2 / 3))
    assert compare_runs("e.yaml")["notes"] == []
    asked = load_runs("e.yaml").query("condition == 'strong'").question
    assert max(int(re.search(r"\d+", each)[0]) for each in asked) > 100, "not the file's first"

    Path("mlruns/generations.db").unlink()
    assert run_experiment("e.yaml", until_decided=True) == ids
    assert server.script.count == sum(sizes.values())

    export_experiment("e.yaml", Path("e.zip"))
    import_export(Path("e.zip"), "received")
    assert outcome("received") == stopped

    ids = run_experiment("e.yaml")
    sizes, tests = outcome()
    assert set(sizes.values()) == {TOTAL}
    assert tests["strong"][1]["p"] == pytest.approx(2 * 0.5**96, rel=1e-6, abs=0)
    assert run_experiment("e.yaml", until_decided=True) == ids


@pytest.mark.slow
def test_stopping_killing_and_resuming_end_as_an_unbroken_run(server, empty_store):
    experiment(server, "strong", "mild")
    run_experiment("e.yaml", until_decided=True)
    unbroken = outcome()
    assert unbroken[0]["strong"] < unbroken[0]["mild"] == unbroken[0]["plain"] < TOTAL
    shutil.rmtree("mlruns")
    shutil.copytree(empty_store, "mlruns")
    for interruption, replies in (signal.SIGINT, 40), (signal.SIGKILL, 70):
        server.script.count, server.script.hang_after = 0, replies
        command = Command("run", "e.yaml", "--until-decided")
        wait_for(lambda: server.script.count > server.script.hang_after)
        assert command.send(interruption).code
    server.script.hang_after = None
    run_experiment("e.yaml", conditions=["strong"], limit=100)  # the cache now holds more
    run_experiment("e.yaml", conditions=["strong"], until_decided=True)
    run_experiment("e.yaml", until_decided=True)
    assert outcome() == unbroken


@pytest.mark.slow
def test_a_stop_does_not_rest_on_replies_that_were_cut_off(server):
    experiment(server, "short")
    write("e.yaml", Path("e.yaml").read_text().replace("Be plain", "Be strong"))
    run_experiment("e.yaml", until_decided=True, limit=64)
    sizes, tests = outcome()
    assert (sizes["short"], tests["short"][0]) == (64, "cannot tell")


@pytest.mark.slow
def test_a_local_models_budgets_stop_and_start_afresh(tiny_model, caplog):
    short = "  short: {exemplars: {from: wei2022, count: 1}, sweep: {budget: [2, 4]}}\n"
    tiny_experiment(tiny_model, per_step=22, extra=short + "measure: empty\nmargin: 0.4\n")
    first = run_experiment("tiny", until_decided=True)
    stopped = outcome("tiny")
    assert set(stopped[0].values()) == {32}
    with caplog.at_level("INFO", "cotstudy"):
        assert not set(first) & set(run_experiment("tiny", until_decided=True, fresh=True))
    assert outcome("tiny") == stopped
    assert caplog.text.count("(32 generated, 0 reused)") == len(first)
    assert "skipped 136 of the 264 problems" in caplog.text


@pytest.mark.slow
def test_more_problems_make_a_stopped_run_stale(server):
    experiment(server, "strong", total=64)
    first = run_experiment("e.yaml", until_decided=True)
    experiment(server, "strong", total=65)
    assert not set(first) & set(run_experiment("e.yaml", until_decided=True))
    assert [run["params"]["planned"] for run in compare_runs("e.yaml")["runs"]] == ["65"] * 2


def test_what_cannot_stop_is_refused_before_anything_is_asked(server):
    experiment(server, "strong")
    with pytest.raises(StudyError, match="needs a condition to test"):
        run_experiment("e.yaml", conditions=["plain"], until_decided=True)
    assert not server.seen
