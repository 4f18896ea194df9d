"""Run folders."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from ._batch import read_batch
from ._errors import FormatError, check_format
from ._group import TRAJECTORY_COLUMNS, Group, trajectories_of
from ._tasks import read_tasks


class Run:
    """The folder of `rollout run` or `grpo train`. It is only read, and the run may still be going.

    Tables are pyarrow's, and `.to_pandas()` converts them. Nested values become columns with dotted names,
    such as `terms.memory_size`; a term is 0 where it was not given. `batches` picks batches by number, and
    defaults to all that are there at the time of the call.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        manifest = self.path / "run.json"
        if not manifest.is_file():
            raise FormatError(f"{path} is not a run folder, as it has no run.json; name the run's --out")
        self.manifest = _record(manifest.read_bytes(), manifest)

    @property
    def batches(self) -> list[int]:
        """The numbers of the finished batches, from 1."""
        names = (file.stem for file in self.path.glob("batches/*.arrow"))
        return sorted(int(name) for name in names if name.isdecimal() and name == f"{int(name):06}")

    def steps(self, columns: Sequence[str] | None = None, batches: Iterable[int] | None = None) -> pa.Table:
        """A row for each step, with its `batch`. The ids are most of a run, so name only what you need."""
        tables = list(self.iter_steps(columns, batches))
        return pa.concat_tables(tables, promote_options="default") if tables else _table([], "batch")

    def iter_steps(
        self, columns: Sequence[str] | None = None, batches: Iterable[int] | None = None
    ) -> Iterator[pa.Table]:
        """Like `steps`, one batch at a time, for a run that is larger than memory."""
        if columns is not None:
            columns = [
                name for name in ([columns] if isinstance(columns, str) else columns) if name != "batch"
            ]
        for number in self._pick(batches):
            table = read_batch(self._batch_file(number), columns)
            yield table.add_column(0, "batch", pa.repeat(number, len(table)))

    def groups(self, batches: Iterable[int] | None = None) -> Iterator[Group]:
        """Each group as the service would give it."""
        for number in self._pick(batches):
            table = read_batch(self._batch_file(number))
            for group_id in table["group_id"].unique():
                yield Group(table.filter(pc.field("group_id") == group_id))

    def trajectories(self, batches: Iterable[int] | None = None) -> pa.Table:
        """A row for each `Trajectory`, with its `batch`."""
        records = []
        for number in self._pick(batches):
            found = trajectories_of(read_batch(self._batch_file(number), TRAJECTORY_COLUMNS))
            records += [{"batch": number, **msgspec.structs.asdict(trajectory)} for trajectory in found]
        return _table(records, "batch")

    def tasks(self, batches: Iterable[int] | None = None) -> Iterator[dict[str, Any]]:
        """The task of each of `groups`, in the same order, and ready to be sent to a service."""
        for number in self._pick(batches):
            yield from read_tasks(self.path / "tasks" / f"{number:06}.jsonl")

    def metrics(self) -> pa.Table:
        """A row for each batch, from `metrics.jsonl`."""
        return _table(self._records("metrics.jsonl"), "batch")

    def evaluations(self) -> pa.Table:
        """A row for each held-out evaluation, from `eval.jsonl`."""
        return _table(self._records("eval.jsonl"), "version")

    def updates(self) -> pa.Table:
        """A row for each of the trainer's updates, from `trainer.jsonl`."""
        return _table(self._records("trainer.jsonl"), "batch")

    def _pick(self, batches: Iterable[int] | None) -> list[int]:
        present = self.batches
        picked = present if batches is None else list(batches)
        missing = set(picked).difference(present)
        if missing:
            raise ValueError(
                f"{self.path} has no batch {min(missing)}; it has {len(present)}, numbered from 1"
            )
        return picked

    def _batch_file(self, number: int) -> Path:
        return self.path / "batches" / f"{number:06}.arrow"

    def _records(self, name: str) -> list[dict[str, Any]]:
        path = self.path / name
        try:
            *lines, last = path.read_bytes().split(b"\n")
        except FileNotFoundError:
            return []
        if _is_whole(last):  # else it is still being written
            lines.append(last)
        return [_record(line, f"{path}:{number}") for number, line in enumerate(lines, 1) if line.strip()]

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"


def _is_whole(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return False
    return True


def _record(text: bytes, where: object) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except ValueError as error:
        raise FormatError(f"{where} is damaged: {error}") from None
    check_format(record.pop("format", None) if isinstance(record, dict) else None, where)
    return dict(record)


def _table(records: list[dict[str, Any]], key: str) -> pa.Table:
    """Has the columns of all the records, or only `key` if there are none."""
    if not records:
        return pa.table({key: pa.array([], pa.int64())})
    table = pa.Table.from_struct_array(pa.array(records))
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    for i, name in enumerate(table.column_names):
        if name.startswith("terms."):
            table = table.set_column(i, name, table[name].cast(pa.float64()).fill_null(0))
    return table
