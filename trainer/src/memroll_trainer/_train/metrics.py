"""Records each update in trainer.jsonl, TensorBoard and the log, and says when one looks wrong."""

import json
import os
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, RunError
from memroll_trainer._train.grpo import NO_SIGNAL, NOT_FINITE, Record
from memroll_trainer._train.status import log

# In nats a token. Rounding in bf16 should stay well below the first; a wrong model, temperature or template
# goes far above it. The second allows for what each update since the sampling has changed.
_GAP_FRESH = 0.05
_GAP_PER_VERSION = 0.25
_NOT_FINITE_IN_A_ROW = 3


class Metrics:
    """A batch's lines are written before its checkpoint. Lines without one go at the next start."""

    def __init__(self, run: Path, published: int) -> None:
        self._path = run / "trainer.jsonl"
        self._step = self._not_finite = 0
        self._warned: set[str] = set()
        with self._path.open("a+b") as file:
            file.seek(0)
            end = 0
            for line in file:
                if not line.endswith(b"\n"):
                    break
                where = f"{self._path}:{self._step + 1}"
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
        self._board = SummaryWriter(str(run / "tensorboard"), purge_step=self._step + 1, max_queue=256)

    def record(self, records: list[Record], incomparable: str) -> None:
        if incomparable and incomparable not in self._warned:
            self._warned.add(incomparable)
            log.warning(
                "importance weights are off: %s, so the sampler's logprobs are not comparable with the "
                "trainer's; sample without filters or penalties, at temperature 1 or with processed_logprobs",
                incomparable,
            )
        if disagreement := _disagreement(records[0]):
            log.warning("batch %d: %s", records[0]["batch"], disagreement)
        for record in records:
            self._count(record)
            if self._not_finite >= _NOT_FINITE_IN_A_ROW:
                raise RunError(
                    f"the gradient was not finite in {self._not_finite} updates in a row, up to batch "
                    f"{record['batch']}, and none was applied; check the model, or try precision=fp32"
                )
            _log(record)
            for name, value in record.items():
                if type(value) in (int, float) and name not in ("batch", "update"):
                    self._board.add_scalar(f"trainer/{name}", value, self._step)
        self._board.flush()
        with self._path.open("a", encoding="utf-8") as file:
            file.write(
                "".join(
                    json.dumps({"format": _disk.FORMAT, **record}, allow_nan=False) + "\n"
                    for record in records
                )
            )
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        self._board.close()

    def _count(self, record: Record) -> None:
        self._step += 1
        if record.get("skipped") != NO_SIGNAL:
            self._not_finite = self._not_finite + 1 if record.get("skipped") == NOT_FINITE else 0


def _disagreement(record: Record) -> str | None:
    gap, allowed = record["logprob_gap_fresh"], _GAP_FRESH
    if gap is None:
        gap, allowed = record["logprob_gap"], _GAP_FRESH + _GAP_PER_VERSION * record["staleness"]
    if gap is None or gap <= allowed:
        return None
    return (
        f"sampler and trainer disagree: their logprobs differ by {gap:.3f} a token, where up to "
        f"{allowed:.2f} is expected; check the servers' weights, logprob mode and generation config"
    )


def _log(record: Record) -> None:
    if record["skipped"] == NOT_FINITE:
        log.warning("batch %d: the gradient is not finite, so this update is skipped", record["batch"])
    elif record["skipped"]:
        log.info("batch %d: no signal; the weights stay as they are", record["batch"])
    else:
        shown = ("loss", "grad_norm", "entropy", "logprob_gap", "seconds")
        figures = " ".join(f"{name}={record[name]:.4g}" for name in shown if record[name] is not None)
        log.info("batch %d: %s tokens=%d", record["batch"], figures, record["tokens"])
