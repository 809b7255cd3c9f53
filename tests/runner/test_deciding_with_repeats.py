"""A study with repeats from its dry run to its export, against a server whose replies vary."""

import threading
from collections import Counter
from pathlib import Path

import pytest
from helpers import cli, write
from scripted_server import delta, scripted_server

from cotstudy import compare_runs, run_experiment
from cotstudy.storage.export import export_experiment, import_export


class VaryingScript:
    """Of four replies to a prompt, one is right under "Be plain", and all under "Be strong"."""

    def __init__(self):
        self.request = threading.local()
        self.counts = Counter()
        self.lock = threading.Lock()

    def note(self, body):
        self.request.prompt = str(body.get("messages"))

    def pop(self, _):
        prompt = self.request.prompt
        with self.lock:
            self.counts[prompt] += 1
            is_right = "Be strong" in prompt or self.counts[prompt] == 1
        return [delta(f"The answer is {4 if is_right else 7}."), delta("", "stop")]


@pytest.mark.slow
def test_a_run_with_repeats_stops_on_its_shares_and_survives_an_export(store):
    with scripted_server() as server:
        server.script = VaryingScript()
        server.complain = server.script.note
        write("p.csv", "question,answer\n" + "".join(f"Sum {n}?,4\n" for n in range(64)))
        write(
            "e.yaml",
            f"models: [{{name: m, endpoint: '{server.url}'}}]\n"
            "problems: p.csv\nrepeats: 4\ndecoding: {temperature: 1}\n"
            "conditions: {plain: {instruction: Be plain.}, strong: {instruction: Be strong.}}\n",
        )
        assert "With 4 repeats it is about" in cli("run", "e.yaml", "--dry-run").out
        run_experiment("e.yaml", until_decided=True)
    counts = [count for prompt, count in server.script.counts.items() if "Sum" in prompt]
    assert counts == [4] * 2 * 32

    (test,) = [test for test in compare_runs("e.yaml")["tests"] if test["primary"]]
    assert test["verdict"] == "helps"
    assert (test["paired"]["problems"], test["paired"]["difference"]) == (32, 0.75)
    export_experiment("e.yaml", Path("e.zip"))
    import_export(Path("e.zip"), "received")
    assert compare_runs("received")["tests"][0]["paired"] == test["paired"]
