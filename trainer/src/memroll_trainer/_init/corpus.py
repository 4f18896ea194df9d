"""Reads the texts that a vocabulary is made from."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from memroll_trainer._errors import InputError
from memroll_trainer._train import disk


def texts(task_files: Sequence[Path], text_files: Sequence[Path]) -> Iterator[str]:
    """Yields what a policy reads or should write in each task, then each line of the text files."""
    for path in task_files:
        for where, line in _lines(path):
            yield from _task_texts(line, where)
    for path in text_files:
        yield from (line for _, line in _lines(path))


def _lines(path: Path) -> Iterator[tuple[str, str]]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    empty = True
    with file:
        for number, raw in enumerate(file, 1):
            try:
                line = raw.decode("utf-8-sig").strip()
            except UnicodeDecodeError:
                raise InputError(f"{path}:{number} is not UTF-8; save the file as UTF-8") from None
            if line:
                empty = False
                yield f"{path}:{number}", line
    if empty:
        raise InputError(f"{path} is empty; name a file with words in it")


def _task_texts(line: str, where: str) -> list[str]:
    try:
        task = json.loads(line)
        disk.check_format(task.get("format", disk.FORMAT), where)
        found = []
        for document in task["documents"]:
            found += [document["text"], document.get("title") or "", document.get("speaker") or ""]
        for question in task["questions"]:
            found += [question["text"], *(question.get("answers") or [])]
        "".join(found).encode()  # all are text, and none has half of a surrogate pair
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(
            f"{where} is not a task; write a task file with `rollout data synth` or `rollout data build`"
        ) from None
    return found
