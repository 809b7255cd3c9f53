"""A llama.cpp server on loopback, with GPT-2, SmolLM2 or SmolLM3 in float32, Q8_0 or Q4_0."""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors import safe_open
from transformers import AutoTokenizer

Config = dict[str, Any]
FLOAT32_CACHE = "-fa off -ctk f32 -ctv f32"  # its default is 16-bit, which changes the text


def write_gguf(folder: Path, path: Path, dtype: str = "float32") -> None:
    """Convert a model's folder to a GGUF file, since llama.cpp's conda build has no converter.

    With the dtype "int8", the matrices are quantized to Q8_0. Any other dtype gives float32.
    """
    config = json.loads((folder / "config.json").read_bytes())
    architecture, write_metadata, to_llama_cpp_layout = LAYOUTS[config["model_type"]]
    writer = gguf.GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture], use_temp_file=True)
    write_metadata(writer, config)
    _add_tokenizer(writer, folder, config)
    layers = config.get("n_layer") or config["num_hidden_layers"]
    writer.add_block_count(layers)
    name_map = gguf.get_tensor_name_map(architecture, layers)
    for name, weights in _read_tensors(folder):
        tensor = to_llama_cpp_layout(name, weights, config)
        quantization = None
        is_position_table = "wpe" in name  # GPT-2's position embeddings stay in float32
        if dtype == "int8" and tensor.ndim == 2 and not is_position_table:
            quantization = gguf.GGMLQuantizationType.Q8_0
            tensor = gguf.quantize(tensor, quantization)
        gguf_name = name_map.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(str(gguf_name), tensor, raw_dtype=quantization)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_q4_gguf(folder: Path, path: Path) -> None:
    """Convert a model's folder to Q4_0 with llama.cpp's own program, as published files are."""
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        # The program reads a Q8_0 file here, which takes less disk space than one in float32.
        q8_path = Path(scratch, "q8.gguf")
        write_gguf(folder, q8_path, "int8")
        subprocess.run(["llama-quantize", "--allow-requantize", q8_path, path, "Q4_0"], check=True)


def _read_tensors(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a model's weights by name, in float32, without GPT-2's saved attention masks."""
    for path in sorted(folder.glob("model*.safetensors")):
        with safe_open(path, "pt") as file:  # NumPy has no bfloat16
            for name in file.keys():  # noqa: SIM118
                if not name.endswith((".attn.bias", ".attn.masked_bias")):
                    yield name, file.get_tensor(name).float().numpy()


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: Config) -> None:
    """Write a model's byte-level BPE tokenizer, and any chat template, into the GGUF file."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added_tokens = tokenizer["added_tokens"]
    added_ids = {token["content"]: token["id"] for token in added_tokens}
    vocabulary = tokenizer["model"]["vocab"] | added_ids
    merges = [
        merge if isinstance(merge, str) else " ".join(merge)
        for merge in tokenizer["model"]["merges"]
    ]
    added_types = {}
    for token in added_tokens:
        is_special = token.get("special", True)  # <think> is not
        token_type = gguf.TokenType.CONTROL if is_special else gguf.TokenType.USER_DEFINED
        added_types[token["id"]] = token_type
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [added_types.get(token_id, gguf.TokenType.NORMAL) for token_id in range(len(vocabulary))]
    )
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := AutoTokenizer.from_pretrained(folder).chat_template:
        writer.add_chat_template(template)


def _describe_gpt2(writer: gguf.GGUFWriter, config: Config) -> None:
    """Write a GPT-2 model's sizes into the GGUF file's metadata."""
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])
    writer.add_tokenizer_pre("gpt-2")


def _rearrange_gpt2(name: str, tensor: np.ndarray, config: Config) -> np.ndarray:
    """Transpose the matrices of GPT-2's Conv1D layers, which are saved as [inputs, outputs]."""
    is_conv1d_matrix = ".c_" in name and tensor.ndim == 2
    return tensor.T.copy() if is_conv1d_matrix else tensor


def _describe_llama(writer: gguf.GGUFWriter, config: Config) -> None:
    """Write a Llama-like model's sizes into the GGUF file's metadata."""
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_tokenizer_pre("smollm" if config["model_type"] == "llama" else "llama-bpe")


def _rearrange_llama(name: str, tensor: np.ndarray, config: Config) -> np.ndarray:
    """Interleave the two halves of each query and key head, for llama.cpp's rotary embedding.

    It rotates neighbouring pairs in a head, where transformers pairs the head's two halves.
    """
    if not name.endswith(("q_proj.weight", "k_proj.weight")):
        return tensor
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    return tensor.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


# For each `model_type`: its architecture, and how to write its shape and rearrange its tensors.
LAYOUTS = {
    "gpt2": (gguf.MODEL_ARCH.GPT2, _describe_gpt2, _rearrange_gpt2),
    "llama": (gguf.MODEL_ARCH.LLAMA, _describe_llama, _rearrange_llama),
    "smollm3": (gguf.MODEL_ARCH.SMOLLM3, _describe_llama, _rearrange_llama),
}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def llama_server(
    model: Path,
    port: int,
    threads: int,
    slots: int,
    context: int = 1024,
    extra_flags: str = FLOAT32_CACHE,
) -> Iterator[subprocess.Popen]:
    """Run `llama-server` on loopback, with `slots` parallel requests of `context` tokens each."""
    flags = f"--host 127.0.0.1 --port {port} -t {threads} -np {slots} -c {context * slots}"
    command = ["llama-server", "-m", str(model), *flags.split(), *extra_flags.split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until_healthy(server, port)
            yield server
        finally:
            server.kill()


def wait_until_healthy(server: subprocess.Popen, port: int) -> None:
    """Poll a local server's /health for about two minutes, and raise if it never answers."""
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


if __name__ == "__main__":
    model_folder, gguf_path, weight_format = sys.argv[1:]
    if weight_format == "int4":
        write_q4_gguf(Path(model_folder), Path(gguf_path))
    else:
        write_gguf(Path(model_folder), Path(gguf_path), weight_format)
