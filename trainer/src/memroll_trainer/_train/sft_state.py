"""What SFT keeps beside --out while it runs, so that the same command resumes."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, RunError
from memroll_trainer._train import optimizer_state
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.status import locked, log
from memroll_trainer._train.world import World

_SAVE_SECONDS = 120.0
# A large model's state takes minutes to write, so saves are spaced to take a twentieth of the time at most.
_WORK_PER_SAVE = 20


@contextlib.contextmanager
def folder_for(out: Path, world: World) -> Iterator[Path]:
    """Yields the hidden folder, locked. It goes once the block has succeeded, or if it holds no state."""
    folder = out.with_name(f".{out.name}.state")
    with contextlib.ExitStack() as stack:
        if world.leads:
            # Hours of training must not end at a folder that cannot be written.
            with _disk.writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(folder / "lock"))
            _disk.sweep(folder)
        finished = False
        try:
            world.barrier()
            yield folder
            finished = True
        finally:
            if world.leads and (finished or not _disk.versions(folder)):
                shutil.rmtree(folder, ignore_errors=True)


class State:
    """`recipe` has all that decides the result. State that was saved under another one is refused."""

    def __init__(self, folder: Path, learner: Learner, recipe: dict[str, Any]) -> None:
        self._folder, self._learner, self._recipe = folder, learner, recipe
        self._due = time.monotonic() + _SAVE_SECONDS

    def restore(self) -> list[dict[str, Any]]:
        """Loads the newest state, if there is one, and returns the record of each step up to it."""
        step = self._learner.world.leaders(max(_disk.versions(self._folder), default=0))
        if not step:
            return []
        saved, afresh = self._folder / str(step), f"delete {self._folder} to start again"
        fields = _disk.read_json(saved / "state.json")
        recipe, records = fields.get("recipe"), fields.get("records")
        if not isinstance(recipe, dict) or not isinstance(records, list) or len(records) != step:
            raise InputError(f"{saved / 'state.json'} is damaged; {afresh}")
        if changed := [name for name, value in self._recipe.items() if recipe.get(name) != value]:
            raise InputError(
                f"an interrupted run for this --out differs in {', '.join(changed)}; "
                f"repeat its command to resume it, or {afresh}"
            )
        optimizer_state.restore(self._learner, saved)
        log.info("resuming after step %d, from %s", step, self._folder)
        return records

    def save_if_due(self, records: list[dict[str, Any]]) -> None:
        """Every rank must call it after each step. Training goes on if there is no room for the state."""
        world, began = self._learner.world, time.monotonic()
        if not world.leaders(began >= self._due):
            return
        final = self._folder / str(len(records))
        try:
            optimizer_state.save(self._learner, final, recipe=self._recipe, records=records)
        except RunError as error:
            log.warning("step %d is not saved, and training goes on: %s", len(records), error)
        else:
            log.info("step %d is saved in %s", len(records), self._folder)
        if world.leads:
            _disk.sweep(self._folder)
            for step in _disk.versions(self._folder)[:-1]:
                _disk.remove(self._folder / str(step))
        now = time.monotonic()
        self._due = now + max(_SAVE_SECONDS, _WORK_PER_SAVE * (now - began))
