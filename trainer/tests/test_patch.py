"""A patch turns one set of tensors into another, bit for bit, and one that does not fit changes nothing."""

import dataclasses
import json

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

from memroll_trainer import _patch


def bits(tensors):
    return {name: tensor.reshape(-1).view(torch.uint8).tolist() for name, tensor in tensors.items()}


def through_a_file(old, new, tmp_path):
    _patch.write(_patch.between(old, new), tmp_path / "patch")
    return _patch.read(tmp_path / "patch")


@pytest.mark.parametrize("seed", range(10))
def test_random_bits_survive(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(_patch, "_CHUNK", 7)
    monkeypatch.setattr(_patch, "_INT32_ELEMENTS", 20)
    torch.manual_seed(seed)
    old, new = {}, {}
    for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.int64):
        for shape in (), (0, 3), (7,), (4, 5), (3, 2, 5):
            raw = torch.randint(256, (2, torch.Size(shape).numel(), dtype.itemsize), dtype=torch.uint8)
            raw[1] = raw[1].where(torch.rand(raw[1].shape) < seed / 20, raw[0])
            for side, values in zip((old, new), raw, strict=True):
                side[f"{dtype}{shape}"] = values.flatten().clone().view(dtype).view(shape)
    changes = through_a_file(old, new, tmp_path)
    assert {c.name for c in changes} == {name for name in old if bits(old)[name] != bits(new)[name]}
    assert all((c.indices.dtype == torch.int64) == (c.shape == (3, 2, 5)) for c in changes)
    _patch.apply(changes, old)
    assert bits(old) == bits(new)


def test_a_zero_that_changes_sign_has_changed_and_a_nan_that_stays_has_not(tmp_path):
    old, new = ({"w": torch.tensor([1, zero, torch.nan]).bfloat16()} for zero in (0.0, -0.0))
    _patch.write(_patch.between(old, new), tmp_path / "patch")
    with safe_open(tmp_path / "patch", "pt") as file:
        assert file.metadata()["format"] == "sparse_disk/1"
        assert json.loads(file.metadata()["patches"]) == [{"name": "w", "shape": [3], "group": 0, "count": 1}]
        assert bits({key: file.get_tensor(key) for key in ("0.indices", "0.values")}) == {
            "0.indices": [1, 0, 0, 0],
            "0.values": [0, 0x80],
        }


@pytest.mark.parametrize(
    "new", [{}, {"v": torch.ones(4)}, {"w": torch.ones(2, 2)}, {"w": torch.ones(4, dtype=torch.int32)}]
)
def test_tensors_that_are_stored_otherwise_have_no_patch(new):
    with pytest.raises(ValueError, match="is not stored as it was"):
        _patch.between({"w": torch.ones(4)}, new)


def test_the_limit_counts_indices_and_values():
    old, new = {"w": torch.zeros(4)}, {"w": torch.ones(4)}
    assert _patch.between(old, new, 32)
    with pytest.raises(ValueError, match="too many"):
        _patch.between(old, new, 31)


@pytest.mark.parametrize(
    "fault",
    [
        {"name": "x"},
        {"shape": (1, 2)},
        {"values": torch.ones(2).half()},
        *({"indices": torch.tensor(at)} for at in ([1, 0], [1, 1], [-1, 0], [0, 2])),
    ],
)
def test_a_patch_that_does_not_fit_changes_nothing(fault):
    old = {"a": torch.zeros(2), "b": torch.zeros(2)}
    good, bad = _patch.between(old, {"a": torch.ones(2), "b": torch.ones(2)})
    with pytest.raises(ValueError, match=r"checkpoint|indices"):
        _patch.apply([good, dataclasses.replace(bad, **fault)], old)
    assert not any(tensor.any() for tensor in old.values())


@pytest.mark.parametrize(
    ("version", "entries", "cut", "message"),
    [
        (2, [("w", 2)], 0, "sparse_disk/2"),
        (1, [("w", 2)], 1, "not a whole patch"),
        (1, [("w", 3)], 0, "not a whole patch"),
        (1, [("w", 1), ("w", 1)], 0, "twice"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, version, entries, cut, message):
    path = tmp_path / "patch"
    listed = json.dumps([{"name": name, "shape": [2], "group": 0, "count": count} for name, count in entries])
    tensors = {"0.indices": torch.arange(2), "0.values": torch.ones(2)}
    save_file(tensors, path, {"format": f"sparse_disk/{version}", "patches": listed})
    path.write_bytes(path.read_bytes()[: -cut or None])
    with pytest.raises(ValueError, match=message):
        _patch.read(path)
