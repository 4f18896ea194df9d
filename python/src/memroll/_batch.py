"""Batch files, which the run folder holds and the service sends."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from ._errors import FormatError, check_format

# What these columns hold in a file that lacks them.
_OPTIONAL = {"overflowed": pa.scalar(False), "details": pa.scalar(None, pa.string())}


def read_batch(source: Path | bytes, columns: Sequence[str] | None = None) -> pa.Table:
    """Decompresses only the named columns. The table has one chunk for each group."""
    where = source if isinstance(source, Path) else "the service's reply"
    with pa.OSFile(str(source)) if isinstance(source, Path) else pa.BufferReader(source) as file:
        try:
            schema = pa.ipc.open_file(file).schema
            check_format((schema.metadata or {}).get(b"memroll.format", b"").decode(), where, newest=2)
            known = list(dict.fromkeys([*schema.names, *_OPTIONAL]))
            columns = known if columns is None else columns
            for name in columns:
                if name not in known:
                    raise ValueError(f"there is no column {name!r}; {where} has {', '.join(known)}")
            # An empty list would mean every column.
            fields = [i for i, name in enumerate(schema.names) if name in columns or name == "step"]
            table = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(included_fields=fields)).read_all()
        except (pa.ArrowInvalid, OSError) as error:
            raise FormatError(f"{where} is damaged, or is no batch file: {error}") from None
    for name, value in _OPTIONAL.items():
        if name not in table.column_names:
            table = table.append_column(name, pa.repeat(value, len(table)))
    return table.select(columns)
