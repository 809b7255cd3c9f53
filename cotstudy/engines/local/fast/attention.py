"""Attention for a packed step: one input that holds the new tokens of many sequences.

Every token sees the shared prefix, which fills the cache's first slots, and its own sequence's
slots up to itself. Shapes: T tokens, H heads, S slots, D head size.
"""

import warnings
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cotstudy.engines.local.fast.cache import Cache, Slots
from cotstudy.engines.local.fast.families import FAMILIES
from cotstudy.engines.local.kernels import Kernels


class MaskedStep:
    """One masked call over all slots in use. Runs on any device; a GPU has arithmetic to spare."""

    def __init__(self, cache: Cache, prefix: int, seen: Sequence[Slots], config: Any) -> None:
        """`seen` lists, for each token, its sequence's slots up to and including its own."""
        self.cache, self.prefix, self.seen, self.config = cache, prefix, seen, config
        self.heads, self.longest = config.num_attention_heads, prefix + max(map(len, seen))
        self.written = torch.tensor([slots[-1] for slots in seen], device=cache.keys.device)
        self.narrowed: MaskedStep | None = None
        self._index(np.array([len(slots) for slots in seen]), np.concatenate(seen))

    def of_layer(self, layer: int) -> "MaskedStep":
        """Within a window, each token sees its own part of the prefix, so none of it is shared."""
        window = FAMILIES[self.config.model_type](self.config, layer)
        if not window or self.longest <= window:
            return self
        if not self.narrowed:
            self.narrowed, prefix = copy(self), np.arange(self.prefix)
            seen = [np.append(prefix[-window:], slots[-window:])[-window:] for slots in self.seen]
            self.narrowed.prefix = 0
            self.narrowed._index(np.array([len(slots) for slots in seen]), np.concatenate(seen))
        return self.narrowed

    def _index(self, counts: Slots, slots: Slots) -> None:
        visible = np.zeros((len(counts), slots.max() + 1), dtype=bool)  # [T, S]
        visible[:, : self.prefix] = True
        visible[np.arange(len(counts)).repeat(counts), slots] = True
        self.visible = torch.from_numpy(visible).to(self.written.device)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float
    ) -> Tensor:
        # Grouped heads as views: CUDA's kernel for masks that saves memory has no `enable_gqa`.
        grouped = query.unflatten(0, (len(keys), -1))  # [key heads, group, T, D]
        keys, values = (
            each[:, None, : self.visible.shape[1]].expand(-1, grouped.shape[1], -1, -1)
            for each in (keys, values)
        )
        if cap:  # Gemma 2's limit on a score
            scores = cap * (grouped @ keys.mT * (scale / cap)).tanh()
            weights = scores.masked_fill(~self.visible, -torch.inf).softmax(-1)
            return (weights @ values).flatten(0, 1)
        output = F.scaled_dot_product_attention(grouped, keys, values, self.visible, scale=scale)
        return output.flatten(0, 1)


class KernelStep(MaskedStep):
    """For the CPU: one fused call."""

    def __init__(self, kernels: Kernels, *step: Any) -> None:
        super().__init__(*step)
        self.kernels = kernels

    def _index(self, counts: Slots, slots: Slots) -> None:
        self.indices = torch.from_numpy(np.append(0, counts.cumsum())), torch.from_numpy(slots)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float
    ) -> Tensor:
        by_token = query.transpose(0, 1).contiguous()  # [T, H, D]
        output, (key_heads, capacity, _) = torch.empty_like(by_token), keys.shape
        sizes = query.shape[1], key_heads, self.heads // key_heads, capacity, self.prefix
        tensors = output, by_token, keys, values, *self.indices
        self.kernels.call("attend", tensors, *sizes, scale, cap)
        return output.transpose(0, 1)


class SplitStep(MaskedStep):
    """For a CPU without the kernels: the prefix in one dense call, own slots as a sparse product.

    The two parts merge by their log-sum-exp (Hydragen, Juravsky et al. 2024). It has no cap.
    """

    def _index(self, counts: Slots, slots: Slots) -> None:
        tokens, (_, key_heads, capacity, _) = len(counts), self.cache.keys.shape
        head = np.arange(self.heads)[:, None]
        # The pairs to score, as a sparse [H * T, key heads * S] matrix.
        self.columns = torch.from_numpy((head * key_heads // self.heads * capacity + slots).ravel())
        self.starts = torch.from_numpy(np.append(0, np.tile(counts, self.heads).cumsum()))
        zeros, shape = torch.zeros(len(self.columns)), (self.heads * tokens, key_heads * capacity)
        with warnings.catch_warnings(action="ignore"):  # torch calls the layout beta
            self.pairs = torch.sparse_csr_tensor(
                self.starts, self.columns, zeros, shape, check_invariants=False
            )
        # The same pairs, padded for the softmax. Column 0 stands for the whole prefix.
        column = np.arange(counts.max() + 1)
        places = np.flatnonzero((column > 0) & (column <= counts[:, None]))
        self.places = torch.from_numpy(places).expand(self.heads, -1)
        self.scores = torch.full((self.heads, tokens, len(column)), -torch.inf)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, cap: float
    ) -> Tensor:
        query = query.contiguous()  # [H, T, D]
        scores = torch.sparse.sampled_addmm(
            self.pairs, query.flatten(0, 1), keys.flatten(0, 1).T, beta=0, alpha=scale
        )
        self.scores.flatten(1).scatter_(1, self.places, scores.values().view(self.heads, -1))
        if self.prefix:
            from_prefix, log_sum_exp = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
                query.view(1, len(keys), -1, query.shape[-1]),  # a key head's queries, together
                keys[None, :, : self.prefix],
                values[None, :, : self.prefix],
                scale=scale,
            )
            self.scores[..., 0] = log_sum_exp.reshape(self.heads, -1)
        weights = self.scores.softmax(-1)
        output = F.embedding_bag(
            self.columns,
            values.flatten(0, 1),
            self.starts,
            mode="sum",
            per_sample_weights=weights.flatten(1).gather(1, self.places).flatten(),
            include_last_offset=True,
        ).view_as(query)
        if self.prefix:
            output.addcmul_(from_prefix.reshape_as(query), weights[..., :1])
        return output


def packed_attention(
    layer: Any,
    query: Tensor,  # [1, H, T, D]
    key: Tensor,
    value: Tensor,
    _mask: None,
    *,
    step: MaskedStep,
    scaling: float,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Stands in for the model's own attention, through transformers' `AttentionInterface`."""
    keys, values = step.cache.keys[layer.layer_idx], step.cache.values[layer.layer_idx]
    keys.index_copy_(1, step.written, key[0].to(keys))
    values.index_copy_(1, step.written, value[0].to(values))
    own = step.of_layer(layer.layer_idx)
    output = own.attend(query[0].to(value), keys, values, scaling, softcap or 0)
    return output.transpose(0, 1)[None], None
