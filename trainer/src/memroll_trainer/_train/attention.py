"""Attention for packed lines: a prefix sees itself, and each suffix sees its prefix and itself."""

from typing import Any

import torch
from torch.nn.attention.bias import causal_lower_right
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedConfig
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from memroll_trainer._train.packing import Layout

NAME = "memroll_shared_prefix"

# Architectures in which tokens meet only in plain causal attention and positions come only from
# position_ids. Recurrent layers, chunked attention or position biases would be silently wrong in a
# packed line, so a type is listed here only together with its test against plain rows.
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
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    """Takes (1, heads, positions, width) and returns (1, positions, heads, width), as transformers expects.

    `memroll_layout` has no default, so that a model which fails to pass it down fails loudly.
    """
    if memroll_layout is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **kwargs)
    # Under autocast the rotary embedding leaves queries and keys in fp32, which flash attention refuses.
    query, key = query.to(value.dtype), key.to(value.dtype)
    if query.is_cuda and query.dtype == torch.float32:
        # The only fused fp32 kernel wants as many key heads as query heads.
        key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], dim=1) for t in (key, value))
    options: dict[str, Any] = {"scale": kwargs.get("scaling"), "enable_gqa": query.shape[1] != key.shape[1]}

    # One split has one concatenation as its backward; each slice would fill a whole line with zeros.
    lengths = [length for prefix, suffixes in memroll_layout for length in (prefix, *suffixes)]
    segments = zip(*(t.split(lengths, dim=2) for t in (query, key, value)), strict=True)
    outputs = []
    for _, suffixes in memroll_layout:
        q, prefix_k, prefix_v = next(segments)
        outputs.append(scaled_dot_product_attention(q, prefix_k, prefix_v, is_causal=True, **options))
        for _ in suffixes:
            q, k, v = next(segments)
            k, v = torch.cat([prefix_k, k], dim=2), torch.cat([prefix_v, v], dim=2)
            # Fused GPU kernels take this as a flag. On a CPU it becomes a mask of suffix by row.
            bias = causal_lower_right(q.shape[2], k.shape[2])
            outputs.append(scaled_dot_product_attention(q, k, v, attn_mask=bias, **options))
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1), None


AttentionInterface.register(NAME, _attend)
# cuDNN's attention, which PyTorch may prefer on recent GPUs, plans anew for each length.
torch.backends.cuda.enable_cudnn_sdp(False)
