"""What this machine is, and how much memory it lets us use."""

import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psutil
import torch

from cotstudy.errors import StudyError

GIB = 2**30


def choose_device(asked: str | None) -> str:
    """CUDA if present, else the CPU. Apple's MPS only on request."""
    if asked is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    present = ["cpu"] + ["mps"] * torch.backends.mps.is_available()
    present += ["cuda"] * torch.cuda.is_available()
    if asked not in present:
        raise StudyError(f"--device {asked}: torch finds only {', '.join(present)} here.")
    return asked


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN makes a new plan for each shape, and ours change at every step."""
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


@cache
def describe_hardware(device: str = "cpu") -> str:
    if device == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    processor = named[1] if named else platform.processor() or platform.machine()
    return f"{processor}, " + ("MPS" if device == "mps" else f"{torch.get_num_threads()} threads")


def memory_in_use(device: str) -> int:
    if device == "cuda":
        return torch.cuda.memory_allocated(device)
    return psutil.Process().memory_info().rss


def memory_allowed(device: str) -> int:
    """The most that this process may hold in all."""
    if device == "cuda":
        return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved(device)
    return min([psutil.virtual_memory().available + memory_in_use(device), *container_limits()])


def container_limits(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> list[int]:
    """The memory limits of our control groups and their ancestors, version 1 or 2."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    files = [
        file
        for group in groups
        for level in (group, *group.parents)
        for file in (root / level / "memory.max", root / "memory" / level / "memory.limit_in_bytes")
    ]
    values = [file.read_text().strip() for file in files if file.exists()]
    return [int(value) for value in values if value.isdigit()]
