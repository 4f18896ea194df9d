"""Files and folders that appear under their final name only when whole, and versioned JSON."""

import json
import os
import shutil
from pathlib import Path
from typing import Any

from memroll_trainer._errors import InputError

FORMAT = 1


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def draft_of(final: Path) -> Path:
    """Returns the hidden name under which `final` is written."""
    return final.with_name(f".{final.name}.partial")


def commit(draft: Path, final: Path) -> None:
    """Makes a finished file or folder durable, then gives it its final name."""
    for path in [*draft.rglob("*"), draft]:
        sync(path)
    os.replace(draft, final)
    sync(final.parent)


def remove(folder: Path) -> None:
    """Hides a folder before deleting it, so that a crash cannot leave half of it under its name."""
    hidden = folder.with_name(f".{folder.name}.removed")
    os.replace(folder, hidden)
    shutil.rmtree(hidden, ignore_errors=True)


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
