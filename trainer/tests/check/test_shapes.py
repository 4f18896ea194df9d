"""The arithmetic that only a GPU's check uses: which shape fits, and the share of the card's peak."""

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from memroll_trainer._check import inputs, shapes, speed
from memroll_trainer._errors import RunError
from memroll_trainer._train import attention, packing
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.source import Source
from memroll_trainer._train.world import World


def room(*gigabytes):
    return shapes.Room(*(1e9 * n for n in gigabytes))


@pytest.mark.parametrize(
    ("free", "ranks", "name"),
    [
        (room(84, 128, 60), 1, "qwen3-1.7b"),
        (room(84, 500, 60), 8, "qwen3-1.7b"),
        (room(84, 32, 60), 1, "qwen3-0.6b"),
        (room(84, 128, 5), 1, "qwen3-0.6b"),
        (room(42, 128, 60), 1, "qwen3-0.6b"),
        (room(24, 32, 60), 1, "qwen3-0.6b"),
        (room(12, 16, 60), 1, "smollm2-135m"),
    ],
)
def test_the_largest_shape_that_fits_is_taken(free, ranks, name):
    assert shapes.largest(free, ranks, 2) == name


def test_too_little_room_names_the_place():
    with pytest.raises(RunError, match=r"in the temporary folder \(TMPDIR\), and 0.1 GB are free"):
        shapes.largest(room(84, 128, 0.1), 1, 2)


@pytest.mark.parametrize(
    ("group", "file", "limit", "want"),
    [
        ("0::/", "memory.max", "max", 8192),
        ("0::/job/step", "job/memory.max", "5000", 5000),
        ("4:memory:/job", "memory/job/memory.limit_in_bytes", "6000", 6000),
    ],
)
def test_a_jobs_limit_bounds_the_hosts_memory(tmp_path, group, file, limit, want):
    files = {"proc/meminfo": "MemAvailable:  8 kB", "proc/self/cgroup": group, f"sys/fs/cgroup/{file}": limit}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert shapes.host_memory(tmp_path) == want


@pytest.mark.parametrize(
    ("name", "millions"), [("qwen3-1.7b", 1720), ("qwen3-0.6b", 596), ("smollm2-135m", 134)]
)
def test_a_shape_has_its_models_size_and_a_group_fits_a_micro_batch(name, millions):
    shape = shapes.SHAPES[name]
    assert round((shape.layer_weights + shape.head_weights) / 1e6) == millions
    batch = inputs.random_batch(shape.vocabulary, 4, shape.tokens, 0)
    plan = packing.plan(batch.rows, shape.tokens, True)
    assert [len(micro_batch.rows) for micro_batch in plan.mine] == [inputs.MEMBERS] * 4


@pytest.mark.parametrize(
    ("name", "peak"),
    [
        ("NVIDIA H100 80GB HBM3", 989e12),
        ("NVIDIA H100 PCIe", 756e12),
        ("NVIDIA H200", 989e12),
        ("NVIDIA A100-SXM4-80GB", 312e12),
        ("NVIDIA A100-SXM4-40GB MIG 3g.20gb", None),
        ("NVIDIA RTX A1000", None),
        ("NVIDIA L40", None),
    ],
)
def test_only_a_known_whole_card_has_a_stated_peak(name, peak):
    assert speed.stated_peak(name) == peak


def test_operations_are_those_that_pytorch_counts(tmp_path, monkeypatch):
    # The counter cannot follow PyTorch's class for this mask.
    monkeypatch.setattr(attention, "causal_lower_right", lambda q, k: torch.ones(q, k).tril(k - q).bool())
    shape, world = shapes.SHAPES["tiny"], World(torch.device("cpu"), torch.float32)
    inputs.write_model(shape, world, tmp_path / "m")
    learner = Learner(Source(str(tmp_path / "m")), Settings(gradient_checkpointing=False), world)
    rows = inputs.random_batch(shape.vocabulary, 1, shape.tokens, 0).rows
    (micro_batch,) = packing.plan(rows, shape.tokens, True).mine
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        learner.score(micro_batch.inputs(world.device))[0].sum().backward()
    # The plain kernel also computes the scores that its mask hides.
    ((prefix, suffixes),) = micro_batch.inputs(world.device).layout
    hidden = sum(n * (n - 1) // 2 for n in (prefix, *suffixes))
    counted = counter.get_total_flops() - 12 * hidden * shape.layers * shape.heads * shape.head_width
    assert np.isclose(speed.step_operations(shape, rows, lora=False), counted, rtol=1e-3)
