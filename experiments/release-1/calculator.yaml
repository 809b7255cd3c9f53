description: What can a calculator fix?
extends: baseline
models: [openai-community/gpt2-medium, HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 20, seed: 2022}
conditions:
  standard: null
  live-calculator: {exemplars: wei2022, method: calculator}
control: cot
