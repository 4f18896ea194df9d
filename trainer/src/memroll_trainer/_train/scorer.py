"""Log-probabilities and entropies of completion tokens, without ever holding a micro-batch's logits."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import PreTrainedModel
from transformers.modeling_layers import GradientCheckpointingLayer

from memroll_trainer._errors import InputError
from memroll_trainer._train import activations, attention
from memroll_trainer._train.packing import Inputs

# Logits alive at a time: 512 MB in fp32, or about 880 positions of a 152K vocabulary.
SLICE_LOGITS = 2**27


class Scorer(nn.Module):
    """Runs a language model's body and head apart. It is FSDP's root, so it is entered by calling it."""

    def __init__(self, model: PreTrainedModel, name: str, share_prefixes: bool, checkpointing: bool) -> None:
        super().__init__()
        # Evaluation mode throughout: with dropout, a token's probability would not be the sampler's.
        self.model = model.eval()
        self._finish = _logit_transform(model, name)
        self._vocabulary = model.get_output_embeddings().weight.shape[0]
        self.shares = share_prefixes and attention.obstacle(model.config) is None
        if model.config.model_type in attention.ARCHITECTURES:
            activations.narrow(model)
        if self.shares:
            model.set_attn_implementation(attention.NAME)
        if checkpointing:
            # transformers' own switch acts in training mode only.
            for layer in self.layers():
                layer.forward = functools.partial(_recomputed, layer.forward)

    def layers(self) -> list[nn.Module]:
        return [module for module in self.model.modules() if isinstance(module, GradientCheckpointingLayer)]

    def forward(
        self, inputs: Inputs, temperature: float, entropy_gradient: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        extra: dict[str, Any] = {"memroll_layout": inputs.layout} if self.shares else {}
        if inputs.positions is not None:
            extra["position_ids"] = inputs.positions
        hidden = self.model.base_model(input_ids=inputs.ids, use_cache=False, **extra).last_hidden_state
        hidden = hidden.flatten(0, 1).index_select(0, inputs.sources)

        score: Callable[..., Any] = self._score
        step = max(1, SLICE_LOGITS // self._vocabulary)
        if len(hidden) > step:
            score = functools.partial(_recomputed, score)
        slices = zip(hidden.split(step), inputs.targets.split(step), strict=True)
        logprobs, entropies = zip(
            *(score(h, t, temperature, entropy_gradient) for h, t in slices), strict=True
        )
        return torch.cat(logprobs), torch.cat(entropies)

    def _score(
        self, hidden: torch.Tensor, targets: torch.Tensor, temperature: float, entropy_gradient: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        logits = self._finish(self.model.get_output_embeddings()(hidden).float())
        logprobs = (logits if temperature == 1 else logits / temperature).log_softmax(dim=-1)
        spread = logprobs if entropy_gradient else logprobs.detach()
        return logprobs.gather(-1, targets[:, None])[:, 0], -(spread.exp() * spread).sum(dim=-1)


def _recomputed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls the function, and again in the backward pass in place of keeping its activations."""
    if not torch.is_grad_enabled():
        return function(*args, **kwargs)
    if "memroll_layout" in kwargs:
        kwargs["memroll_kept"] = []  # attention's output is small for what it costs
    return checkpoint(
        functools.partial(function, **kwargs), *args, use_reentrant=False, preserve_rng_state=False
    )


def _logit_transform(model: PreTrainedModel, name: str) -> Callable[[torch.Tensor], torch.Tensor]:
    """Returns what the model does to its head's output, once its own forward pass has confirmed it."""
    config = model.config.get_text_config()
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    cap = getattr(config, "final_logit_softcapping", None)

    def finish(logits: torch.Tensor) -> torch.Tensor:
        logits = logits if scale == 1 else logits * scale
        return torch.tanh(logits / cap) * cap if cap else logits

    if not _explains(model, finish):
        raise InputError(
            f"{name}: {type(model).__name__} makes its logits in a way that the trainer cannot reproduce; "
            "use a model with a plain, scaled or soft-capped output layer"
        )
    return finish


def _explains(model: PreTrainedModel, finish: Callable[[torch.Tensor], torch.Tensor]) -> bool:
    """Swaps the head's output for a wide ramp, on which any scale or cap shows whatever the weights are."""
    head = model.get_output_embeddings()
    seen: dict[str, torch.Tensor] = {}
    if head is None or model.base_model is model:
        return False

    def at_body(_: nn.Module, __: Any, output: Any) -> None:
        seen["body"] = output[0]

    def at_head(_: nn.Module, args: Any, output: torch.Tensor) -> torch.Tensor:
        seen["head"] = args[0]
        seen["ramp"] = torch.linspace(-100, 100, output.numel()).view(output.shape)
        return seen["ramp"].clone()

    with (
        model.base_model.register_forward_hook(at_body),
        head.register_forward_hook(at_head),
        torch.no_grad(),
    ):
        logits = model(input_ids=torch.tensor([[1, 2]]), use_cache=False).logits
    return (
        len(seen) == 3
        and seen["head"].shape == seen["body"].shape
        and torch.allclose(seen["head"].float(), seen["body"].float(), rtol=0, atol=0, equal_nan=True)
        and logits.shape == seen["ramp"].shape
        and torch.allclose(logits.float(), finish(seen["ramp"]), rtol=1e-4, atol=1e-4)
    )
