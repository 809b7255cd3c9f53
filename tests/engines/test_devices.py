import pytest
import torch

from cotstudy.engines.local.machine import choose_device, is_out_of_memory
from cotstudy.engines.settings import EngineSettings


@pytest.mark.parametrize(("dtype", "device"), [("float32", "cuda"), ("int8", "cpu")])
def test_int8_chooses_the_cpu_beside_a_gpu_and_says_so(dtype, device, monkeypatch, caplog):
    caplog.set_level("INFO", "cotstudy")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert choose_device(EngineSettings(dtype=dtype)) == device
    assert ("the GPU is not used" in caplog.text) == (device == "cpu")


def test_a_macs_lack_of_memory_is_told_from_other_errors():
    assert is_out_of_memory(RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GiB)"))
    assert is_out_of_memory(torch.OutOfMemoryError("CUDA out of memory"))
    assert not is_out_of_memory(RuntimeError("mat1 and mat2 shapes cannot be multiplied"))
