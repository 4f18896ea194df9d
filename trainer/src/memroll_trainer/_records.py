"""Reads users' files as the Go side does: JSON Lines, a JSON array or Parquet, however they were saved."""

import codecs
import glob
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from memroll_trainer._errors import InputError, one_line

MAX_RECORD = 128 << 20
MAX_VALUES = 8_000_000
MAX_GAP = 16 << 20
_CHUNK = 1 << 16

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
_SHARD = re.compile(r"([^._].*?)\.(?:jsonl?|ndjson|parquet)(?:\.(?:gz|gzip|zst|zstd))?")
_SPACE = re.compile("[ \t\r\n\ufeff]*")
# What the decoders leave in place of damage.
_NOT_TEXT = re.compile("[\0\ud800-\udfff]")
_NUL = ": it has a NUL byte, as UTF-16 without a byte-order mark does"


def records(path: Path) -> Iterator[tuple[str, Any]]:
    """Yields each record of a file, a folder of shards or a glob, after the place where it begins."""
    for file in _files(path):
        try:
            with file.open("rb") as raw:
                is_parquet = raw.read(4) == b"PAR1"
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from None
        yield from _rows(file) if is_parquet else _Stream(file).records()


def text(path: Path) -> str:
    """Returns all of a text file, with LF for each line end."""
    chunks, size = [], 0
    for chunk in _chunks(path):
        chunks.append(chunk)
        if (size := size + len(chunk)) > MAX_RECORD:
            raise InputError(f"{path} is larger than {MAX_RECORD >> 20} MiB; divide it")
    return re.sub("\r\n?", "\n", "".join(chunks).lstrip("\ufeff"))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        found = [path] if path.exists() else [Path(name) for name in glob.glob(str(path))] or [path]
    else:
        stems = {p: m[1] for p in path.iterdir() if p.is_file() and (m := _SHARD.fullmatch(p.name.lower()))}
        found = list(stems)
        if not found:
            raise InputError(f"{path}: the folder has no JSON, JSON Lines or Parquet files")
        if len({re.sub("[0-9a-f]{8,}|[0-9]+", "", stem) for stem in stems.values()}) > 1:
            raise InputError(f"{path}: its files are not shards of one split; name a file, or a quoted glob")
        if (count := re.search(r"\d-of-(\d+)", found[0].name)) and len(found) < int(count[1]):
            raise InputError(
                f"{path}: the folder has {len(found)} of {int(count[1])} shards; fetch the others"
            )
    return sorted(found, key=lambda p: (re.sub("[0-9]+", lambda n: n[0].zfill(20), str(p)), p))


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        with pq.ParquetFile(path) as file:
            groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
            if any(group.total_byte_size > MAX_RECORD * max(group.num_rows, 1) for group in groups):
                raise _too_large(str(path))
            # Asking for a damaged column's metadata aborts the process, where a scan raises an error.
            file.scan_contents()
            for group in groups:
                values = sum(group.column(i).num_values for i in range(group.num_columns))
                if values > MAX_VALUES * max(group.num_rows, 1):
                    raise _too_large(str(path))
            rows = (row for batch in file.iter_batches(16) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield f"{path}: row {number}", row
    except (OSError, UnicodeError, pa.ArrowException) as error:
        raise InputError(f"{path}: the Parquet file is cut short or damaged ({one_line(error)})") from None


def _too_large(where: str) -> InputError:
    return InputError(f"{where}: the record is larger than {MAX_RECORD >> 20} MiB or {MAX_VALUES} values")


def _chunks(path: Path) -> Iterator[str]:
    """Yields a file's text, unpacked and decoded, in pieces that are not empty."""
    try:
        with path.open("rb") as raw:
            head = raw.peek(4)
            compression = next(
                (name for magic, name in _COMPRESSIONS.items() if head.startswith(magic)), None
            )
            stream = pa.CompressedInputStream(raw, compression) if compression else raw
            data, line = stream.read(_CHUNK), 1
            if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
                decoder = codecs.getincrementaldecoder("utf-16")("surrogatepass")
            else:
                decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
            while True:
                try:
                    chunk = decoder.decode(data, final=not data)
                except UnicodeDecodeError:  # half of a UTF-16 unit, at the end
                    chunk = "\ud800"
                bad = _NOT_TEXT.search(chunk)
                line += chunk.count("\n", 0, bad.start() if bad else None)
                if bad:
                    cause = _NUL if "\0" in chunk else ""
                    raise InputError(f"{path}:{line}: the text is not UTF-8{cause}; save the file as UTF-8")
                if chunk:
                    yield chunk
                if not data:
                    return
                data = stream.read(_CHUNK)
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or one_line(error)}"
        ) from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {key[:60]!r} comes twice in one object")
        fields[key] = value
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_constant=lambda _: None)


class _Stream:
    """Cuts an array, or a sequence of values, into records, with about one in memory."""

    def __init__(self, path: Path) -> None:
        self._path, self._chunks = path, _chunks(path)
        self._text, self._at, self._line = "", 0, 1

    def records(self) -> Iterator[tuple[str, Any]]:
        if not self._take("["):
            while self._peek():
                yield self._record()
            return
        while not self._take("]"):
            if not self._peek():
                raise InputError(f"{self._where()}: the file ends before its array does, so it is cut short")
            yield self._record()
            if not self._take(",") and self._peek() not in ("]", ""):
                raise InputError(f"{self._where()}: a comma should follow the record before")
        if self._peek():
            raise InputError(f"{self._where()}: more follows the array; give one array, or one object a line")

    def _where(self) -> str:
        return f"{self._path}:{self._line}"

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _more(self) -> bool:
        """At least doubles the unread text, so that a long record is parsed only a few times."""
        parts, size = [self._text[self._at :]], 0
        for chunk in self._chunks:
            parts.append(chunk)
            if (size := size + len(chunk)) > min(len(parts[0]), MAX_RECORD - len(parts[0])):
                break
        self._text, self._at = "".join(parts), 0
        return size > 0

    def _peek(self) -> str:
        where, gap = self._where(), 0
        while gap <= MAX_GAP:
            space = _SPACE.match(self._text, self._at)
            assert space
            gap += len(space[0])
            self._move(space.end())
            if self._at < len(self._text) or not self._more():
                return self._text[self._at : self._at + 1]
        raise InputError(f"{where}: more than {MAX_GAP >> 20} MiB of white space follows")

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def _record(self) -> tuple[str, Any]:
        where = self._where()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                line = self._line + self._text.count("\n", self._at, error.pos)
                if not error.msg.startswith("Unterminated") and len(self._text) - error.pos > len(
                    r"\ud83d\ude00"
                ):
                    raise self._broken(line, error) from None
                if len(self._text) - self._at > MAX_RECORD:
                    raise _too_large(where) from None
                if not self._more():
                    raise self._broken(line, error) from None
                # Marks inside strings count too; prose has far too few to matter.
                if sum(map(self._text.count, ",[{")) > MAX_VALUES:
                    raise _too_large(where) from None
            except RecursionError:
                raise InputError(f"{where}: the record is nested too deeply") from None
            except ValueError as error:
                raise InputError(f"{where}: {one_line(error)}") from None
            else:
                self._move(end)
                return where, value

    def _broken(self, line: int, error: json.JSONDecodeError) -> InputError:
        there = f" on line {line}" if line != self._line else ""
        return InputError(f"{self._where()} is not JSON ({error.msg}{there}); it is broken or cut short")
