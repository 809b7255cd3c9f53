description: Where does the chain start to help?
extends: baseline
models:
  - openai-community/gpt2
  - openai-community/gpt2-medium
  - openai-community/gpt2-large
  - EleutherAI/pythia-160m
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-360M
  - {name: HuggingFaceTB/SmolLM2-135M-Instruct, chat_template: true}
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 20, seed: 2022}
