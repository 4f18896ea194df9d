"""The shapes of the random model, and which of them fits a machine."""

from pathlib import Path
from typing import NamedTuple

from memroll_trainer._errors import RunError


class Room(NamedTuple):
    """In bytes: on each GPU, in the host's memory and in the temporary folder."""

    gpu: float
    host: float
    disk: float


class Shape(NamedTuple):
    family: str
    hidden: int
    mlp: int
    layers: int
    heads: int
    key_heads: int
    head_width: int
    vocabulary: int
    tokens: int  # in a micro-batch

    @property
    def layer_weights(self) -> int:
        attention = 2 * (self.heads + self.key_heads) * self.head_width
        return self.layers * self.hidden * (attention + 3 * self.mlp)

    @property
    def head_weights(self) -> int:
        """They are tied to the embeddings."""
        return self.vocabulary * self.hidden

    def needs(self, ranks: int, width: int) -> Room:
        """Estimates the room that a check takes, with `width` bytes to a number. Sharding is not counted."""
        weights = self.layer_weights + self.head_weights
        # Each layer's input and attention are kept, and one layer at a time is computed again.
        activations = self.tokens * (4 * self.layers * self.hidden + 32 * (self.mlp + self.hidden))
        logits = 8 * 4 * min(2**27, self.tokens * self.vocabulary)
        # fp32 weights, gradients and two moments; a copy to compute with, and one of the starting model.
        gpu = (16 + 2 * width) * weights + 8 * self.head_weights + activations + logits
        # Offload pins 12 bytes for each weight, which the allocator rounds up.
        return Room(1.1 * gpu, (20 + (2 + ranks) * width) * weights, 2.2 * width * weights)


# From largest to smallest. The last is for CPUs.
SHAPES = {
    "qwen3-1.7b": Shape("qwen3", 2048, 6144, 28, 16, 8, 128, 151936, tokens=16384),
    "qwen3-0.6b": Shape("qwen3", 1024, 3072, 28, 16, 8, 128, 151936, tokens=8192),
    "smollm2-135m": Shape("llama", 576, 1536, 30, 9, 3, 64, 49152, tokens=8192),
    "tiny": Shape("qwen3", 64, 192, 2, 4, 2, 32, 512, tokens=512),
}


def largest(free: Room, ranks: int, width: int) -> str:
    """Returns the largest real shape that fits."""
    for name, shape in list(SHAPES.items())[:-1]:
        needs = shape.needs(ranks, width)
        if all(need <= have for need, have in zip(needs, free, strict=True)):
            return name
    places = ("of each GPU", "of the host's memory", "in the temporary folder (TMPDIR)")
    need, have, place = next(row for row in zip(needs, free, places, strict=True) if row[0] > row[1])
    raise RunError(
        f"the smallest real shape needs {need / 1e9:.1f} GB {place}, and {have / 1e9:.1f} GB are free; "
        "make room, or pass --shape tiny"
    )


def host_memory(root: Path = Path("/")) -> float:
    """Returns the bytes that Linux has available, or the limit of a container or Slurm job if less."""
    fields = dict(line.split(":") for line in (root / "proc/meminfo").read_text().splitlines())
    limits = [1024 * int(fields["MemAvailable"].split()[0])]
    groups = root / "proc/self/cgroup"
    for line in groups.read_text().splitlines() if groups.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for name in (folder / "memory.max", "memory" / folder / "memory.limit_in_bytes"):
                file = root / "sys/fs/cgroup" / name
                text = file.read_text().strip() if file.is_file() else ""
                limits += [int(text)] if text.isdecimal() else []
    return min(limits)
