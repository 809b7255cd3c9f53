"""A model whose weights this process loads."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
import transformers

from cotstudy.engines.base import Engine
from cotstudy.engines.local.budget import Budget
from cotstudy.engines.local.checkpoint import Checkpoint
from cotstudy.engines.local.fast.attention import is_reproducible
from cotstudy.engines.local.fast.engine import FastEngine
from cotstudy.engines.local.linear import can_pack
from cotstudy.engines.local.machine import choose_device
from cotstudy.engines.local.reference import ReferenceEngine
from cotstudy.engines.local.weights import load_model
from cotstudy.errors import StudyError
from cotstudy.records import Request
from cotstudy.settings import Options

log = logging.getLogger(__name__)


class LocalBackend:
    def __init__(self, name: str, revision: str | None, options: Options) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.checkpoint = Checkpoint(name, revision, options.trust_remote_code)
        self.device = self._choose_device(options.device)
        if options.engine == "fast" and not is_reproducible(self.checkpoint.config):
            log.warning(
                f"{name}: the fast engine cannot reproduce this model's attention, "
                "so the slower reference engine is used."
            )
            options = replace(options, engine="reference")
        self.options = options
        self.storage: str | None = None

    @property
    def source(self) -> dict[str, str]:
        source = {
            "model": self.checkpoint.fingerprint,
            "dtype": self.options.dtype,
            "device": self.device,
            "engine": self.options.engine,
        }
        return source | ({"rounded_to": rounded} if (rounded := self._rounded_to()) else {})

    @property
    def context(self) -> int | None:
        return self.checkpoint.context

    def count_tokens(self, prompt: str) -> int:
        return len(self.checkpoint.encode(prompt))

    def apply_chat_template(self, messages: list[dict[str, str]]) -> str:
        tokenizer = self.checkpoint.tokenizer
        if not tokenizer.chat_template:
            raise StudyError(f"Model {self.checkpoint.name} has no chat template.")
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

    def prepare(self, requests: Sequence[Request]) -> int:
        Budget(self.checkpoint, self.options, self.device)
        return sum(self.checkpoint.downloads.values())

    def params(self) -> dict[str, object]:
        source = self.source
        return {
            "model_revision": source["model"],
            "model_parameters": self.checkpoint.parameters,
            **{key: source[key] for key in ("engine", "device", "dtype")},
            "weights": self.storage or self.options.weights or self.options.dtype,
            "rounded_to": source.get("rounded_to"),
        }

    @contextmanager
    def start(self) -> Iterator[Engine]:
        try:
            yield self.load()
        except torch.OutOfMemoryError as error:
            raise StudyError(
                f"Model {self.checkpoint.name} ran out of memory on {self.device}. "
                "Repeat the command with a lower --memory, which makes the cache smaller."
            ) from error

    def load(self) -> Engine:
        checkpoint, device, dtype = self.checkpoint, self.device, self.options.dtype
        expected_rounding = self._rounded_to()
        checkpoint.download()
        if self._rounded_to() != expected_rounding:  # which is already in the keys
            raise StudyError(
                f"Model {checkpoint.name} is not saved in the type that its config names. "
                "Repeat the command."
            )
        budget = Budget(checkpoint, self.options, device)
        self.storage = budget.storage
        if budget.storage != (self.options.weights or dtype):
            log.info(f"{checkpoint.name}: to fit, the weights stay as saved, in {budget.storage}.")
        if self.options.engine == "reference":
            model = load_model(checkpoint, device, dtype, budget.storage, pack=False)
            return ReferenceEngine(checkpoint, model, device)
        pack = device == "cpu" and budget.storage == dtype == "float32" and can_pack()
        model = load_model(checkpoint, device, dtype, budget.storage, pack)
        return FastEngine(checkpoint, model, budget.slots(), device, dtype, budget.make_room)

    def _rounded_to(self) -> str | None:
        weights = self.options.weights
        if weights in (None, "float32", self.options.dtype):
            return None
        return None if weights == self.checkpoint.saved_dtype else weights

    def _choose_device(self, asked: str | None) -> str:
        return choose_device(asked)
