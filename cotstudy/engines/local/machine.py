"""Finds out what this machine offers a local model: its devices, free cores and memory."""

import logging
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from time import process_time

import psutil
import torch

from cotstudy.engines.settings import EngineSettings
from cotstudy.errors import StudyError

log = logging.getLogger(__name__)

GIB = 2**30


def choose_device(settings: EngineSettings) -> str:
    """Return the device that was asked for, or else CUDA or the CPU. MPS must be asked for."""
    if settings.device is None:
        return _default_device(settings)
    availability = {
        "cpu": True,
        "mps": torch.backends.mps.is_available(),
        "cuda": torch.cuda.is_available(),
    }
    present = [name for name, is_available in availability.items() if is_available]
    if settings.device not in present:
        raise StudyError(
            f"{settings.names.device} {settings.device}: "
            f"torch finds only {', '.join(present)} here."
        )
    return settings.device


def _default_device(settings: EngineSettings) -> str:
    """Return CUDA if it is present and can run the settings' dtype, or else the CPU."""
    if not torch.cuda.is_available():
        return "cpu"
    if settings.dtype == "int8":
        log.info(f"{settings.names.dtype} int8 runs only on the CPU, so the GPU is not used.")
        return "cpu"
    return "cuda"


def is_out_of_memory(error: RuntimeError) -> bool:
    """Tell whether torch ran out of a GPU's memory. Only CUDA has an error class for that."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Turn off cuDNN's attention for the duration of a `with` block.

    cuDNN builds a new execution plan for each input shape. That is slow for us, because our shapes
    change in every step.
    """
    was_enabled = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(was_enabled)


@cache
def describe_hardware(device: str = "cpu") -> str:
    """Return the GPU's name, or the processor's with its thread count or with "MPS"."""
    if device == "cuda":
        return torch.cuda.get_device_name(device)
    processor = _processor_name()
    if device == "mps":
        return f"{processor}, MPS"
    return f"{processor}, {torch.get_num_threads()} threads"


def _processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (match := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        return match[1]
    return platform.processor() or platform.machine()


class FairThreads:
    """Lowers torch's thread count while another program wants a core, and raises it afterwards.

    Sharing a core is worse than leaving it, since every matmul waits for its slowest thread.
    """

    CHECK_SECONDS = 0.3  # of each thread's work, between two checks
    # These two are shares of the time that one thread has worked since the last check.
    MAX_WAITING_SHARE = 0.35
    FREE_CORE_IDLE_SHARE = 0.7

    def __init__(self) -> None:
        self.most_threads = torch.get_num_threads()
        self.last_seconds = _core_seconds()

    def adjust(self) -> None:
        """Lower torch's thread count if cores are contested, or else raise it if a core is idle.

        It compares the time that our threads worked since the last check with the time that they
        waited for a core, and with the time that cores were idle. It does nothing until each thread
        has worked for CHECK_SECONDS since that check.
        """
        if self.most_threads <= 1:
            return
        threads = torch.get_num_threads()
        last_worked, last_waited, last_idle = self.last_seconds
        if process_time() - last_worked <= self.CHECK_SECONDS * threads:
            return
        self.last_seconds = _core_seconds()
        total_worked, total_waited, total_idle = self.last_seconds
        worked = total_worked - last_worked
        waited = total_waited - last_waited
        idle = total_idle - last_idle
        # Both thresholds are shares of the time that a single thread worked.
        cores_are_contested = waited > self.MAX_WAITING_SHARE * worked / threads
        has_free_core = idle > self.FREE_CORE_IDLE_SHARE * worked / threads
        if cores_are_contested:
            # For example, 8 threads that waited a quarter as long as they worked lack 2 cores.
            contested_cores = max(1, round(waited / worked * threads))
            torch.set_num_threads(max(1, threads - contested_cores))
        elif has_free_core and threads < self.most_threads:
            torch.set_num_threads(threads + 1)

    def restore(self) -> None:
        """Put torch's thread count back to what it was at the start."""
        if torch.get_num_threads() != self.most_threads:
            torch.set_num_threads(self.most_threads)


def _core_seconds() -> tuple[float, float, float]:
    """Return three running totals of seconds: worked, waited and idle.

    The first is this process's CPU time. The second is how long its threads waited for a free core.
    The third is how long the cores that it may use were idle. Only Linux reports the last two,
    which are 0 elsewhere.
    """
    waited = idle = 0.0
    if sys.platform == "linux":
        with suppress(OSError, IndexError):
            schedstats = Path("/proc/self/task").glob("*/schedstat")
            waited = sum(map(_nanoseconds_waited, schedstats)) / 1e9
            core_times = psutil.cpu_times(percpu=True)
            our_cores = psutil.Process().cpu_affinity() or ()
            idle = sum(core_times[core].idle for core in our_cores)
    return process_time(), waited, idle


def _nanoseconds_waited(schedstat: Path) -> int:
    """Read how long a thread has waited for a core, which is its schedstat file's second field."""
    return int(schedstat.read_text().split()[1])


def memory_in_use(device: str) -> int:
    """Return the bytes that this process holds: its tensors on CUDA, or else its resident set."""
    if device == "cuda":
        return torch.cuda.memory_allocated(device)
    return psutil.Process().memory_info().rss


def memory_allowed(device: str) -> int:
    """Return the most bytes that this process can hold, including what it holds already."""
    if device == "cuda":
        free_bytes, _total_bytes = torch.cuda.mem_get_info()
        return free_bytes + torch.cuda.memory_reserved(device)
    machine_limit = psutil.virtual_memory().available + memory_in_use(device)
    return min([machine_limit, *container_limits()])


def container_limits(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> list[int]:
    """Return the memory limits, in bytes, of this process's cgroups and of their ancestors."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    limit_files = []
    for line in lines:
        _hierarchy, _controllers, group_path = line.split(":", 2)
        group = Path(group_path.lstrip("/"))
        for level in (group, *group.parents):
            limit_files.append(root / level / "memory.max")  # cgroup version 2
            limit_files.append(root / "memory" / level / "memory.limit_in_bytes")  # version 1
    limits = [file.read_text().strip() for file in limit_files if file.exists()]
    return [int(limit) for limit in limits if limit.isdigit()]  # "max" stands for no limit
