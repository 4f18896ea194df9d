"""Reads the demonstrations that `rollout data demos` and `grpo export --format sft` write."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from memroll_trainer import _disk, _records
from memroll_trainer._errors import InputError
from memroll_trainer._train.packing import MIN_SHARED
from memroll_trainer._train.rows import Ids, Row
from memroll_trainer._train.source import Source

TRAINED_ON = "trained_on.json"


def read(paths: Sequence[Path], source: Source) -> tuple[list[Row], list[Any]]:
    """Returns the examples, and the records of the tasks that the model will then have learnt from."""
    reader, rows = _Reader(source), []
    for path in paths:
        found = [
            reader.row(fields, where)
            for where, fields in _records.records(path)
            if not (isinstance(fields, dict) and fields.get("by_answerer"))  # the policy did not write it
        ]
        if not found:
            raise InputError(f"{path} has no examples; let `grpo export` keep more trajectories")
        rows += found
    # Examples that begin alike claim their whole prompts, and packing finds how much is really common.
    return [
        dataclasses.replace(row, family=("", hash(row.prompt[:MIN_SHARED].tobytes())), shared=len(row.prompt))
        for row in rows
    ], reader.tasks


class _Reader:
    def __init__(self, source: Source) -> None:
        self._source, self._limits = source, source.limits()
        before = Path(source.name) / TRAINED_ON
        self.tasks: list[Any] = list(_disk.read_json(before).get("tasks") or []) if before.is_file() else []
        # A teacher's text stays text: a spelling such as <|im_end|> in it must not end the turn.
        source.encoder.encode_special_tokens = True
        source.encoder.no_truncation()
        source.encoder.no_padding()

    def row(self, fields: Any, where: str) -> Row:
        if not isinstance(fields, dict):
            raise InputError(f"{where} is not a JSON object; write one object a line")
        _disk.check_format(fields.get("format"), where)
        if reason := self._limits.foreign_tokenizer(fields.get("tokenizer_hash")):
            raise InputError(f"{where}: {reason}")
        if "trained_on" in fields:
            self.tasks.append(fields["trained_on"])
        completion = fields.get("completion_ids")
        if completion is None or completion == []:
            if not isinstance(text := fields.get("completion"), str):
                raise InputError(f"{where} has neither completion_ids nor completion; export it again")
            try:
                text.encode()
            except UnicodeEncodeError:
                raise InputError(f"{where}: completion has half of a surrogate pair; remove it") from None
            completion = [*self._source.encoder.encode(text, add_special_tokens=False).ids, self._end_of_turn]
        row = Row(
            self._ids(fields.get("prompt_ids"), "prompt_ids", where),
            self._ids(completion, "completion_ids", where),
        )
        if reason := self._limits.too_long(row.length):
            raise InputError(f"{where}: {reason}")
        return row

    def _ids(self, value: Any, name: str, where: str) -> Ids:
        if not isinstance(value, list) or set(map(type, value)) != {int}:
            raise InputError(f"{where}: {name} must be a list of token ids, and not an empty one")
        ids = np.array(value)
        if reason := self._limits.foreign_ids(ids):
            raise InputError(f"{where}: {reason}")
        return ids.astype(np.int32)

    @functools.cached_property
    def _end_of_turn(self) -> int:
        """The special token with which the chat template closes a reply, else the end of text."""
        tokenizer, reply = self._source.tokenizer, "memroll-reply"
        if tokenizer.chat_template:
            turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": reply}]
            after = str(tokenizer.apply_chat_template(turns, tokenize=False)).partition(reply)[2].lstrip()
            for token_id, token in self._source.encoder.get_added_tokens_decoder().items():
                if token.special and after.startswith(token.content):
                    return int(token_id)
        if tokenizer.eos_token_id is None:
            raise InputError(
                f"{self._source.name} has no token that ends a turn; give its tokenizer an eos_token"
            )
        return int(tokenizer.eos_token_id)
