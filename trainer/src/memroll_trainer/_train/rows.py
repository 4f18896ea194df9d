"""A row: one prompt and its completion, as token ids."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]


@dataclass(frozen=True, slots=True)
class Row:
    prompt: Ids  # never empty
    completion: Ids  # never empty
    start: int = 0  # of this row's tokens, in arrays that hold one value for each completion token
    family: tuple[str, int] = ("", 0)  # rows of one family claim the same first `shared` prompt ids
    shared: int = 0

    @property
    def length(self) -> int:
        """The positions that the model computes. The last token predicts nothing, so it is not fed."""
        return len(self.prompt) + len(self.completion) - 1


@dataclass(frozen=True)
class Limits:
    """What ids a model can take."""

    model: str
    tokenizer_hashes: tuple[str, ...]
    vocabulary: int
    positions: int | None  # None if positions are computed, not looked up

    def foreign_tokenizer(self, found: object) -> str | None:
        if found in self.tokenizer_hashes:
            return None
        return (
            f"the ids are from another tokenizer ({found}) than that of {self.model} "
            f"({self.tokenizer_hashes[0]}); use the model whose tokenizer made them"
        )

    def foreign_ids(self, ids: NDArray[np.integer]) -> str | None:
        if not len(ids) or (ids.min() >= 0 and ids.max() < self.vocabulary):
            return None
        worst = ids.min() if ids.min() < 0 else ids.max()
        return (
            f"token id {worst} is outside the vocabulary of {self.model} ({self.vocabulary} ids); "
            "use the model that the data was made for"
        )

    def too_long(self, length: int) -> str | None:
        if self.positions is None or length <= self.positions:
            return None
        return f"a step needs {length} positions and {self.model} has {self.positions}; use shorter prompts"
