"""Records each update in trainer.jsonl and the log, and says when one looks wrong."""

import json
import os
from pathlib import Path

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, RunError
from memroll_trainer._train.grpo import NO_SIGNAL, NOT_FINITE, Record
from memroll_trainer._train.status import log

_NOT_FINITE_IN_A_ROW = 3


class Metrics:
    """A batch's lines are written before its version is published. Lines without one go at the next start."""

    def __init__(self, run: Path, published: int) -> None:
        self._path = run / "trainer.jsonl"
        self._not_finite = 0
        self._warned: set[str] = set()
        with _disk.writing(self._path), self._path.open("a+b") as file:
            file.seek(0)
            end = 0
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n"):
                    break
                where = f"{self._path}:{number}"
                try:
                    record = json.loads(line)
                    _disk.check_format(record["format"], where)
                    if record["batch"] > published:
                        break
                except (ValueError, KeyError, TypeError):
                    raise InputError(f"{where} is not a line that the trainer wrote; remove it") from None
                self._count(record)
                end += len(line)
            file.truncate(end)

    def record(self, records: list[Record], incomparable: str) -> None:
        if incomparable and incomparable not in self._warned:
            self._warned.add(incomparable)
            log.warning(
                "importance weights are off: %s, so the sampler's logprobs are not comparable with the "
                "trainer's; sample without filters or penalties, at temperature 1 or with processed_logprobs",
                incomparable,
            )
        for record in records:
            self._count(record)
            if self._not_finite >= _NOT_FINITE_IN_A_ROW:
                raise RunError(
                    f"the gradient was not finite in {self._not_finite} updates in a row, up to batch "
                    f"{record['batch']}, and none was applied; check the model, or try precision=fp32"
                )
            _log(record)
        with _disk.writing(self._path), self._path.open("a", encoding="utf-8") as file:
            file.write(
                "".join(
                    json.dumps({"format": _disk.FORMAT, **record}, allow_nan=False) + "\n"
                    for record in records
                )
            )
            file.flush()
            os.fsync(file.fileno())

    def _count(self, record: Record) -> None:
        if record.get("skipped") != NO_SIGNAL:
            self._not_finite = self._not_finite + 1 if record.get("skipped") == NOT_FINITE else 0


def _log(record: Record) -> None:
    if record["skipped"] == NOT_FINITE:
        log.warning("batch %d: the gradient is not finite, so this update is skipped", record["batch"])
    elif record["skipped"]:
        log.info("batch %d: no signal; the weights stay as they are", record["batch"])
    else:
        shown = ("loss", "grad_norm", "entropy", "logprob_gap", "seconds")
        figures = " ".join(f"{name}={record[name]:.4g}" for name in shown if record[name] is not None)
        log.info("batch %d: %s tokens=%d", record["batch"], figures, record["tokens"])
