"""Attention over shared prefixes from flash attention's kernels, with no mask and no copy of a prefix.

A softmax over two sets of keys is a weighted mean of the softmax over each. So every prefix and suffix
attends to itself, all of a prefix's suffixes attend to it in one call, and the results are merged. Given the
merged result, the backward kernel yields each part's share of the gradient.

PyTorch's public function does not return those weights, so this calls the operators behind it, as PyTorch's
own ring attention does. A trainer tries them when it starts, and does without them if they fail.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.attention import SDPBackend

from memroll_trainer._train.packing import Layout

_aten = torch.ops.aten
enabled = True
# A GPU has a kernel for each width of a head. These are the usual ones, and the only ones that are tried.
WIDTHS = (64, 128)


class Result(NamedTuple):
    output: torch.Tensor  # (lines, heads, positions, width)
    log_sums: torch.Tensor  # (lines, heads, positions): the logarithm of each softmax's denominator
    extras: list[Any]  # for each part, what else the GPU's backward kernel wants from its forward one


def usable(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> bool:
    """Says whether to use `attend`: only where PyTorch would give these very tensors to the flash kernel."""
    if not enabled or (query.is_cuda and query.shape[-1] not in WIDTHS):
        return False
    choice = torch._fused_sdp_choice(query, key, value, is_causal=True, enable_gqa=True)
    return choice == SDPBackend.FLASH_ATTENTION.value


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    layout: Layout,
    scale: float | None,
    kept: list[Result],
) -> torch.Tensor:
    """Takes and returns (lines, heads, positions, width).

    The result is left in `kept` if that is empty. Otherwise the call must repeat the one that filled it.
    """
    if not kept:
        with torch.no_grad():
            kept.append(_forward(query, key, value, layout, scale))
    output: torch.Tensor = _Gradient.apply(query, key, value, layout, scale, kept[0])
    return output


def _parts(layout: Layout) -> Iterator[tuple[slice, slice]]:
    """Yields ranges of queries and of keys. Equal ranges are causal, and come before any that add to them."""
    end = 0
    for prefix, suffixes in layout:
        shared = slice(end, end + prefix)
        for length in (prefix, *suffixes):
            own = slice(end, end + length)
            yield own, own
            end += length
        if suffixes:
            yield slice(shared.stop, end), shared


def _forward(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, layout: Layout, scale: float | None
) -> Result:
    kernel = _aten._scaled_dot_product_flash_attention_for_cpu
    if query.is_cuda:
        kernel = _aten._scaled_dot_product_flash_attention
    lines, heads, positions, width = query.shape
    # Positions lie outermost in memory, as the output projection reads them.
    output = query.new_empty(lines, positions, heads, width).transpose(1, 2)
    log_sums, extras = query.new_empty(lines, heads, positions, dtype=torch.float32), []
    for q, k in _parts(layout):
        part, log_sum, *extra = kernel(
            query[:, :, q], key[:, :, k], value[:, :, k], is_causal=q == k, scale=scale
        )
        extras.append(extra)
        if q == k:
            output[:, :, q], log_sums[:, :, q] = part, log_sum
        else:
            # In fp32. The prefix's weight is often so near 1 that bf16 would lose the suffix's.
            own, lead = output[:, :, q], (log_sum - log_sums[:, :, q])[..., None]
            own.copy_((own * torch.sigmoid(-lead)).addcmul_(part, torch.sigmoid(lead)))
            log_sums[:, :, q] = torch.logaddexp(log_sums[:, :, q], log_sum)
    return Result(output, log_sums, extras)


class _Gradient(torch.autograd.Function):
    """Gives a result that is already computed its place in the graph."""

    @staticmethod
    def forward(
        ctx: Any,
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        layout: Layout,
        scale: float | None,
        result: Result,
    ) -> torch.Tensor:
        # An alias, because a kept tensor that pointed at the graph which keeps it would never be freed.
        output = result.output.detach()
        ctx.save_for_backward(query, key, value, output, result.log_sums)
        ctx.layout, ctx.scale, ctx.extras = layout, scale, result.extras
        return output

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        query, key, value, output, log_sums = ctx.saved_tensors
        totals = [torch.empty_like(tensor) for tensor in (query, key, value)]
        for (q, k), extra in zip(_parts(ctx.layout), ctx.extras, strict=True):
            given = (upstream[0][:, :, q], query[:, :, q], key[:, :, k], value[:, :, k], output[:, :, q])
            log_sum = log_sums[:, :, q].contiguous()  # the GPU's kernel ignores its strides
            if query.is_cuda:
                lengths, random = extra[:4], extra[4:6]
                gradients = _aten._scaled_dot_product_flash_attention_backward(
                    *given, log_sum, *lengths, 0.0, q == k, *random, scale=ctx.scale
                )
            else:
                gradients = _aten._scaled_dot_product_flash_attention_for_cpu_backward(
                    *given, log_sum, 0.0, q == k, scale=ctx.scale
                )
            for total, at, gradient in zip(totals, (q, k, k), gradients, strict=True):
                if q == k:
                    total[:, :, at] = gradient
                else:
                    total[:, :, at].add_(gradient)
        return (*totals, None, None, None)
