"""Supervised training on demonstrations: the mean cross-entropy of a step's completion tokens."""

import hashlib
import itertools
import json
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from memroll_trainer import _disk, _model_folder
from memroll_trainer._errors import RunError
from memroll_trainer._train import checkpoint, packing, sft_data, sft_state
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.rows import Row
from memroll_trainer._train.schedule import Schedule
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.source import Source
from memroll_trainer._train.status import log
from memroll_trainer._train.world import World

_LOG_SECONDS = 5.0


def train(
    data: Sequence[Path], out: Path, settings: Settings, schedule: Schedule, world: World
) -> dict[str, Any]:
    """Trains, writes the model to `out`, and returns a summary."""
    began = time.monotonic()
    source = Source(settings.model)
    rows, tasks = sft_data.read(data, source)
    with sft_state.folder_for(out, world) as folder:
        learner = Learner(source, settings, world)
        learner.wake(fused=world.size == 1)
        state = sft_state.State(folder, learner, _recipe(learner, rows, settings, schedule))
        records = _take_steps(learner, rows, settings, schedule, state)
        weights = learner.gather()
        if world.leads:
            _write(learner, weights, records, tasks, out)
    summary = {"out": str(out), "examples": len(rows), "steps": len(records), **world.describe()}
    losses = {"first_loss": records[0]["loss"], "last_loss": records[-1]["loss"]}
    return {**summary, **losses, "seconds": round(time.monotonic() - began, 1)}


def _recipe(learner: Learner, rows: list[Row], settings: Settings, schedule: Schedule) -> dict[str, Any]:
    """Returns what decides the result beyond rounding, under the names that the user knows."""
    digest = hashlib.sha256()
    for row in rows:
        for ids in (row.prompt, row.completion):
            digest.update(len(ids).to_bytes(8) + ids.tobytes())
    keys = ("seed", "lora_rank", "lora_alpha", "adam_beta1", "adam_beta2", "weight_decay", "max_grad_norm")
    return {
        "--model": learner.fingerprint,
        "--data": digest.hexdigest(),
        "--epochs or --steps": schedule.draws(len(rows)),
        "--batch-size": schedule.batch_size,
        "--learning-rate": settings.peak_rate,
        "--warmup-steps": schedule.warmup_steps,
        "--decay": schedule.decay,
        **{key: getattr(settings, key) for key in keys},
    }


def _take_steps(
    learner: Learner, rows: list[Row], settings: Settings, schedule: Schedule, state: sft_state.State
) -> list[dict[str, Any]]:
    """Goes on from the saved state, and returns a record of every step."""
    world, logged = learner.world, time.monotonic()
    steps = math.ceil(schedule.draws(len(rows)) / schedule.batch_size)
    records = state.restore()
    log.info("training with %s", world)
    batches = enumerate(_batches(rows, schedule, settings.seed), 1)
    for step, batch in itertools.islice(batches, len(records), None):
        tokens = sum(len(row.completion) for row in batch)
        total = torch.zeros((), device=world.device)
        plan = packing.plan(batch, settings.micro_batch_tokens, learner.scorer.shares, world.rank, world.size)
        for micro_batch in plan.mine:
            part = -learner.score(micro_batch.inputs(world.device))[0].sum() / tokens
            learner.backward(part)
            total += part.detach()
        rate = settings.peak_rate * schedule.share_of_peak(step, steps)
        norm, loss = learner.step(rate, settings), world.sum([total.item()])[0]
        if not math.isfinite(norm + loss):
            raise RunError(f"the gradient is not finite at step {step}; lower --learning-rate")
        records.append(
            {"step": step, "loss": loss, "grad_norm": norm, "learning_rate": rate, "tokens": tokens}
        )
        if step in (1, steps) or time.monotonic() - logged > _LOG_SECONDS:
            log.info("step %d of %d: loss=%.4g grad_norm=%.4g", step, steps, loss, norm)
            logged = time.monotonic()
        state.save_if_due(records)
    return records


def _batches(rows: list[Row], schedule: Schedule, seed: int) -> Iterator[list[Row]]:
    """Draws without replacement, in a new order for each pass."""
    random, draws = np.random.default_rng(seed % 2**64), schedule.draws(len(rows))
    order = np.concatenate([random.permutation(len(rows)) for _ in range(math.ceil(draws / len(rows)))])[
        :draws
    ]
    for first in range(0, draws, schedule.batch_size):
        yield [rows[i] for i in order[first : first + schedule.batch_size]]


def _write(
    learner: Learner, weights: checkpoint.Weights, records: list[dict[str, Any]], tasks: list[Any], out: Path
) -> None:
    model, dtype = learner.model, learner.world.dtype
    with _model_folder.writing(out) as draft:
        if learner.adapter:
            from peft import PeftModel

            (draft / "adapter").mkdir()
            checkpoint.write_adapter(learner, weights, draft / "adapter")
            merged = PeftModel.from_pretrained(
                learner.source.load(torch.float32), draft / "adapter", torch_device="cpu"
            )
            model = merged.merge_and_unload().to(dtype)
            weights = model.state_dict()
            shutil.rmtree(draft / "adapter")
        checkpoint.write_model(model, weights, dtype, learner.source, draft)
        if tasks:
            (draft / sft_data.TRAINED_ON).write_text(_disk.to_json({"tasks": tasks}))
        (draft / "sft.jsonl").write_text(
            "".join(json.dumps({"format": _disk.FORMAT, **r}) + "\n" for r in records)
        )
