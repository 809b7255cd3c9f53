import pytest
from helpers import arm, write

from cotstudy.compare.pull import rerun_commands
from cotstudy.experiment.load import load_experiment
from cotstudy.settings import Selection

EXPERIMENT = """
models: [a, b]
problems: [arithmetic]
conditions:
  standard: {exemplars: wei2022, style: answer}
  cot: {exemplars: wei2022}
"""


def runs(model, conditions=("standard", "cot"), **fields):
    params = {"engine": "fast", "dtype": "float32"}
    return [arm(model, each, [], params=params | fields).run for each in conditions]


@pytest.mark.parametrize(
    ("arms", "flags"),
    [
        (runs("a") + runs("b"), [""]),
        (runs("a", limit="12"), [" --model a --limit 12"]),
        (runs("a") + runs("b", limit="5"), [" --model a", " --model b --limit 5"]),
        (runs("a", ["cot"]) + runs("b", ["cot"]), [" --condition cot"]),
        (runs("my model"), [" --model 'my model'"]),
        (
            runs("a", engine="reference", dtype="bfloat16"),
            [" --model a --engine reference --dtype bfloat16"],
        ),
        (runs("a") + runs("b") + runs("c", engine="imported"), [""]),
        (runs("a", engine="imported"), []),
    ],
)
def test_the_commands_make_the_runs_shown_whatever_flags_the_report_had(arms, flags):
    write("e.yaml", EXPERIMENT)
    commands = rerun_commands("e.yaml", load_experiment("e.yaml"), Selection(), arms).splitlines()
    assert commands == [f"cotstudy run e.yaml{each}" for each in flags]
