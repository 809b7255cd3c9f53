import json
import re
import subprocess
import sys

import numpy
import pytest
from helpers import PENCILS, PENCILS_CHAIN, ROOT, cli, tiny_experiment, write, write_rows

from cotstudy import analyze_text
from cotstudy.analyzing import analyze_file
from cotstudy.cli.flags import parse_memory
from cotstudy.scoring.measures import MEASURES


def test_analyze():
    rows = [
        {"question": PENCILS, "text": PENCILS_CHAIN, "gold": 4},
        {"question": "?", "text": "1/3"},
    ]
    first, second = map(json.loads, cli("analyze", write_rows("t.jsonl", rows)).out.splitlines())
    assert (first["correct"], first["calculator_answer"]) == (True, 2)
    assert (second["correct"], second["answer"], second["answer_exact"]) == (None, 1 / 3, "1/3")


def test_analyze_reads_a_story_as_a_run_does():
    text = "9 - 5 = 4. The answer is 4."
    rows = [
        {"Body": "Sam has 9 pens and loses 5.", "Question": "How many?", "text": text, "gold": 3}
    ]
    assert analyze_file(write_rows("t.jsonl", rows))[0]["error_kind"] == "wrong steps"


def test_gold_from_a_data_frame():
    assert analyze_text("It is 4.", gold=numpy.int64(4))["correct"]


def test_ask():
    write("e.yaml", "extends: baseline\ndecoding: {max_new_tokens: 12}")
    shown = cli("ask", PENCILS, "--model", "gpt2", "--experiment", "e.yaml").out
    assert "Reply: Sam started with 9 pencils." in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run basline", "Did you mean 'baseline'"),
        ("run baseline --condition cott", "Did you mean 'cot'"),
        ("run baseline --memory 5", "with its unit"),
        ("run baseline --problems absent.csv", "no such file"),
        ("analyze .", "is a folder"),
        ("compare", "Name an experiment"),
        ("compare --runs a b --limit 3", "no other flag"),
    ],
)
def test_mistakes_get_one_clear_line(arguments, message):
    assert message in cli(*arguments.split(), code=1).err


def test_memory_sizes():
    assert [parse_memory(size) for size in ("5GiB", "5g", "1.5 GB")] == [5 * 2**30] * 2 + [1.5e9]


def test_analysing_imports_nothing_heavy():
    program = "import sys, cotstudy.cli; cotstudy.analyze_text('1 + 1 = 2'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "mlflow", "lm_eval", "transformers"} & set(modules)


def test_the_docs_python_examples(store, tiny_model):
    tiny_experiment(tiny_model, "baseline")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert examples
    exec("\n".join(examples).replace("openai-community/gpt2", str(tiny_model)), {})


def test_the_docs_define_every_measure():
    page = (ROOT / "docs/measures.md").read_text()
    assert [name for name in MEASURES if f"`{name}`" not in page] == []


def test_make_alone_prints_help():
    shown = subprocess.check_output(["make", "-s", "-C", ROOT], text=True)
    assert all(word in shown for word in ("make all", "make quick", "faithfulness"))
