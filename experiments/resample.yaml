description: Can resampling find the step at which a chain went wrong?
plugins: [first_wrong_step.py]
models: [HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 17, seed: 2022}
conditions:
  traced: {exemplars: wei2022, method: trace}
  resampled: {exemplars: wei2022, method: {name: resample, only_wrong: true}}
measure: fall_on_step
predictions:
  - {claim: Resampling singles out a sentence as the culprit in most wrong chains., measure: resample_lost, condition: resampled, above: 0.5}
  - {claim: Resampling finds the first wrong step more often than tracking the right answer's probability does., measure: fall_on_step, condition: resampled, above: traced}
  - {claim: A sentence that resampling marks as the culprit is usually the first wrong step., measure: mark_on_step, condition: resampled, above: 0.5}
