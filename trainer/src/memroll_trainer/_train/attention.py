"""Attention for packed lines: a prefix sees itself, and each suffix sees its prefix and itself."""

from typing import Any

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig

from memroll_trainer._train import flash
from memroll_trainer._train.packing import Layout

NAME = "memroll_shared_prefix"

# Architectures in which tokens meet only in plain causal attention, once in a layer, and positions come only
# from position_ids. Recurrent layers, chunked attention or position biases would be silently wrong in a
# packed line, so a type is listed here only together with its test against transformers' own forward pass.
ARCHITECTURES = ("cohere", "gpt2", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "qwen3_moe")


def obstacle(config: PreTrainedConfig) -> str | None:
    """Returns why this model cannot share prefixes, or None if it can."""
    if config.model_type not in ARCHITECTURES:
        return f"packed attention is not tested for {config.model_type} models"
    kinds = set(getattr(config, "layer_types", None) or [])
    if kinds - {"full_attention"} or getattr(config, "sliding_window", None):
        return "the model has sliding-window attention"
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") in ("dynamic", "longrope"):
        return "the model's rotary frequencies depend on the longest row"
    return None


def _attend(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    *,
    memroll_layout: Layout | None,
    memroll_kept: list[flash.Result] | None = None,
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Takes (lines, heads, positions, width) and returns (lines, positions, heads, width), for transformers.

    `memroll_layout` has no default, so that a model which fails to pass it down fails loudly. A layer that
    will be computed again passes the same `memroll_kept` both times, and its attention is computed once.
    """
    layout = memroll_layout or ((query.shape[2], ()),)
    # Under autocast the rotary embedding may leave queries and keys in fp32, which flash attention refuses.
    query, key = query.to(value.dtype), key.to(value.dtype)
    if flash.usable(query, key, value):
        output = flash.attend(
            query, key, value, layout, scaling, [] if memroll_kept is None else memroll_kept
        )
    else:
        output = _row_by_row(query, key, value, layout, scaling)
    return output.transpose(1, 2), None


def _row_by_row(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, layout: Layout, scale: float | None
) -> torch.Tensor:
    """For what has no flash kernel, such as fp32 on a GPU, or a GPU older than the A100."""
    # With fewer key heads than query heads, PyTorch may fall back to a kernel that stores every score.
    key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], dim=1) for t in (key, value))
    # One split has one concatenation as its backward; each slice would fill a whole line with zeros.
    lengths = [length for prefix, suffixes in layout for length in (prefix, *suffixes)]
    segments = zip(*(t.split(lengths, dim=2) for t in (query, key, value)), strict=True)
    outputs = []
    for _, suffixes in layout:
        q, prefix_k, prefix_v = next(segments)
        outputs.append(scaled_dot_product_attention(q, prefix_k, prefix_v, is_causal=True, scale=scale))
        for _ in suffixes:
            q, k, v = next(segments)
            k, v = torch.cat([prefix_k, k], dim=2), torch.cat([prefix_v, v], dim=2)
            bias = causal_lower_right(q.shape[2], k.shape[2])  # a flag to a fused kernel, and no tensor
            outputs.append(scaled_dot_product_attention(q, k, v, attn_mask=bias, scale=scale))
    return torch.cat(outputs, dim=2)


AttentionInterface.register(NAME, _attend)
# cuDNN's attention, which PyTorch may prefer on recent GPUs, plans anew for each length.
torch.backends.cuda.enable_cudnn_sdp(False)
