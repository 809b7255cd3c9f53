"""Each way of generating, at its best settings: float32, greedy, stop at a line break."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

from cotstudy.engines.base import Engine
from cotstudy.records import Generation, Request
from cotstudy.settings import Options

BATCH = 16
Generate = Callable[[list[Request]], Sequence[Generation | str]]


@dataclass(frozen=True)
class Setting:
    folder: Path  # the checkpoint
    converted: Path  # where a peer's own copy of it goes
    threads: int
    prompts: int


@dataclass(frozen=True)
class Contestant:
    start: Callable[[Setting], AbstractContextManager[Generate]]
    is_installed: bool = True
    convert: Callable[[Setting], None] | None = None


def _in_order(engine: Engine) -> Generate:
    def generate(requests: list[Request]) -> list[Generation]:
        outcomes = dict(engine.generate(requests))
        made = [outcome for each in requests if isinstance(outcome := outcomes[each], Generation)]
        assert len(made) == len(requests), outcomes
        return made

    return generate


@contextmanager
def fast(setting: Setting) -> Iterator[Generate]:
    from cotstudy.engines.local.backend import LocalBackend

    yield _in_order(LocalBackend(str(setting.folder), None, Options("fast", "cpu")).load())


@contextmanager
def generate(setting: Setting) -> Iterator[Generate]:
    from cotstudy.engines.local.backend import LocalBackend

    yield _in_order(LocalBackend(str(setting.folder), None, Options("reference", "cpu")).load())


@contextmanager
def lm_eval(setting: Setting) -> Iterator[Generate]:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(str(setting.folder), device="cpu", dtype="float32", batch_size=BATCH)

    def instance(index: int, request: Request) -> Instance:
        options = {"until": ["\n"], "max_gen_toks": request.max_new_tokens, "do_sample": False}
        return Instance("generate_until", {}, (request.prompt, options), index)

    yield lambda requests: model.generate_until(
        [instance(index, request) for index, request in enumerate(requests)], disable_tqdm=True
    )


def convert_for_ctranslate2(setting: Setting) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(str(setting.folder)).convert(str(setting.converted))


@contextmanager
def ctranslate2(setting: Setting) -> Iterator[Generate]:
    from ctranslate2 import Generator
    from tokenizers import Tokenizer

    os.environ.setdefault("CT2_USE_EXPERIMENTAL_PACKED_GEMM", "1")  # its guide's advice for Intel
    model = Generator(str(setting.converted), compute_type="float32", intra_threads=setting.threads)
    tokenizer = Tokenizer.from_file(str(setting.folder / "tokenizer.json"))
    ends = [token for token in tokenizer.get_vocab() if "Ċ" in token] + ["<|endoftext|>"]

    def run(requests: list[Request]) -> list[str]:
        prompts = [tokenizer.encode(request.prompt).tokens for request in requests]
        shared = [
            each[0]
            for each in takewhile(lambda each: len(set(each)) == 1, zip(*prompts, strict=False))
        ]
        results = model.generate_batch(
            [prompt[len(shared) :] for prompt in prompts],
            static_prompt=shared,
            max_batch_size=BATCH,
            max_length=requests[0].max_new_tokens,
            end_token=ends,
            include_prompt_in_result=False,
        )
        return [tokenizer.decode(result.sequences_ids[0]) for result in results]

    yield run


def convert_for_llama_cpp(setting: Setting) -> None:
    from tools.bench.llama import write_gguf

    write_gguf(setting.folder, setting.converted)


@contextmanager
def llama_cpp(setting: Setting) -> Iterator[Generate]:
    from cotstudy.engines.server.backend import ServerBackend
    from tools.bench.llama import free_port, llama_server

    port = free_port()
    backend = ServerBackend("gpt2", f"http://127.0.0.1:{port}/v1", None)
    slots = min(8, setting.prompts // 3)  # each reads the prefix for itself, and should reuse it
    with llama_server(setting.converted, port, setting.threads, slots), backend.start() as engine:
        yield _in_order(engine)


CONTESTANTS = {
    "fast": Contestant(fast),
    "generate": Contestant(generate),
    "lm-eval": Contestant(lm_eval, bool(find_spec("accelerate"))),
    "CTranslate2": Contestant(
        ctranslate2, bool(find_spec("ctranslate2")), convert=convert_for_ctranslate2
    ),
    "llama.cpp": Contestant(
        llama_cpp, bool(shutil.which("llama-server")), convert=convert_for_llama_cpp
    ),
}
