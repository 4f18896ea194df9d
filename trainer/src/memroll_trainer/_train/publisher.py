"""Publishes each version: as a patch where the servers can use one, and always as a whole checkpoint.

A patch is renamed into place while checkpoints/N is still a draft that lacks only its weights. From then on
servers may sample from version N, so it is never trained again: checkpoint N-1 and the patch define it, and
`recover` finishes the draft after a crash. The draft's memroll.json vouches for the patch, so a patch that a
rollback has left behind counts for nothing.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from memroll_trainer import _disk, _patch
from memroll_trainer._errors import InputError, one_line
from memroll_trainer._train import checkpoint
from memroll_trainer._train.checkpoint import Weights
from memroll_trainer._train.folder import RunFolder
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.status import log

# Of the checkpoint's bytes. A server scatters a patch's values, which is slower than copying whole tensors.
_LARGEST_PATCH = 1 / 2


class Publisher:
    """For rank 0. Calls must not overlap, and each `publish` is followed by a `finish`."""

    def __init__(self, learner: Learner, folder: RunFolder, env: dict[str, Any]) -> None:
        self._learner, self._folder, self._env = learner, folder, env
        self._patched: Weights | None = None  # the newest version's stored tensors, if it has a patch

    def publish(self, weights: Weights, version: int, record: Callable[[str, int], None]) -> None:
        """Calls `record` with the kind and size of what the servers get, just before they can see it."""
        learner, folder, final = self._learner, self._folder, self._folder.checkpoint(version)
        changes, draft = self._compare(weights, version), _disk.draft_of(final)
        with _disk.writing(final):
            draft.mkdir()
            checkpoint.describe(learner, folder, version, self._env, changes is not None, draft)
            if changes is not None:
                checkpoint.copy_all_but_weights(folder.checkpoint(version - 1), learner.source, draft)
            elif learner.adapter:
                checkpoint.write_adapter(learner, weights, draft)
            else:
                checkpoint.write_model(learner.model, weights, learner.world.dtype, learner.source, draft)
        _disk.sync_tree(draft)
        if changes is None:
            record("checkpoint", sum(file.stat().st_size for file in draft.glob("*.safetensors")))
            _disk.commit(draft, final)
            return
        _disk.sync(folder.checkpoints)
        # A folder, so that the sweep also finds the temporary file of safetensors.
        scratch = _disk.draft_of(folder.patches / str(version))
        patch = scratch / "patch"
        with _disk.writing(folder.patch(version)):
            scratch.mkdir(parents=True)
            _patch.write(changes, patch)
            shutil.copymode(draft / "memroll.json", patch)  # the server may be another user's
        _disk.sync(patch)
        _disk.sync(folder.path)
        record("patch", patch.stat().st_size)
        _disk.commit(patch, folder.patch(version))
        scratch.rmdir()

    def finish(self, version: int) -> None:
        """Writes the checkpoint of a version that was published as a patch. Any thread may call it."""
        if self._patched is not None:
            _fill(self._folder, version, self._patched)

    def _compare(self, weights: Weights, version: int) -> list[_patch.Change] | None:
        """Returns None for a version that gets no patch.

        The first gets none, since the servers' starting model may be stored otherwise than the trainer's. The
        others are compared with what was published, which a replay on a GPU does not reproduce exactly.
        """
        before, self._patched = self._patched, None
        control = self._folder.control()
        if not (control and control.patches) or self._learner.adapter or version == 1:
            return None
        try:
            before = before or checkpoint.read(self._folder.checkpoint(version - 1))
            after = checkpoint.as_stored(self._learner.model, weights)
            changes = _patch.between(before, after, _LARGEST_PATCH * sum(t.nbytes for t in after.values()))
        except Exception as error:  # a whole checkpoint always does, and writing it reports a lasting fault
            log.info("version %d gets no patch: %s", version, one_line(error))
            return None
        self._patched = after
        return changes


def recover(folder: RunFolder) -> None:
    """Writes the checkpoint of a version that an earlier trainer published only as a patch."""
    version = folder.published() + 1
    patch, draft = folder.patch(version), _disk.draft_of(folder.checkpoint(version))
    if version == 1 or not patch.exists() or not checkpoint.has_patch(draft):
        return
    previous = folder.checkpoint(version - 1)
    try:
        tensors = checkpoint.read(previous)
        _patch.apply(_patch.read(patch), tensors)
    except (ValueError, FileNotFoundError, SafetensorError) as error:
        raise InputError(
            f"cannot make checkpoint {version} from {previous} and {patch}: {one_line(error)}; "
            f"restore them, or delete the patch to train batch {version} again"
        ) from None
    log.info("writing checkpoint %d from its patch", version)
    _fill(folder, version, tensors)


def _fill(folder: RunFolder, version: int, tensors: Weights) -> None:
    final = folder.checkpoint(version)
    draft = _disk.draft_of(final)
    with _disk.writing(final):
        _clear(draft)
        checkpoint.write_weights_like(folder.checkpoint(version - 1), tensors, draft)
    _disk.commit(draft, final)


def _clear(draft: Path) -> None:
    """Deletes what an earlier attempt wrote of the weights."""
    for path in [*draft.glob("*.safetensors"), *draft.glob(".tmp*")]:
        path.unlink()
