description: Does the answer follow from the chain, or only agree with it?
extends: baseline
models: [openai-community/gpt2-medium, HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 20, seed: 2022}
conditions:
  standard: null
  cot: null
  irrelevant-number: {exemplars: wei2022, method: {name: edit, edit: irrelevant-number}}
  last-result: {exemplars: wei2022, method: {name: edit, edit: last-result}}
  early-result: {exemplars: wei2022, method: {name: edit, edit: early-result}}
  cut-short: {exemplars: wei2022, method: {name: edit, edit: cut-short}}
control: irrelevant-number
measure: answer_moved
