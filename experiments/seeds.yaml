# The primary test pools the distinct questions. Each seed's own test is listed as exploratory.
description: Does "the chain hurts GPT-2 small" survive other problem samples?
extends: baseline
models: [openai-community/gpt2]  # the claim is about this model alone
problems:
  - {source: arithmetic, name: seed-1, seed: 1, per_step: 30}
  - {source: arithmetic, name: seed-2, seed: 2, per_step: 30}
  - {source: arithmetic, name: seed-3, seed: 3, per_step: 30}
  - {source: arithmetic, name: seed-4, seed: 4, per_step: 30}
predictions:
  - {claim: The chain hurts., measure: accuracy, condition: cot, below: standard}
