# An experiment has one control, so the parent tests the same variants without a chain.
description: Is it reasoning, or wording?
extends: wording-standard
conditions:
  cot: {exemplars: wei2022}
  cot-more: {exemplars: wei2022, variant: more}
  cot-distractor: {exemplars: wei2022, variant: distractor}
  cot-names: {exemplars: wei2022, variant: names}
  cot-numbers: {exemplars: wei2022, variant: numbers}
control: cot
predictions:
  - {claim: The word "more" helps., measure: accuracy, condition: cot-more, above: cot}
  - {claim: A distractor hurts., measure: accuracy, condition: cot-distractor, below: cot}
  - {claim: The chain still helps., measure: accuracy, condition: cot-more, above: standard-more}
  - {claim: The chain still helps., measure: accuracy, condition: cot-distractor, above: standard-distractor}
  - {claim: The chain still helps., measure: accuracy, condition: cot-names, above: standard-names}
  - {claim: The chain still helps., measure: accuracy, condition: cot-numbers, above: standard-numbers}
