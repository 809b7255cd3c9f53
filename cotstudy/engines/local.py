"""A model whose weights this process loads."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import transformers

from cotstudy.engines.attention import is_reproducible
from cotstudy.engines.backend import Options
from cotstudy.engines.base import Engine
from cotstudy.engines.budget import Budget
from cotstudy.engines.checkpoint import Checkpoint
from cotstudy.engines.fast import FastEngine
from cotstudy.engines.linear import can_pack
from cotstudy.engines.machine import choose_device
from cotstudy.engines.reference import ReferenceEngine
from cotstudy.engines.weights import load_model
from cotstudy.errors import StudyError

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
            "device": self.device.partition(":")[0],
            "engine": self.options.engine,
        }
        weights = self.options.weights
        if weights and weights not in ("float32", self.options.dtype, self.checkpoint.saved_dtype):
            source["rounded_to"] = weights
        return source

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

    def prepare(self) -> int:
        Budget(self.checkpoint, self.options, self.device)
        return sum(self.checkpoint.downloads.values())

    def params(self) -> dict[str, object]:
        source = self.source
        return {
            "model_revision": source["model"],
            "model_parameters": self.checkpoint.parameters,
            **{key: source[key] for key in ("engine", "device", "dtype")},
            "weights": self.storage or self.options.weights or self.options.dtype,
        }

    @contextmanager
    def start(self) -> Iterator[Engine]:
        yield self.load()

    def load(self) -> Engine:
        checkpoint, device, dtype = self.checkpoint, self.device, self.options.dtype
        checkpoint.download()
        budget = Budget(checkpoint, self.options, device)
        self.storage = budget.storage
        if budget.storage != (self.options.weights or dtype):
            log.info(f"{checkpoint.name}: to fit, the weights stay as saved, in {budget.storage}.")
        if self.options.engine == "reference":
            model = load_model(checkpoint, device, dtype, budget.storage, pack=False)
            return ReferenceEngine(checkpoint, model, device)
        pack = device == "cpu" and budget.storage == dtype == "float32" and can_pack()
        model = load_model(checkpoint, device, dtype, budget.storage, pack)
        return FastEngine(checkpoint, model, budget.slots(), device, dtype)

    def _choose_device(self, asked: str | None) -> str:
        return choose_device(asked)
