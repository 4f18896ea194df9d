"""Weights as an ordinary Hugging Face or PEFT folder."""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from memroll_trainer import _disk, _model_folder
from memroll_trainer._train.folder import RunFolder
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.source import Source

Weights = dict[str, torch.Tensor]

# The run's records of its settings and its tasks, which an evaluation needs wherever a checkpoint goes.
_CARRIED = ("trained_with.json", "trained_on.json")
_ABOUT = "memroll.json"
_INDEX = "model.safetensors.index.json"


def describe(
    learner: Learner, folder: RunFolder, version: int, env: dict[str, Any], patch: bool, into: Path
) -> None:
    """Writes what a checkpoint says of its run. `patch` says that the version is published as one."""
    kind = "lora" if learner.adapter else "full"
    about = {"version": version, "kind": kind, "base_model": learner.source.name, "env": env}
    (into / _ABOUT).write_text(_disk.to_json(about | ({"patch": True} if patch else {})))
    for name in _CARRIED:
        if (folder.path / name).is_file():
            shutil.copyfile(folder.path / name, into / name)
    if (folder.path / "templates").is_dir():
        shutil.copytree(folder.path / "templates", into / "templates")


def has_patch(checkpoint: Path) -> bool:
    try:
        return json.loads((checkpoint / _ABOUT).read_bytes()).get("patch") is True
    except (FileNotFoundError, ValueError):  # a draft that was never synced
        return False


def write_model(
    model: PreTrainedModel, weights: Weights, dtype: torch.dtype, source: Source, into: Path
) -> None:
    model.save_pretrained(into, state_dict=weights)
    if model.dtype != dtype:
        # The config names the master weights' type, and servers choose theirs from it.
        model.config.dtype = dtype
        model.config.save_pretrained(into)
    _write_companions(source, into)


def write_adapter(learner: Learner, weights: Weights, into: Path) -> None:
    from peft import get_peft_model_state_dict

    adapter: Any = learner.adapter
    wrapped = {f"base_model.model.{name}": tensor for name, tensor in weights.items()}
    tensors = get_peft_model_state_dict(adapter, wrapped, save_embedding_layers=False)
    save_file(tensors, into / "adapter_model.safetensors", {"format": "pt"})
    config = adapter.peft_config["default"]
    config.inference_mode = True
    config.save_pretrained(str(into))
    _write_companions(learner.source, into)


def as_stored(model: PreTrainedModel, weights: Weights) -> Weights:
    """Returns the tensors that `write_model` stores: tied ones once, and fused ones as files have them."""
    # Neither is documented, so a release that moves them must cost only the patches.
    from transformers.core_model_loading import revert_weight_conversion
    from transformers.modeling_utils import remove_tied_weights_from_state_dict

    stored = revert_weight_conversion(model, remove_tied_weights_from_state_dict(dict(weights), model))
    return {name: tensor.contiguous() for name, tensor in stored.items()}


def read(checkpoint: Path) -> Weights:
    """Returns a full checkpoint's tensors. Changing them does not change its files."""
    return {name: tensor for file in _files(checkpoint) for name, tensor in load_file(file).items()}


def copy_all_but_weights(previous: Path, source: Source, into: Path) -> None:
    """With `write_weights_like`, it writes what `write_model` would, without touching the model."""
    for name in ("config.json", "generation_config.json", _INDEX):
        if (previous / name).exists():
            shutil.copyfile(previous / name, into / name)
    _write_companions(source, into)


def write_weights_like(previous: Path, tensors: Weights, into: Path) -> None:
    for path in _files(previous):
        with safe_open(path, "pt") as file:
            names, metadata = file.keys(), file.metadata()
        save_file({name: tensors[name] for name in names}, into / path.name, metadata)
    _model_folder.share_weights(into)


def _files(checkpoint: Path) -> list[Path]:
    if not (checkpoint / _INDEX).exists():
        return [checkpoint / "model.safetensors"]
    names = set(json.loads((checkpoint / _INDEX).read_bytes())["weight_map"].values())
    return [checkpoint / name for name in sorted(names)]


def _write_companions(source: Source, into: Path) -> None:
    for name, content in source.companions.items():
        (into / name).write_bytes(content)
    _model_folder.share_weights(into)
