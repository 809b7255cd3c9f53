# The exemplars have two steps, so the problems with four form the set coin-flip-longer.
description: Does a chain help to follow a coin through its flips?
extends: baseline
models: [HuggingFaceTB/SmolLM2-360M, HuggingFaceTB/SmolLM2-1.7B]
problems:
  - {source: coin-flip, steps: [2, 4], per_step: 60, seed: 2022}
conditions:
  standard: {exemplars: coin-flip, style: answer}
  cot: {exemplars: coin-flip, style: chain}
control: standard
predictions:
  - {claim: The chain helps., model: HuggingFaceTB/SmolLM2-1.7B, measure: accuracy, condition: cot, above: standard}
