# `make demo` shows these runs, from difficulty.cotstudy. To make them again in 5 GiB:
#   cotstudy run difficulty --dtype int8 --memory 5GiB
#   cotstudy report difficulty --by friends
description: At what difficulty does thinking start to pay for SmolLM3-3B?
models: [{name: HuggingFaceTB/SmolLM3-3B, chat_template: true}]
# The puzzles have 3 to 7 friends. On a pilot with seed 1, thinking off solved every puzzle of up
# to 4 friends, and one in five of 6 friends. So thinking is expected to pay from 5 friends up.
# If two settings disagree on a tenth of 160 problems, the worst loss is about 6 points more than
# their difference. That is enough to show a recommendation within the margin.
problems:
  - {source: heights, steps: [2, 3, 4, 5, 6], per_step: 32, seed: 2022}
margin: 10%
decoding: {max_new_tokens: 8192}
conditions:
  thinking-off:
    instruction: &instruction Reason step by step, and put the number in \boxed{}.
    thinking: false
  escalate:
    instruction: *instruction
    thinking: false
    method: escalate
  budget:
    instruction: *instruction
    thinking: true
    # Without a message, SmolLM3 often answers the closing tag by starting again.
    budget: {message: "\n\nTime is up.\n"}
    sweep: {budget: [256, 1024]}
  unlimited:
    instruction: *instruction
    thinking: true
predictions:
  - {claim: Unlimited thinking beats thinking off., measure: accuracy, condition: unlimited, above: thinking-off}
  - {claim: Escalating beats thinking off., measure: accuracy, condition: escalate, above: thinking-off}
  - {claim: 256 tokens of thinking are not enough., measure: accuracy, condition: budget-256, below: unlimited}
  - {claim: "1,024 tokens are as good as unlimited thinking.", measure: accuracy, condition: budget-1024, as_good_as: unlimited}
