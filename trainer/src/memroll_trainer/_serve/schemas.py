"""Holds a completion to a JSON Schema, with llguidance."""

import functools
import math
import threading
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
import torch
from torch import Tensor

from memroll_trainer._errors import InputError


class Constraint:
    """One sequence's place in its schema. Once the value is whole, only the end token may follow."""

    def __init__(self, matcher: llguidance.LLMatcher) -> None:
        self._matcher = matcher
        self._consumed = 0

    def apply(self, logits: Tensor, written: list[int]) -> None:
        """Rules out each token that cannot follow those written."""
        self._matcher.consume_tokens(written[self._consumed :])
        self._consumed = len(written)
        bits = np.frombuffer(self._matcher.compute_bitmask(), dtype=np.uint8)
        allowed = np.unpackbits(bits, count=len(logits), bitorder="little").view(np.bool_)
        # A row with no token left would fail its whole batch; `error` tells its own request.
        if allowed.any():
            logits.masked_fill_(torch.from_numpy(~allowed).to(logits.device), -math.inf)

    @property
    def error(self) -> str:
        """Why the schema could not be followed, if it could not."""
        return self._matcher.get_error().partition("\n")[0]


class Schemas:
    """Compiles schemas for one tokenizer. It blocks, and may be called from any thread."""

    def __init__(self, tokenizer: Any, vocabulary: int, end_ids: frozenset[int]) -> None:
        self._tokenizer, self._vocabulary, self._end_ids = tokenizer, vocabulary, end_ids
        self._lock = threading.Lock()

    def constraints(self, schema: dict[str, Any], count: int) -> list[Constraint]:
        with self._lock:
            tokens = self._tokens
        try:
            # With free white space, a small model can write nothing else until its budget ends.
            grammar = llguidance.LLMatcher.grammar_from_json_schema(
                schema,
                overrides={"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
            )
        except ValueError as error:
            raise InputError(f"the schema cannot be used: {error}") from error
        matcher = llguidance.LLMatcher(tokens, grammar, log_level=0)
        if error_text := Constraint(matcher).error:
            raise InputError(f"the schema cannot be used: {error_text}")
        return [Constraint(matcher.deep_copy()) for _ in range(count)]

    @functools.cached_property
    def _tokens(self) -> llguidance.LLTokenizer:
        """Takes about a second for a large vocabulary, so only a server that is asked for a schema pays."""
        if not self._end_ids:
            raise InputError("this model has no end token, so it cannot follow a schema")
        size = max(self._vocabulary, len(self._tokenizer))
        try:
            return llguidance.hf.from_tokenizer(self._tokenizer, size, eos_token=sorted(self._end_ids))
        except ValueError as error:
            raise InputError(f"this model's tokenizer cannot follow a schema: {error}") from error
