"""trainer.run.json: which model the run started from, and which settings each batch was trained with.

A replay must repeat a batch as it was trained, even if the learning rate has been changed since.
"""

import dataclasses
from pathlib import Path
from typing import Any

from memroll_trainer import _disk
from memroll_trainer._errors import InputError
from memroll_trainer._train.settings import Settings

# The settings that decide what an update is. The others decide how it is computed or stored.
_REPLAYED = (
    *("learning_rate", "lora_learning_rate", "adam_beta1", "adam_beta2", "weight_decay", "warmup_batches"),
    *("max_grad_norm", "clip_low", "clip_high", "importance_cap", "kl_coef", "entropy_coef"),
    *("updates_per_batch", "shuffle_advantages", "seed"),
)


class History:
    def __init__(self, run: Path, published: int, settings: Settings) -> None:
        """Continues the record after batch `published`, and refuses a change of LoRA's shape."""
        self._path, self._settings = run / "trainer.run.json", settings
        self._start: dict[str, Any] = {}
        self._periods: list[dict[str, Any]] = []
        if published:
            try:
                fields = _disk.read_json(self._path)
                self._start = {
                    key: fields["start"][key] for key in ("model", "weights", "lora_rank", "lora_alpha")
                }
                self._periods = [period for period in fields["periods"] if period["from_batch"] <= published]
                self.at(1)
            except (FileNotFoundError, KeyError, TypeError, IndexError):
                raise InputError(
                    f"{self._path} is missing or damaged and a resume needs it; restore it"
                ) from None
            for key in ("lora_rank", "lora_alpha") if settings.lora_rank else ("lora_rank",):
                if self._start[key] != getattr(settings, key):
                    raise InputError(
                        f"this run was trained with {key} {self._start[key]:g} and now has "
                        f"{getattr(settings, key):g}; set it back, or start a new run folder"
                    )
        now = {key: getattr(settings, key) for key in _REPLAYED}
        if not self._periods or self._periods[-1]["settings"] != now:
            self._periods.append({"from_batch": published + 1, "settings": now})

    def at(self, batch: int) -> Settings:
        period = [period for period in self._periods if period["from_batch"] <= batch][-1]
        return dataclasses.replace(self._settings, **period["settings"])

    def confirm(self, model: str, weights: str) -> None:
        """Refuses other starting weights than the run's. The same ones may have moved."""
        if self._start and self._start["weights"] != weights:
            was = self._start["model"]
            change = "its weights have changed since" if was == model else f"{model} has other weights"
            raise InputError(
                f"this run started from {was}, and {change}; use those, or start a new run folder"
            )
        lora = {"lora_rank": self._settings.lora_rank, "lora_alpha": self._settings.lora_alpha}
        self._start = {"model": model, "weights": weights, **lora}

    def save(self) -> None:
        draft = _disk.draft_of(self._path)
        with _disk.writing(draft):
            draft.write_text(_disk.to_json({"start": self._start, "periods": self._periods}))
        _disk.commit(draft, self._path)
