"""One forward pass of the stock model over the new tokens of many sequences."""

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
from cotstudy.engines.local.fast.cache import Cache, Slots
from cotstudy.engines.local.fast.fused import fuse
from cotstudy.engines.local.kernels import Kernels
from cotstudy.engines.local.linear import ScreenedHead
from cotstudy.engines.local.machine import without_cudnn_attention


@dataclass
class Feed:
    """What one sequence puts into a step."""

    tokens: list[int]
    slots: Slots  # all of its slots after the prefix, ending with these tokens'
    choices: int  # how many of the last tokens need logits
    is_greedy: bool = True  # then only the highest logit matters


class PackedModel:
    def __init__(self, model: Any, cache: Cache, kernels: Kernels | None) -> None:
        self.model, self.cache, self.device = model, cache, cache.keys.device
        self.config = model.config.get_text_config()
        if self.config.model_type == "gpt_neo":  # it does not use the AttentionInterface
            for block in model.transformer.h:
                block.attn.layer_idx = block.attn.layer_id
                block.attn.attention._attn = partial(self._attend_for_gpt_neo, block.attn)
        else:
            AttentionInterface.register("packed", packed_attention)
            model.set_attn_implementation("packed")
        has_cap = getattr(self.config, "attn_logit_softcapping", None)
        in_torch = SplitStep if self.device.type == "cpu" and not has_cap else MaskedStep
        self.step_kind: Any = partial(KernelStep, kernels) if kernels else in_torch
        if self.device.type == "cpu":
            fuse(model, kernels)
        mlps = [
            layer for name, layer in model.get_decoder().named_modules() if name.endswith(".mlp")
        ]
        for last in mlps[-1:]:  # its output feeds nothing but the logits
            last.forward = partial(self._only_where_chosen, last.forward)

    @torch.inference_mode()
    @without_cudnn_attention()
    def forward(self, prefix: int, feeds: list[Feed]) -> NDArray[np.float32]:
        """Logits for each feed's choices, in order."""
        tokens: list[int] = []
        seen: list[Slots] = []
        choosing: list[int] = []
        for feed in feeds:
            length = len(feed.slots)
            tokens += feed.tokens
            seen += [feed.slots[: end + 1] for end in range(length - len(feed.tokens), length)]
            choosing += range(len(tokens) - feed.choices, len(tokens))
        # A step that chooses nothing still takes one token's logits: that waits for the device.
        self.chosen = torch.tensor(choosing or [0], device=self.device)
        if isinstance(head := self.model.get_output_embeddings(), ScreenedHead):
            head.is_greedy = all(feed.is_greedy for feed in feeds)
        self.step = self.step_kind(self.cache, prefix, seen, self.config)
        logits = self.model(
            input_ids=torch.tensor([tokens], device=self.device),
            position_ids=torch.tensor([[prefix + len(s) - 1 for s in seen]], device=self.device),
            use_cache=False,
            logits_to_keep=self.chosen,
            step=self.step,
        ).logits
        return logits[0].float().cpu().numpy()

    def rotate_as_for(self, length: int) -> None:
        """Fixes Phi's rotary frequencies, which would otherwise follow the step's longest text."""
        rotary = self.model.get_decoder().rotary_emb
        rotary.inv_freq = ROPE_INIT_FUNCTIONS["longrope"](self.config, self.device, length)[0]
        rotary.rope_type = "default"

    def _attend_for_gpt_neo(self, layer: Any, *operands: Any) -> tuple[torch.Tensor, None]:
        output, _ = packed_attention(layer, *operands, step=self.step, scaling=1.0)
        return output.transpose(1, 2), None

    def _only_where_chosen(self, forward: Any, hidden: torch.Tensor) -> torch.Tensor:
        outputs = forward(hidden[:, self.chosen])
        return torch.zeros_like(hidden).index_copy_(1, self.chosen, outputs)
