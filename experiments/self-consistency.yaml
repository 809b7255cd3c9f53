# Sampling as in Wang et al. (2022). Voting on standard answers is the fair control.
description: Does sampling and voting help?
extends: baseline
models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 100, seed: 2022}
conditions:
  standard-vote:
    exemplars: wei2022
    style: answer
    method: {name: vote, samples: 10}
    decoding: {temperature: 0.7, top_k: 40}
  cot-vote:
    exemplars: wei2022
    method: {name: vote, samples: 10}
    decoding: {temperature: 0.7, top_k: 40}
control: standard-vote
predictions:
  - {claim: Voting beats one greedy chain., measure: accuracy, condition: cot-vote, above: cot}
