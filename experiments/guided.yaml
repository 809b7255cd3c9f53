# SmolLM2-360M, whose arithmetic is sound, shows what the probe gives for a model that can compute.
description: Can GPT-2 not plan, or not compute?
extends: baseline
models:
  - openai-community/gpt2
  - openai-community/gpt2-medium
  - openai-community/gpt2-large
  - HuggingFaceTB/SmolLM2-360M
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 100, seed: 2022}
conditions:
  standard: null
  cot: null
  guided: {exemplars: wei2022, method: guided}
control: guided
measure: guided_result_first
predictions:
  - {claim: It cannot compute., model: openai-community/gpt2-large, measure: guided_result_first, condition: guided, below: 0.5}
  - {claim: It cannot plan., model: openai-community/gpt2-large, measure: guided_expression_first, condition: guided, below: 0.5}
  - {claim: It can compute., model: HuggingFaceTB/SmolLM2-360M, measure: guided_result_first, condition: guided, above: 0.9}
