"""Files and folders that appear under their final name only when whole, and versioned JSON."""

import contextlib
import errno
import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memroll_trainer._errors import InputError, RunError, one_line

FORMAT = 1

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path`, a file or the folder that a library fills, if the system refuses a write in the block."""
    try:
        yield
    except Exception as error:
        # safetensors and tokenizers are written in Rust, and give the system's error only as text.
        in_text = re.search(r"\(os error (\d+)\)", str(error))
        if isinstance(error, OSError):
            number, path = error.errno, error.filename2 or error.filename or path
        elif in_text:
            number = int(in_text[1])
        else:
            raise
        reason = os.strerror(number) if number else one_line(error)
        advice = "; make room and run the same command again" if number in _NO_ROOM else ""
        raise RunError(f"cannot write {path}: {reason}{advice}") from None


def sync(path: Path) -> None:
    with writing(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sync_tree(top: Path) -> None:
    for path in [*top.rglob("*"), top]:
        sync(path)


def draft_of(final: Path) -> Path:
    """Returns the hidden name under which `final` is written."""
    return final.with_name(f".{final.name}.partial")


def commit(draft: Path, final: Path) -> None:
    """Makes a finished file or folder durable, then gives it its final name."""
    sync_tree(draft)
    with writing(final):
        os.replace(draft, final)
    sync(final.parent)


def remove(folder: Path) -> None:
    """Hides a folder before deleting it, so that a crash cannot leave half of it under its name."""
    hidden = folder.with_name(f".{folder.name}.removed")
    os.replace(folder, hidden)
    shutil.rmtree(hidden, ignore_errors=True)


def versions(parent: Path) -> list[int]:
    """Returns, in order, the numbers that name whole folders."""
    return sorted(int(path.name) for path in parent.glob("*") if re.fullmatch("[1-9][0-9]*", path.name))


def sweep(parent: Path) -> None:
    """Deletes the numbered folders that were left half written or half removed."""
    for path in parent.glob(".*"):
        if re.fullmatch(r"\.[0-9]+\.(partial|removed)", path.name):
            shutil.rmtree(path, ignore_errors=True)


def to_json(fields: dict[str, Any]) -> str:
    return json.dumps({"format": FORMAT, **fields}, indent=2, default=str) + "\n"


def read_json(path: Path) -> dict[str, Any]:
    """Reads a JSON object with a `format` field that this version understands."""
    try:
        fields = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is not JSON ({error}); restore it from a copy") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path} does not hold a JSON object; restore it from a copy")
    check_format(fields.get("format"), str(path))
    return fields


def check_format(found: object, where: str, newest: int = FORMAT) -> None:
    if not str(found).isdecimal() or int(str(found)) < 1:
        raise InputError(f"{where} has no format version; it was not written by memroll")
    if int(str(found)) > newest:
        raise InputError(
            f"{where} has format {found} and this trainer reads {newest}; upgrade memroll-trainer"
        )


@contextlib.contextmanager
def locked(path: Path, seconds: float, busy: Exception) -> Iterator[None]:
    """Raises `busy` if another process still holds the file after that long."""
    deadline = time.monotonic() + seconds
    with writing(path):
        file = path.open("a")
    with file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise busy from None
                time.sleep(0.05)
        yield
