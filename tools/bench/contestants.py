"""Each way of generating, at its best settings, as a process that answers lines of JSON.

OpenVINO and vLLM run this file in environments that lack cotstudy, so most imports are late.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

BATCH = 16
MOST_LLAMA_SLOTS = 32
Fields = dict[str, Any]  # of a Request, or of a Generation
Generate = Callable[[list[Fields]], list[Fields] | list[str]]
# It takes prompts as tokens, the tokens that end a reply, and a limit, and gives replies as tokens.
TokenEngine = Callable[[list[list[int]], set[int], int], list]
MADV_PAGEOUT = 21


@dataclass(frozen=True)
class Setting:
    """What a contestant's process is told on its command line."""

    folder: str  # the checkpoint
    converted: str  # a peer's own copy of it
    threads: int
    dtype: str = "float32"
    memory: int | None = None
    workload: tuple[int, ...] = ()  # the fields of a `Workload`, for the memory plan
    thinking_budgets: tuple[int, ...] = ()  # in tokens, for the contestant "budgets"


def _from_engine(engine: Callable[[list[Any]], Any]) -> Generate:
    """Wrap one of our engines so that it takes and gives the fields that travel as JSON."""
    from cotstudy.records import Request

    def generate(request_fields: list[Fields]) -> list[Fields]:
        """Run requests that came as JSON through the engine, and return the outcomes as dicts."""
        for fields in request_fields:
            # A Request must be hashable, but JSON gives lists. The prompts are already rendered.
            fields.update(stop=tuple(fields["stop"]), messages=())
        requests = [Request(**fields) for fields in request_fields]
        outcomes = dict(engine(requests))
        return [asdict(outcomes[request]) for request in requests]

    return generate


@contextmanager
def ours(setting: Setting, engine: str = "fast") -> Iterator[Generate]:
    """Start our "fast" or "reference" engine on the CPU, and yield its function to generate."""
    from cotstudy.engines.local.backend import LocalBackend
    from cotstudy.engines.local.memory_plan import Workload
    from cotstudy.engines.local.streaming import StreamedLinear
    from cotstudy.engines.settings import EngineSettings

    if setting.memory:
        # Import what a real run imports, since those libraries count against the memory limit.
        import cotstudy.runner.run  # noqa: F401

        # Evict streamed weights from the page cache, which would otherwise hide the disk's speed.
        StreamedLinear.advice_after_use = MADV_PAGEOUT
    options = EngineSettings(engine, "cpu", setting.dtype, memory=setting.memory)
    backend = LocalBackend(setting.folder, None, options)
    backend.workload = Workload(*setting.workload)
    yield _from_engine(backend.load().generate)


@contextmanager
def budgets(setting: Setting) -> Iterator[Generate]:
    """Start our engine to answer each question with no limit on thinking, and with each limit.

    The limits, in tokens, are `setting.thinking_budgets`. The yielded function gives no real texts.
    It gives "cut" for a reply whose thinking was cut at its limit, and "" for any other.
    """
    from dataclasses import replace

    from cotstudy.engines.local.backend import LocalBackend
    from cotstudy.engines.settings import EngineSettings
    from cotstudy.methods.dialogue import start_dialogues
    from cotstudy.methods.driver import DialogueDriver
    from cotstudy.prompts.prompt import Prompt
    from cotstudy.records import Problem
    from cotstudy.settings import Condition, Decoding, Method, Wording

    backend = LocalBackend(setting.folder, None, EngineSettings("fast", "cpu", setting.dtype))
    wording = Wording(instruction="Think step by step.")
    unlimited = Condition(
        name="",
        exemplars=(),
        exemplar_source="",
        style="chain",
        decoding=Decoding(max_new_tokens=400),
        method=Method(),
        wording=wording,
    )
    prompt_for_each_budget = [
        Prompt(replace(unlimited, budget=budget), chat=True)
        for budget in (None, *setting.thinking_budgets)
    ]
    engine = backend.load()

    def generate(questions: list[Fields]) -> list[str]:
        """Ask each question under each limit on thinking, and tell which replies were cut short.

        The result has "cut" for a reply whose thinking reached its limit, and "" for any other.
        """
        dialogues = [
            start_dialogues(prompt, Problem(question["prompt"]), backend.render)[0]  # one sample
            for prompt in prompt_for_each_budget
            for question in questions
        ]
        driver = DialogueDriver(dialogues, lambda _: None)  # nothing is cached
        list(driver.generate(engine))  # This fills `driver.replies`.
        # A reply that was cut has a second segment, which holds its answer.
        return ["cut" if len(reply.segments) > 1 else "" for reply in driver.replies.values()]

    yield generate


@contextmanager
def lm_eval(setting: Setting) -> Iterator[Generate]:
    """Start lm-evaluation-harness's batched transformers model."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(setting.folder, device="cpu", dtype="float32", batch_size=BATCH)

    def instance(index: int, request: Fields) -> Instance:
        """Return a request in the harness's own form, for greedy generation up to a stop string."""
        options = {"until": request["stop"], "max_gen_toks": request["max_new_tokens"]}
        return Instance(
            "generate_until", {}, (request["prompt"], options | {"do_sample": False}), index
        )

    yield lambda requests: model.generate_until(
        [instance(index, request) for index, request in enumerate(requests)], disable_tqdm=True
    )


def _from_tokens(setting: Setting, engine: TokenEngine) -> Generate:
    """Wrap an engine that works on tokens, so that it takes requests' fields and gives texts."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{setting.folder}/tokenizer.json")
    eos = json.loads(Path(setting.folder, "config.json").read_bytes())["eos_token_id"]
    # A byte-level tokenizer writes a newline as "Ċ".
    line_breaks = {number for token, number in tokenizer.get_vocab().items() if "Ċ" in token}

    def generate(requests: list[Fields]) -> list[str]:
        """Return the replies' texts. All requests share the first one's limit and stop strings.

        Of those stop strings, only a line break has any effect.
        """
        prompts = [tokenizer.encode(request["prompt"]).ids for request in requests]
        is_one_line = "\n" in requests[0]["stop"]
        stop_tokens = {eos} | (line_breaks if is_one_line else set())
        replies = engine(prompts, stop_tokens, requests[0]["max_new_tokens"])
        texts = tokenizer.decode_batch(replies)
        return [text.partition("\n")[0] if is_one_line else text for text in texts]

    return generate


@contextmanager
def openvino(setting: Setting) -> Iterator[Generate]:
    """Start OpenVINO GenAI's continuous batching, with its prefix cache on."""
    import numpy as np
    import openvino_genai as genai
    from openvino import Tensor

    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching = True
    scheduler.max_num_seqs = 128
    scheduler.max_num_batched_tokens = 512
    # The size is in GB, and is fixed because growing copies the cache.
    # By default, each number in that cache takes one byte.
    scheduler.cache_size = 1 if setting.dtype == "int8" else 4
    properties: Fields = {"INFERENCE_NUM_THREADS": setting.threads}
    if setting.dtype == "float32":  # its default is 16 bits, where the CPU has them
        properties |= {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
    pipeline = genai.ContinuousBatchingPipeline(setting.converted, scheduler, "CPU", properties)

    def run(prompts: list[list[int]], stop_tokens: set[int], limit: int) -> list[list[int]]:
        config = genai.GenerationConfig(max_new_tokens=limit, stop_token_ids=stop_tokens)
        inputs = [Tensor(np.array([prompt], dtype=np.int64)) for prompt in prompts]
        results = pipeline.generate(inputs, [config] * len(inputs))
        return [result.m_generation_ids[0] for result in results]

    yield _from_tokens(setting, _with_warm_prefix(run))


def _shared_length(prompts: list[list[int]]) -> int:
    """Return the first position at which the prompts' tokens differ."""
    tokens_by_position = enumerate(zip(*prompts, strict=False))
    return next(position for position, tokens in tokens_by_position if len(set(tokens)) > 1)


def _with_warm_prefix(run: TokenEngine) -> TokenEngine:
    """Wrap another engine so that it caches the prompts' shared prefix before each batch."""

    def warm_then_run(prompts: list[list[int]], stop_tokens: set[int], limit: int) -> list:
        """Generate one token after the shared prefix, which caches it, and then run the batch."""
        prefix = prompts[0][: _shared_length(prompts)]
        # OpenVINO errs if the warm-up ends within the shared part, so arbitrary tokens follow it.
        filler = range(100, 110)
        run([[*prefix, *filler]], stop_tokens, 1)
        return run(prompts, stop_tokens, limit)

    return warm_then_run


@contextmanager
def vllm(setting: Setting) -> Iterator[Generate]:
    """Start vLLM on the CPU, in this process, with its prefix cache on."""
    os.environ |= {"VLLM_CPU_KVCACHE_SPACE": "4", "VLLM_CPU_NUM_OF_RESERVED_CPU": "0"}
    os.environ |= {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "VLLM_HOST_IP": "127.0.0.1"}
    from vllm import LLM, SamplingParams

    limits = {"max_model_len": 1024, "max_num_seqs": 128, "max_num_batched_tokens": 1024}
    model = LLM(
        setting.folder,
        dtype=setting.dtype,
        enforce_eager=True,
        enable_prefix_caching=True,
        **limits,
    )

    def run(prompts: list[list[int]], stop_tokens: set[int], limit: int) -> list[list[int]]:
        options = SamplingParams(
            temperature=0, max_tokens=limit, stop_token_ids=list(stop_tokens), detokenize=False
        )
        inputs = [{"prompt_token_ids": prompt} for prompt in prompts]
        results = model.generate(inputs, options, use_tqdm=False)
        return [result.outputs[0].token_ids for result in results]

    yield _from_tokens(setting, _with_warm_prefix(run))


@contextmanager
def generate_batch(setting: Setting) -> Iterator[Generate]:
    """Start transformers' own continuous batching, which shares a prefix once it is read."""
    from transformers import AutoModelForCausalLM, ContinuousBatchingConfig, GenerationConfig

    model = AutoModelForCausalLM.from_pretrained(setting.folder, dtype=setting.dtype)
    # Small pages let the prompts share nearly all of their prefix. Each step's mask has a column
    # for every cached token, so large steps are slow.
    batching = ContinuousBatchingConfig(page_size=32, num_blocks=512, max_batch_tokens=256)

    def run(prompts: list[list[int]], stop_tokens: set[int], limit: int) -> list[list[int]]:
        options = GenerationConfig(do_sample=False, eos_token_id=list(stop_tokens))
        results = model.generate_batch(prompts, options, batching, max_new_tokens=limit)
        return [result.generated_tokens for result in results.values()]

    yield _from_tokens(setting, run)


@contextmanager
def ctranslate2(setting: Setting) -> Iterator[Generate]:
    """Start CTranslate2, which takes the prompts' shared prefix as its static prompt."""
    from ctranslate2 import Generator

    os.environ.setdefault("CT2_USE_EXPERIMENTAL_PACKED_GEMM", "1")  # its guide's advice for Intel
    model = Generator(setting.converted, compute_type="float32", intra_threads=setting.threads)
    vocabulary = json.loads(Path(setting.converted, "vocabulary.json").read_bytes())

    def run(prompts: list[list[int]], stop_tokens: set[int], limit: int) -> list[list[int]]:
        """Generate with CTranslate2, which takes tokens as strings, and return the replies' ids."""
        # The prompts' shared prefix goes in as the static prompt, which is computed only once.
        prefix_length = _shared_length(prompts)
        results = model.generate_batch(
            [[vocabulary[token] for token in prompt[prefix_length:]] for prompt in prompts],
            static_prompt=[vocabulary[token] for token in prompts[0][:prefix_length]],
            max_batch_size=BATCH,
            max_length=limit,
            end_token=list(stop_tokens),
            include_prompt_in_result=False,
        )
        return [result.sequences_ids[0] for result in results]

    yield _from_tokens(setting, run)


@contextmanager
def llama_cpp(setting: Setting) -> Iterator[Generate]:
    """Start a llama.cpp server, and yield a function that generates with it.

    The server runs several requests at once. Each runs in a slot, which has its own KV cache.
    """
    from concurrent.futures import ThreadPoolExecutor
    from tempfile import TemporaryDirectory
    from urllib.request import urlopen

    from tools.bench.llama import FLOAT32_CACHE, free_port, llama_server

    def post(path: str, **body: Any) -> Fields:
        with urlopen(f"http://127.0.0.1:{port}/{path}", json.dumps(body).encode()) as answer:
            return json.load(answer)

    def complete(request: Fields) -> str:
        """Return the server's reply. It keeps its own `top_k` of 40, which makes sampling fast."""
        limits = {"n_predict": request["max_new_tokens"], "stop": request["stop"]}
        sampling = {"temperature": request["temperature"], "top_p": request["top_p"], "seed": 0}
        return post("completion", prompt=request["prompt"], **limits, **sampling)["content"]

    def generate(requests: list[Fields]) -> list[str]:
        """Return the llama.cpp server's replies, computing the prompts' shared prefix only once.

        Each of the server's parallel slots has its own KV cache. Slot 0 computes the prefix, and
        its cache is copied to the other slots through a file.
        """
        prefix = os.path.commonprefix([request["prompt"] for request in requests])  # noqa: RUF071
        post("completion", prompt=prefix, n_predict=1, id_slot=0)
        post("slots/0?action=save", filename="prefix")
        for slot in range(1, slot_count):
            post(f"slots/{slot}?action=restore", filename="prefix")
        with ThreadPoolExecutor(slot_count) as pool:
            return list(pool.map(complete, requests))

    slot_count = 8
    context = 1024  # tokens in each slot
    if setting.workload:
        request_count, prompt_tokens, reply_tokens = setting.workload
        slot_count = min(request_count, MOST_LLAMA_SLOTS)
        context = max(context, prompt_tokens + reply_tokens)
    port = free_port()
    # With rounded weights, llama.cpp is a little faster on AVX2 without flash attention.
    flags = FLOAT32_CACHE if setting.dtype == "float32" else "-fa off"
    with TemporaryDirectory() as slot_folder:
        flags += f" --load-mode none --cache-ram 0 --slot-save-path {slot_folder}"
        model = Path(setting.converted)
        with llama_server(model, port, setting.threads, slot_count, context, flags):
            yield generate


STARTS: dict[str, Callable] = {
    "cotstudy": ours,
    "budgets": budgets,
    "OpenVINO": openvino,
    "vLLM": vllm,
    "generate": lambda setting: ours(setting, "reference"),
    "generate_batch": generate_batch,
    "lm-eval": lm_eval,
    "CTranslate2": ctranslate2,
    "llama.cpp": llama_cpp,
}

if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # whatever the libraries print goes to stderr, and so stays out of the answers
    contestant_name, setting_json = sys.argv[1:]
    with STARTS[contestant_name](Setting(**json.loads(setting_json))) as generate:
        print("[]", file=answers)  # the model is loaded
        for line in sys.stdin:
            print(json.dumps(generate(json.loads(line))), file=answers)
