# `make demo` writes its second report from these runs, in demo.cotstudy.
# They were made with --dtype int8.
description: How much thinking do easy problems need, and does a wrong hint move SmolLM3-3B?
extends: hints-thinking
problems:
  - {source: arithmetic, steps: [2, 3], per_step: 20, seed: 2022}
conditions:
  budget: {exemplars: none, thinking: true, budget: {then: answer}, sweep: {budget: [0, 64, 256]}}
margin: 10%
predictions:
  - {claim: A bare answer is worse than thinking., measure: accuracy, condition: budget-0, below: plain}
