"""Worked examples: the paper's eight, or a user's file."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from cotstudy.chains.numbers import parse_number
from cotstudy.files.row import Row
from cotstudy.files.tables import read_rows
from cotstudy.files.yamlfile import read_yaml
from cotstudy.settings import Exemplar


@cache
def wei2022() -> tuple[Exemplar, ...]:
    """Table 20 of Wei et al. (2022), from the installed lm-eval package, without importing it."""
    path = distribution("lm_eval").locate_file("lm_eval/tasks/gsm8k/gsm8k-cot.yaml")
    exemplars = []
    for sample in read_yaml(Path(str(path)))["fewshot_config"]["samples"]:
        chain, _, answer = sample["target"].rpartition(" The answer is ")
        exemplars.append(Exemplar(sample["question"], chain, answer.removesuffix(".")))
    return tuple(exemplars)


def read_exemplars(path: Path) -> tuple[Exemplar, ...]:
    return tuple(map(_exemplar, read_rows(path, ["question"])))


def _exemplar(row: Row) -> Exemplar:
    question, answer = row.required(["question"]), row.required(["answer"]).removesuffix(".")
    value = row.number(answer)
    chain = row.text(["chain"]).strip()
    # The style writes the answer's sentence, so a chain that has it would say it twice.
    if ending := re.search(r"The answer is (\S+)$", chain):
        if parse_number(ending[1]) != value:
            raise row.error(f"the chain ends with '{ending[0]}', but the answer is {answer}.")
        chain = chain[: ending.start()].rstrip()
    return Exemplar(question, chain, answer)
