"""Bounds on input, all well above real use. docs/inputs.md lists them."""

FILE_BYTES = 200 * 2**20
YAML_BYTES = 2**19
YAML_VALUES = 100_000  # after aliases are expanded
ROWS = 100_000
TEXT_CHARACTERS = 1_000_000  # several times what 64,000 tokens make
RUNS = 200  # models times conditions
SAMPLES = 256
PROBLEMS_PER_STEP = 20_000  # a third of the distinct one-step problems
DIGITS = 100
EXPRESSION_DEPTH = 20
EXPRESSION_ITEMS = 400  # numbers, operators and brackets
EXPORT_RUNS = 10 * RUNS
EXPORT_BYTES = 10 * FILE_BYTES  # unpacked
