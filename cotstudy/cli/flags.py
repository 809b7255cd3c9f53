"""The flags that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cotstudy.errors import StudyError

_Dtype = Literal["float32", "float16", "bfloat16"]

Experiment = Annotated[str, Argument(help="An experiment's name, or the path of its file.")]
Models = Annotated[
    list[str] | None, Option("--model", help="Only this model: any Hub id or folder. Repeatable.")
]
Conditions = Annotated[
    list[str] | None, Option("--condition", help="Only this condition. Repeatable.")
]
Problems = Annotated[Path | None, Option(help="A file of problems, in place of the problem sets.")]
Limit = Annotated[int | None, Option(min=1, help="At most this many problems of each set.")]
Engine = Annotated[
    Literal["fast", "reference"] | None, Option(help="reference is plain transformers generate.")
]
Device = Annotated[Literal["cpu", "cuda", "mps"] | None, Option(help="By default CUDA if present.")]
Dtype = Annotated[_Dtype | None, Option(help="The arithmetic's precision. By default float32.")]
Weights = Annotated[_Dtype | None, Option(help="Store the weights so, even if that rounds them.")]
Memory = Annotated[
    str | None, Option(help="A budget such as 5GiB. By default, what the process may use.")
]
Ray = Annotated[str | None, Option(help="Spread the work over a Ray cluster: ADDRESS or local.")]
TrustCode = Annotated[bool, Option("--trust-remote-code", help="Let a model run its own code.")]
Chat = Annotated[bool, Option("--chat", help="Ask each model through its chat template.")]
Fresh = Annotated[bool, Option("--fresh", help="Ignore stored generations, and replace them.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the prompts and what is left to generate.")]


def parse_memory(written: str | None) -> int | None:
    if written is None:
        return None
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([mgt])(i?)(b?)", written.strip().lower())
    if match is None or not float(match[1]):
        raise StudyError(f"--memory {written}: give a size with its unit, such as 5GiB or 800MB.")
    base = 1000 if match[4] and not match[3] else 1024
    return int(float(match[1]) * base ** (2 + "mgt".index(match[2])))
