"""Writes weights as an ordinary Hugging Face or PEFT folder."""

import shutil
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from transformers import PreTrainedModel

from memroll_trainer import _disk, _model_folder
from memroll_trainer._train.folder import RunFolder
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.source import Source

Weights = dict[str, torch.Tensor]

# The run's records of its settings and its tasks, which an evaluation needs wherever a checkpoint goes.
_CARRIED = ("trained_with.json", "trained_on.json")


def publish(learner: Learner, weights: Weights, folder: RunFolder, version: int, env: dict[str, Any]) -> None:
    final = folder.checkpoints / str(version)
    draft = _disk.draft_of(final)
    draft.mkdir()
    if learner.adapter:
        write_adapter(learner, weights, draft)
    else:
        write_model(learner.model, weights, learner.world.dtype, learner.source, draft)
    kind = "lora" if learner.adapter else "full"
    about = {"version": version, "kind": kind, "base_model": learner.source.name, "env": env}
    (draft / "memroll.json").write_text(_disk.to_json(about))
    for name in _CARRIED:
        if (folder.path / name).is_file():
            shutil.copyfile(folder.path / name, draft / name)
    if (folder.path / "templates").is_dir():
        shutil.copytree(folder.path / "templates", draft / "templates")
    _disk.commit(draft, final)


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


def _write_companions(source: Source, into: Path) -> None:
    for name, content in source.companions.items():
        (into / name).write_bytes(content)
    _model_folder.share_weights(into)
