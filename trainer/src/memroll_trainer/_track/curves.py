"""Turns each line of a run's records into the points of one step, and follows the files as they grow."""

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memroll_trainer import _disk
from memroll_trainer._train.folder import RunFolder

# Each file, and the key that places its lines.
_FILES = {
    "metrics.jsonl": "batch",
    "samples.jsonl": "batch",
    "trainer.jsonl": "batch",
    "eval.jsonl": "version",
    "stage_eval.jsonl": "version",
}


@dataclass(frozen=True)
class Row:
    """The points of one line. A tag has at most one point at a step."""

    digest: str
    step: int
    numbers: dict[str, float]
    texts: dict[str, str]


class Rewritten(Exception):
    """Lines that were read are gone, so the curves must be read again from their start."""


class Curves:
    def __init__(self, folder: RunFolder, only_final: bool = False) -> None:
        """`only_final` holds a batch's lines back until it has a checkpoint, as a resume may replace them."""
        self._folder, self._only_final = folder, only_final
        self._tails = {name: _Tail(folder.path / name, key) for name, key in _FILES.items()}
        self._updates = 0
        self._setups: dict[str, int] = {}
        self._seen: set[tuple[str, int]] = set()

    def read(self) -> list[Row]:
        """Returns the rows that are new since the last call, by step."""
        # Before the lines, since a trainer that starts again replaces those that have no checkpoint.
        published = self._folder.published() if self._only_final else None
        in_training = (self._folder.path / "control.json").exists()
        rows = []
        for name, tail in self._tails.items():
            for line, record in tail.read(published if in_training or name == "trainer.jsonl" else None):
                section, step = self._place(name, record)
                if (section, step) not in self._seen:
                    self._seen.add((section, step))
                    digest = hashlib.sha256(name.encode() + line).hexdigest()[:16]
                    rows.append(Row(digest, step, _numbers(section, record), _texts(section, record)))
        return sorted(rows, key=lambda row: row.step)

    def _place(self, name: str, record: dict[str, Any]) -> tuple[str, int]:
        if name == "trainer.jsonl":
            self._updates += 1
            return "trainer", self._updates
        if name == "eval.jsonl":  # only lines of one setup compare, so each setup has its own curves
            number = self._setups.setdefault(str(record.get("setup")), len(self._setups) + 1)
            return "held_out" if number == 1 else f"held_out_{number}", record["version"]
        if name == "stage_eval.jsonl":
            return f"held_out_stage_{record.get('stage')}", record["version"]
        return "rollout" if name == "metrics.jsonl" else "samples", record["batch"]


def _numbers(section: str, record: dict[str, Any]) -> dict[str, float]:
    identity = (
        ("format", "version", "stage")
        if section.startswith("held_out")
        else ("format", "batch", "update", "ranks")
    )
    numbers: dict[str, float] = {}
    for key, value in record.items():
        if key not in identity:
            # A batch's terms, ops and seconds each get a section of charts.
            apart = section == "rollout" and isinstance(value, dict)
            numbers.update(_flat(key if apart else f"{section}/{key}", value))
    if wall := numbers.get("seconds/wall"):
        for key in ("trajectories", "steps", "prompt_tokens", "completion_tokens"):
            numbers[f"speed/{key}_per_second"] = numbers.get(f"rollout/{key}", 0) / wall
    return numbers


def _flat(tag: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(f"{tag}/{key}", inner)
    elif type(value) in (int, float):
        yield tag, value


def _texts(section: str, record: dict[str, Any]) -> dict[str, str]:
    if section != "samples":
        return {}
    return {f"samples/{key}": value for key, value in record.items() if isinstance(value, str)}


class _Tail:
    """Reads each whole line once. It leaves damaged lines for their writer to report."""

    def __init__(self, path: Path, key: str) -> None:
        self._path, self._key = path, key
        self._offset, self._last = 0, b""
        self._finished: tuple[int, ...] = ()

    def read(self, up_to: int | None) -> Iterator[tuple[bytes, dict[str, Any]]]:
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            if self._offset:
                raise Rewritten from None
            return
        with file:
            # An unchanged file is not read, or the bytes would pass for progress in a trainer that hangs.
            status = os.fstat(file.fileno())
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
            if stamp == self._finished:
                return
            file.seek(self._offset - len(self._last))
            if file.read(len(self._last)) != self._last:
                raise Rewritten
            for line in file:
                if not line.endswith(b"\n"):
                    break
                record = self._parse(line)
                if record and up_to is not None and record[self._key] > up_to:
                    return
                self._offset, self._last = self._offset + len(line), line
                if record:
                    yield line.strip(), record
            self._finished = stamp

    def _parse(self, line: bytes) -> dict[str, Any] | None:
        try:
            record = json.loads(line)
        except ValueError:
            return None
        if not isinstance(record, dict) or type(record.get(self._key)) is not int:
            return None
        _disk.check_format(record.get("format"), str(self._path))
        return record
