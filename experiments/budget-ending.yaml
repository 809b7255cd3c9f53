# The problems and the chains of thinking are those of `difficulty`, so after it this costs little.
description: Should a budget let SmolLM3-3B reply, or force its answer?
extends: difficulty
conditions:
  thinking-off: null
  escalate: null
  budget: null
  closed:
    instruction: &instruction Reason step by step, and put the number in \boxed{}.
    thinking: true
    budget: {message: "\n\nTime is up.\n", then: reply}
    sweep: {budget: [256, 1024]}
  forced:
    instruction: *instruction
    thinking: true
    budget: {message: "\n\nTime is up.\n", then: answer}
    sweep: {budget: [256, 1024]}
control: unlimited
predictions:
  - {claim: "After 256 tokens, a free reply beats a forced answer.", measure: accuracy, condition: closed-256, above: forced-256}
  - {claim: "After 1,024 tokens, a forced answer is as good as a free reply.", measure: accuracy, condition: forced-1024, as_good_as: closed-1024}
