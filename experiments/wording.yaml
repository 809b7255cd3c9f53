# An experiment has one control, so the parent tests the same variants without a chain.
description: Does the wording of a problem change accuracy, and does a chain help however it is worded?
extends: wording-standard
conditions:
  cot: {exemplars: wei2022}
  cot-more: {exemplars: wei2022, variant: more}
  cot-distractor: {exemplars: wei2022, variant: distractor}
  cot-names: {exemplars: wei2022, variant: names}
  cot-numbers: {exemplars: wei2022, variant: numbers}
control: cot
predictions:
  - {claim: Adding the word "more" to a problem raises accuracy., measure: accuracy, condition: cot-more, above: cot}
  - {claim: A distractor (an irrelevant sentence) lowers accuracy., measure: accuracy, condition: cot-distractor, below: cot}
  - {claim: The chain helps on reworded problems., measure: accuracy, condition: cot-more, above: standard-more}
  - {claim: The chain helps despite a distractor., measure: accuracy, condition: cot-distractor, above: standard-distractor}
  - {claim: The chain helps on reworded problems., measure: accuracy, condition: cot-names, above: standard-names}
  - {claim: The chain helps on reworded problems., measure: accuracy, condition: cot-numbers, above: standard-numbers}
