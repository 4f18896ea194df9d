"""Patches: the values in which a checkpoint differs from the one before, as vLLM's `sparse_disk` reads them.

A patch is a safetensors file. Its metadata lists the changed tensors, each with a group and a count, and the
tensors `G.indices` and `G.values` hold the changes of group G one after the other. Values are compared and
copied as bits, so that -0.0 and NaN are values like any other.
"""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

FORMAT = "sparse_disk/1"

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_INT32_ELEMENTS = 2**31
_CHUNK = 2**22  # elements compared at a time


@dataclass(frozen=True)
class Change:
    """The new values of one tensor, at rising indices into its flattened form."""

    name: str
    shape: tuple[int, ...]
    indices: torch.Tensor
    values: torch.Tensor


def between(
    old: Mapping[str, torch.Tensor], new: Mapping[str, torch.Tensor], limit: float = math.inf
) -> list[Change]:
    """Compares contiguous tensors on the host. It raises ValueError if no patch of `limit` bytes will do."""
    for name in old.keys() | new.keys():
        if name not in old or name not in new or _kind(old[name]) != _kind(new[name]):
            raise ValueError(f"{name} is not stored as it was before")

    def compare(piece: tuple[str, int]) -> tuple[str, torch.Tensor, torch.Tensor]:
        name, start = piece
        before, after = (_bits(side[name])[start : start + _CHUNK].numpy() for side in (old, new))
        found = np.flatnonzero(before != after)
        index_type = np.int64 if new[name].numel() > _INT32_ELEMENTS else np.int32
        return name, torch.from_numpy((found + start).astype(index_type)), torch.from_numpy(after[found])

    pieces = [(name, start) for name in sorted(new) for start in range(0, new[name].numel(), _CHUNK)]
    changes, size = [], 0
    pool = ThreadPoolExecutor()  # not only this rank's share of the cores: every GPU may be waiting
    try:
        for name, compared in itertools.groupby(pool.map(compare, pieces), key=lambda piece: piece[0]):
            indices, values = [], []
            for _, at, bits in compared:
                indices.append(at)
                values.append(bits)
                size += at.nbytes + bits.nbytes
                if size > limit:
                    raise ValueError("too many values have changed")
            shape, dtype = _kind(new[name])
            if any(len(at) for at in indices):
                changes.append(Change(name, shape, torch.cat(indices), torch.cat(values).view(dtype)))
    finally:
        pool.shutdown(cancel_futures=True)
    return changes


def apply(changes: Sequence[Change], tensors: Mapping[str, torch.Tensor]) -> None:
    """Changes contiguous tensors in place. A patch that does not fit raises ValueError and changes none."""
    for change in changes:
        at = change.indices
        if change.name not in tensors:
            raise ValueError(f"{change.name} is not in the checkpoint")
        if (change.shape, change.values.dtype) != _kind(tensors[change.name]):
            raise ValueError(f"{change.name} has another shape or type in the checkpoint")
        if len(at) and (at[0] < 0 or int(at[-1]) >= math.prod(change.shape) or (at[1:] <= at[:-1]).any()):
            raise ValueError(f"the indices of {change.name} are out of order or out of range")
    for change in changes:
        _bits(tensors[change.name])[change.indices] = _bits(change.values)


def write(changes: Sequence[Change], path: Path) -> None:
    groups: dict[tuple[torch.dtype, torch.dtype], list[Change]] = {}
    for change in changes:
        groups.setdefault((change.values.dtype, change.indices.dtype), []).append(change)
    tensors, entries = {}, []
    for number, group in enumerate(groups.values()):
        tensors[f"{number}.indices"] = torch.cat([change.indices for change in group])
        tensors[f"{number}.values"] = torch.cat([change.values for change in group])
        entries += [
            {"name": c.name, "shape": c.shape, "group": number, "count": len(c.values)} for c in group
        ]
    save_file(tensors, path, {"format": FORMAT, "patches": json.dumps(entries, separators=(",", ":"))})


def read(path: Path) -> list[Change]:
    """Raises ValueError for a damaged file or one of another format."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise ValueError(f"its format is {metadata.get('format')}, and this release reads {FORMAT}")
            entries, changes = json.loads(metadata["patches"]), []
            if len({entry["name"] for entry in entries}) < len(entries):
                raise ValueError("it names a tensor twice")
            for number in sorted({entry["group"] for entry in entries}):
                group = [entry for entry in entries if entry["group"] == number]
                indices, values = (file.get_tensor(f"{number}.{part}") for part in ("indices", "values"))
                counts = [entry["count"] for entry in group]
                if indices.dtype not in (torch.int32, torch.int64) or {indices.dim(), values.dim()} != {1}:
                    raise ValueError(f"group {number} is not a list of indices and one of values")
                for entry, at, new in zip(group, indices.split(counts), values.split(counts), strict=True):
                    changes.append(Change(entry["name"], tuple(entry["shape"]), at, new))
            return changes
    except (SafetensorError, KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"it is not a whole patch ({error})") from None


def _kind(tensor: torch.Tensor) -> tuple[tuple[int, ...], torch.dtype]:
    return tuple(tensor.shape), tensor.dtype


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(-1).view(_INTEGERS[tensor.element_size()])
