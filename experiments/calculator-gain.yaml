# The gain was found in the baseline by looking, so it is tested here on other problems.
description: With a calculator, does GPT-2 large do better with a chain than without one?
extends: baseline
models: [openai-community/gpt2-large]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 150, seed: 2023}
conditions:
  live-calculator: {exemplars: wei2022, method: calculator}
control: standard
predictions:
  - {claim: It does if the calculator corrects the finished chain., measure: calculator_accuracy, condition: cot, above: standard}
  - {claim: It does if the calculator corrects each equation as it is written., measure: accuracy, condition: live-calculator, above: standard}
