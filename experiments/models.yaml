# The first model is the one that each other's gain is tested against.
description: Where does the chain start to help?
extends: baseline
models:
  - openai-community/gpt2
  - openai-community/gpt2-medium
  - openai-community/gpt2-large
  - EleutherAI/pythia-160m
  - EleutherAI/pythia-1.4b
  - HuggingFaceTB/SmolLM2-135M
  - HuggingFaceTB/SmolLM2-360M
  - HuggingFaceTB/SmolLM2-1.7B
  - {name: HuggingFaceTB/SmolLM2-135M-Instruct, chat_template: true}
decoding: {max_new_tokens: 160}  # for the chat model too
predictions:
  - {claim: The chain helps., model: HuggingFaceTB/SmolLM2-360M, measure: accuracy, condition: cot, above: standard}
  - {claim: The chain helps., model: HuggingFaceTB/SmolLM2-1.7B, measure: accuracy, condition: cot, above: standard}
  - {claim: Size alone does not make a chain work (this large model stays under 15% accuracy with one)., model: EleutherAI/pythia-1.4b, measure: accuracy, condition: cot, below: 0.15}
