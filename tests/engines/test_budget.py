import platform

import pytest
import torch
from safetensors.torch import load_file

from cotstudy.engines.local.backend import LocalBackend
from cotstudy.engines.local.budget import Budget
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.machine import container_limits, memory_in_use
from cotstudy.engines.local.weights import load_model
from cotstudy.errors import StudyError
from cotstudy.records import Request
from cotstudy.settings import Options


def storage(model):
    options = Options(device="cpu", memory=memory_in_use("cpu") + 2**32)
    backend = LocalBackend(str(model), None, options)
    backend.checkpoint.parameters = 1_500_000_000
    backend.load()
    return backend.params()["weights"]


def test_weights_are_never_rounded_to_fit(save_random_model, tiny_model):
    assert storage(save_random_model(dtype=torch.float16)) == "float16"
    with pytest.raises(StudyError, match=r"needs \d+\.\d GiB with float32 .* --weights float16"):
        storage(tiny_model)


def test_the_older_file_format_stays_in_sixteen_bits_too(save_random_model):
    model = save_random_model(dtype=torch.float16)
    torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()
    assert storage(model) == "float16"


def test_layers_that_cannot_stay_narrow_are_counted_wide(save_random_model):
    checkpoint = Checkpoint(str(save_random_model("falcon", dtype=torch.float16)))
    model = load_model(checkpoint, "cpu", "float32", "float16", pack=False)
    budget = Budget(checkpoint, Options("reference"), "cpu", total=2**32, in_use=0)
    assert budget._weight_bytes("float16") == sum(each.nbytes for each in model.parameters())


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's malloc_trim")
def test_freed_memory_is_given_back_to_stay_in_the_budget(tiny_model):
    budget = memory_in_use("cpu") + 2**30
    engine = LocalBackend(str(tiny_model), None, Options(device="cpu", memory=budget)).load()
    pieces = []
    while memory_in_use("cpu") < budget + 2**26:
        pieces += [b"x" * 2**16 for _ in range(256)]
    pieces = pieces[::256]  # these keep the heap from shrinking by itself
    assert memory_in_use("cpu") > budget
    list(engine.generate([Request("One and", max_new_tokens=2)]))
    assert memory_in_use("cpu") < budget


def test_container_limits(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/memory.max").write_text("max\n")
    (tmp_path / "a/memory.max").write_text("5000\n")
    (tmp_path / "cgroup").write_text("0::/a/b\n")
    assert container_limits(tmp_path / "cgroup", tmp_path) == [5000]
