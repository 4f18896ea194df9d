"""What the trainer shows of itself: its lock, its heartbeat and its log."""

import contextlib
import json
import logging
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, RunError, one_line
from memroll_trainer._train import pulse
from memroll_trainer._train.folder import RunFolder

log = logging.getLogger("memroll.trainer")

_BEAT_SECONDS = 2.0
# A trainer whose parent was killed needs a moment to notice and let go.
_LOCK_SECONDS = 1.0


class Status:
    """trainer.status.json. Any thread may call; after `done` or `failed` the state no longer changes."""

    def __init__(self, path: Path | None, version: int) -> None:
        self._path = path
        self._guard = threading.Lock()
        self._state, self._version, self._beat, self._error = "loading", version, 0, ""
        self._phase = ""
        self._facts: dict[str, Any] = {}

    @property
    def on_gpu(self) -> bool:
        return self._facts.get("device") == "cuda"

    def set_up(self, world: dict[str, Any]) -> None:
        """Records what the run computes on, which tells `grpo train` that the trials have passed."""
        with self._guard:
            self._facts.update(world)
        self.beat()

    def reject(self, batch: int) -> None:
        """Records, ahead of the failure, a batch that must be sampled again."""
        with self._guard:
            self._facts["rejected"] = batch

    def set(self, state: str, version: int | None = None, error: str = "", phase: str = "") -> None:
        """`phase` names the part of `training` that follows the step."""
        pulse.advance()
        with self._guard:
            version = self._version if version is None else version
            same = (state, version, phase) == (self._state, self._version, self._phase)
            if same or self._state in ("done", "failed"):
                return
            self._state, self._version, self._error, self._phase = state, version, error, phase
        self.beat()

    def fail(self, message: str) -> None:
        self.set("failed", error=message)

    def beat(self) -> None:
        if self._path is None:
            return
        # A full disk must not hide the error that it causes elsewhere.
        with self._guard, contextlib.suppress(OSError):
            self._beat += 1
            fields = {
                "state": self._state,
                "version": self._version,
                "beat": self._beat,
                "error": self._error,
                **({"phase": self._phase} if self._phase else {}),
                **self._facts,
            }
            draft = _disk.draft_of(self._path)
            draft.write_text(json.dumps({"format": _disk.FORMAT, **fields}) + "\n")
            os.replace(draft, self._path)


@contextlib.contextmanager
def reporting(folder: RunFolder, rank: int) -> Iterator[Status]:
    """Holds the lock and beats while there is progress, on rank 0, and records how the block ends."""
    with contextlib.ExitStack() as stack:
        status = Status(folder.path / "trainer.status.json" if rank == 0 else None, folder.published())
        if rank == 0:
            stack.enter_context(locked(folder.path / "trainer.lock"))
            stack.enter_context(_beating(status))
        try:
            with logging_to(folder.path / "logs" / "trainer.log", rank):
                yield status
        except BaseException as error:
            status.fail(one_line(error))
            raise
        status.set("done")


@contextlib.contextmanager
def logging_to(path: Path | None, rank: int) -> Iterator[None]:
    """Logs to standard error and to `path`. Ranks other than 0 log errors only."""
    console = logging.StreamHandler(sys.stderr)
    # The command itself prints the error that ends it.
    console.addFilter(lambda record: record.levelno < logging.CRITICAL)
    handlers: list[logging.Handler] = [console]
    if path is not None:
        with _disk.writing(path):
            path.parent.mkdir(exist_ok=True)
            handlers.append(_LogFile(path, encoding="utf-8", errors="backslashreplace"))
    who = f"rank {rank}: " if rank else ""
    for handler in handlers:
        handler.setFormatter(logging.Formatter(f"%(asctime)s %(levelname)s {who}%(message)s", "%F %T"))
        log.addHandler(handler)
    log.setLevel(logging.ERROR if rank else logging.INFO)
    log.propagate = False
    try:
        yield
    except Exception as error:
        log.critical("%s", one_line(error), exc_info=not isinstance(error, InputError | RunError))
        raise
    finally:
        for handler in handlers:
            log.removeHandler(handler)
            with contextlib.suppress(OSError):
                handler.close()


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Drops a line that finds no room. Standard error has it, and the next real write names the disk."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


def locked(path: Path) -> contextlib.AbstractContextManager[None]:
    return _disk.locked(path, _LOCK_SECONDS, InputError(f"another trainer holds {path}; stop it first"))


@contextlib.contextmanager
def _beating(status: Status) -> Iterator[None]:
    stop = threading.Event()

    def keep_beating() -> None:
        work = pulse.Pulse()
        while not stop.wait(_BEAT_SECONDS):
            if work.moved(status.on_gpu):
                status.beat()

    status.beat()
    thread = threading.Thread(target=keep_beating, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
