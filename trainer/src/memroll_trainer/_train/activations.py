"""Keeps a model's activations in the precision of its matrix products.

Autocast alone lets fp32 master weights widen whatever they touch, which costs memory and passes over it.
"""

import functools
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel


def narrow(model: PreTrainedModel) -> None:
    """Changes how the model computes, and none of its weights or their names."""
    model.get_input_embeddings().register_forward_hook(_narrowed)
    for module in model.modules():
        if type(module).__name__.endswith("RMSNorm"):
            module.forward = functools.partial(_normed, module)


def _narrowed(_: nn.Module, __: Any, embedded: torch.Tensor) -> torch.Tensor:
    """The residual stream takes the embeddings' type. This makes it what it is under FSDP and in a server."""
    device = embedded.device.type
    return embedded.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else embedded


def _normed(module: Any, hidden: torch.Tensor) -> Any:
    return rms_norm(hidden, module.weight, module.variance_epsilon)


def rms_norm(hidden: torch.Tensor, weight: torch.Tensor, epsilon: float) -> Any:
    """One kernel on a GPU, which sums in fp32. transformers' own runs several, and keeps fp32 copies."""
    weight = weight.to(hidden.dtype)  # the kernel takes no mixed types
    with torch.autocast(hidden.device.type, enabled=False):
        if hidden.is_cpu and hidden.dtype == torch.float32:
            return _RMSNorm.apply(hidden, weight, epsilon)
        return nn.functional.rms_norm(hidden, weight.shape, weight, epsilon)


class _RMSNorm(torch.autograd.Function):
    """PyTorch has no such kernel for a CPU. This makes one tensor of the input's size in each direction."""

    @staticmethod
    def forward(ctx: Any, hidden: torch.Tensor, weight: torch.Tensor, epsilon: float) -> torch.Tensor:
        length: torch.Tensor = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True)
        scale = (length.square() / len(weight) + epsilon).rsqrt()
        ctx.save_for_backward(hidden, weight, scale)
        return (hidden * scale).mul_(weight)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        hidden, weight, scale = ctx.saved_tensors
        room = (upstream[0] * hidden).mul_(scale)
        of_weight = room.flatten(0, -2).sum(0)
        along = (room @ weight)[..., None] * scale / len(weight)  # what the scaling takes back
        of_hidden = torch.mul(upstream[0], weight, out=room).addcmul_(hidden, along, value=-1).mul_(scale)
        return of_hidden, of_weight, None
