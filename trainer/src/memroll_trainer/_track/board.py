"""Keeps tensorboard/ equal to the curves: one event file, which has each point once.

PyTorch's writer cannot go on with a file, and has a thread of its own, in which a full disk is a traceback.
"""

import re
import struct
import time
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from memroll_trainer import _disk
from memroll_trainer._track.curves import Row

# Other writers add their host's name, and their files are left alone.
_OURS = re.compile(r"events\.out\.tfevents\.\d{10}\.\d{6}")


class Board:
    def __init__(self, folder: Path, rows: list[Row]) -> None:
        """Goes on with the folder's file if that holds nothing but some of `rows`, and else replaces it."""
        paths = sorted(path for path in folder.iterdir() if _OURS.fullmatch(path.name))
        found = [event for path in paths for event in _events(path)]
        times = {_key(event): event.wall_time for event in found}
        events = [Event(wall_time=time.time(), file_version="brain.Event:2"), *map(_event, rows)]
        wanted = {_key(event): event for event in events}
        if len(paths) == 1 and len(times) == len(found) and times.keys() <= wanted.keys():
            self._path = paths[0]
            _append(self._path, [event for key, event in wanted.items() if key not in times])
            return
        for key, event in wanted.items():
            event.wall_time = times.get(key, event.wall_time)
        draft = folder / ".events.partial"  # TensorBoard reads any file with "tfevents" in its name
        draft.unlink(missing_ok=True)
        _append(draft, events)
        for path in paths:
            path.unlink()
        self._path = draft.rename(folder / f"events.out.tfevents.{time.time():.6f}")

    def add(self, rows: list[Row]) -> None:
        _append(self._path, [_event(row) for row in rows])


def _event(row: Row) -> Event:
    summary = Summary(
        value=[Summary.Value(tag=tag, simple_value=value) for tag, value in row.numbers.items()]
    )
    for tag, text in row.texts.items():
        value = summary.value.add(
            tag=tag, tensor={"dtype": "DT_STRING", "string_val": [_fenced(text).encode()]}
        )
        value.metadata.plugin_data.plugin_name = "text"
    return Event(wall_time=time.time(), step=row.step, summary=summary)


def _fenced(text: str) -> str:
    """Returns Markdown that shows `text` as it is."""
    fence = "`" * (3 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"


def _key(event: Event) -> tuple[int, str, bytes]:
    return event.step, event.WhichOneof("what"), event.summary.SerializeToString()


def _append(path: Path, events: list[Event]) -> None:
    with _disk.writing(path), path.open("ab") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def _events(path: Path) -> Iterator[Event]:
    """Yields a file's events, and an empty one for a damaged end, which TensorBoard's reader would hide."""
    data, at = path.read_bytes(), 0
    try:
        while at < len(data):
            (size,) = struct.unpack_from("<Q", data, at)
            body, _ = struct.unpack_from(f"<{size}sI", data, at + 12)
            yield Event.FromString(body)
            at += size + 16
    except (struct.error, DecodeError):
        yield Event()
