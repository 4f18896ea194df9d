"""Reads a batch file, and refuses one that would train the model on something other than it sampled."""

import dataclasses
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from memroll_trainer import _disk
from memroll_trainer._errors import InputError, one_line
from memroll_trainer._train.rows import Limits, Row

_FORMAT = 2  # in which only the rows of one phase carry loss
_COLUMNS = {
    "group_id": pa.string(),
    "member": pa.int32(),
    "policy_version": pa.int64(),
    "prompt_ids": pa.list_(pa.int32()),
    "completion_ids": pa.list_(pa.int32()),
    "prefix_id": pa.int32(),
    "shared_prefix_len": pa.int32(),
    "logprobs": pa.list_(pa.float32()),
    "advantage": pa.float64(),
}
_NEUTRAL = {
    "top_p": 1,
    "top_k": 0,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}


@dataclass(frozen=True)
class Batch:
    rows: list[Row]
    temperature: float
    incomparable: str  # why the sampler's logprobs cannot be compared with ours; empty if they can
    # One value for each row:
    groups: list[str]
    members: list[int]
    advantages: NDArray[np.float64]
    versions: NDArray[np.int64]
    # One value for each completion token:
    sampler_logprobs: NDArray[np.float32]
    # Logprobs that are incomparable for the loss may still show whose weights wrote them: they are at most
    # `logprob_slack` from the model's own at `logprob_temperature`. That is 0 if nothing is known of them.
    logprob_temperature: float = 0
    logprob_slack: float = 0

    def per_token(self, per_row: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(per_row, [len(row.completion) for row in self.rows])

    def staleness(self, version: int) -> list[int]:
        """Returns, for each group, how far its oldest step is behind `version`."""
        behind: dict[str, int] = {}
        for group, sampled in zip(self.groups, self.versions.tolist(), strict=True):
            behind[group] = max(behind.get(group, 0), version - sampled)
        return list(behind.values())

    def shuffled(self, random: np.random.Generator) -> "Batch":
        """Returns the batch with each group's advantages dealt anew among its members.

        A member gets another's step by step, and that one's last for any further steps.
        """
        rows: dict[str, dict[int, list[int]]] = {}
        for row, (group, member) in enumerate(zip(self.groups, self.members, strict=True)):
            rows.setdefault(group, {}).setdefault(member, []).append(row)
        advantages = self.advantages.copy()
        for members in (list(group.values()) for group in rows.values()):
            for own, other in zip(members, random.permutation(len(members)), strict=True):
                steps = np.minimum(np.arange(len(own)), len(members[other]) - 1)
                advantages[own] = self.advantages[members[other]][steps]
        return dataclasses.replace(self, advantages=advantages)


def read(path: Path, limits: Limits) -> Batch:
    try:
        with pa.OSFile(str(path)) as file:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            metadata = {k.decode(): v.decode() for k, v in (reader.schema.metadata or {}).items()}
            _disk.check_format(metadata.get("memroll.format"), str(path), _FORMAT)
            sampling = _sampling(metadata, limits)
            return _batch(_with_loss(reader.read_all(), metadata), limits, sampling)
    except FileNotFoundError:
        raise InputError(f"{path} is missing and later weights depend on it; restore it") from None
    except _Unfit as error:
        raise InputError(f"{path}: {error}") from None
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a readable batch file ({one_line(error)}); run `grpo verify`"
        ) from None


class _Unfit(Exception):
    pass


def _refuse(reason: str | None) -> None:
    if reason:
        raise _Unfit(reason)


def _sampling(metadata: dict[str, str], limits: Limits) -> dict[str, Any]:
    """Returns the fields of a Batch that say how it was sampled."""

    def number(name: str) -> float:
        try:
            return float(metadata[f"memroll.{name}"])
        except (KeyError, ValueError):
            raise _Unfit(f"its metadata has no number for memroll.{name}; run `grpo verify`") from None

    if metadata.get("memroll.api") == "chat":
        raise _Unfit("it came from --api chat and has no sampled ids; use --api tokens, or export it for SFT")
    temperature = number("temperature")
    if not 0 < temperature < math.inf:
        raise _Unfit(f"it was sampled at temperature {temperature:g}, and GRPO needs one above 0")
    _refuse(limits.foreign_tokenizer(metadata.get("memroll.tokenizer_hash")))
    filters = [name for name, neutral in _NEUTRAL.items() if number(name) != neutral]
    reasons = [f"{name} is {number(name):g}" for name in filters]
    mode = metadata.get("memroll.logprob_mode", "unknown")
    if mode == "none" or (temperature != 1 and mode != "processed"):
        reasons.append(f"the logprob mode is {mode} at temperature {temperature:g}")
    fields = {"temperature": temperature, "incomparable": ", ".join(reasons)}
    if mode == "raw":  # taken before the temperature, the filters and the penalties
        return {**fields, "logprob_temperature": 1}
    if filters == ["top_p"] and len(reasons) == 1 and 0 < number("top_p") < 1:
        return {**fields, "logprob_temperature": temperature, "logprob_slack": -math.log(number("top_p"))}
    return fields


def _with_loss(table: pa.Table, metadata: dict[str, str]) -> pa.Table:
    """Leaves out the rows of a phase that is not trained.

    They then count nowhere: not in the loss or its normaliser, the logprob gap or the staleness.
    """
    phase = metadata.get("memroll.phase")
    if phase is None and int(metadata["memroll.format"]) == 1:
        return table
    if phase not in ("read", "answer") or "phase" not in table.column_names or table["phase"].null_count:
        raise _Unfit("it does not say which of its rows carry loss; run `grpo verify`")
    return table.filter(pc.field("phase") == phase)


def _batch(table: pa.Table, limits: Limits, sampling: dict[str, Any]) -> Batch:
    columns = {}
    for name, kind in _COLUMNS.items():
        if name not in table.column_names:
            raise _Unfit(f"it has no column {name}; run `grpo verify`")
        columns[name] = column = table[name].cast(kind).combine_chunks()
        if column.null_count or (pa.types.is_list(kind) and column.flatten().null_count):
            raise _Unfit(f"column {name} has a null; run `grpo verify`")
    prompts, prompt_ends = _flat(columns["prompt_ids"])
    completions, ends = _flat(columns["completion_ids"])
    logprobs, logprob_ends = _flat(columns["logprobs"])
    advantages = columns["advantage"].to_numpy()
    _refuse(limits.foreign_ids(prompts) or limits.foreign_ids(completions))
    for faulty, what in (
        (np.diff(prompt_ends) == 0, "an empty prompt"),
        (np.diff(ends) != np.diff(logprob_ends), "not as many logprobs as completion ids"),
        (~np.isfinite(advantages), "an advantage that is not finite"),
    ):
        if faulty.any():
            raise _Unfit(f"row {faulty.argmax()} has {what}; run `grpo verify`")
    if not np.isfinite(logprobs).all():
        raise _Unfit("it has a logprob that is not finite; run `grpo verify`")

    groups, members, prefixes, shared = (
        columns[name].to_pylist() for name in ("group_id", "member", "prefix_id", "shared_prefix_len")
    )
    kept = np.flatnonzero(np.diff(ends)).tolist()
    rows = [
        Row(
            prompt=prompts[prompt_ends[i] : prompt_ends[i + 1]],
            completion=completions[ends[i] : ends[i + 1]],
            start=ends[i],
            family=(groups[i], prefixes[i]),
            shared=shared[i],
        )
        for i in kept
    ]
    _refuse(limits.too_long(max((row.length for row in rows), default=0)))
    return Batch(
        rows=rows,
        **sampling,
        groups=[groups[i] for i in kept],
        members=[members[i] for i in kept],
        advantages=advantages[kept],
        versions=columns["policy_version"].to_numpy()[kept],
        sampler_logprobs=logprobs,
    )


def _flat(column: pa.ListArray) -> tuple[NDArray[Any], list[int]]:
    """Returns a list column's values, and the bounds of its lists from 0."""
    return column.flatten().to_numpy(), [0, *np.cumsum(column.value_lengths().to_numpy()).tolist()]
