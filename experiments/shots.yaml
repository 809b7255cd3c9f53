description: Do the number and the order of the exemplars matter?
extends: baseline
models: [HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 100, seed: 2022}
conditions:
  standard: null
  cot: null
  shots: {exemplars: wei2022, sweep: {exemplars.count: [1, 2, 4, 8]}}
  order: {exemplars: wei2022, sweep: {exemplars.shuffle: [1, 2, 3]}}
control: shots-8
predictions:
  - {claim: One exemplar is worse than eight., measure: accuracy, condition: shots-1, below: shots-8}
