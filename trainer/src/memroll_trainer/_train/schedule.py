"""How long SFT runs, and the learning rate along the way."""

import math
from dataclasses import dataclass

from memroll_trainer._errors import InputError


def warm_up(step: int, steps: int) -> float:
    """Returns the share of the peak rate at `step`, counted from 1 so that no step has a rate of 0."""
    return min(1.0, step / steps) if steps else 1.0


@dataclass(frozen=True)
class Schedule:
    steps: int | None
    epochs: float
    batch_size: int
    warmup_steps: int | None
    decay: str

    def __post_init__(self) -> None:
        for flag, value in ("steps", self.steps), ("epochs", self.epochs), ("batch-size", self.batch_size):
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"--{flag} is {value}; it must be above 0")
        if (self.warmup_steps or 0) < 0:
            raise InputError(f"--warmup-steps is {self.warmup_steps}; it must be 0 or more")

    def draws(self, examples: int) -> int:
        """Returns how many examples the run takes in all, repeats included."""
        return self.steps * self.batch_size if self.steps else math.ceil(self.epochs * examples)

    def share_of_peak(self, step: int, total: int) -> float:
        warmup = total // 20 if self.warmup_steps is None else self.warmup_steps
        if step <= warmup or self.decay == "none":
            return warm_up(step, warmup)
        done = (step - 1 - warmup) / (total - warmup)
        return 1 - done if self.decay == "linear" else (1 + math.cos(math.pi * done)) / 2

    def flags(self) -> list[str]:
        """Returns the command-line flags that give this schedule."""
        flags = [f"--steps={self.steps}" if self.steps else f"--epochs={self.epochs}"]
        flags += [] if self.warmup_steps is None else [f"--warmup-steps={self.warmup_steps}"]
        return [*flags, f"--batch-size={self.batch_size}", f"--decay={self.decay}"]
