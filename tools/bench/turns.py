"""Contestants in processes of their own, which take turns so that all meet the same drift."""

import json
import os
import select
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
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
SENT = "prompt", "max_new_tokens", "stop", "special_tokens", "continuation"  # of a request
ROOT = Path(__file__).parents[2]
HOME = ROOT / ".bench"  # peers' environments, and converted models
ENVIRONMENTS = {"OpenVINO": HOME / "openvino/bin/python", "vLLM": HOME / "vllm/bin/python"}
CONVERTERS = {  # modules, with their arguments before and after the checkpoint's folder
    "OpenVINO": "optimum.commands.optimum_cli export openvino --task text-generation-with-past "
    "--weight-format {format} --model {folder} {to}",
    "CTranslate2": "ctranslate2.converters.transformers --model {folder} --output_dir {to}",
    "llama.cpp": "tools.bench.llama {folder} {to} {format}",
}
NO_TELEMETRY = {
    "CI": "true",
    "DO_NOT_TRACK": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
}


def is_installed(name: str) -> bool:
    if name in ENVIRONMENTS:
        return ENVIRONMENTS[name].exists()
    if name == "llama.cpp":
        return bool(shutil.which("llama-server"))
    return bool(
        find_spec({"lm-eval": "accelerate", "CTranslate2": "ctranslate2"}.get(name, "torch"))
    )


def _python(name: str, *arguments: str, checkout: Path = ROOT, **streams: Any) -> psutil.Popen:
    command = [ENVIRONMENTS.get(name, sys.executable), "-m", *arguments]
    environment = os.environ | NO_TELEMETRY | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    environment |= {"PYTHONPATH": str(checkout)}
    return psutil.Popen(command, cwd=checkout, env=environment, text=True, **streams)


def converted(name: str, checkpoint: Checkpoint, dtype: str) -> Path:
    """Kept for the next run. If converting fails, so does the contestant's start."""
    form = "int8" if dtype == "int8" else "fp32"
    path = HOME / "models" / f"{name}-{form}-{checkpoint.folder.name}"
    if name in CONVERTERS and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            places = {"folder": checkpoint.folder, "to": Path(scratch, "model")}
            arguments = [each.format(**places, format=form) for each in CONVERTERS[name].split()]
            if not _python(name, *arguments, stdout=sys.stderr).wait():
                places["to"].rename(path)
    return path


@dataclass
class Result:
    seconds: float = 0
    replies: list[Any] = field(default_factory=list)  # none if the contestant died

    @property
    def texts(self) -> list[str]:
        return [(each if isinstance(each, str) else each["text"]).strip() for each in self.replies]

    def equal(self, other: "Result") -> str:
        pairs = list(zip(self.texts, other.texts, strict=False))
        return f"{sum(first == second for first, second in pairs)}/{len(pairs)}"


class Contestant:
    """Loads its model, which is not timed, and then runs only in its turns."""

    def __init__(self, name: str, checkpoint: Checkpoint, **settings: Any) -> None:
        """The name is one of STARTS, or another checkout's folder for the engine there."""
        own_copy = converted(name, checkpoint, settings.get("dtype", "float32"))
        folders = str(checkpoint.folder.resolve()), str(own_copy)
        self.name, self.setting = name, Setting(*folders, torch.get_num_threads(), **settings)
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        start, checkout = (name, ROOT) if name in STARTS else ("cotstudy", Path(name))
        arguments = "tools.bench.contestants", start, json.dumps(asdict(self.setting))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.log}
        self.process = _python(name, *arguments, checkout=checkout, **pipes)
        self.process.stdout.readline()
        self._signal("suspend")

    def __enter__(self) -> "Contestant":
        return self

    def __exit__(self, *_: object) -> None:
        self._signal("kill")
        self.process.wait()

    def ask(self, requests: list[Request]) -> None:
        self._signal("resume")
        fields = [{key: getattr(each, key) for key in SENT} for each in requests]
        with suppress(BrokenPipeError):
            print(json.dumps(fields), file=self.process.stdin, flush=True)

    def take_turn(self, result: Result, requests: list[Request]) -> bool:
        """Whether it has finished."""
        started = perf_counter()
        self._signal("resume") if result.seconds else self.ask(requests)
        is_done = bool(select.select([self.process.stdout], [], [], TURN_SECONDS)[0])
        result.seconds += perf_counter() - started
        if is_done:
            result.replies = json.loads(self.process.stdout.readline() or "[]")
        if is_done and not result.replies:
            self.log.seek(0)
            print(f"{self.name} failed:\n{self.log.read()[-2000:]}", file=sys.stderr)
        self._signal("suspend")
        return is_done

    @property
    def peak_bytes(self) -> int:
        return max(map(_peak, self._processes()), default=0)

    def _processes(self) -> list[psutil.Process]:
        is_alive = self.process.poll() is None
        return [self.process, *self.process.children(recursive=True)] if is_alive else []

    def _signal(self, action: str) -> None:
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                getattr(process, action)()


def race(
    contestants: list[Contestant], requests: list[Request], between: Callable = lambda: None
) -> list[Result]:
    results = {each: Result() for each in contestants}
    while contestants:
        between()
        contestants = [each for each in contestants if not each.take_turn(results[each], requests)]
    return list(results.values())


def warm_up(contestants: list[Contestant]) -> None:
    race(contestants, [Request(f"Count from {n} up:", 4) for n in (1, 5)])


def _peak(process: psutil.Process) -> int:
    status = Path(f"/proc/{process.pid}/status")
    if status.exists() and (rest := status.read_text().partition("VmHWM:")[2]):
        return 1024 * int(rest.split()[0])
    return process.memory_info().rss
