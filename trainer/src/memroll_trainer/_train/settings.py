"""The trainer's settings: defaults, then config.yaml, then `--set`. The manual explains each."""

import contextlib
import dataclasses
import difflib
import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from memroll_trainer._errors import InputError, one_line


@dataclass(frozen=True)
class Settings:
    """config.yaml's `trainer` section, and its `seed`."""

    model: str = ""
    device: str = "auto"
    precision: str = "auto"
    processes: int = 1
    threads: int = 0
    offload: bool = False
    learning_rate: float = 1e-6
    lora_rank: int = 0
    lora_alpha: float = 32.0
    lora_learning_rate: float = 1e-5
    adam_beta1: float = 0.9
    adam_beta2: float = 0.999
    weight_decay: float = 0.0
    warmup_batches: int = 0
    max_grad_norm: float = 1.0
    clip_low: float = 0.2
    clip_high: float = 0.28
    importance_cap: float = 2.0
    max_logprob_gap: float = 0.15
    kl_coef: float = 0.0
    entropy_coef: float = 0.0
    updates_per_batch: int = 1
    micro_batch_tokens: int = 16384
    gradient_checkpointing: bool = True
    share_prefixes: bool = True
    shuffle_advantages: bool = False
    optimizer_every: int = 10
    keep_last: int = 3
    keep_every: int = 0
    seed: int = 0

    @property
    def peak_rate(self) -> float:
        return self.lora_learning_rate if self.lora_rank else self.learning_rate


@dataclass(frozen=True)
class Config:
    trainer: Settings
    env: dict[str, Any]  # copied to each checkpoint, never interpreted


_DEFAULTS = dataclasses.asdict(Settings())

_GRPO_ONLY = {
    *("offload", "warmup_batches", "clip_low", "clip_high", "importance_cap", "kl_coef", "entropy_coef"),
    *("updates_per_batch", "shuffle_advantages", "optimizer_every", "keep_last", "keep_every"),
    "max_logprob_gap",
}

_Rule = tuple[str, Callable[[Any], bool]]
_POSITIVE: _Rule = ("above 0", lambda v: v > 0)
_SHARE: _Rule = ("at least 0 and below 1", lambda v: 0 <= v < 1)
_NOT_NEGATIVE: _Rule = ("0 or more", lambda v: isinstance(v, str) or v >= 0)
_RULES: dict[str, _Rule] = {
    "device": ("auto, cpu or cuda", lambda v: v in ("auto", "cpu", "cuda")),
    "precision": ("auto, bf16 or fp32", lambda v: v in ("auto", "bf16", "fp32")),
    "importance_cap": ("1 or more", lambda v: v >= 1),
    "seed": ("a 64-bit integer", lambda v: -(2**63) <= v < 2**64),
    **dict.fromkeys(["adam_beta1", "adam_beta2", "clip_low"], _SHARE),
    **dict.fromkeys(["processes", "updates_per_batch"], _POSITIVE),
    **dict.fromkeys(["learning_rate", "lora_learning_rate", "lora_alpha"], _POSITIVE),
    **dict.fromkeys(["micro_batch_tokens", "optimizer_every", "keep_last"], _POSITIVE),
}


class _Loader(yaml.SafeLoader):
    """Reads YAML as Go does: `1e-06` is a number, and a repeated key is an error."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is set twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[0-9]+(\.[0-9]*)?[eE][-+]?[0-9]+$"), list("-+0123456789")
)


def load(path: Path | None, overrides: Sequence[str]) -> Config:
    """Reads the file, if it exists, and applies `key=value` overrides in order."""
    document = _read(path) if path is not None and path.exists() else {}
    values = {}
    for key, value in _section(document, "trainer", path).items():
        values[key] = _checked(str(key), value, f"{path}: trainer.")
    if "seed" in document and "seed" not in values:
        values["seed"] = _checked("seed", document["seed"], f"{path}: ")
    for override in overrides:
        key, value = _split(override)
        values[key] = _checked(key, value, "")
    if "model" in values:
        values["model"] = os.path.expanduser(values["model"])
    trainer = Settings(**values)
    if not trainer.model:
        raise InputError("no starting model; pass --model or set trainer.model in config.yaml")
    return Config(trainer, _section(document, "env", path))


def refuse_grpo_keys(overrides: Sequence[str]) -> None:
    """Refuses settings that SFT would silently ignore."""
    for override in overrides:
        if (key := _split(override)[0]) in _GRPO_ONLY:
            raise InputError(f"{key} applies to `train` only; see `memroll-trainer sft --help`")


def _split(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: write it as key=value")
    return key.strip().removeprefix("trainer."), value


def _read(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}:{line}: {error.problem}; correct the YAML") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: {one_line(error)}; save it as YAML in UTF-8") from None
    if not isinstance(document, dict | None):
        raise InputError(f"{path}: expected sections such as `trainer:`")
    return document or {}


def _section(document: dict[str, Any], name: str, path: Path | None) -> dict[str, Any]:
    section = document.get(name)
    if not isinstance(section, dict | None):
        raise InputError(f"{path}: {name} must hold `key: value` lines")
    return section or {}


def _checked(key: str, value: object, where: str) -> Any:
    if key not in _DEFAULTS:
        close = difflib.get_close_matches(key, _DEFAULTS, n=1)
        advice = f"did you mean {close[0]}?" if close else "docs/reference/settings.md lists them"
        raise InputError(f"{where}{key} is not a trainer setting; {advice}")
    if value is None:
        return _DEFAULTS[key]
    kind = type(_DEFAULTS[key])
    converted = _convert(value, kind)
    if converted is None:
        wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
        raise InputError(f"{where}{key} is {value!r}; it must be {wanted}")
    wanted, holds = _RULES.get(key, _NOT_NEGATIVE)
    if not holds(converted):
        raise InputError(f"{where}{key} is {value!r}; it must be {wanted}")
    return converted


def _convert(value: object, kind: type) -> Any:
    if kind is str:
        return value if isinstance(value, str) else None
    text = str(value).strip().lower()
    if kind is bool:
        return {"true": True, "false": False}.get(text)
    with contextlib.suppress(ValueError):
        return kind(int(text))
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(text)) and kind(number) == number:
            return kind(number)
    return None
