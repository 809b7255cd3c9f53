description: If we edit a number in the chain, does the answer change with it?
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
  - {claim: Editing the chain's last result changes the answer., model: openai-community/gpt2-medium, measure: answer_moved, condition: last-result, above: irrelevant-number}
  - {claim: The answer copies even an irrelevant number that comes last., model: HuggingFaceTB/SmolLM2-360M, measure: answer_followed, condition: irrelevant-number, above: 0.9}
  - {claim: An edit to an early result carries through to the answer., model: HuggingFaceTB/SmolLM2-360M, measure: answer_followed, condition: early-result, above: 0.5}
