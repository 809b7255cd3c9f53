"""A llama.cpp server on loopback, with a float32 GPT-2."""

import json
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
from safetensors import safe_open


def write_gguf(folder: Path, path: Path) -> None:
    """The conda build of llama.cpp has no converter, and GPT-2 needs only renaming."""
    config = json.loads((folder / "config.json").read_bytes())
    vocabulary = json.loads((folder / "vocab.json").read_bytes())
    writer = gguf.GGUFWriter(path, "gpt2", use_temp_file=True)
    writer.add_block_count(config["n_layer"])
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [gguf.TokenType.NORMAL] * (len(vocabulary) - 1) + [gguf.TokenType.CONTROL]
    )
    writer.add_token_merges((folder / "merges.txt").read_text(encoding="utf-8").splitlines()[1:])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config["n_layer"])
    with safe_open(folder / "model.safetensors", "np") as file:
        for name in file.keys():  # noqa: SIM118
            if not name.endswith((".attn.bias", ".attn.masked_bias")):
                tensor = file.get_tensor(name)
                is_transposed = ".c_" in name and tensor.ndim == 2
                renamed = names.get_name(name, try_suffixes=(".weight", ".bias"))
                writer.add_tensor(str(renamed), tensor.T.copy() if is_transposed else tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def llama_server(model: Path, port: int, threads: int, slots: int) -> Iterator[subprocess.Popen]:
    options = f"--host 127.0.0.1 --port {port} -t {threads} -np {slots} -c {1024 * slots} -fa off"
    options += " -ctk f32 -ctv f32"  # its default cache is 16-bit, which changes the text
    command = ["llama-server", "-m", str(model), *options.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_healthy(server, port)
            yield server
        finally:
            server.kill()


def wait_until_healthy(server: subprocess.Popen, port: int) -> None:
    for _ in range(1200):
        with (
            suppress(OSError),
            urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5),
        ):
            return
        if server.poll() is not None:
            break
        time.sleep(0.1)
    raise RuntimeError(f"the server on port {port} did not start")
