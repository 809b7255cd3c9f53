"""Runs a stock transformers model on the new tokens of many sequences, in one forward pass.

The tokens are concatenated into a batch of size one, without padding. Only attention must know
where one sequence ends and the next begins, so it is replaced with that of attention.py.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AttentionInterface
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from cotstudy.engines.local.fast.attention import (
    KernelStep,
    MaskedStep,
    SplitStep,
    packed_attention,
)
from cotstudy.engines.local.fast.cache import KVCache, Slots
from cotstudy.engines.local.fast.fused import fuse_operations
from cotstudy.engines.local.kernels import Kernels
from cotstudy.engines.local.linear import ScreenedHead
from cotstudy.engines.local.machine import without_cudnn_attention


@dataclass
class Feed:
    """The tokens that one sequence puts into a step."""

    tokens: list[int]
    slots: Slots  # the sequence's KV cache slots after the prefix, ending with these tokens'
    logit_count: int  # how many of the last tokens need logits
    is_greedy: bool = True  # if so, only the highest logit need be exact


class PackedModel:
    """A transformers model, patched in place to take packed sequences and to use our KV cache."""

    def __init__(self, model: Any, cache: KVCache, kernels: Kernels | None) -> None:
        """Patch a transformers model in place, so that it runs many sequences in one input.

        Its attention then uses our KV cache, its small operations are fused on a CPU, and its last
        MLP skips the tokens that need no logits.
        """
        self.model = model
        self.cache = cache
        self.device = cache.keys.device
        self.config = model.config.get_text_config()
        self._replace_attention()
        self.step_class = self._choose_step_class(kernels)
        if self.device.type == "cpu":
            fuse_operations(model, kernels)
        modules = model.get_decoder().named_modules()
        mlps = [module for name, module in modules if name.endswith(".mlp")]
        if mlps:
            last_mlp = mlps[-1]  # its output feeds nothing but the logits
            last_mlp.forward = partial(self._only_at_logit_positions, last_mlp.forward)

    def _replace_attention(self) -> None:
        """Make every layer of the model call `packed_attention` in place of its own attention."""
        if self.config.model_type == "gpt_neo":  # it does not use the AttentionInterface
            for block in self.model.transformer.h:
                block.attn.layer_idx = block.attn.layer_id
                block.attn.attention._attn = partial(self._attend_for_gpt_neo, block.attn)
        else:
            AttentionInterface.register("packed", packed_attention)
            self.model.set_attn_implementation("packed")

    def _choose_step_class(self, kernels: Kernels | None) -> Any:
        """Return the constructor of the fastest attention that suits the device and the model.

        `KernelStep` uses our C kernels. `SplitStep` uses sparse products on a CPU, but cannot
        apply a softcap to the scores. `MaskedStep` uses a dense mask, which works anywhere.
        """
        if kernels:
            return partial(KernelStep, kernels)
        softcap = getattr(self.config, "attn_logit_softcapping", None)
        if self.device.type == "cpu" and not softcap:
            return SplitStep
        return MaskedStep

    @torch.inference_mode()
    @without_cudnn_attention()
    def forward(self, prefix_length: int, feeds: list[Feed]) -> NDArray[np.float32]:
        """Run one forward pass, and return the logits of each feed's last `logit_count` tokens.

        The feeds' tokens are joined into one input, without padding. Every sequence begins with the
        same `prefix_length` tokens, which are already in the KV cache. If no feed needs logits, the
        result is one row that means nothing.
        """
        tokens: list[int] = []
        visible_slots: list[Slots] = []  # for each token, its sequence's slots up to its own
        logit_positions: list[int] = []
        for feed in feeds:
            slot_count = len(feed.slots)
            first_new_slot = slot_count - len(feed.tokens)
            tokens += feed.tokens
            visible_slots += [feed.slots[: last + 1] for last in range(first_new_slot, slot_count)]
            logit_positions += range(len(tokens) - feed.logit_count, len(tokens))
        position_ids = [prefix_length + len(slots) - 1 for slots in visible_slots]

        # The patched layers read `self.logit_positions` and `self.step` during the pass. At least
        # one row of logits is fetched, since fetching is what waits for a GPU to finish.
        self.logit_positions = torch.tensor(logit_positions or [0], device=self.device)
        head = self.model.get_output_embeddings()
        if isinstance(head, ScreenedHead):  # It is faster if only the top logit must be exact.
            head.is_greedy = all(feed.is_greedy for feed in feeds)
        self.step = self.step_class(self.cache, prefix_length, visible_slots, self.config)
        logits = self.model(
            input_ids=torch.tensor([tokens], device=self.device),
            position_ids=torch.tensor([position_ids], device=self.device),
            use_cache=False,
            logits_to_keep=self.logit_positions,
            step=self.step,
        ).logits
        return logits[0].float().cpu().numpy()

    def fix_rope_for_length(self, length: int) -> None:
        """Fix Phi's rotary frequencies at those that it uses for a text of this many tokens.

        They would otherwise follow the step's longest text, so a reply would depend on its batch.
        """
        rotary = self.model.get_decoder().rotary_emb
        rotary.inv_freq, _ = ROPE_INIT_FUNCTIONS["longrope"](self.config, self.device, length)
        rotary.rope_type = "default"  # or transformers would choose them again in each step

    def _attend_for_gpt_neo(self, layer: Any, *operands: Any) -> tuple[torch.Tensor, None]:
        """Stand in for GPT-Neo's `_attn`, which scales no scores and returns heads first."""
        output, _ = packed_attention(layer, *operands, step=self.step, scaling=1.0)
        return output.transpose(1, 2), None

    def _only_at_logit_positions(self, forward: Any, hidden: torch.Tensor) -> torch.Tensor:
        """Apply a layer to the tokens that need logits, and return zeros for the others."""
        outputs = forward(hidden[:, self.logit_positions])
        return torch.zeros_like(hidden).index_copy_(1, self.logit_positions, outputs)
