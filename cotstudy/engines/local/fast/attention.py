"""Attention for a packed step: one input that holds the new tokens of many sequences.

Every token sees the shared prefix, which fills the cache's first slots, and its own sequence's
slots up to itself. A step object works out those slots once, and every layer then uses it. There
are three implementations, of which packed.py chooses one.

Shapes: T tokens, H query heads, D head size.
"""

import warnings
from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cotstudy.engines.local.fast.cache import KVCache, Slots
from cotstudy.engines.local.fast.families import WINDOW_FINDERS
from cotstudy.engines.local.kernels import Kernels


class MaskedStep:
    """Attention as one masked call over all slots in use.

    It runs on any device. It scores pairs that the mask then hides, which a GPU can afford.
    """

    def __init__(
        self, cache: KVCache, prefix_length: int, visible_slots: Sequence[Slots], config: Any
    ) -> None:
        """Prepare the attention of one forward pass.

        Each new token attends to the shared prefix, and to its entry in `visible_slots`: the cache
        slots of its sequence so far, the last of which is its own.
        """
        self.cache = cache
        self.prefix_length = prefix_length
        self.visible_slots = visible_slots
        self.token_count = len(visible_slots)
        self.config = config
        self.heads = config.num_attention_heads
        self.longest_text = prefix_length + max(map(len, visible_slots))
        new_slots = [slots[-1] for slots in visible_slots]
        self.new_slots = torch.tensor(new_slots, device=cache.keys.device)
        self.windowed_step: Self | None = None
        self._index_slots(visible_slots)

    def for_layer(self, layer: int) -> Self:
        """Return the attention to use in a layer: this object, or a copy with a sliding window.

        The copy is needed only if the layer has a window and some text is longer than it. It is
        built once, and serves all of the model's windowed layers.
        """
        window = WINDOW_FINDERS[self.config.model_type](self.config, layer)  # in tokens, or None
        if not window or self.longest_text <= window:
            return self
        if not self.windowed_step:
            # Normally every token sees the whole prompt prefix that all sequences share. A window
            # cuts that prefix differently for each token. So the copy has no shared prefix, and
            # each token lists the KV cache slots of the last `window` tokens of its text.
            prefix_tail = np.arange(self.prefix_length)[-window:]
            slots_in_window = [
                np.append(prefix_tail, own_slots[-window:])[-window:]
                for own_slots in self.visible_slots
            ]
            self.windowed_step = copy(self)
            self.windowed_step.prefix_length = 0
            self.windowed_step._index_slots(slots_in_window)
        return self.windowed_step

    def _index_slots(self, visible_slots: Sequence[Slots]) -> None:
        """Build the [tokens, cache slots] mask that says which slots each token attends to.

        Those are the shared prefix's slots, and the token's entry in `visible_slots`.
        """
        counts, slots = _flatten(visible_slots)
        # The mask's columns run from slot 0 to the highest slot in use.
        mask = np.zeros((len(counts), slots.max() + 1), dtype=bool)
        mask[:, : self.prefix_length] = True
        token_of_slot = np.arange(len(counts)).repeat(counts)
        mask[token_of_slot, slots] = True
        self.mask = torch.from_numpy(mask).to(self.new_slots.device)

    def store(self, new_heads: Tensor, cached: Tensor) -> None:
        """Write the new tokens' [key heads, T, D] keys or values into one layer's cache."""
        cached.index_copy_(1, self.new_slots, new_heads.to(cached))

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, softcap: float
    ) -> Tensor:
        """Return the [heads, tokens, head size] output of attention over one layer's cache.

        `softcap` is Gemma 2's limit on a score, or 0 for none.
        """
        # Several query heads share each key head. Keys and values are expanded by hand, as views,
        # because CUDA's memory-efficient kernel does not support `enable_gqa`.
        grouped_query = query.unflatten(0, (len(keys), -1))  # [key heads, group, T, D]
        group_size = grouped_query.shape[1]
        slot_count = self.mask.shape[1]
        keys = keys[:, None, :slot_count].expand(-1, group_size, -1, -1)
        values = values[:, None, :slot_count].expand(-1, group_size, -1, -1)
        if softcap:
            scores = softcap * (grouped_query @ keys.mT * (scale / softcap)).tanh()
            weights = scores.masked_fill(~self.mask, -torch.inf).softmax(-1)
            return (weights @ values).flatten(0, 1)
        output = F.scaled_dot_product_attention(grouped_query, keys, values, self.mask, scale=scale)
        return output.flatten(0, 1)


class KernelStep(MaskedStep):
    """Attention on a CPU, as one call of the kernel in c/attention.c."""

    def __init__(self, kernels: Kernels, *step_arguments: Any) -> None:
        super().__init__(*step_arguments)
        self.kernels = kernels

    def _index_slots(self, visible_slots: Sequence[Slots]) -> None:
        """Flatten the tokens' lists of KV cache slots into two arrays for the C kernel.

        Besides the shared prefix, token i sees `slots[starts[i] : starts[i + 1]]`.
        """
        counts, slots = _flatten(visible_slots)
        self.starts = torch.from_numpy(np.append(0, counts.cumsum()))
        self.slots = torch.from_numpy(slots)

    def store(self, new_heads: Tensor, cached: Tensor) -> None:
        shape = self.cache.slot_shape
        # The kernel checks no bounds, and the cache's shape came from the model's config.
        assert new_heads.shape == (shape.key_heads, self.token_count, shape.head_size)
        self.store_by_token(new_heads.transpose(0, 1).contiguous(), cached)

    def store_by_token(self, new_heads: Tensor, cached: Tensor) -> None:
        """Write the new tokens' keys or values into `cached`, which is one layer's cache.

        `new_heads` is [tokens, key heads, head size], and must be contiguous float32.
        """
        key_heads, capacity, _ = cached.shape
        tensors = (cached, new_heads, self.new_slots)
        self.kernels.call("store", tensors, self.token_count, key_heads, capacity)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, softcap: float
    ) -> Tensor:
        query_by_token = query.transpose(0, 1).contiguous()
        output = torch.empty_like(query_by_token)
        self.attend_by_token(output, query_by_token, keys, values, scale, softcap)
        return output.transpose(0, 1)

    def attend_by_token(
        self,
        output: Tensor,
        query: Tensor,
        keys: Tensor,
        values: Tensor,
        scale: float,
        softcap: float = 0,
    ) -> None:
        """Write one layer's attention into `output`, given that layer's cached keys and values.

        `output` and `query` are [tokens, heads, head size], and must be contiguous float32.
        """
        key_heads, capacity, _ = keys.shape
        group_size = self.heads // key_heads
        tensors = (output, query, keys, values, self.starts, self.slots)
        sizes = (self.token_count, key_heads, group_size, capacity, self.prefix_length)
        self.kernels.call("attend", tensors, *sizes, scale, softcap)


class SplitStep(MaskedStep):
    """Attention on a CPU that lacks the C kernels. It cannot apply a softcap.

    The shared prefix takes one dense call, and the sequences' own slots a sparse product. The two
    parts merge by their log-sum-exp (Hydragen, Juravsky et al. 2024).
    """

    def _index_slots(self, visible_slots: Sequence[Slots]) -> None:
        """Prepare the sparse scoring and the softmax of one forward pass.

        `visible_slots` lists, for each token, the KV cache slots that it attends to besides the
        prefix that all sequences share.
        """
        counts, slots = _flatten(visible_slots)
        self._build_sparse_pairs(counts, slots)
        self._build_softmax_buffer(counts)

    def _build_sparse_pairs(self, counts: Slots, slots: Slots) -> None:
        """Set `pairs`, a sparse matrix with an entry for each (query, key) pair to be scored.

        It has a row for each query head and token, and a column for each key head and KV cache
        slot. `slots` lists the slots that the first token attends to, then those of the second, and
        so on. `counts` says how many slots each token has there.
        """
        token_count = len(counts)
        _, key_heads, capacity, _ = self.cache.keys.shape
        # Several query heads share each key head.
        key_head_of_query = np.arange(self.heads)[:, None] * key_heads // self.heads
        self.columns = torch.from_numpy((key_head_of_query * capacity + slots).ravel())
        self.row_starts = torch.from_numpy(np.append(0, np.tile(counts, self.heads).cumsum()))
        zeros = torch.zeros(len(self.columns))
        shape = (self.heads * token_count, key_heads * capacity)
        with warnings.catch_warnings(action="ignore"):  # torch warns that CSR is in beta
            self.pairs = torch.sparse_csr_tensor(
                self.row_starts, self.columns, zeros, shape, check_invariants=False
            )

    def _build_softmax_buffer(self, counts: Slots) -> None:
        """Set `dense_scores`, a padded buffer that the softmax of sparse attention runs over.

        Token i attends to a shared prefix, and to `counts[i]` keys of its own. Its row holds one
        score for the whole prefix, then a score for each of its own keys, and then -inf.
        `dense_indices` lists the flat positions of the own keys' scores within one head.
        """
        token_count = len(counts)
        column = np.arange(counts.max() + 1)  # column 0 is for the prefix
        holds_own_key = (column > 0) & (column <= counts[:, None])
        self.dense_indices = torch.from_numpy(np.flatnonzero(holds_own_key)).expand(self.heads, -1)
        self.dense_scores = torch.full((self.heads, token_count, len(column)), -torch.inf)

    def attend(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, softcap: float
    ) -> Tensor:
        """Return the [heads, tokens, head size] attention output, merged from two parts.

        The prefix that all tokens share gets one dense attention call. Each token's own slots are
        scored by a sparse product. One softmax then weighs the two parts. `softcap` is ignored: a
        model that has one uses another class.
        """
        query = query.contiguous()  # [H, T, D]
        sparse_scores = torch.sparse.sampled_addmm(
            self.pairs, query.flatten(0, 1), keys.flatten(0, 1).T, beta=0, alpha=scale
        )
        scores_by_head = sparse_scores.values().view(self.heads, -1)
        self.dense_scores.flatten(1).scatter_(1, self.dense_indices, scores_by_head)
        if self.prefix_length:
            from_prefix, log_sum_exp = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(
                query.view(1, len(keys), -1, query.shape[-1]),  # a key head's queries, together
                keys[None, :, : self.prefix_length],
                values[None, :, : self.prefix_length],
                scale=scale,
            )
            # In the softmax, the whole prefix acts as one key whose score is its log-sum-exp.
            self.dense_scores[..., 0] = log_sum_exp.reshape(self.heads, -1)
        weights = self.dense_scores.softmax(-1)
        # `embedding_bag` gives the weighted sum of each query's values without copying them.
        output = F.embedding_bag(
            self.columns,
            values.flatten(0, 1),
            self.row_starts,
            mode="sum",
            per_sample_weights=weights.flatten(1).gather(1, self.dense_indices).flatten(),
            include_last_offset=True,
        ).view_as(query)
        if self.prefix_length:
            prefix_weight = weights[..., :1]
            output.addcmul_(from_prefix.reshape_as(query), prefix_weight)
        return output


def _flatten(visible_slots: Sequence[Slots]) -> tuple[Slots, Slots]:
    """Return how many slots each token sees, and all those slots in one array."""
    counts = np.array([len(slots) for slots in visible_slots])
    return counts, np.concatenate(visible_slots)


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
    """Write a step's new keys and values into the KV cache, and attend over the cache.

    This stands in for a model's own attention, through transformers' `AttentionInterface`. That
    expects a [1, T, H, D] output and the attention weights, which are never computed here.
    """
    cached_keys, cached_values = step.cache.layers[layer.layer_idx]
    step.store(key[0], cached_keys)
    step.store(value[0], cached_values)
    layer_step = step.for_layer(layer.layer_idx)
    query = query[0].to(value)
    output = layer_step.attend(query, cached_keys, cached_values, scaling, softcap or 0)
    return output.transpose(0, 1)[None], None
