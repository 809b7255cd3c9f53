import pytest
from helpers import import_texts, tiny_experiment, write
from mlflow import MlflowClient

from cotstudy import run_experiment
from cotstudy.tracking.location import tracking_uri
from cotstudy.tracking.tracker import Tracker

pytestmark = pytest.mark.usefixtures("store")


def marked():
    """The runs that are stale, on which their tags and their names in the UI must agree."""
    client, runs = MlflowClient(tracking_uri()), Tracker().runs()
    by_name = {r.id for r in runs if client.get_run(r.id).info.run_name.startswith("stale · ")}
    assert by_name == {run.id for run in runs if run.stale}
    return by_name


def test_an_edit_and_its_undoing(tiny_model):
    def run(count, **selection):
        mine = f"  mine: {{exemplars: {{from: wei2022, count: {count}}}}}"
        tiny_experiment(tiny_model, per_step=1, extra=mine)
        return run_experiment("tiny", **{"conditions": ["mine"]} | selection)

    write("p.csv", "question,answer\nOne?,1\n")
    first = run(1)
    run(1, problems="p.csv"), run(1, conditions=["cot"], limit=1)
    assert marked() == set()  # a flag outdates nothing
    edited = run(2)
    assert marked() == set(first)
    assert (run(1), marked()) == (first, set(edited))
    import_texts("tiny", "theirs", ["4"])
    assert marked() == set(edited)


def test_an_import_under_the_same_names():
    old = import_texts("e", "cot", ["4", "5"])
    import_texts("e", "cot", ["4"])
    assert marked() == {old}
