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
from memroll_trainer._imports import importing_torch

_Rule = tuple[str, Callable[[Any], bool]]
_POSITIVE: _Rule = ("above 0", lambda v: v > 0)
_SHARE: _Rule = ("at least 0 and below 1", lambda v: 0 <= v < 1)
_NOT_NEGATIVE: _Rule = ("0 or more", lambda v: isinstance(v, str) or v >= 0)


def _one_of(*choices: str) -> _Rule:
    return f"{', '.join(choices[:-1])} or {choices[-1]}", lambda v: v in choices


def _setting(default: Any, rule: _Rule = _NOT_NEGATIVE, *, sft: bool = True) -> Any:
    """Declares a field with a rule of its own, or one that `sft` does not use."""
    return dataclasses.field(default=default, metadata={"rule": rule, "sft": sft})


@dataclass(frozen=True)
class Settings:
    """config.yaml's `trainer` section, and its `seed`."""

    model: str = ""
    device: str = _setting("auto", _one_of("auto", "cpu", "cuda"))
    precision: str = _setting("auto", _one_of("auto", "bf16", "fp32"))
    processes: int = 1
    threads: int = 0
    offload: bool = _setting(False, sft=False)
    learning_rate: float = _setting(1e-6, _POSITIVE)
    lora_rank: int = 0
    lora_alpha: float = _setting(32.0, _POSITIVE)
    lora_learning_rate: float = _setting(1e-5, _POSITIVE)
    adam_beta1: float = _setting(0.9, _SHARE)
    adam_beta2: float = _setting(0.999, _SHARE)
    weight_decay: float = 0.0
    warmup_batches: int = _setting(0, sft=False)
    max_grad_norm: float = 1.0
    clip_low: float = _setting(0.2, _SHARE, sft=False)
    clip_high: float = _setting(0.28, sft=False)
    importance_cap: float = _setting(2.0, ("1 or more", lambda v: v >= 1), sft=False)
    max_logprob_gap: float = _setting(0.15, sft=False)
    kl_coef: float = _setting(0.0, sft=False)
    entropy_coef: float = _setting(0.0, sft=False)
    updates_per_batch: int = _setting(1, _POSITIVE, sft=False)
    micro_batch_tokens: int = 16384
    gradient_checkpointing: bool = True
    share_prefixes: bool = True
    shuffle_advantages: bool = _setting(False, sft=False)
    optimizer_every: int = _setting(10, _POSITIVE, sft=False)
    keep_last: int = _setting(3, _POSITIVE, sft=False)
    keep_every: int = _setting(0, sft=False)
    seed: int = _setting(0, ("a 64-bit integer", lambda v: -(2**63) <= v < 2**64))

    @property
    def peak_rate(self) -> float:
        return self.lora_learning_rate if self.lora_rank else self.learning_rate


@dataclass(frozen=True)
class Config:
    trainer: Settings
    env: dict[str, Any]  # copied to each checkpoint, never interpreted


_FIELDS = {field.name: field for field in dataclasses.fields(Settings)}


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
    document = read_yaml(path) if path is not None and path.exists() else {}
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
    trainer = _unplanned(Settings(**values))
    if not trainer.model:
        raise InputError("no starting model; pass --model or set trainer.model in config.yaml")
    return Config(trainer, _section(document, "env", path))


def _unplanned(trainer: Settings) -> Settings:
    """Fills in each 0 that was left to a plan. Only servers that `grpo train` starts come with one."""
    processes, tokens = trainer.processes, trainer.micro_batch_tokens
    if trainer.device == "cuda":
        tokens = tokens or 24576  # holds a chunk and 16 typical completions
        if not processes and "WORLD_SIZE" not in os.environ:
            with importing_torch():
                import torch
            processes = torch.cuda.device_count()
    return dataclasses.replace(
        trainer,
        processes=processes or Settings.processes,
        micro_batch_tokens=tokens or Settings.micro_batch_tokens,
    )


def refuse_grpo_keys(overrides: Sequence[str]) -> None:
    """Refuses settings that SFT would silently ignore."""
    for override in overrides:
        key, _ = _split(override)
        if key in _FIELDS and not _FIELDS[key].metadata.get("sft", True):
            raise InputError(f"{key} applies to `train` only; see `memroll-trainer sft --help`")


def _split(override: str) -> tuple[str, str]:
    key, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"--set {override}: write it as key=value")
    return key.strip().removeprefix("trainer."), value


def read_yaml(path: Path) -> dict[str, Any]:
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
    if key not in _FIELDS:
        close = difflib.get_close_matches(key, _FIELDS, n=1)
        advice = f"did you mean {close[0]}?" if close else "docs/reference/settings.md lists them"
        raise InputError(f"{where}{key} is not a trainer setting; {advice}")
    if value is None:
        return _FIELDS[key].default
    kind = type(_FIELDS[key].default)
    converted = _convert(value, kind)
    if converted is None:
        wanted = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}[kind]
        raise InputError(f"{where}{key} is {value!r}; it must be {wanted}")
    wanted, holds = _FIELDS[key].metadata.get("rule", _NOT_NEGATIVE)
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
