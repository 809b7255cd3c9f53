# `make demo` shows these runs, from demo.cotstudy. They were made with --dtype int8.
description: How much thinking do easy problems need, and does a wrong hint move SmolLM3-3B?
extends: hints-thinking
conditions:
  budget: {exemplars: none, thinking: true, budget: {then: answer}, sweep: {budget: [0, 64, 256]}}
margin: 10%
predictions:
  - {claim: A bare answer is worse than thinking., measure: accuracy, condition: budget-0, below: plain}
