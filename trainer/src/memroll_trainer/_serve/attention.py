"""Attention over a paged key-value cache, in plain PyTorch, plugged into transformers' attention interface.

The model sees one packed row of tokens with explicit positions and no padding. Only attention looks
across tokens, so only this file needs to know which token belongs to which sequence.
"""

import math
import mmap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from memroll_trainer._serve.blocks import BLOCK, blocks_for

IMPLEMENTATION = "memroll_paged"

# Spans are padded to a common shape and attended in one call, up to these sizes.
_PREFILL_SCORES = 1 << 18
_DECODE_BLOCKS = 1024
# One more attention call costs about as much as reading this many blocks.
_CALL_BLOCKS = 32


class UnsupportedAttentionError(Exception):
    """The model's attention has a feature that this implementation lacks."""


class Row(NamedTuple):
    """A span's place in the packed input, in its sequence and in the cache."""

    offset: int
    start: int
    end: int
    blocks: list[int]


class KVCache:
    """Keys and values as [heads, blocks, BLOCK, width] for each layer, allocated on first use."""

    def __init__(self, blocks: int) -> None:
        self.blocks = blocks
        self.layers: list[tuple[Tensor, Tensor]] = []

    def layer(self, index: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        if index == len(self.layers):
            self.layers.append((self._zeros(key), self._zeros(value)))
        return self.layers[index]

    def bytes_per_block(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self.layers) // self.blocks

    def _zeros(self, like: Tensor) -> Tensor:
        # Masked slots are still multiplied by zero, so they must hold finite numbers.
        shape = (like.shape[1], self.blocks, BLOCK, like.shape[3])
        if like.device.type != "cpu":
            return like.new_zeros(shape)
        # Anonymous pages read as zero and cost nothing until they are written.
        pages = mmap.mmap(-1, math.prod(shape) * like.element_size(), flags=mmap.MAP_PRIVATE)
        return torch.frombuffer(pages, dtype=like.dtype).view(shape)


class Step:
    """One forward pass: where its keys and values go, and which of them each query sees."""

    def __init__(self, cache: KVCache, rows: list[Row], device: torch.device) -> None:
        self.windows: list[int | None] = []
        """The sliding window of each layer that has run."""
        self._cache = cache
        self._groups: list[_Prefill | _Decode] = [
            _Prefill(group, device) for group in _prefill_groups([r for r in rows if r.end - r.start > 1])
        ]
        for shared, group in _decode_groups([r for r in rows if r.end - r.start == 1]):
            self._groups.append(_Decode(group, shared, device))
        length = rows[-1].offset + rows[-1].end - rows[-1].start
        self.positions, self._slots = torch.empty((2, length), dtype=torch.long, device=device)
        for part in self._groups:
            self.positions[part.tokens], self._slots[part.tokens] = part.positions, part.slots

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        """Takes [1, heads, tokens, width] tensors and returns [1, tokens, heads, width]."""
        keys, values = self._cache.layer(len(self.windows), key, value)
        self.windows.append(window)
        keys.flatten(1, 2).index_copy_(1, self._slots, key[0])
        values.flatten(1, 2).index_copy_(1, self._slots, value[0])
        queries = query[0].transpose(0, 1)
        output = queries.new_empty((*queries.shape[:2], value.shape[-1]))
        for group in self._groups:
            output[group.tokens] = group.attend(queries[group.tokens], keys, values, scale, window)
        return output[None]


class _Group:
    """Rows padded to one shape. A short row repeats its last query, which only rewrites the same output."""

    def __init__(self, rows: list[Row], shared: int, device: torch.device) -> None:
        offsets, starts, ends = np.array([row[:3] for row in rows]).T[:, :, None]
        steps = np.minimum(np.arange((ends - starts).max()), ends - starts - 1)
        width = blocks_for(int(ends.max()))
        table = [(row.blocks[shared:width] + row.blocks[:1] * (width - len(row.blocks))) for row in rows]
        self.tokens = _tensor(offsets + steps, device)
        self._table = _tensor(table, device)
        self.positions = _tensor(starts + steps, device)
        self.slots = self._table.gather(1, self.positions // BLOCK - shared) * BLOCK + self.positions % BLOCK
        self._length = width * BLOCK
        self._biases: dict[int | None, Tensor] = {}

    def _gather(self, cache: Tensor) -> Tensor:
        """Returns [heads, rows, positions, width]."""
        own = cache.index_select(1, self._table.view(-1))
        return own.view(cache.shape[0], len(self._table), -1, cache.shape[-1])

    def _bias(self, window: int | None, dtype: torch.dtype) -> Tensor:
        """Returns [rows, queries, positions]: 0 where a query sees a position, else minus infinity."""
        if window not in self._biases:
            distance = self.positions[..., None] - torch.arange(self._length, device=self.positions.device)
            hidden = distance < 0 if window is None else (distance < 0) | (distance >= window)
            self._biases[window] = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -math.inf)
        return self._biases[window]


class _Prefill(_Group):
    def __init__(self, rows: list[Row], device: torch.device) -> None:
        super().__init__(rows, 0, device)
        self._from_start = all(row.start == 0 for row in rows) and len({row.end for row in rows}) == 1

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float, window: int | None) -> Tensor:
        key, value = self._gather(keys).transpose(0, 1), self._gather(values).transpose(0, 1)
        mask = None
        if self._from_start and window is None:
            key, value = key[:, :, : query.shape[1]], value[:, :, : query.shape[1]]
        else:
            mask = self._bias(window, query.dtype)[:, None]
        if query.is_cuda:
            # CUDA's memory-efficient kernel, the one that takes a mask, wants a key head per query head.
            key, value = (t.repeat_interleave(query.shape[2] // t.shape[1], dim=1) for t in (key, value))
        return scaled_dot_product_attention(
            query.transpose(1, 2),
            key,
            value,
            attn_mask=mask,
            is_causal=mask is None,
            scale=scale,
            enable_gqa=key.shape[1] != query.shape[2],
        ).transpose(1, 2)


class _Decode(_Group):
    """One query a row. The rows' first `shared` blocks are the same, and are read once for all of them."""

    def __init__(self, rows: list[Row], shared: int, device: torch.device) -> None:
        super().__init__(rows, shared, device)
        self._shared = _tensor(rows[0].blocks[:shared], device) if shared else None

    def attend(self, query: Tensor, keys: Tensor, values: Tensor, scale: float, window: int | None) -> Tensor:
        rows, heads = len(query), len(keys)
        # [key heads, rows, query heads for each key head, width]
        q = (query.float() * scale).reshape(rows, heads, -1, query.shape[-1]).transpose(0, 1).contiguous()
        scores = q @ self._gather(keys).float().mT
        own = scores.shape[-1]
        if self._shared is not None:
            prefix = q.flatten(1, 2) @ keys.index_select(1, self._shared).flatten(1, 2).float().mT
            scores = torch.cat([prefix.unflatten(1, (rows, -1)), scores], dim=-1)
        weights = scores.add_(self._bias(window, torch.float32)).softmax(-1)
        output = weights[..., -own:] @ self._gather(values).float()
        if self._shared is not None:
            prefix = values.index_select(1, self._shared).flatten(1, 2).float()
            output += (weights.flatten(1, 2)[..., :-own] @ prefix).view_as(output)
        return output.transpose(0, 1).reshape(rows, 1, -1, values.shape[-1]).to(query.dtype)


def _prefill_groups(rows: list[Row]) -> Iterator[list[Row]]:
    group: list[Row] = []
    queries = 0
    for row in sorted(rows, key=lambda row: row.end):
        if group and (len(group) + 1) * max(queries, row.end - row.start) * row.end > _PREFILL_SCORES:
            yield group
            group, queries = [], 0
        group.append(row)
        queries = max(queries, row.end - row.start)
    if group:
        yield group


def _decode_groups(rows: list[Row]) -> Iterator[tuple[int, list[Row]]]:
    """Yields groups of rows, each with the number of leading blocks that its rows have in common."""
    families: list[tuple[int, list[Row]]] = []
    if len(rows) > 1 and max(row.start for row in rows) >= 4 * BLOCK:
        rows = _split_families(rows, 0, families)
    for shared, family in [*families, (0, rows)]:
        group: list[Row] = []
        for row in sorted(family, key=lambda row: row.end):
            if group and (len(group) + 1) * (blocks_for(row.end) - shared) > _DECODE_BLOCKS:
                yield shared, group
                group = []
            group.append(row)
        if group:
            yield shared, group


def _split_families(rows: list[Row], inherited: int, families: list[tuple[int, list[Row]]]) -> list[Row]:
    """Walks the tree of shared blocks, adds the branches worth a call of their own, and returns the rest."""
    # If the first and last lists in order agree on a prefix, all do.
    low, high = min(row.blocks for row in rows), max(row.blocks for row in rows)
    shared, limit = inherited, min(row.start for row in rows) // BLOCK
    while shared < limit and low[shared] == high[shared]:
        shared += 1
    rest: list[Row] = []
    branches: defaultdict[int, list[Row]] = defaultdict(list)
    for row in rows:
        (branches[row.blocks[shared]] if row.start // BLOCK > shared else rest).append(row)
    for branch in branches.values():
        rest += _split_families(branch, shared, families) if len(branch) > 1 else branch
    if (len(rest) - 1) * (shared - inherited) <= inherited + _CALL_BLOCKS:
        return rest
    families.append((shared, rest))
    return []


def _tensor(values: Any, device: torch.device) -> Tensor:
    return torch.from_numpy(np.asarray(values, dtype=np.int64)).to(device)


def _paged_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    paged_step: Step,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **features: Any,
) -> tuple[Tensor, None]:
    for name in ("softcap", "s_aux", "position_bias"):
        if features.get(name) is not None:
            raise UnsupportedAttentionError(f"its attention uses {name}")
    if attention_mask is not None:
        raise UnsupportedAttentionError("it builds its own attention mask")
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    return paged_step.attend(query, key, value, scale, sliding_window), None


AttentionInterface.register(IMPLEMENTATION, _paged_attention)
