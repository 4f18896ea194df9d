"""Remembers a folder's Weights & Biases run, and the order in which its rows are sent.

Invariant: row N of the run is line N of the ledger, which is on disk before the row is sent. So the number of
rows that the service has says exactly which are missing.
"""

import secrets
from pathlib import Path

from memroll_trainer import _disk
from memroll_trainer._errors import InputError


class Ledger:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._state = folder / "memroll.json"
        if not self._state.exists():
            self.begin()
            return
        state = _disk.read_json(self._state)
        self.id: str = state["id"]
        self.offline: str = state["offline"]  # the name of the last start's folder, if it was offline
        if self._is_copy_of(Path(state["folder"])):
            self.begin()
            return
        with _disk.writing(self._rows), self._rows.open("a+") as file:
            file.seek(0)
            whole = file.read().rpartition("\n")
            file.truncate(len(whole[0] + whole[1]))
        self.digests: list[str] = whole[0].split()
        self.save()

    def begin(self) -> None:
        """Goes over to a new run. WANDB_RUN_ID has no say, as it may name another folder's."""
        self.id, self.offline, self.digests = secrets.token_hex(6), "", []
        self._state.unlink(missing_ok=True)
        self._rows.unlink(missing_ok=True)
        self.save()

    def save(self) -> None:
        draft = _disk.draft_of(self._state)
        with _disk.writing(draft):
            draft.write_text(_disk.to_json({"id": self.id, "folder": self._folder, "offline": self.offline}))
        _disk.commit(draft, self._state)

    def extend(self, digests: list[str]) -> None:
        with _disk.writing(self._rows), self._rows.open("a") as file:
            file.writelines(digest + "\n" for digest in digests)
        _disk.sync(self._rows)
        self.digests += digests

    @property
    def _rows(self) -> Path:
        return self._folder / "memroll.rows"

    def _is_copy_of(self, original: Path) -> bool:
        """A folder that was moved, and so is the only one with its id, keeps its run."""
        try:
            same_run = _disk.read_json(original / self._state.name).get("id") == self.id
        except (OSError, InputError) as error:
            return isinstance(error, PermissionError)  # it is someone else's
        return same_run and not original.samefile(self._folder)
