"""A TensorBoard event file. PyTorch's writer has a thread of its own, in which a full disk is a traceback."""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from memroll_trainer import _disk


class Board:
    def __init__(self, folder: Path, first_step: int) -> None:
        """Starts a file that hides what earlier files say of `first_step` and later."""
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        with _disk.writing(folder):
            folder.mkdir(exist_ok=True)
        self._append(step=first_step, file_version="brain.Event:2")
        self._append(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def add(self, step: int, scalars: dict[str, float]) -> None:
        values = [Summary.Value(tag=tag, simple_value=value) for tag, value in scalars.items()]
        self._append(step=step, summary=Summary(value=values))

    def _append(self, **fields: Any) -> None:
        with _disk.writing(self._path), self._path.open("ab") as file:
            RecordWriter(file).write(Event(wall_time=time.time(), **fields).SerializeToString())
