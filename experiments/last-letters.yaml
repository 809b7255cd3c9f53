# The exemplars have two steps, so the problems with four form the set last-letters-longer.
description: Does a chain help to join the last letters of names?
extends: baseline
models: [HuggingFaceTB/SmolLM2-360M, HuggingFaceTB/SmolLM2-1.7B]
problems:
  - {source: last-letters, steps: [2, 4], per_step: 60, seed: 2022}
conditions:
  standard: {exemplars: last-letters, style: answer}
  cot: {exemplars: last-letters, style: chain}
control: standard
predictions:
  - {claim: The chain helps., model: HuggingFaceTB/SmolLM2-1.7B, measure: accuracy, condition: cot, above: standard}
