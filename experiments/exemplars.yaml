# "2 more" is in the paper's exemplars 2 (cars) and 7 (golf balls). Which does the leak follow?
description: GPT-2 copies phrases from the prompt's examples (a leak). Do other examples leak less?
extends: baseline
models: [openai-community/gpt2-medium]
problems:
  - {source: arithmetic, steps: [1], per_step: 50, seed: 2022}
conditions:
  standard: null
  no-cars: {exemplars: {from: wei2022, drop: [2]}}
  no-golf: {exemplars: {from: wei2022, drop: [7]}}
  neither: {exemplars: {from: wei2022, drop: [2, 7]}}
  cars-7-golf-6: {exemplars: {from: wei2022, replace: {2: {2: 7, 5: 10}, 7: {2: 6, 33: 29}}}}
  shuffled: {exemplars: {from: wei2022, shuffle: 1}}
  four-of-eight: {exemplars: {from: wei2022, shuffle: 2, count: 4}}
  matched: {exemplars: exemplars/matched.yaml}
  varied: {exemplars: exemplars/varied.yaml}
control: cot
measure: leak
