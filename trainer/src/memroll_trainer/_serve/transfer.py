"""Weight updates through patches, with the steps and the rules of vLLM's sparse_disk.

Invariant: patches go into a copy of the checkpoint, each whole or not at all, and the model is written only
from a copy that has reached the version asked for. So whatever is refused, the served weights do not change.

Clients know two refusals by vLLM's words: "already active" and "has applied version".
"""

from pathlib import Path

from torch import Tensor

from memroll_trainer import _patch
from memroll_trainer._errors import InputError, one_line
from memroll_trainer._serve.policy import Policy
from memroll_trainer._serve.weights import read_files


class Transfer:
    """Only `update` touches the policy."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._folder = Path()
        self._base: int | None = None
        self._copy: dict[str, Tensor] = {}
        self._copy_version = 0
        self._model_version = 0
        self._active = self._updated = False

    def init(self, folder: str, base: int) -> None:
        """Makes the next update start from the checkpoint last loaded whole, and call that version `base`."""
        if self._base is None:
            self._base = self._model_version = base
        if base != self._base:
            raise InputError(f"base_version is {self._base} until this server restarts, and cannot be {base}")
        self._folder, self._copy, self._copy_version = Path(folder), {}, base

    def start(self) -> None:
        if self._active:
            raise InputError("a weight update is already active; POST /finish_weight_update first")
        self._active, self._updated = True, False

    def update(self, version: int) -> None:
        """Replaces every weight with that version's. A failure ends the update."""
        self._end()
        if self._base is None:
            raise InputError("no folder of patches is known; POST /init_weight_transfer_engine first")
        if version < (newest := max(self._model_version, self._copy_version)):
            raise InputError(f"this server has applied version {newest}, and cannot go back to {version}")
        if not self._copy:
            # Cloned, because the tensors map files that the trainer will delete.
            self._copy = {name: tensor.clone() for name, tensor in read_files(self._policy.source).items()}
        while self._copy_version < version:
            file = self._folder / f"patch-{self._copy_version + 1:012d}.safetensors"
            try:
                _patch.apply(_patch.read(file), self._copy)
            except (OSError, ValueError) as error:
                raise InputError(f"cannot apply {file}: {one_line(error)}") from error
            self._copy_version += 1
        self._policy.replace(self._copy)
        self._model_version = version
        self._active = self._updated = True

    def finish(self) -> None:
        self._end()
        if not self._updated:
            raise InputError("the update did not load any weights; start another")

    def _end(self) -> None:
        if not self._active:
            raise InputError("no weight update is active; POST /start_weight_update first")
        self._active = False
