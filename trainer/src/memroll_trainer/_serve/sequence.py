"""One completion in progress, and the pieces of it that a forward pass computes."""

import asyncio
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from memroll_trainer._serve.text import TextStream

if TYPE_CHECKING:
    from memroll_trainer._serve.schemas import Constraint


@dataclass(frozen=True, slots=True)
class Sampling:
    """How a request's tokens are chosen and when they end."""

    max_tokens: int
    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    min_tokens: int = 0
    stop_ids: frozenset[int] = frozenset()
    top_logprobs: int = 0


class Choice(NamedTuple):
    """A sampled token. `top` lists the likeliest tokens and their logprobs, if they were asked for."""

    token: int
    logprob: float
    top: list[tuple[int, float]]


@dataclass(eq=False, slots=True)
class Sequence:
    tokens: list[int]
    """The prompt, then what has been sampled."""
    sampling: Sampling
    seed: int
    text: TextStream
    adapter: str | None
    salt: str | None
    done: asyncio.Future[None]
    """Resolves when the sequence ends. Cancelling it withdraws the sequence."""
    choices: list[Choice] = field(default_factory=list)
    finish_reason: str | None = None
    stop_reason: int | str | None = None
    cached_tokens: int = 0
    constraint: "Constraint | None" = None
    labels: list[str] = field(default_factory=list)
    """For each of the choices, the label of the weights that sampled it."""

    computed: int = 0
    """How many of the tokens have their keys and values stored."""
    blocks: list[int] = field(default_factory=list)
    block_keys: list[bytes] = field(default_factory=list)
    model_cache: Any = None
    """The model's own cache, for models that cannot use blocks."""

    @property
    def prompt_length(self) -> int:
        return len(self.tokens) - len(self.choices)

    def append(self, choice: Choice) -> None:
        """Adds a sampled token, and sets finish_reason if it is the last."""
        self.tokens.append(choice.token)
        self.choices.append(choice)
        is_stop = choice.token in self.sampling.stop_ids
        may_stop = len(self.choices) > self.sampling.min_tokens
        if (matched := self.text.add(choice.token, is_stop=is_stop, may_stop=may_stop)) is not None:
            self.finish_reason, self.stop_reason = "stop", matched
        elif is_stop:
            self.finish_reason, self.stop_reason = "stop", choice.token
        elif len(self.choices) >= self.sampling.max_tokens:
            self.finish_reason = "length"


class Span(NamedTuple):
    """Positions start to end of a sequence, to be computed in one forward pass."""

    sequence: Sequence
    start: int
    end: int

    @property
    def samples(self) -> bool:
        """Whether the span reaches the last token, so that the next one can be sampled."""
        return self.end == len(self.sequence.tokens)
