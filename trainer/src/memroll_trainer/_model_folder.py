"""Model folders that a user names: one to load, or a new one to write."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, RunError


def refuse_missing(name: str) -> None:
    """Refuses a name that can only be a path, if no folder is there. The hub's message would mislead."""
    if (name.startswith(("/", ".", "~")) or name.count("/") > 1) and not Path(name).is_dir():
        raise InputError(f"{name} is not a folder; give a model's folder or its hub id")


def vacant(out: Path) -> Path:
    """Returns the absolute path of an --out that `writing` can take."""
    final = out.resolve()
    if final.exists() and not (final.is_dir() and not any(final.iterdir())):
        raise InputError(f"{out} already exists; remove it or choose another --out")
    if os.path.ismount(final):
        raise InputError(f"{out} is a mount point, which cannot be replaced; name a new folder inside it")
    return final


@contextlib.contextmanager
def writing(out: Path) -> Iterator[Path]:
    """Yields a hidden folder that becomes `out` after the block, or is deleted if the block fails."""
    draft = _disk.draft_of(out)
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with _disk.writing(draft):
            draft.mkdir(parents=True)
            yield draft
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    try:
        _disk.commit(draft, out)
    except RunError as error:
        if not draft.exists():
            raise
        # It may hold hours of training.
        raise RunError(f"{error}; the model is in {draft}, so move it") from None


def share_weights(folder: Path) -> None:
    """safetensors makes its files private, and the server may be another user's."""
    for weights in folder.glob("*.safetensors"):
        shutil.copymode(folder / "tokenizer.json", weights)
