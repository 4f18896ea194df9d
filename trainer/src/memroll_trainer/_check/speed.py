"""How fast a step was, against what the device can do."""

import re
import resource
import sys
import time
from collections.abc import Callable, Sequence

import torch

from memroll_trainer._check.shapes import Shape
from memroll_trainer._train.rows import Row

# NVIDIA's figures for dense bf16, in TFLOP/s, by words of the device's name. The first match counts.
_PEAKS = {
    "H100 PCIe": 756,
    "H100 NVL": 835,
    "H100": 989,
    "H200 NVL": 835,
    "H200": 989,
    "B200": 2250,
    "A100": 312,
    "L40S": 362,
    "L4": 121,
}


def stated_peak(device_name: str) -> float | None:
    """Returns the maker's bf16 operations a second, for a whole card that is known."""
    words = set(re.split(r"[ -]", device_name))
    peaks = (peak * 1e12 for name, peak in _PEAKS.items() if set(name.split()) <= words)
    return None if "MIG" in words else next(peaks, None)


def product_speed(device: torch.device, dtype: torch.dtype) -> float:
    """Returns the operations a second of a large matrix product."""
    size, repeats = 8192 if device.type == "cuda" else 256, 10
    a, b, out = torch.randn(3, size, size, device=device, dtype=dtype)
    torch.mm(a, b, out=out)
    seconds = timed(device, lambda: [torch.mm(a, b, out=out) for _ in range(repeats)])
    return repeats * 2 * size**3 / seconds


def timed(device: torch.device, work: Callable[[], object]) -> float:
    """Returns the seconds until the device has done the work."""
    synchronize = torch.cuda.synchronize if device.type == "cuda" else torch.cpu.synchronize
    synchronize(device)
    began = time.perf_counter()
    work()
    synchronize(device)
    return time.perf_counter() - began


def step_operations(shape: Shape, rows: Sequence[Row], lora: bool) -> float:
    """Counts a forward and a backward pass with shared prefixes. Layers computed again do not count."""
    prefixes = {row.family: row.shared for row in rows}.values()
    positions = sum(prefixes) + sum(row.length - row.shared for row in rows)
    pairs = sum(map(_causal_pairs, prefixes))
    pairs += sum(_causal_pairs(row.length) - _causal_pairs(row.shared) for row in rows)
    products = positions * shape.layer_weights + sum(len(row.completion) for row in rows) * shape.head_weights
    # A frozen weight needs no gradient of its own.
    return (4 if lora else 6) * products + 12 * pairs * shape.layers * shape.heads * shape.head_width


def _causal_pairs(length: int) -> int:
    return length * (length + 1) // 2


def peak_memory(device: torch.device) -> int:
    """Returns the most bytes that tensors held on a GPU since the last reset, or the process on a CPU."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
