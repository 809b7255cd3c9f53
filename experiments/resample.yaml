description: Which sentence lost the answer, and is it the first wrong step?
plugins: [first_wrong_step.py]
models: [HuggingFaceTB/SmolLM2-360M]
problems:
  - {source: arithmetic, steps: [1, 2, 3], per_step: 17, seed: 2022}
conditions:
  traced: {exemplars: wei2022, method: trace}
  resampled: {exemplars: wei2022, method: {name: resample, only_wrong: true}}
measure: fall_on_step
predictions:
  - {claim: Resampling finds the step more often than a trace., measure: fall_on_step, condition: resampled, above: traced}
  - {claim: A mark is mostly on the first wrong step., measure: mark_on_step, condition: resampled, above: 0.5}
  - {claim: Most wrong chains get a mark., measure: resample_lost, condition: resampled, above: 0.5}
