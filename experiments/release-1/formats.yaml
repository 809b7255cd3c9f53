# The ablations of Wei et al. (2022), and the zero-shot prompt of Kojima et al. (2022).
description: Which part of a chain matters?
extends: baseline
models: [openai-community/gpt2, HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 20, seed: 2022}
conditions:
  cot: {exemplars: wei2022, style: chain}
  equations: {exemplars: wei2022, style: equations}
  dots: {exemplars: wei2022, style: dots}
  answer-first: {exemplars: wei2022, style: answer-first}
  zero-shot: {exemplars: none, method: two-pass, decoding: {max_new_tokens: 96}}
control: standard
