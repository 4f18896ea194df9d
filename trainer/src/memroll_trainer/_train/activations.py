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
            module.forward = functools.partial(_rms_norm, module)


def _narrowed(_: nn.Module, __: Any, embedded: torch.Tensor) -> torch.Tensor:
    """The residual stream takes the embeddings' type. This makes it what it is under FSDP and in a server."""
    device = embedded.device.type
    return embedded.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else embedded


def _rms_norm(module: Any, hidden: torch.Tensor) -> torch.Tensor:
    """One kernel on a GPU, which sums in fp32. transformers' eight keep fp32 copies for the backward pass."""
    weight = module.weight.to(hidden.dtype)  # the kernel takes no mixed types
    with torch.autocast(hidden.device.type, enabled=False):
        return nn.functional.rms_norm(hidden, weight.shape, weight, module.variance_epsilon)
