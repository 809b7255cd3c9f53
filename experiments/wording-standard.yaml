description: Without a chain, does the wording of a problem matter?
extends: baseline
models: [HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 100, seed: 2022}
conditions:
  cot: null
  standard-more: {exemplars: wei2022, style: answer, variant: more}
  standard-distractor: {exemplars: wei2022, style: answer, variant: distractor}
  standard-names: {exemplars: wei2022, style: answer, variant: names}
  standard-numbers: {exemplars: wei2022, style: answer, variant: numbers}
control: standard
predictions:
  - {claim: A distractor hurts., measure: accuracy, condition: standard-distractor, below: standard}
