"""Keeps one tracker up to date with a run folder.

Invariant: the run folder's files are the only truth. A tracker is opened with every row, finds out for itself
which of them it has, and takes the rest. So it may be killed at any point.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, RunError, one_line
from memroll_trainer._track.curves import Curves, Rewritten, Row
from memroll_trainer._train.folder import RunFolder
from memroll_trainer._train.status import log

BOARD = "tensorboard"

_POLL_SECONDS = 1
_LOCK_SECONDS = 2
_RETRY_SECONDS = 10
_FINISH_SECONDS = 3


class Tracker(Protocol):
    def add(self, rows: list[Row]) -> None: ...


class Busy(RunError):
    """Another process feeds this tracker."""


def feed(
    folder: RunFolder, start: Callable[[Path, list[Row]], Tracker], name: str, stop: threading.Event
) -> None:
    """Feeds the tracker whose subfolder is `name` until `stop` is set, and once more after that."""
    with _locked(folder.path / name):
        while True:
            with contextlib.suppress(Rewritten):
                # Only TensorBoard can take a point back.
                curves = Curves(folder, only_final=name != BOARD)
                tracker = start(folder.path / name, curves.read())
                stopped = False
                while not stopped:
                    stopped = stop.wait(_POLL_SECONDS)
                    tracker.add(curves.read())
                return


@contextlib.contextmanager
def feeding_board(folder: RunFolder) -> Iterator[None]:
    """Feeds TensorBoard beside the block, which no failure of that reaches."""
    from memroll_trainer._track.board import Board

    stop = threading.Event()

    def keep_feeding() -> None:
        warned = False
        while True:
            last_try = stop.is_set()
            try:
                return feed(folder, Board, BOARD, stop)
            except (Busy, InputError):  # a file that is refused is for its own reader to report
                pass
            except Exception as error:
                if not warned:
                    log.warning("TensorBoard's curves are behind, and training goes on: %s", one_line(error))
                warned = True
            if last_try:
                return
            stop.wait(_RETRY_SECONDS)

    thread = threading.Thread(target=keep_feeding, name="tensorboard", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_FINISH_SECONDS)


def _locked(folder: Path) -> contextlib.AbstractContextManager[None]:
    with _disk.writing(folder):
        folder.mkdir(exist_ok=True)
    return _disk.locked(folder / ".lock", _LOCK_SECONDS, Busy(f"another process keeps {folder} up to date"))
