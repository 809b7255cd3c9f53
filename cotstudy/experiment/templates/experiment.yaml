# Run, compare and report it with `make NAME`. See the prompts first with
# `cotstudy run NAME --dry-run`.
description: Do my exemplars change the result?

# Models, problems, decoding and the conditions `standard` and `cot` come from here.
# Whatever the baseline has already generated is reused.
extends: baseline

conditions:
  mine: {exemplars: exemplars/NAME.yaml, style: chain}
control: cot

# For a quicker answer, use one model:
# models: [openai-community/gpt2]

# GPT-2's accuracy is near chance, so another measure may show more:
# measure: leak          # or loop, right_expression, true_equations

# Say beforehand what you expect, and `compare` will judge it:
# predictions:
#   - {measure: loop, condition: mine, below: cot}
