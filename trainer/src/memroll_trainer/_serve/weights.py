"""A causal model's weights: loading them, and replacing them in place."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import AutoModelForCausalLM, PreTrainedModel
from transformers.utils.hub import cached_file

from memroll_trainer._errors import InputError, one_line


def load_model(source: str, dtype: torch.dtype, **options: Any) -> PreTrainedModel:
    """Loads a model onto the CPU. A checkpoint that leaves any weight at its random start is refused."""
    if (Path(source) / "adapter_config.json").exists():
        raise InputError(f"{source} is a LoRA adapter; serve its base model and use /v1/load_lora_adapter")
    try:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype, output_loading_info=True, trust_remote_code=False, **options
        )
    except Exception as error:  # The hub, safetensors and transformers share no base class.
        raise InputError(f"cannot load a causal model from {source}: {one_line(error)}") from error
    model: PreTrainedModel = loaded[0]
    if missing := sorted(loaded[1]["missing_keys"]):
        raise InputError(f"{source} lacks {len(missing)} of the model's weights, such as {missing[0]}")
    # SDPA cannot cap attention scores, and some releases of transformers use it all the same.
    if getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")
    model.eval().requires_grad_(False)
    return model


def read_files(source: str) -> dict[str, Tensor]:
    """Returns a checkpoint's tensors as its files have them. A hub's model must be in the cache."""
    folder = Path(source)
    if not folder.is_dir():
        try:
            folder = Path(cached_file(source, "config.json", local_files_only=True) or "").parent
        except (OSError, ValueError) as error:
            raise InputError(f"{source} is neither a folder nor a model in the hub's cache") from error
    tensors: dict[str, Tensor] = {}
    for file in sorted(folder.glob("model*.safetensors")):
        try:
            tensors |= load_file(file)
        except Exception as error:
            raise InputError(f"cannot read {file}: {one_line(error)}") from error
    return tensors


class Weights:
    """The model's tensors under their checkpoint names, which stay valid when adapters wrap its layers."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._dtype = model.dtype
        self._kind, self._config = type(model), model.config
        self._places: dict[str, tuple[torch.nn.Module, str]] = {}
        for name in model.state_dict():
            owner, _, attribute = name.rpartition(".")
            self._places[name] = model.get_submodule(owner), attribute

    def read(self, source: str) -> dict[str, Tensor]:
        """Returns a checkpoint's tensors if they replace every weight. The model is not touched."""
        tensors = read_files(source)
        if self._mismatch(tensors):
            # Slower, but transformers knows the layouts that differ between file and memory.
            tensors = load_model(source, self._dtype, use_safetensors=True).state_dict()
            if problem := self._mismatch(tensors):
                raise InputError(f"{source} does not fit the model being served: {problem}")
        return tensors

    def convert(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """As `read`, for the tensors of a checkpoint's files."""
        if self._mismatch(tensors):
            loaded: Any = self._kind.from_pretrained(
                None, config=self._config, state_dict=tensors, dtype=self._dtype, output_loading_info=True
            )
            if missing := loaded[1]["missing_keys"]:
                raise InputError(f"the checkpoint to be patched lacks {min(missing)}")
            tensors = loaded[0].state_dict()
            if problem := self._mismatch(tensors):
                raise InputError(f"the patched checkpoint does not fit the model being served: {problem}")
        return tensors

    def checksums(self) -> dict[str, str]:
        """Returns the SHA-256 of each weight's bytes, in the type that is served."""
        tensors = ((name, self._tensor(name).detach().cpu().reshape(-1)) for name in self._places)
        return {name: hashlib.sha256(t.view(torch.uint8).numpy().data).hexdigest() for name, t in tensors}

    def write(self, tensors: dict[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            self._tensor(name).copy_(tensor)

    def _tensor(self, name: str) -> Tensor:
        tensor: Tensor = getattr(*self._places[name])
        return tensor

    def _mismatch(self, tensors: dict[str, Tensor]) -> str | None:
        # Keyed by identity, because tied weights are one tensor under two names and are saved under one.
        given: dict[int, Tensor] = {}
        for name, tensor in tensors.items():
            if name not in self._places:
                return f"it has an unknown weight, {name}"
            target = self._tensor(name)
            if tensor.shape != target.shape:
                return f"{name} has shape {list(tensor.shape)}, not {list(target.shape)}"
            if (twin := given.setdefault(id(target), tensor)) is not tensor and not twin.equal(tensor):
                return f"{name} is tied to another weight here, but differs from it there"
        return next((f"it lacks {n}" for n in self._places if id(self._tensor(n)) not in given), None)
