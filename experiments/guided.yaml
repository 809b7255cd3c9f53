# SmolLM2-360M, whose arithmetic is sound, shows what the probe gives for a model that can compute.
description: Does GPT-2 fail at choosing the steps, or at doing the arithmetic?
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
  - {claim: It fails at the arithmetic even when given the right sum., model: openai-community/gpt2-large, measure: guided_result_first, condition: guided, below: 0.5}
  - {claim: It fails at choosing the steps., model: openai-community/gpt2-large, measure: guided_expression_first, condition: guided, below: 0.5}
  - {claim: This model can do the arithmetic., model: HuggingFaceTB/SmolLM2-360M, measure: guided_result_first, condition: guided, above: 0.9}
