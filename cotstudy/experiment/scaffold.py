"""The two files that `cotstudy new` writes."""

import re
from pathlib import Path

from cotstudy.errors import StudyError
from cotstudy.experiment.locate import OWN, known_experiments

MAKE_TARGETS = "all quick setup test test-slow lint compare report ui bench help ablations"

EXPERIMENT = """\
# Run, compare and report it with `make {name}`. See the prompts first with
# `cotstudy run {name} --dry-run`.
description: Do my exemplars change the result?

# Models, problems, decoding and the conditions `standard` and `cot` come from here.
# Whatever the baseline has already generated is reused.
extends: baseline

conditions:
  mine: {{exemplars: exemplars/{name}.yaml, style: chain}}
control: cot

# For a quicker answer, use one model:
# models: [openai-community/gpt2]

# GPT-2's accuracy is near chance, so another measure may show more:
# measure: leak          # or loop, right_expression, true_equations

# Say beforehand what you expect, and `compare` will judge it:
# predictions:
#   - {{metric: loop, condition: mine, below: cot}}
"""

EXEMPLARS = """\
# Edit these, or write your own. The style adds "The answer is N." after each chain.
- question: A shelf holds 14 jars. Iris takes 6 jars down. How many jars are on the shelf?
  chain: The shelf held 14 jars. Iris took 6 down, which leaves 14 - 6 = 8.
  answer: 8
- question: Theo picks 7 plums and then 5 plums. He eats 3. How many plums does he have?
  chain: Theo picked 7 + 5 = 12 plums. He ate 3, which leaves 12 - 3 = 9.
  answer: 9
"""


def create_experiment(name: str) -> tuple[Path, Path]:
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise StudyError("An experiment's name is up to 60 letters, digits, '-' and '_'.")
    paths = OWN / f"{name}.yaml", OWN / "exemplars" / f"{name}.yaml"
    if name in MAKE_TARGETS.split() or name in known_experiments() or paths[1].exists():
        raise StudyError(f"The name '{name}' is taken. Choose another.")
    paths[1].parent.mkdir(parents=True, exist_ok=True)
    paths[0].write_text(EXPERIMENT.format(name=name), encoding="utf-8")
    paths[1].write_text(EXEMPLARS, encoding="utf-8")
    return paths
