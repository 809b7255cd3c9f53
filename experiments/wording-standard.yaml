description: Without a chain, does accuracy change if a problem gets the word "more", a distractor, or other names or numbers?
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
  - {claim: A distractor (an irrelevant sentence) lowers accuracy., measure: accuracy, condition: standard-distractor, below: standard}
