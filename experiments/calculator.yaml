# With small numbers a SmolLM2 leaves a calculator little to fix, hence the second set.
description: Does a calculator help, if it corrects each equation as the model writes it?
extends: baseline
models: [openai-community/gpt2-medium, HuggingFaceTB/SmolLM2-360M, HuggingFaceTB/SmolLM2-1.7B]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 20, seed: 2022}
  - {source: arithmetic, name: large, steps: [1, 2], per_step: 50, seed: 2022, operations: ["+", "-", "*"], largest: 999}
conditions:
  standard: null
  live-calculator: {exemplars: wei2022, method: calculator}
control: cot
predictions:
  - {claim: The calculator helps a model that picks the right steps., model: HuggingFaceTB/SmolLM2-1.7B, measure: accuracy, condition: live-calculator, above: cot}
