description: Does "think step by step" help a chat model?
models: [{name: HuggingFaceTB/SmolLM2-360M-Instruct, chat_template: true}]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 100, seed: 2022}
conditions:
  direct: {exemplars: none, instruction: Give only the number., prefill: The answer is, decoding: {max_new_tokens: 160}}
  steps: {exemplars: none, instruction: Think step by step., decoding: {max_new_tokens: 400}}
predictions:
  - {claim: Step by step is better., measure: accuracy, condition: steps, above: direct}
