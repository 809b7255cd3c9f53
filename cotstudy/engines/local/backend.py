"""The backend of a model whose weights this process loads.

It describes the model before loading it, plans its memory, and starts the fast engine or the
reference engine. `base.Backend` says what each public method is for.
"""

import gc
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from heapq import nlargest

import torch
import transformers

from cotstudy.engines.base import Engine, ResourceNeeds
from cotstudy.engines.local.chat import ChatTemplate
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.cache import slot_shape
from cotstudy.engines.local.fast.engine import FastEngine
from cotstudy.engines.local.fast.families import is_reproducible
from cotstudy.engines.local.kernels import load_kernels
from cotstudy.engines.local.linear import has_instructions_for
from cotstudy.engines.local.machine import (
    choose_device,
    is_out_of_memory,
    memory_allowed,
    memory_in_use,
)
from cotstudy.engines.local.memory_plan import MemoryPlan, Workload, slot_bytes
from cotstudy.engines.local.reference import ReferenceEngine
from cotstudy.engines.local.streaming import release_unused_pages
from cotstudy.engines.local.weights import Precision, has_constants_in_weight_dtype, load_model
from cotstudy.engines.publisher import sampling_in, template_has_thinking
from cotstudy.engines.settings import EngineSettings
from cotstudy.engines.transcript import normalize_for_cache
from cotstudy.errors import StudyError
from cotstudy.records import Request
from cotstudy.thinking import opened_by

log = logging.getLogger(__name__)

HEADROOM_BYTES = 224 * 2**20  # the most that one step adds to the memory in use
USUAL_MEMORY = 5 * 2**30  # bytes, assumed for the default token limit without a memory setting
LIMIT_STEP = 512  # tokens, to a multiple of which a flexible limit is rounded down
ASSUMED_PROMPT_TOKENS = 1024  # for planning before the prompts are known
SMALLEST_LIMIT = 256
PROMPTS_TO_COUNT = 16  # only so many of the longest prompts are tokenized for the memory plan


class LocalBackend:
    """The backend of a model from the Hub or from a folder."""

    abilities = frozenset({"prefill", "scoring"})

    def __init__(self, name: str, revision: str | None, settings: EngineSettings) -> None:
        """Read the model's config and tokenizer, and choose its device and engine.

        No weights are loaded yet. A model that the fast engine cannot run gets the reference
        engine, with a warning. Raise `StudyError` if int8 is asked for where it cannot run.
        """
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.checkpoint = Checkpoint(name, revision, settings)
        self.chat = ChatTemplate(self.checkpoint)
        # Ray's workers may lack the driver's devices.
        self.device = (settings.device or "cpu") if settings.ray else choose_device(settings)
        if settings.engine == "fast" and not is_reproducible(self.checkpoint.config):
            log.warning(
                f"{name}: the fast engine cannot reproduce this model's attention, "
                "so the slower reference engine is used."
            )
            settings = replace(settings, engine="reference")
        if settings.dtype == "int8" and not Precision(settings, self.device).is_fast_cpu:
            raise StudyError(
                f"Model {name}: {settings.names.dtype} int8 needs the fast engine and "
                f"{settings.names.device} cpu, and this is the {settings.engine} engine on "
                f"{self.device}."
            )
        self.settings = settings
        self.workload = Workload()
        self.storage_dtype: str | None = None  # the dtype that the weights are kept in, once loaded

    @property
    def source(self) -> dict[str, str]:
        """The facts about the model that determine its text, and so go into each cache key."""
        source = {
            "model": self.checkpoint.fingerprint,
            "dtype": self.settings.dtype,
            "device": self.device,
            "engine": self.settings.engine,
        }
        # Each further entry is added only where it applies. Adding one for all models would change
        # all keys, and so lose every cached generation.
        if rounding_dtype := self._rounding_dtype():
            source["rounded_to"] = rounding_dtype
        # These tokens end a reply, although only config.json names them.
        if eos_tokens := self.checkpoint.eos_only_in_config:
            source["eos_tokens"] = str(sorted(eos_tokens))
        if self.settings.dtype != "float32":
            # Logits are always computed in float32. Older releases computed them in the model's
            # dtype, so this entry keeps the texts that they cached from being reused.
            source["logits"] = "float32"
        if self.settings.dtype == "int8":
            # Older releases rounded to 8 bits without a Hadamard transform, and wrote other texts.
            source["rounding"] = "hadamard"
        if self._keeps_constants_in_float32():
            source["constants"] = "float32"
        return source

    @property
    def context(self) -> int | None:
        return self.checkpoint.context

    @property
    def has_chat_template(self) -> bool:
        return bool(self.checkpoint.tokenizer.chat_template)

    @property
    def publisher_sampling(self) -> dict[str, float]:
        return sampling_in(self.checkpoint.generation_config)

    def can_think(self, requests: Sequence[Request]) -> bool:
        """Tell from its chat template whether the model can think, whatever the requests."""
        if not self.has_chat_template:
            return False
        return template_has_thinking(self.checkpoint.tokenizer.get_chat_template())

    @cached_property
    def longest_reply(self) -> int | None:
        """The cap on a reply's tokens where the user set no limit, or None for no cap.

        Only the fast engine has a cap, since its KV cache must hold the whole reply. The cap ends
        up in the keys of cached generations, so it should be the same in every run. It is therefore
        computed from a fixed size of memory, and not from the memory that is free now. It is
        lowered only if one such reply would not fit in memory at all.
        """
        if self.settings.engine != "fast":
            return None
        bytes_per_token = slot_bytes(self.checkpoint, Precision(self.settings, self.device))
        cache_bytes = self._nominal_memory_bytes() // 4  # the KV cache's share
        fitting_tokens = cache_bytes // bytes_per_token
        limit = max(1, fitting_tokens // LIMIT_STEP) * LIMIT_STEP
        if self.settings.ray:  # the workers' memory is not known here
            return limit
        return self._halve_until_it_fits(limit)

    def _nominal_memory_bytes(self) -> int:
        """Return the size of memory from which the default token limit is computed.

        It must be the same in every run, so it ignores how much memory is free. It is the user's
        memory setting, or else USUAL_MEMORY. Without that setting or Ray, a larger CUDA GPU counts
        in full.
        """
        if self.settings.memory:
            return self.settings.memory
        if self.device == "cuda" and not self.settings.ray:  # Ray's GPUs are not known here.
            return max(USUAL_MEMORY, torch.cuda.get_device_properties(self.device).total_memory)
        return USUAL_MEMORY

    def _halve_until_it_fits(self, limit: int) -> int:
        """Halve a token limit until one such reply fits in memory, or it is SMALLEST_LIMIT or less.

        A reply also counts as fitting if some weights must be read from disk to make room for it.
        """
        plan = self._plan_memory()
        if plan.refusal:  # the model itself does not fit, which `prepare` reports
            return limit
        while limit > SMALLEST_LIMIT:
            reply_tokens = min(limit, self.context or limit)
            one_long_reply = Workload(
                request_count=1, prompt_tokens=ASSUMED_PROMPT_TOKENS, reply_limit=reply_tokens
            )
            if not replace(plan, workload=one_long_reply).refusal:
                break
            limit //= 2
        return limit

    def open_thinking_tag(self, request: Request) -> str:
        """Return the thinking tag that the chat template leaves open, or "" if it leaves none."""
        template_only = self.chat.render(replace(request, prompt=""))
        return opened_by(template_only.prompt)

    def opening_before_prefill(self, request: Request) -> str:
        return self.chat.opening_before_prefill(request)

    def render(self, request: Request) -> Request:
        return normalize_for_cache(self.chat.render(request))

    def count_tokens(self, request: Request) -> int:
        text = request.prompt + request.continuation
        return len(self.checkpoint.encode(text, request.special_tokens))

    def prepare(self, requests: Sequence[Request]) -> ResourceNeeds:
        """Plan the memory for these requests, and return the download and memory needed.

        Raise `StudyError` if the model cannot fit. Tell the user what will make it slow: reading
        weights from disk, or a 16-bit dtype that this CPU lacks.
        """
        self._set_workload(requests)
        plan = self._plan_memory()
        if plan.refusal:
            raise StudyError(plan.refusal)
        if plan.streaming_note:
            log.info(plan.streaming_note)
        dtype = getattr(torch, self.settings.dtype)
        is_16_bit = dtype.itemsize == 2
        if self.device == "cpu" and is_16_bit and not has_instructions_for(dtype):
            log.warning(
                f"This CPU has no instructions that cotstudy can use for {self.settings.dtype}, "
                f"so {self.settings.names.dtype} {self.settings.dtype} will be slower than float32."
            )
        download_bytes = sum(self.checkpoint.downloads.values())  # of files not yet fetched
        return ResourceNeeds(download_bytes, plan.peak_bytes)

    def params(self, example_request: Request | None = None) -> dict[str, object]:
        """Return the facts about the model that a run logs as its parameters."""
        return {
            "model_revision": self.checkpoint.fingerprint,
            "model_parameters": self.checkpoint.parameters,
            **{key: self.source[key] for key in ("engine", "device", "dtype")},
            "weights": self.storage_dtype or self.settings.weights or self.settings.dtype,
            "rounded_to": self._rounding_dtype(),
            "chat_date": self.chat.date,
        }

    @contextmanager
    def start(self) -> Iterator[Engine]:
        """Yield the loaded engine, and turn running out of GPU memory into a clear error."""
        try:
            yield self.load()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise StudyError(
                f"Model {self.checkpoint.name} ran out of memory on {self.device}. "
                f"Repeat the command with a lower {self.settings.names.memory}, "
                "which makes the cache smaller."
            ) from error

    def load(self) -> Engine:
        """Download the weights if needed, load them by the memory plan, and return an engine.

        Raise `StudyError` if the model does not fit in memory.
        """
        checkpoint = self.checkpoint
        self._download_weights()
        plan = self._plan_memory()
        if plan.refusal:
            raise StudyError(plan.refusal)
        self.storage_dtype = plan.storage_dtype
        model = load_model(
            checkpoint,
            plan.precision,
            plan.storage_dtype,
            plan.streamed_layers,
            # A rough head is a fast bfloat16 copy of the output head. A size of 0 means none.
            with_rough_head=plan.rough_head_bytes > 0,
        )
        if self.settings.engine == "reference":
            return ReferenceEngine(checkpoint, model, self.device, self.settings)

        def make_room() -> None:
            """Release unused pages if near the memory limit. The engine calls this every step."""
            if memory_in_use(self.device) > plan.allowed_bytes - HEADROOM_BYTES:
                release_unused_pages(checkpoint)

        cache_slots = plan.cache_slots(memory_in_use(self.device))
        return FastEngine(
            checkpoint, model, cache_slots, plan.precision, plan.memory_bound_tokens, make_room
        )

    def _download_weights(self) -> None:
        """Download the weights, and raise `StudyError` if that changes the model's cache keys.

        The keys are made from `source`, which until the download relies on config.json for facts
        such as the weights' dtype. The downloaded files may prove those facts wrong.
        """
        source_before_download = self.source
        self.checkpoint.download()
        if self.source != source_before_download:
            raise StudyError(
                f"Model {self.checkpoint.name} differs from what its config.json said before the "
                "download. Repeat the command."
            )

    def _set_workload(self, requests: Sequence[Request]) -> None:
        """Record the requests' number, longest prompt and highest limit, for the memory plan."""
        if not requests:
            return
        # Tokenizing is slow, so only the prompts with the most characters are tokenized.
        longest_requests = nlargest(
            PROMPTS_TO_COUNT,
            requests,
            key=lambda request: len(request.prompt + request.continuation),
        )
        prompt_tokens = max(map(self.count_tokens, longest_requests))
        # A request that scores a continuation generates nothing.
        reply_tokens = max(
            0 if request.continuation else request.max_new_tokens for request in requests
        )
        self.workload = Workload(len(requests), prompt_tokens, reply_tokens)

    def _plan_memory(self) -> MemoryPlan:
        """Return a plan that divides the allowed memory between the weights and the KV cache.

        It first frees unused memory, so as to measure what is really in use. For the fast engine on
        a CPU it also loads our C kernels, since the plan depends on whether they compile. Raise
        `StudyError` if int8 is asked for and they do not.
        """
        gc.collect()  # frees an earlier model
        release_unused_pages(self.checkpoint)
        total_bytes = self.settings.memory or memory_allowed(self.device)
        if self.device == "cuda":  # a GPU cannot swap, so the setting is capped at what is free
            total_bytes = min(total_bytes, memory_allowed(self.device))
        precision = Precision(self.settings, self.device)
        if precision.is_fast_cpu:
            head_size = slot_shape(self.checkpoint.config).head_size
            cache_dtype = precision.cache_dtype(self.checkpoint.config)
            precision = replace(precision, kernels=load_kernels(head_size, cache_dtype))
        if precision.is_int8 and not precision.kernels:
            raise StudyError(
                f"{self.settings.names.dtype} int8 needs a C compiler. Install gcc or clang; "
                "on a Mac, run `xcode-select --install`."
            )
        bytes_in_use = memory_in_use(self.device)
        return MemoryPlan(self.checkpoint, precision, self.workload, total_bytes, bytes_in_use)

    def _keeps_constants_in_float32(self) -> bool:
        """Tell whether we keep constants in float32 that transformers would round to 16 bits.

        An example is Gemma's embedding scale, which transformers rounds to the weights' dtype. We
        keep it exact when 16-bit weights are run in float32. That can change the generated text, so
        it is recorded in the cache keys.
        """
        is_saved_in_16_bits = self.checkpoint.saved_dtype != "float32"
        is_rounded_to_16_bits = self.settings.weights not in (None, "float32")
        has_16_bit_weights = is_saved_in_16_bits or is_rounded_to_16_bits
        if self.settings.dtype != "float32" or not has_16_bit_weights:
            return False
        return has_constants_in_weight_dtype(self.checkpoint.skeleton)

    def _rounding_dtype(self) -> str | None:
        """Return the dtype that the `weights` setting rounds to, or None if it changes nothing.

        It changes nothing if it is unset, float32, the dtype of the computation, or the dtype that
        the checkpoint is saved in.
        """
        weights_dtype = self.settings.weights
        if weights_dtype in (None, "float32", self.settings.dtype):
            return None
        if weights_dtype == self.checkpoint.saved_dtype:
            return None
        return weights_dtype
