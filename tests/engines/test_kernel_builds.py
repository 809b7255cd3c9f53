"""The kernels as a Mac builds them: with clang, without OpenMP, and for Arm."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from cotstudy.engines.local.kernels import (
    CLANG_THREAD_FLAGS,
    FLAGS,
    NATIVE_TARGET,
    SOURCE,
    load_kernels,
)
from cotstudy.engines.local.linear import KernelLinear

pytestmark = pytest.mark.slow

DRIVER = Path(__file__).with_name("kernel_outputs.c")
ARM_CLANG = f"clang {CLANG_THREAD_FLAGS} --target=aarch64-linux-gnu -static"


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not on the PATH")


def kernel_outputs(compiler, folder, emulator=()):
    flags = FLAGS.replace("-shared", "").split()
    program = folder / "kernel_outputs"
    macros = ["-DHEAD=64", "-DHALF_CACHE=1"]
    sources = [f"-I{SOURCE.parent}", DRIVER, "-lm"]
    subprocess.run([*compiler.split(), *flags, *macros, *sources, "-o", program], check=True)
    return np.frombuffer(subprocess.check_output([*emulator, program]), np.float32)


@pytest.fixture(scope="module")
def expected_outputs(tmp_path_factory):
    """Those of the build that test_kernels.py holds to torch."""
    require("gcc")
    outputs = kernel_outputs(f"gcc -fopenmp {NATIVE_TARGET}", tmp_path_factory.mktemp("gcc"))
    assert len(outputs) > 100_000 and np.isfinite(outputs).all()
    return outputs


def test_clang_gives_what_gcc_gives(expected_outputs, tmp_path):
    require("clang")
    outputs = kernel_outputs(f"clang {CLANG_THREAD_FLAGS} {NATIVE_TARGET}", tmp_path)
    np.testing.assert_allclose(outputs, expected_outputs, atol=1e-4)


@pytest.mark.parametrize(
    "cpu", ["apple-m1", "cortex-a53"]
)  # with the instruction sdot, and without
def test_arm_gives_what_this_machine_gives(cpu, expected_outputs, tmp_path):
    require("clang", "qemu-aarch64", "aarch64-linux-gnu-gcc")
    outputs = kernel_outputs(f"{ARM_CLANG} -mcpu={cpu}", tmp_path, emulator=["qemu-aarch64"])
    np.testing.assert_allclose(outputs, expected_outputs, atol=1e-4)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it counts threads through /proc")
def test_clangs_kernels_start_threads_and_take_several_callers(monkeypatch):
    require("clang")
    monkeypatch.setenv("CC", "clang")
    weight = torch.randn(512, 256)
    inputs = torch.randn(9, 256)
    layer = KernelLinear(weight, None, torch.int8, load_kernels(8), pack=True)
    on_one_thread = layer(inputs)

    threads_before = set(Path("/proc/self/task").iterdir())
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert torch.equal(layer(inputs), on_one_thread)
    assert len(set(Path("/proc/self/task").iterdir()) - threads_before) == 3

    with ThreadPoolExecutor(2) as callers:
        results = list(callers.map(layer, [inputs] * 200))
    assert all(torch.equal(result, on_one_thread) for result in results)
