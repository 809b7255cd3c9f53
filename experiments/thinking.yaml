# In 5 GiB: make thinking RUN_ARGS="--dtype int8 --memory 5GiB"
description: How much should SmolLM3-3B think?
models: [{name: HuggingFaceTB/SmolLM3-3B, chat_template: true}]
problems:
  - {source: gsm8k, sample: 200, seed: 2022}
# A longer reply would run almost alone, for ten minutes more.
# The replies are greedy. Without a temperature, SmolLM3 would be sampled.
decoding: {max_new_tokens: 4096, temperature: 0}
conditions:
  unlimited: {exemplars: none, thinking: true}
  bare: {exemplars: none, thinking: true, budget: {tokens: 0, then: answer}}
  budget: {exemplars: none, thinking: true, budget: {then: answer}, sweep: {budget: [128, 256, 512]}}
  thinking-off: {exemplars: none, thinking: false}
predictions:
  - {claim: Thinking beats a bare answer., measure: accuracy, condition: bare, below: unlimited}
  - {claim: 512 tokens are not enough., measure: accuracy, condition: budget-512, below: unlimited}
  - {claim: Thinking beats its own chain., measure: accuracy, condition: thinking-off, below: unlimited}
  - {claim: Its own chain beats 256 tokens of thinking., measure: accuracy, condition: thinking-off, above: budget-256}
  - {claim: The answer is there before half of the thinking., measure: first_answer_at, condition: unlimited, below: 0.5}
