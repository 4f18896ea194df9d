"""The trials with which a trainer starts: each passes here, and fails with its remedy when it should."""

import math
import threading
from collections.abc import Callable
from typing import Any

import pytest
import torch
import torch.distributed as dist
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import causal_upper_left

from memroll_trainer._check import probe
from memroll_trainer._errors import RunError
from memroll_trainer._train import attention, flash

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def flash_comes_back(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(flash, "enabled", True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_sound_device_passes_and_the_random_state_stays(dtype: torch.dtype) -> None:
    state = torch.get_rng_state()
    probe.try_device(CPU, dtype)
    assert torch.equal(state, torch.get_rng_state())
    assert flash.enabled
    assert 0 < probe.attention_error(CPU, dtype) < (1e-5 if dtype == torch.float32 else 0.01)


@pytest.mark.parametrize(
    ("cuda", "cause", "remedy"),
    [
        ("13.0", "The NVIDIA driver on your system is too old", "CUDA 13.0, which needs NVIDIA driver 580"),
        ("12.8", "The NVIDIA driver on your system is too old", "CUDA 12.8, which needs NVIDIA driver 525"),
        ("13.0", "CUDA error: out of memory", "--gpu-memory-utilization"),
    ],
)
def test_a_gpu_that_cannot_start_names_the_remedy(
    monkeypatch: pytest.MonkeyPatch, cuda: str, cause: str, remedy: str
) -> None:
    def refuse(_: torch.device) -> None:
        raise RuntimeError(cause)

    monkeypatch.setattr(torch.cuda, "set_device", refuse)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    with pytest.raises(RunError, match=f"on cuda:1 failed; .*{remedy}.*{cause}"):
        probe.try_device(torch.device("cuda", 1), torch.bfloat16)


def test_a_kernel_that_aligns_its_mask_wrongly_fails(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(attention, "causal_lower_right", causal_upper_left)
    with sdpa_kernel(SDPBackend.MATH), pytest.raises(RunError, match=r"attention in .* failed.*off by"):
        probe.try_device(CPU, torch.bfloat16)


def test_the_attention_of_unusual_heads_is_tried_too(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(flash, "usable", lambda query, *_: query.shape[-1] in flash.WIDTHS)  # as on a GPU
    monkeypatch.setattr(attention, "causal_lower_right", causal_upper_left)
    with pytest.raises(RunError, match=r"attention in .* failed.*off by"):
        probe.attention_error(CPU, torch.bfloat16)


# Each takes the query, and the logarithms that are right for it.
FAULTS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "in base 2": lambda _, sums: sums / math.log(2),
    "for one query": lambda query, sums: sums.flip(1) if query.shape[2] == 1 else sums,
    "for narrow heads": lambda query, sums: sums.flip(1) if query.shape[3] == 64 else sums,
    "for a model's strides": lambda query, sums: sums.flip(1) if query.stride(1) < query.stride(2) else sums,
    "for several lines": lambda _, sums: sums.flip(0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_kernel_that_gives_other_logarithms_is_done_without(
    monkeypatch: pytest.MonkeyPatch, fault: str
) -> None:
    right = flash._aten._scaled_dot_product_flash_attention_for_cpu

    def wrong(query: torch.Tensor, *args: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
        output, log_sums = right(query, *args, **options)
        return output, FAULTS[fault](query, log_sums)

    monkeypatch.setattr(flash._aten, "_scaled_dot_product_flash_attention_for_cpu", wrong)
    with pytest.raises(RunError, match=r"attention in torch.bfloat16 on cpu failed.*off by"):
        probe.attention_error(CPU, torch.bfloat16)
    probe.try_device(CPU, torch.bfloat16)
    assert probe.attention_error(CPU, torch.bfloat16) < 0.01


def test_a_norm_with_a_wrong_gradient_fails(monkeypatch: pytest.MonkeyPatch) -> None:
    right = torch.nn.functional.rms_norm
    monkeypatch.setattr(
        torch.nn.functional, "rms_norm", lambda x, n, w, e: right(x, n, 2 * w - w.detach(), e)
    )
    with pytest.raises(RunError, match=r"an RMS norm in torch.bfloat16 on cpu failed.*off by"):
        probe.try_device(CPU, torch.bfloat16)


def test_a_product_of_nans_fails(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch, "matmul", lambda a, b: a @ b * (1 if a.dtype == torch.float64 else torch.nan))
    with pytest.raises(RunError, match=r"a matrix product.*off by nan"):
        probe.try_device(CPU, torch.float32)


@pytest.mark.parametrize(
    ("reduce", "seconds", "cause"),
    [
        (lambda values, _: None, 60, "the result is wrong"),
        (lambda values, _: 1 / 0, 60, "division by zero"),
        (lambda values, end: end.wait(), 0.01, "did not end within"),
    ],
)
def test_a_link_that_errs_or_hangs_fails(
    monkeypatch: pytest.MonkeyPatch, reduce: Callable[..., Any], seconds: float, cause: str
) -> None:
    end = threading.Event()
    monkeypatch.setattr(dist, "get_rank", lambda: 0)
    monkeypatch.setattr(dist, "get_world_size", lambda: 2)
    monkeypatch.setattr(dist, "all_reduce", lambda values: reduce(values, end))
    monkeypatch.setattr(probe, "_LINK_SECONDS", seconds)
    with pytest.raises(RunError, match=f"a sum over 2 processes failed.*{cause}"):
        probe.try_link(CPU)
    end.set()
