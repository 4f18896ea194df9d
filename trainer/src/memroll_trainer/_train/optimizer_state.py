"""optimizer/N: fp32 master weights and Adam's moments.

Each rank writes its own rows of every tensor, to `R.safetensors`. The files' rows, in the order of the ranks,
make up the whole tensor, so any number of ranks can read them back.
"""

import contextlib
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, one_line
from memroll_trainer._train.learner import Learner, local
from memroll_trainer._train.world import World

_MOMENTS = ("exp_avg", "exp_avg_sq")


def save(learner: Learner, final: Path, **fields: Any) -> None:
    """Every rank must call it. `fields` go into state.json."""
    write(on_host(learner), learner.world, final, **fields)


def on_host(learner: Learner, lasting: bool = False) -> dict[str, torch.Tensor]:
    """Returns this rank's state. A learner that sleeps does not use the device.

    A `lasting` state is not changed by further training, until the learner next goes to sleep.
    """
    tensors = {}
    for name, weight in learner.trained().items():
        for key, tensor in {"weight": weight, **learner.optimizer.state.get(weight, {})}.items():
            live = local(tensor)
            host = learner.offload.readable(live)
            tensors[f"{key}/{name}"] = host.clone() if lasting and host is live else host
    return tensors


def write(tensors: dict[str, torch.Tensor], world: World, final: Path, **fields: Any) -> None:
    """Every rank must call it, with its own tensors."""
    draft = _disk.draft_of(final)
    mine, about = draft / f"{world.rank}.safetensors", draft / "state.json"
    with world.jointly(), _disk.writing(mine):
        draft.mkdir(exist_ok=True)
        save_file(tensors, mine)
        _disk.sync(mine)
    with world.jointly(), _disk.writing(about):
        if world.leads:
            about.write_text(_disk.to_json({"version": int(final.name), "ranks": world.size, **fields}))
            _disk.commit(draft, final)


def restore(learner: Learner, folder: Path) -> None:
    try:
        with contextlib.ExitStack() as stack:
            ranks = range(_disk.read_json(folder / "state.json")["ranks"])
            files = [stack.enter_context(safe_open(folder / f"{r}.safetensors", "pt")) for r in ranks]
            stored, state = set(files[0].keys()), {}
            for index, (name, weight) in enumerate(learner.trained().items()):
                _fill(weight, files, f"weight/{name}", learner)
                if f"step/{name}" in stored:
                    state[index] = {"step": files[0].get_tensor(f"step/{name}").clone()}
                    for key in _MOMENTS:
                        state[index][key] = _fill(torch.zeros_like(weight), files, f"{key}/{name}", learner)
    except (SafetensorError, FileNotFoundError, KeyError, TypeError, IndexError, ValueError) as error:
        raise InputError(
            f"{folder} is damaged ({one_line(error)}); restore it, or delete it to train from the start again"
        ) from None
    learner.optimizer.load_state_dict({**learner.optimizer.state_dict(), "state": state})


def _fill(tensor: torch.Tensor, files: list[Any], key: str, learner: Learner) -> torch.Tensor:
    """Copies this rank's rows of a stored tensor into `tensor`."""
    parts = [file.get_slice(key) for file in files]
    shapes = [part.get_shape() for part in parts]
    if (sum(shape[0] for shape in shapes), *shapes[0][1:]) != tuple(tensor.shape):
        raise ValueError(f"{key} has another shape than the model's")
    mine = local(tensor)
    first = learner.world.rank * -(-len(tensor) // learner.world.size)  # FSDP cuts as torch.chunk does
    for part, (rows, *_) in zip(parts, shapes, strict=True):
        low, high = max(first, 0), min(first + len(mine), rows)
        if low < high:
            mine[low - first : high - first].copy_(part[low:high])
        first -= rows
    return tensor
