"""The run folder: where things are, how far the run has come, and what may be deleted."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from memroll_trainer import _disk
from memroll_trainer._errors import InputError
from memroll_trainer._train.settings import Settings


@dataclass(frozen=True)
class Control:
    """control.json: what `grpo train` asks of the trainer."""

    batches: int
    keep_from: int
    keep: frozenset[int]
    hold: bool = False  # the servers have the GPUs, so no batch may be begun
    patches: bool = False  # the servers can take patches


class RunFolder:
    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise InputError(
                f"{path} is not a folder; name the --out folder of `grpo train` or `rollout run`"
            )
        self.path = path.resolve()
        self.config = self.path / "config.yaml"
        self.checkpoints = self.path / "checkpoints"
        self.patches = self.path / "patches"
        self.optimizer = self.path / "optimizer"
        if not any((self.path / name).exists() for name in ("config.yaml", "control.json", "batches")):
            raise InputError(f"{path} is not a run folder: it has neither config.yaml nor batches/")

    def batch(self, number: int) -> Path:
        return self.path / "batches" / f"{number:06d}.arrow"

    def checkpoint(self, version: int) -> Path:
        return self.checkpoints / str(version)

    def patch(self, version: int) -> Path:
        return self.patches / f"patch-{version:012d}.safetensors"

    def last_batch(self) -> int:
        stems = (path.stem for path in self.path.glob("batches/*.arrow"))
        return max((int(stem) for stem in stems if stem.isdecimal()), default=0)

    def published(self) -> int:
        """Returns the newest checkpoint's version; 0 is the starting model."""
        return max(_disk.versions(self.checkpoints), default=0)

    def saved(self) -> int:
        """Returns the version of the newest optimizer state, or 0."""
        return max(_disk.versions(self.optimizer), default=0)

    def control(self) -> Control | None:
        path = self.path / "control.json"
        try:
            fields = _disk.read_json(path)
        except FileNotFoundError:
            return None
        batches, keep_from, keep = fields.get("batches"), fields.get("keep_from", 0), fields.get("keep") or []
        if not isinstance(keep, list) or any(type(n) is not int for n in [batches, keep_from, *keep]):
            raise InputError(f"{path}: batches and keep_from must be whole numbers, and keep a list of them")
        hold, patches = (fields.get(key) is True for key in ("hold", "patches"))
        return Control(fields["batches"], keep_from, frozenset(keep), hold, patches)

    def sweep(self) -> None:
        """Deletes what a killed trainer left half written or half removed, and rolled-back patches."""
        published = self.published()
        self._delete_patches(lambda version: version > published)
        _disk.sweep(self.patches)
        for parent in (self.checkpoints, self.optimizer):
            with _disk.writing(parent):
                parent.mkdir(exist_ok=True)
            _disk.sweep(parent)
        _disk.sync(self.path)

    def prune(self, settings: Settings) -> None:
        """Deletes the checkpoints and patches that nothing keeps, and all but the newest optimizer state."""
        control = self.control()
        for version in _disk.versions(self.checkpoints)[: -settings.keep_last]:
            periodic = settings.keep_every and version % settings.keep_every == 0
            wanted = control and (version >= control.keep_from or version in control.keep)
            if not periodic and not wanted:
                _disk.remove(self.checkpoint(version))
        self._delete_patches(lambda version: not control or version <= control.keep_from)
        for version in _disk.versions(self.optimizer)[:-1]:
            _disk.remove(self.optimizer / str(version))

    def _delete_patches(self, unwanted: Callable[[int], bool]) -> None:
        for path in self.patches.glob("patch-*"):
            named = re.fullmatch(r"patch-([0-9]{12})\.safetensors", path.name)
            if named and unwanted(int(named[1])):
                path.unlink()
                _disk.sync(self.patches)
