# The gain was found in the baseline by looking, so it is tested here on other problems.
description: Does a calculator lift GPT-2 large above its standard prompt?
extends: baseline
models: [openai-community/gpt2-large]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 150, seed: 2023}
conditions:
  live-calculator: {exemplars: wei2022, method: calculator}
control: standard
predictions:
  - {claim: It does afterwards., measure: calculator_accuracy, condition: cot, above: standard}
  - {claim: It does live., measure: accuracy, condition: live-calculator, above: standard}
