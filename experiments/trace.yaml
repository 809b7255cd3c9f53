description: Is the answer decided before the chain, or in it?
extends: baseline
models: [openai-community/gpt2-medium, HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 100, seed: 2022}
conditions:
  standard: null
  cot: null
  traced: {exemplars: wei2022, method: trace}
control: traced
measure: trace_gain
predictions:
  - {claim: The right answer becomes likelier during the chain., model: HuggingFaceTB/SmolLM2-360M, measure: trace_gain, condition: traced, above: 0}
  - {claim: The answer is not decided before the chain., measure: trace_final_before, condition: traced, below: 0.5}
