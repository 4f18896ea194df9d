"""Reads the texts that a vocabulary is made from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from memroll_trainer import _disk, _records
from memroll_trainer._errors import InputError

# Task files have their own version, which rose for web tasks and for withdrawn values.
_TASK_FORMAT = 3


def texts(task_files: Sequence[Path], text_files: Sequence[Path]) -> Iterator[str]:
    """Yields what a policy reads or should write in each task, then each line of the text files."""
    for path in task_files:
        yield from _some(
            path, (t for where, task in _records.records(path) for t in _task_texts(task, where))
        )
    for path in text_files:
        yield from _some(path, filter(None, map(str.strip, _records.text(path).split("\n"))))


def _some(path: Path, found: Iterator[str]) -> Iterator[str]:
    if (first := next(found, None)) is None:
        raise InputError(f"{path} is empty; name a file with words in it")
    yield first
    yield from found


def _task_texts(task: Any, where: str) -> list[str]:
    try:
        if task.get("format") is not None:
            _disk.check_format(_text(task["format"]), where, _TASK_FORMAT)
        found = []
        for document in (task.get("documents") or []) if task.get("web") else task["documents"]:
            found += [document["text"], *_given(document.get("title")), *_given(document.get("speaker"))]
        for question in task["questions"]:
            found += [question["text"], *_given(question.get("answers"))]
        return [_text(value) for value in found]
    except KeyError as error:
        cause = f'"{error.args[0]}" is missing'
    except ValueError as error:
        cause = str(error)
    except (TypeError, AttributeError):
        cause = "it should be an object with lists of documents and questions"
    raise InputError(
        f"{where} is not a task ({cause}); write one with `rollout data synth` or `rollout data build`"
    )


def _given(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _text(value: Any) -> str:
    if type(value) in (int, float):
        return str(value).removesuffix(".0")
    if not isinstance(value, str):
        raise ValueError(f"{value!r:.60} should be text")
    # Half of a surrogate pair becomes U+FFFD, as it does in the prompt.
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
