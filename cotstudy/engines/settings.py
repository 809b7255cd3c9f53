"""All that a caller decides about how a local model computes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol


class LoopSpan(Protocol):
    """The offsets between which a text repeats itself."""

    @property
    def start(self) -> int: ...

    @property
    def end(self) -> int: ...


LoopFinder = Callable[[str], Sequence[LoopSpan]]


@dataclass(frozen=True)
class SettingNames:
    """What the caller's user calls each setting, so that a message can say which to change."""

    device: str = "device"
    dtype: str = "dtype"
    weights: str = "weights"
    memory: str = "memory"
    ray: str = "ray"
    trust_remote_code: str = "trust_remote_code"


@dataclass(frozen=True)
class EngineSettings:
    """Where and how a local model computes."""

    engine: str = "fast"  # or "reference"
    device: str | None = None  # by default CUDA if it is present, but the CPU for int8 or Ray
    dtype: str = "float32"  # of the arithmetic
    weights: str | None = None  # the type in which they are stored, if the caller chose one
    memory: int | None = None  # the most bytes to use
    ray: str | None = None  # a cluster's address, or "local"
    trust_remote_code: bool = False
    # For a folder's fingerprint, another under which the caller already knows that model.
    pinned_fingerprints: Mapping[str, str] = field(default_factory=dict, hash=False)
    find_loops: LoopFinder | None = None  # With it, a flexible limit gives up on an endless loop.
    names: SettingNames = SettingNames()
