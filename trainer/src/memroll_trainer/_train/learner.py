"""The weights being trained and their optimizer, on one device or sharded over the ranks."""

import contextlib
import math
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from transformers import PreTrainedModel

from memroll_trainer._train import attention, pulse
from memroll_trainer._train.offload import Offload
from memroll_trainer._train.packing import Inputs
from memroll_trainer._train.scorer import Scorer
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.source import Source, fingerprint
from memroll_trainer._train.status import log
from memroll_trainer._train.world import World


def local(tensor: torch.Tensor) -> torch.Tensor:
    """Returns this rank's rows of a tensor, sharing their memory."""
    tensor = tensor.detach()
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor


class Learner:
    """Made on the CPU. Nothing touches the device before `wake`, or between `sleep` and `wake`."""

    optimizer: torch.optim.AdamW

    def __init__(self, source: Source, settings: Settings, world: World) -> None:
        self.source, self.world = source, world
        self.model = source.load(world.dtype)
        self.fingerprint = fingerprint(self.model)
        self.scorer = Scorer(
            self.model, source.name, settings.share_prefixes, settings.gradient_checkpointing
        )
        if settings.share_prefixes and not self.scorer.shares:
            log.info("training on plain rows: %s", attention.obstacle(self.model.config))
        self.adapter = _add_lora(self.model, settings) if settings.lora_rank else None
        self.offload = Offload(world.device)
        self.placed = False
        self._reference: Scorer | None = None

    def trained(self) -> dict[str, nn.Parameter]:
        """Returns the fp32 master weights."""
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def wake(self, fused: bool = False) -> None:
        """`fused` asks for AdamW's fused kernel on a CPU too. It rounds otherwise, so replays avoid it."""
        if not self.placed:
            _place(self.scorer, self.world)
            fused = fused or self.world.device.type == "cuda"
            self.optimizer = torch.optim.AdamW(self.trained().values(), fused=fused or None)
            self.placed = True
        self.offload.come_back()

    def sleep(self) -> None:
        if self.placed:
            scorers = [scorer for scorer in (self.scorer, self._reference) if scorer is not None]
            weights = [weight for scorer in scorers for weight in scorer.parameters()]
            moments = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
            self.offload.leave(local(tensor) for tensor in weights + moments)

    def score(
        self, inputs: Inputs, temperature: float = 1.0, entropy_gradient: bool = False
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns each completion token's log-probability, and the entropy at its position."""
        with self._autocast():
            logprobs, entropies = self.scorer(inputs, temperature, entropy_gradient)
        pulse.advance()
        return logprobs, entropies

    def score_only(self, inputs: Inputs, temperature: float) -> torch.Tensor:
        """Returns each completion token's log-probability, with no gradient."""
        return self._without_gradient(self.scorer, inputs, temperature)

    def score_at_start(self, inputs: Inputs, temperature: float) -> torch.Tensor:
        """Returns each completion token's log-probability under the starting model."""
        with self._starting_model() as scorer:
            return self._without_gradient(scorer, inputs, temperature)

    def _without_gradient(self, scorer: Any, inputs: Inputs, temperature: float) -> torch.Tensor:
        with torch.no_grad(), self._autocast():
            logprobs: torch.Tensor = scorer(inputs, temperature, False)[0]
        if self.world.size > 1:
            scorer.reshard()  # FSDP leaves that to the backward pass, and there is none
        pulse.advance()
        return logprobs

    def backward(self, loss: torch.Tensor) -> None:
        """Adds the gradient of this rank's part of the loss."""
        # FSDP averages over the ranks, and the parts are meant to add up.
        (loss * self.world.size).backward()

    def step(self, rate: float, settings: Settings) -> float:
        """Clips and applies the gradient, and returns its norm. One that is not finite is dropped instead."""
        gradients = [local(weight.grad) for weight in self.trained().values() if weight.grad is not None]
        mine = torch.nn.utils.get_total_norm([g for g in gradients if g.numel()]).item()
        norm = math.sqrt(self.world.sum([mine * mine])[0])
        if math.isfinite(norm):
            if 0 < settings.max_grad_norm < norm:
                for gradient in gradients:
                    gradient.mul_(settings.max_grad_norm / norm)
            betas = (settings.adam_beta1, settings.adam_beta2)
            self.optimizer.param_groups[0].update(lr=rate, betas=betas, weight_decay=settings.weight_decay)
            self.optimizer.step()
        self.optimizer.zero_grad()
        return norm

    def gather(self) -> dict[str, torch.Tensor]:
        """Returns what a checkpoint holds, whole and on the host, on rank 0. Every rank must call it."""
        gathered: dict[int, torch.Tensor] = {}  # tied weights stay one tensor
        state = self.trained() if self.adapter else self.model.state_dict(keep_vars=True)
        for tensor in state.values():
            if id(tensor) not in gathered:
                whole: Any = tensor.detach()
                whole = whole.to(self.world.dtype) if isinstance(tensor, nn.Parameter) else whole
                whole = whole.full_tensor() if hasattr(whole, "full_tensor") else whole
                gathered[id(tensor)] = whole.to("cpu", copy=True) if self.world.leads else torch.empty(0)
        return {name: gathered[id(tensor)] for name, tensor in state.items()}

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self.world.device.type, torch.bfloat16, self.world.dtype == torch.bfloat16)

    @contextlib.contextmanager
    def _starting_model(self) -> Iterator[Any]:
        if self.adapter:
            from peft.helpers import rescale_adapter_scale

            # Disabling the adapter would also switch requires_grad, under FSDP's feet.
            with rescale_adapter_scale(self.adapter, 0.0):
                yield self.scorer
            return
        if self._reference is None:
            model = self.source.load(self.world.dtype).requires_grad_(False)
            self._reference = Scorer(model, self.source.name, self.scorer.shares, checkpointing=False)
            _place(self._reference, self.world)
        yield self._reference


def _add_lora(model: PreTrainedModel, settings: Settings) -> Any:
    """Adds adapters to the model in place, and returns PEFT's wrapper of it."""
    from peft import LoraConfig, get_peft_model
    from peft.tuners.lora import LoraLayer

    alpha: Any = int(settings.lora_alpha) if settings.lora_alpha.is_integer() else settings.lora_alpha
    config = LoraConfig(
        task_type="CAUSAL_LM", r=settings.lora_rank, lora_alpha=alpha, target_modules="all-linear"
    )
    torch.manual_seed(settings.seed)  # every rank, and every replay, starts from the same adapter
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="fan_in_fan_out")
        adapter = get_peft_model(model, config).eval()
    for module in model.modules():
        if isinstance(module, LoraLayer):
            # Each input would be copied to the adapter's fp32, and by autocast back again.
            module.cast_input_dtype_enabled = False
    return adapter


def _place(scorer: Scorer, world: World) -> None:
    """Moves the model to the device a layer at a time, so that no rank ever holds all of it in fp32."""
    if world.device.type == "cuda":
        torch.cuda.set_device(world.device)
    if world.size > 1:
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

        mesh = init_device_mesh(world.device.type, (world.size,))
        policy = MixedPrecisionPolicy(world.dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    moved: set[nn.Module] = set()
    for unit in [*scorer.layers(), scorer]:
        for module in unit.modules():
            if module in moved:
                continue
            moved.add(module)
            for weight in module.parameters(recurse=False):
                dtype = torch.float32 if weight.requires_grad else world.dtype
                # A copy, because loaded weights may be a mapping of their file.
                weight.data = weight.data.to(world.device, dtype, copy=True)
            for name, buffer in module.named_buffers(recurse=False):
                setattr(module, name, buffer.to(world.device))
        if world.size > 1:
            fully_shard(unit, mesh=mesh, mp_policy=policy, reshard_after_forward=unit is not scorer)
