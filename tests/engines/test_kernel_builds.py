"""The kernels as other machines build them: with clang, for Arm, and for CPUs with VNNI."""

import platform
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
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
APPLE_M1 = f"{ARM_CLANG} -mcpu=apple-m1"
ARM_WITHOUT_SDOT = f"{ARM_CLANG} -mcpu=cortex-a53"
NATIVE_GCC = f"gcc -fopenmp {NATIVE_TARGET}"  # the build that test_kernels.py holds to torch
EMULATED_VNNI = Path(__file__).with_name("emulated_vnni.h")
INT8_OUTPUTS = (260 + 23 + 1) * 130  # the driver's last numbers: its tokens times its height
only_on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it builds for x86")


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"{program} is not on the PATH")


def compile_driver(compiler, output, cache_bits=8):
    flags = FLAGS.replace("-shared", "").split()
    macros = ["-DHEAD=64", f"-DCACHE_BITS={cache_bits}"]
    sources = [f"-I{SOURCE.parent}", DRIVER, "-lm"]
    subprocess.run([*compiler.split(), *flags, *macros, *sources, "-o", output], check=True)


@pytest.fixture(scope="module")
def outputs_of(tmp_path_factory):
    @cache
    def build_and_run(compiler, cache_bits=8):
        require(compiler.split()[0])
        is_for_arm = compiler.startswith(ARM_CLANG)
        if is_for_arm:
            require("qemu-aarch64", "aarch64-linux-gnu-gcc")
        program = tmp_path_factory.mktemp("build") / "kernel_outputs"
        compile_driver(compiler, program, cache_bits)
        command = ["qemu-aarch64", program] if is_for_arm else [program]
        outputs = np.frombuffer(subprocess.check_output(command), np.float32)
        assert len(outputs) > 100_000 and np.isfinite(outputs).all()
        return outputs

    return build_and_run


def assert_alike(outputs, expected):
    """The products in 8 bits may differ by two builds' rounding, and the rest hardly at all."""
    np.testing.assert_allclose(outputs[:-INT8_OUTPUTS], expected[:-INT8_OUTPUTS], atol=1e-4)
    int8_error = outputs[-INT8_OUTPUTS:] - expected[-INT8_OUTPUTS:]
    assert np.linalg.norm(int8_error) < 0.012 * np.linalg.norm(expected[-INT8_OUTPUTS:])


def test_clang_gives_what_gcc_gives(outputs_of):
    outputs = outputs_of(f"clang {CLANG_THREAD_FLAGS} {NATIVE_TARGET}")
    np.testing.assert_allclose(outputs, outputs_of(NATIVE_GCC), atol=1e-4)


@pytest.mark.parametrize(("compiler", "cache_bits"), [(APPLE_M1, 8), (ARM_WITHOUT_SDOT, 16)])
def test_arm_gives_what_this_machine_gives(compiler, cache_bits, outputs_of):
    assert_alike(outputs_of(compiler, cache_bits), outputs_of(NATIVE_GCC, cache_bits))


@only_on_x86
@pytest.mark.parametrize("macro", ["", "-DEMULATE_AVX512"], ids=["AVX-VNNI", "AVX-512 VNNI"])
def test_emulated_vnni_gives_what_arms_dot_products_give(macro, outputs_of):
    if not Path("/usr/include/simde").exists():
        pytest.skip("SIMDe is not installed")
    flags = f"-march=haswell -Wno-psabi -include {EMULATED_VNNI} {macro}"
    outputs = outputs_of(f"clang {CLANG_THREAD_FLAGS} {flags}")
    assert_alike(outputs, outputs_of(NATIVE_GCC))
    np.testing.assert_allclose(outputs, outputs_of(APPLE_M1, 8), atol=1e-4)


@only_on_x86
@pytest.mark.parametrize(("cpu", "register"), [("cascadelake", "zmm"), ("alderlake", "ymm")])
def test_a_build_for_a_cpu_with_vnni_uses_it(cpu, register, tmp_path):
    require("gcc")
    assembly = tmp_path / "kernels.s"
    compile_driver(f"gcc -fopenmp -march={cpu} -S", assembly)
    assert re.search(rf"vpdpbusd\s.*%{register}", assembly.read_text())
    assert "vpmaddubsw" not in assembly.read_text()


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
