"""Times several engines fairly on a machine whose speed drifts.

Each contestant is a process of its own (contestants.py). They run in turns of a few seconds,
with all the others suspended, so that all meet the same drift.
"""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
import torch

from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.records import Request
from tools.bench.contestants import STARTS, Setting

TURN_SECONDS = 2
SENT_FIELDS = (  # the fields of a request that a contestant's process is sent
    *("prompt", "max_new_tokens", "stop", "special_tokens", "continuation"),
    *("temperature", "top_k", "top_p"),
)
ROOT = Path(__file__).parents[2]
HOME = ROOT / ".bench"  # peers' environments, and converted models
ENVIRONMENTS = {"OpenVINO": HOME / "openvino/bin/python", "vLLM": HOME / "vllm/bin/python"}
CONVERTERS = {  # the module, with its arguments, that writes a peer's own copy of a model
    "OpenVINO": "optimum.commands.optimum_cli export openvino --task text-generation-with-past "
    "--weight-format {format} --model {folder} {to}",
    "CTranslate2": "ctranslate2.converters.transformers --model {folder} --output_dir {to}",
    "llama.cpp": "tools.bench.llama {folder} {to} {format}",
}
NEEDED_MODULES = {"lm-eval": "accelerate", "CTranslate2": "ctranslate2"}
NO_TELEMETRY = {
    "CI": "true",
    "DO_NOT_TRACK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
}


def is_installed(name: str) -> bool:
    """Tell whether a contestant's environment, program or Python module is present."""
    if name in ENVIRONMENTS:
        return ENVIRONMENTS[name].exists()
    if name == "llama.cpp":
        return shutil.which("llama-server") is not None
    # A contestant that is not listed needs only torch.
    return find_spec(NEEDED_MODULES.get(name, "torch")) is not None


def _start_module(
    engine: str, *arguments: str, checkout: Path = ROOT, **streams: Any
) -> psutil.Popen:
    """Start `python -m` with `arguments`, our thread count and no telemetry.

    The `engine` that is being timed may have a Python environment of its own.
    """
    command = [ENVIRONMENTS.get(engine, sys.executable), "-m", *arguments]
    environment = os.environ | NO_TELEMETRY | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    environment |= {"PYTHONPATH": str(checkout)}
    return psutil.Popen(command, cwd=checkout, env=environment, text=True, **streams)


def convert_model(name: str, checkpoint: Checkpoint, dtype: str) -> Path:
    """Convert a model to the format of the engine `name`, and return the converted copy's path.

    The copy is kept, so a later run does not convert again. Nothing exists at the path if the
    engine needs no conversion, or if converting fails. In the second case, the engine fails later,
    when it starts.
    """
    weight_format = dtype if dtype in ("int8", "int4") else "fp32"
    path = HOME / "models" / f"{name}-{weight_format}-{checkpoint.folder.name}"
    if name in CONVERTERS and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            output = Path(scratch, "model")
            arguments = [
                argument.format(folder=checkpoint.folder, to=output, format=weight_format)
                for argument in CONVERTERS[name].split()
            ]
            exit_status = _start_module(name, *arguments, stdout=sys.stderr).wait()
            if not exit_status:
                output.rename(path)
    return path


@dataclass
class Result:
    """A contestant's time and replies in one race."""

    seconds: float = 0
    # Each is a text, or a Generation's fields. There are none if the contestant died.
    replies: list[Any] = field(default_factory=list)

    @property
    def unstripped_texts(self) -> list[str]:
        return [reply if isinstance(reply, str) else reply["text"] for reply in self.replies]

    @property
    def texts(self) -> list[str]:
        return [text.strip() for text in self.unstripped_texts]

    def format_equal_share(self, other: "Result") -> str:
        """Format how many of two results' texts are equal, as in "58/60"."""
        pairs = list(zip(self.texts, other.texts, strict=False))
        return f"{sum(first == second for first, second in pairs)}/{len(pairs)}"


class Contestant:
    """An engine's process, which loads its model untimed, and then runs only in its turns."""

    def __init__(
        self, name: str, checkpoint: Checkpoint, is_greedy: bool = True, **settings: Any
    ) -> None:
        """Start an engine's process, wait until its model is loaded, and suspend it.

        `name` is a key of STARTS, or else the folder of another checkout, whose engine then runs.
        `settings` are further fields of `Setting`. With `is_greedy`, every request is sent with a
        temperature of 0, whatever its own.
        """
        self.name = name
        self.is_greedy = is_greedy
        fields: dict[str, Any] = {
            "converted": str(convert_model(name, checkpoint, settings.get("dtype", "float32"))),
            "folder": str(checkpoint.folder.resolve()),
            "threads": torch.get_num_threads(),
            **settings,
        }
        self.setting = Setting(**fields)
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        is_other_checkout = name not in STARTS
        self.process = _start_module(
            name,
            "tools.bench.contestants",
            "cotstudy" if is_other_checkout else name,
            json.dumps(fields),
            checkout=Path(name) if is_other_checkout else ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
        )
        self.process.stdout.readline()  # it prints a line once its model is loaded
        self._signal("suspend")

    def __enter__(self) -> "Contestant":
        return self

    def __exit__(self, *_: object) -> None:
        self._signal("kill")
        self.process.wait()

    def _send(self, requests: list[Request]) -> None:
        """Write requests to the process as a line of JSON. A dead process is noticed later."""
        if self.is_greedy:
            requests = [replace(request, temperature=0) for request in requests]
        fields = [{key: getattr(request, key) for key in SENT_FIELDS} for request in requests]
        with suppress(BrokenPipeError):
            print(json.dumps(fields), file=self.process.stdin, flush=True)

    def take_turn(self, result: Result, requests: list[Request]) -> bool:
        """Let the engine's process run for up to TURN_SECONDS, and tell whether it is done.

        The first turn sends it the requests. Each turn adds its time to `result`, and the last one
        stores the replies there. A process that died counts as done, with no replies.
        """
        started = perf_counter()
        self._signal("resume")
        is_first_turn = result.seconds == 0
        if is_first_turn:
            self._send(requests)
        readable, _, _ = select.select([self.process.stdout], [], [], TURN_SECONDS)
        is_done = bool(readable)
        result.seconds += perf_counter() - started
        if is_done:
            result.replies = json.loads(self.process.stdout.readline() or "[]")
            if not result.replies:
                self.log.seek(0)
                print(f"{self.name} failed:\n{self.log.read()[-2000:]}", file=sys.stderr)
        self._signal("suspend")
        return is_done

    @property
    def peak_bytes(self) -> int:
        """The highest peak of resident memory among the process and its children."""
        return max(map(_peak_memory, self._processes()), default=0)

    def _processes(self) -> list[psutil.Process]:
        is_alive = self.process.poll() is None
        return [self.process, *self.process.children(recursive=True)] if is_alive else []

    def _signal(self, action: str) -> None:
        """Call psutil's "suspend", "resume" or "kill" on the process and all of its children."""
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                getattr(process, action)()


def race(
    contestants: list[Contestant], requests: list[Request], before_round: Callable = lambda: None
) -> list[Result]:
    """Have all contestants answer the same requests in turns, and return their results in order.

    Only one contestant runs at a time, while the others are suspended. Short turns expose all of
    them to the same changes in the machine's speed. `before_round` is called before each round of
    turns.
    """
    results = {contestant: Result() for contestant in contestants}
    running = list(contestants)
    while running:
        before_round()
        for contestant in list(running):
            is_done = contestant.take_turn(results[contestant], requests)
            if is_done:
                running.remove(contestant)
    return list(results.values())


def warm_up(contestants: list[Contestant]) -> None:
    """Run two tiny requests, so that no later race pays for an engine's first call."""
    race(contestants, [Request(f"Count from {start} up:", max_new_tokens=4) for start in (1, 5)])


def _peak_memory(process: psutil.Process) -> int:
    """Return a process's peak resident bytes, or its present ones where Linux cannot tell."""
    status = Path(f"/proc/{process.pid}/status")
    if status.exists():
        _, _, after_label = status.read_text().partition("VmHWM:")
        if after_label:
            kibibytes = int(after_label.split()[0])
            return 1024 * kibibytes
    return process.memory_info().rss
