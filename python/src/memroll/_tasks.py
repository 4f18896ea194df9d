"""Task files."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pyarrow as pa

from ._errors import FormatError

Task: TypeAlias = Mapping[str, Any]
"""One line of a task file. The service checks it."""


def read_tasks(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Reads a task file: JSON Lines, which may be compressed as `.gz` or `.zst`."""
    tasks = []
    advice = "a task file has one JSON object with an id on each line, as `rollout data build` writes"
    with io.BufferedReader(pa.input_stream(str(Path(path).expanduser()))) as file:
        encoding = json.detect_encoding(file.peek(4)[:4])
        try:
            for number, line in enumerate(io.TextIOWrapper(file, encoding), 1):
                if not line.strip():
                    continue
                try:
                    task = json.loads(line.lstrip("\ufeff"))
                except json.JSONDecodeError as error:
                    raise FormatError(f"{path}:{number}: {error.msg}; {advice}") from None
                if not isinstance(task, dict) or "id" not in task:
                    raise FormatError(f"{path}:{number}: this is not a task; {advice}")
                tasks.append(task)
        except UnicodeError:
            raise FormatError(f"{path} is not text in UTF-8 or UTF-16; {advice}") from None
    if not tasks:
        raise FormatError(f"{path} has no tasks")
    return tasks
