"""A user's measures and the files that they import, through whole commands."""

from pathlib import Path

import pytest
from helpers import cli, import_texts, write, write_rows
from scripted_server import scripted_server

from cotstudy import StudyError, analyze_text, compare_runs, load_runs, run_experiment
from cotstudy.inputs.layout import Layout
from cotstudy.runner.imports import import_file

pytestmark = pytest.mark.usefixtures("store")

COUNTED = """
from cotstudy import measure

@measure
def paid(attempt) -> bool:
    with open("calls.txt", "a") as calls:
        calls.write("x")
    return "4" in attempt.text
"""


def served_study(server, more=""):
    write(
        "experiments/e.yaml",
        f"plugins: mine.py\nmodels: [{{name: m, endpoint: '{server.url}'}}]\n"
        "problems: [{source: arithmetic, steps: [1], per_step: 3}]\n"
        f"conditions: {{c: {{exemplars: none, {more}}}}}\n",
    )


@pytest.mark.slow
def test_a_measure_is_called_once_for_each_reply_until_its_code_changes():
    write("experiments/mine.py", COUNTED)
    with scripted_server() as server:
        served_study(server)
        run_experiment("e", limit=2)
        run_experiment("e")
    cli("export", "e", "e.cotstudy")
    load_runs("e", samples=True)
    write("experiments/mine.py", f"{COUNTED}\n# A remark\nOTHER = 1\n")
    compare_runs("e")
    assert len(Path("calls.txt").read_text()) == 3
    write("experiments/mine.py", COUNTED.replace('"4"', '"5"'))
    assert load_runs("e").paid.all()
    assert len(Path("calls.txt").read_text()) == 6


@pytest.mark.slow
def test_an_error_in_a_measure_stops_only_what_tests_it(caplog):
    write("experiments/mine.py", COUNTED.replace('"4" in attempt.text', "1 / 0"))
    with scripted_server() as server:
        served_study(server)
        run_experiment("e")
    assert "mine.py, line 8: ZeroDivisionError" in caplog.text
    assert "The measure paid is left out" in " ".join(compare_runs("e")["notes"])
    with pytest.raises(StudyError, match=r"mine\.py, line 8: ZeroDivisionError"):
        compare_runs("e", measure="paid")


@pytest.mark.slow
def test_a_measure_sees_each_sample():
    code = "from cotstudy import measure\n@measure\ndef answers(attempt) -> int:\n"
    write("experiments/mine.py", f"{code}    return len({{s.answer for s in attempt.samples}})")
    write("experiments/e.yaml", "plugins: mine.py")
    rows = [{"question": "Why?", "gold": 4, "text": ["4", "7", "4", "9"]}]
    import_file(write_rows("rows.jsonl", rows), "e", "m", "c", Layout(vote=True))
    assert list(load_runs("e").answers) == [3]


IMPORTING = """
from cotstudy import kind, measure, method
from words import OPENING

@method
def opened(start):
    return (yield start.add(OPENING).continued())

@measure
def liked(attempt) -> bool:
    import taste.rules
    return taste.rules.likes(attempt.text)
"""


@pytest.mark.slow
def test_a_plugin_imports_the_files_beside_it_and_their_edits_count():
    write("experiments/mine.py", IMPORTING)
    write("experiments/words.py", "OPENING = ' So'")
    write("experiments/taste/__init__.py", "")
    write("experiments/taste/rules.py", "def likes(text): return 'So' in text")
    with scripted_server() as server:
        served_study(server, "method: opened")
        first_runs = run_experiment("e")
        assert load_runs("e").liked.all()
        write("experiments/words.py", "OPENING = ' So'  # A remark")
        assert run_experiment("e") == first_runs
        write("experiments/taste/rules.py", "def likes(text): return 'Hm' in text")
        assert not load_runs("e").liked.any()
        write("experiments/words.py", "OPENING = ' Hm'")
        run_experiment("e")
        assert load_runs("e").liked.all()
    write("experiments/words.py", "OPENING = ' Hm'\n1 / 0")
    with pytest.raises(StudyError, match=r"words\.py, line 2: ZeroDivisionError"):
        run_experiment("e")


@pytest.mark.slow
def test_the_originals_counts_belong_to_the_baseline():
    from cotstudy.storage.tracking.tracker import Tracker

    text = "He had 9 - 5 = 6. The answer is 6."
    other, baseline = (Tracker().run(import_texts(e, "cot", [text])) for e in ("e", "baseline"))
    assert not [name for name in other.metrics if name.startswith("original/")]
    assert baseline.metrics["original/answers_equal_written_result"] == 1
    assert baseline.metrics["original/answers_equal_true_value"] == 0
    assert analyze_text(text, gold=4)["error_kind"] == "arithmetic"
