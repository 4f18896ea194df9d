"""Cuts rows into micro-batches under a token budget, and deals them to the ranks.

A micro-batch is either plain, a right-padded row to a line, or packed: one line that holds each shared
prefix once, followed by the rest of every row that shares it. Every rank computes the same plan.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from memroll_trainer._train.rows import Ids, Row

# Below this, attention row by row costs more than sharing saves.
MIN_SHARED = 64
# A plain micro-batch of some size is closed before it takes a row that would be this much padding.
_MAX_PADDING = 0.2
_WORTH_A_PASS = 1024
# About this many pairs of a query and a key take as long as the rest of a position, in a model of 8B weights.
_PAIRS_TO_A_POSITION = 12_000

# For each prefix in a packed line: its length, and those of the suffixes after it.
Layout = tuple[tuple[int, tuple[int, ...]], ...]


@dataclass(frozen=True)
class Inputs:
    """A micro-batch as tensors."""

    ids: torch.Tensor  # (lines, width)
    positions: torch.Tensor | None  # like ids; None if plain
    layout: Layout | None
    # One value for each completion token:
    sources: torch.Tensor  # the place in `ids`, flattened, whose output predicts it
    targets: torch.Tensor  # its id
    tokens: torch.Tensor  # its index in the batch's per-token arrays


@dataclass(frozen=True)
class MicroBatch:
    """Rows, each with the length of the prefix that it shares: all 0 if plain, none 0 if packed.

    Rows that share a prefix are adjacent. With no rows, it stands in for a rank that has nothing to do:
    FSDP needs every rank in every pass.
    """

    rows: list[tuple[Row, int]]

    def families(self) -> list[tuple[int, list[Row]]]:
        families: list[tuple[int, list[Row]]] = []
        for row, shared in self.rows:
            if not families or families[-1][1][0].family != row.family:
                families.append((shared, []))
            families[-1][1].append(row)
        return families

    @property
    def packed(self) -> bool:
        return bool(self.rows and self.rows[0][1])

    @property
    def size(self) -> int:
        """The positions computed, padding included."""
        if self.packed:
            return sum(n + sum(row.length - n for row in rows) for n, rows in self.families())
        return len(self.rows) * max((row.length for row, _ in self.rows), default=0)

    @property
    def work(self) -> float:
        """Estimates the time to compute it, in positions. Long rows take longer for their size."""
        if self.packed:
            squares = sum(n**2 + sum(row.length**2 - n**2 for row in rows) for n, rows in self.families())
        else:
            squares = self.size**2 // max(len(self.rows), 1)
        return self.size + squares / 2 / _PAIRS_TO_A_POSITION

    def inputs(self, device: torch.device) -> Inputs:
        rows = [row for row, _ in self.rows]
        counts = np.array([len(row.completion) for row in rows], dtype=np.int64)
        ids, positions, layout, ends = _packed(self.families()) if self.packed else _plain(rows)
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)

        def tensor(values: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(values.astype(np.int64)).to(device)

        return Inputs(
            ids=tensor(ids),
            positions=None if positions is None else tensor(positions),
            layout=layout,
            sources=tensor(np.repeat(np.array(ends) - counts, counts) + within),
            targets=tensor(np.concatenate([np.zeros(0, np.int32), *(row.completion for row in rows)])),
            tokens=tensor(np.repeat([row.start for row in rows], counts) + within),
        )


@dataclass(frozen=True)
class Plan:
    mine: list[MicroBatch]  # as many on every rank
    computed: int  # positions, on all ranks
    false_prefixes: int  # families that share less than they claim


def plan(rows: Sequence[Row], budget: int, share: bool, rank: int = 0, ranks: int = 1) -> Plan:
    """Plans one pass over the rows. Only a micro-batch of a single row can exceed the budget."""
    claimed: dict[tuple[str, int], list[Row]] = {}
    plain, sharing, false_prefixes = [], [], 0
    for row in rows:
        if share and row.shared >= MIN_SHARED:
            claimed.setdefault(row.family, []).append(row)
        else:
            plain.append(row)
    for family in claimed.values():
        claim = min(row.shared for row in family)
        true = _common_prefix([row.prompt[:claim] for row in family])
        false_prefixes += true < claim
        # Each row keeps its last prompt token, whose output predicts the first of its completion.
        shared = min(true, *(len(row.prompt) - 1 for row in family))
        if len(family) > 1 and shared >= MIN_SHARED:
            sharing.append(MicroBatch([(row, shared) for row in family]))
        else:
            plain += family
    batches = _cut_packed(sharing, budget) + _cut_plain(plain, budget)

    while len(batches) % ranks:
        batches.sort(key=lambda batch: (len(batch.rows) > 1, batch.work))
        if (half := len(batches[-1].rows) // 2) == 0:
            batches.append(MicroBatch([]))
        else:
            batches[-1:] = [MicroBatch(batches[-1].rows[:half]), MicroBatch(batches[-1].rows[half:])]
    # Ranks wait for each other at every layer, so each pass takes micro-batches of like work.
    batches.sort(key=lambda batch: -batch.work)
    return Plan(batches[rank::ranks], sum(batch.size for batch in batches), false_prefixes)


def _common_prefix(prompts: list[Ids]) -> int:
    length = min(len(prompt) for prompt in prompts)
    differs = (np.stack([prompt[:length] for prompt in prompts]) != prompts[0][:length]).any(axis=0)
    return int(differs.argmax()) if differs.any() else length


def _cut_packed(families: list[MicroBatch], budget: int) -> list[MicroBatch]:
    """Splits only the families that exceed the budget, then packs the pieces first-fit, largest first."""
    pieces = []
    for family in families:
        pieces.append(MicroBatch([]))
        for row in family.rows:
            if pieces[-1].rows and pieces[-1].size + row[0].length - row[1] > budget:
                pieces.append(MicroBatch([]))
            pieces[-1].rows.append(row)
    batches: list[MicroBatch] = []
    room: list[int] = []
    for size, piece in sorted(((piece.size, piece) for piece in pieces), key=lambda pair: -pair[0]):
        fit = next((i for i, left in enumerate(room) if size <= left), len(room))
        if fit == len(room):
            batches.append(MicroBatch([]))
            room.append(budget)
        batches[fit].rows.extend(piece.rows)
        room[fit] -= size
    return batches


def _cut_plain(rows: list[Row], budget: int) -> list[MicroBatch]:
    batches: list[MicroBatch] = []
    width = size = 0
    for row in sorted(rows, key=lambda row: -row.length):
        wasteful = size >= _WORTH_A_PASS and row.length < (1 - _MAX_PADDING) * width
        if not batches or size + width > budget or wasteful:
            batches.append(MicroBatch([]))
            width, size = row.length, 0
        batches[-1].rows.append((row, 0))
        size += width
    return batches


# Ids, positions, layout, and where in the flattened ids each row ends.
_Laid = tuple[Ids, np.ndarray | None, Layout | None, list[int]]


def _plain(rows: list[Row]) -> _Laid:
    # Padding follows the row, so causal attention hides it and no mask is needed.
    width = max((row.length for row in rows), default=2)
    ids = np.zeros((max(len(rows), 1), width), np.int32)
    for line, row in zip(ids, rows, strict=False):
        line[: len(row.prompt)] = row.prompt
        line[len(row.prompt) : row.length] = row.completion[:-1]
    return ids, None, None, [i * width + row.length for i, row in enumerate(rows)]


def _packed(families: list[tuple[int, list[Row]]]) -> _Laid:
    ids, positions, ends, end = [], [], [], 0
    for shared, rows in families:
        ids.append(rows[0].prompt[:shared])
        positions.append(np.arange(shared))
        end += shared
        for row in rows:
            ids += [row.prompt[shared:], row.completion[:-1]]
            positions.append(np.arange(shared, row.length))
            end += row.length - shared
            ends.append(end)
    layout = tuple((shared, tuple(row.length - shared for row in rows)) for shared, rows in families)
    return np.concatenate(ids)[None], np.concatenate(positions)[None], layout, ends
