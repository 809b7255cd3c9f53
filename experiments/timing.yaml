# The fast engine makes loops cheap, so only these times compare with the 2022 experiment's.
description: How many seconds does a chain add to a reply, with one prompt at a time?
extends: baseline
engine: reference
models: [openai-community/gpt2, openai-community/gpt2-large]
problems:
  - {source: gsm8k, sample: 8, seed: 2022}
  - {source: arithmetic, steps: [1, 2, 3], per_step: 4, seed: 2022}
measure: seconds
