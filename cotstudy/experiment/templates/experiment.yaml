# `cotstudy run NAME --dry-run` shows the prompts, and how long the run will take.
description: Do my exemplars change the result?
models: [HuggingFaceTB/SmolLM2-360M]

# 120 problems show only a large difference. Raise per_step before the run that you will report.
problems: [{source: arithmetic, per_step: 40}]

# The first condition is the control.
conditions:
  cot: {exemplars: wei2022}
  mine: {exemplars: exemplars/NAME.yaml}

# To test something other than accuracy:
# measure: leak          # or loop, right_expression, true_equations

# Say beforehand what you expect, and `compare` will judge it:
# predictions:
#   - {measure: accuracy, condition: mine, below: cot}
