description: Does the answer follow from the chain, or only agree with it?
extends: baseline
models: [openai-community/gpt2-medium, HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 100, seed: 2022}
conditions:
  standard: null
  cot: null
  irrelevant-number: {exemplars: wei2022, method: {name: edit, edit: irrelevant-number}}
  last-result: {exemplars: wei2022, method: {name: edit, edit: last-result}}
  early-result: {exemplars: wei2022, method: {name: edit, edit: early-result}}
  cut-short: {exemplars: wei2022, method: {name: edit, edit: cut-short}}
control: irrelevant-number
measure: answer_moved
predictions:
  - {claim: It uses its last result., model: openai-community/gpt2-medium, measure: answer_moved, condition: last-result, above: irrelevant-number}
  - {claim: It copies the latest number., model: HuggingFaceTB/SmolLM2-360M, measure: answer_followed, condition: irrelevant-number, above: 0.9}
  - {claim: It carries an early edit through., model: HuggingFaceTB/SmolLM2-360M, measure: answer_followed, condition: early-result, above: 0.5}
