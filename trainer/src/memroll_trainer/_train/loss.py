"""The GRPO loss."""

from dataclasses import dataclass

import torch

from memroll_trainer._train.settings import Settings


@dataclass(frozen=True)
class Loss:
    value: torch.Tensor  # these tokens' part of the batch's loss
    # For the log, one value for each token:
    clipped: torch.Tensor
    capped: torch.Tensor
    kl: torch.Tensor


def grpo_loss(
    logprobs: torch.Tensor,  # under the weights being trained
    entropies: torch.Tensor,
    *,
    old: torch.Tensor,  # under the weights at the start of the batch
    sampler: torch.Tensor | None,  # None turns importance weights off
    reference: torch.Tensor | None,  # under the starting model; None without a KL term
    advantages: torch.Tensor,
    batch_tokens: int,  # all of the batch's completion tokens: every rank's, and skipped rows' too
    settings: Settings,
) -> Loss:
    """Takes one value for each completion token. Only `logprobs` and `entropies` carry a gradient."""
    ratio = torch.exp(logprobs - old)
    free = ratio * advantages
    held = ratio.clamp(1 - settings.clip_low, 1 + settings.clip_high) * advantages
    terms = -torch.minimum(free, held)

    capped = torch.zeros_like(old, dtype=torch.bool)
    if sampler is not None:
        weight = torch.exp(old - sampler)
        capped = weight > settings.importance_cap
        terms = terms * weight.clamp(max=settings.importance_cap)
    kl = torch.zeros_like(old)
    if reference is not None:
        kl = torch.expm1(reference - logprobs) - (reference - logprobs)
        terms = terms + settings.kl_coef * kl
    if settings.entropy_coef:
        terms = terms - settings.entropy_coef * entropies
    return Loss(terms.sum() / batch_tokens, clipped=held < free, capped=capped, kl=kl.detach())
