"""Small trials of a device, of attention on it, and of the link between ranks. A trainer starts with them.

Each raises RunError if it fails. They hold some megabytes, so they fit beside a server that is awake, and
they leave PyTorch's random state alone.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future

import torch
import torch.distributed as dist
from transformers import AttentionInterface

from memroll_trainer._errors import RunError, one_line
from memroll_trainer._train import activations, attention, flash
from memroll_trainer._train.status import log

# As a share of the result's norm. Rounding in bf16 gives under 0.01, and a wrong kernel about 1.
_TOLERANCE = 0.03
_VECTOR_TOLERANCE = 0.1  # where rounding gives up to 0.02
# The oldest driver for each major version of CUDA, from NVIDIA's table of minor version compatibility.
_DRIVERS = {"12": 525, "13": 580}
_LINK_SECONDS = 120.0
_OTHER_PYTORCH = "install a PyTorch that supports this device"


def try_device(device: torch.device, dtype: torch.dtype) -> None:
    """Tries a product, a norm and attention. It comes before NCCL's set-up, whose errors hide the cause."""
    product_error(device, dtype)
    norm_error(device, dtype)
    try:
        attention_error(device, dtype)
    except RunError as error:
        flash.enabled = False
        attention_error(device, dtype)
        log.warning("using slower attention, which passed its trial: %s", error)
    if device.type == "cuda":
        torch.cuda.empty_cache()


def product_error(device: torch.device, dtype: torch.dtype) -> float:
    """Makes `device` the current one, and returns the error of a matrix product and its gradients there."""
    with _trying(f"a matrix product in {dtype} on {device}", _driver_advice(device)):
        if device.type == "cuda":
            torch.cuda.set_device(device)
        return _error(torch.matmul, torch.matmul, [(64, 128), (128, 64)], device, dtype)


def norm_error(device: torch.device, dtype: torch.dtype) -> float:
    """Returns the error of the trainer's RMS norm and its gradients."""

    def written_out(hidden: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        return weight * hidden * (hidden.square().mean(-1, keepdim=True) + 1e-6).rsqrt()

    tried = functools.partial(activations.rms_norm, epsilon=1e-6)
    with _trying(f"an RMS norm in {dtype} on {device}", _OTHER_PYTORCH):
        return _error(tried, written_out, [(1, 33, 4, 128), (128,)], device, dtype)


def attention_error(device: torch.device, dtype: torch.dtype) -> float:
    """Returns the error of the trainer's attention and its gradients, on tensors laid out as a model's."""
    # A GPU takes other paths for a single query, and for keys that fill several blocks.
    layout = ((300 if device.type == "cuda" else 20, (1, 17)), (5, (9,)))
    heads, key_heads = 4, 2
    rows = [torch.repeat_interleave(torch.tensor([prefix, *suffixes])) for prefix, suffixes in layout]
    sees = torch.block_diag(*(((row[None] == 0) | (row[None] == row[:, None])).tril() for row in rows))

    def packed(*inputs: torch.Tensor) -> torch.Tensor:
        attend = AttentionInterface()[attention.NAME]
        output: torch.Tensor
        output, _ = attend(None, *(t.transpose(1, 2) for t in inputs), None, memroll_layout=layout)
        return output

    def written_out(*inputs: torch.Tensor) -> torch.Tensor:
        query, key, value = (t.repeat_interleave(heads // t.shape[2], dim=2).transpose(1, 2) for t in inputs)
        scores: torch.Tensor = query @ key.mT / query.shape[-1] ** 0.5
        return (scores.masked_fill(~sees, -torch.inf).softmax(-1) @ value).transpose(1, 2)

    def error(width: int) -> float:
        shapes = [(2, len(sees), count, width) for count in (heads, key_heads, key_heads)]
        return _error(packed, written_out, shapes, device, dtype)

    with _trying(f"attention in {dtype} on {device}", _OTHER_PYTORCH):
        return max(map(error, (*flash.WIDTHS, 32)))  # on a GPU the last tries the slower attention


def try_link(device: torch.device) -> None:
    """Sums a tensor over the ranks, by NCCL if it is on a GPU. Every rank of the group must call it."""
    rank, size = dist.get_rank(), dist.get_world_size()
    right: Future[bool] = Future()

    def add_up() -> None:
        try:
            if device.type == "cuda":
                torch.cuda.set_device(device)  # each thread has a current device of its own
            values = torch.full((2**20,), rank + 1.0, device=device)
            dist.all_reduce(values)
            right.set_result(bool((values == size * (size + 1) / 2).all()))
        except Exception as error:
            right.set_exception(error)

    what, advice = f"a sum over {size} processes", "check that they can reach each other"
    if device.type == "cuda":
        what, advice = f"NCCL's sum over {size} GPUs", "run again with NCCL_DEBUG=INFO to see the cause"
    # A broken link more often hangs than fails, and the group's own timeout is hours.
    thread = threading.Thread(target=add_up, name="link-probe", daemon=True)
    thread.start()
    thread.join(_LINK_SECONDS)
    with _trying(what, advice):
        if not right.done():
            raise TimeoutError(f"it did not end within {_LINK_SECONDS:g} seconds")
        if not right.result():
            raise ArithmeticError("the result is wrong")


def _error(
    tried: Callable[..., torch.Tensor],
    exact: Callable[..., torch.Tensor],
    shapes: Sequence[tuple[int, ...]],
    device: torch.device,
    dtype: torch.dtype,
) -> float:
    """Compares a function and its gradients on the device with `exact` in fp64 on the CPU."""
    random = torch.Generator().manual_seed(0)
    values = [torch.randn(shape, generator=random).to(dtype) for shape in shapes]

    def outcome(function: Callable[..., torch.Tensor], inputs: list[torch.Tensor]) -> list[torch.Tensor]:
        output = function(*(tensor.requires_grad_() for tensor in inputs))
        upstream = torch.randn(output.shape, generator=random.manual_seed(1)).to(dtype).to(output)
        gradients = torch.autograd.grad(output, inputs, upstream)
        return [tensor.detach().cpu().double() for tensor in (output, *gradients)]

    want = outcome(exact, [value.double() for value in values])
    got = outcome(tried, [value.to(device) for value in values])
    error = 0.0
    for ours, right in zip(got, want, strict=True):
        off, norms = (torch.linalg.vector_norm(tensor, dim=-1) for tensor in (ours - right, right))
        whole = (off.norm() / norms.norm()).item()
        # The whole would hide one wrong position. A short vector is held to the mean length.
        worst = (off / norms.clamp(min=norms.mean())).max().item()
        if not (whole <= _TOLERANCE and worst <= _VECTOR_TOLERANCE):
            raise ArithmeticError(f"the result is off by {whole:.2g} of its norm, and in places {worst:.2g}")
        error = max(error, whole)
    return error


@contextlib.contextmanager
def _trying(what: str, advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # PyTorch raises all kinds, down to AssertionError
        cause = one_line(error)
        # A context that does not fit is reported as a plain CUDA error, not as OutOfMemoryError.
        if "out of memory" in cause:
            advice = "leave about 2 GB of each GPU free, by lowering vLLM's --gpu-memory-utilization"
        raise RunError(f"{what} failed; {advice} ({cause})") from error


def _driver_advice(device: torch.device) -> str:
    if device.type != "cuda":
        return "install a PyTorch that supports this processor"
    cuda = torch.version.cuda or ""
    oldest = _DRIVERS.get(cuda.partition(".")[0])
    needs = f"NVIDIA driver {oldest} or newer" if oldest else "a driver that supports it"
    return (
        f"PyTorch {torch.__version__} is built for CUDA {cuda}, which needs {needs}; "
        "compare with `nvidia-smi`, and update the driver or install a PyTorch built for it"
    )
