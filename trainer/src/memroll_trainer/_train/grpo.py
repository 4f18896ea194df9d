"""Trains on one batch, and measures each update."""

import math
import time
from typing import Any

import numpy as np
import torch

from memroll_trainer._train import agreement, packing
from memroll_trainer._train.batch import Batch
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.loss import grpo_loss
from memroll_trainer._train.schedule import warm_up
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.status import log

NO_SIGNAL = "no signal"
NOT_FINITE = "gradient not finite"

Record = dict[str, Any]  # a line of trainer.jsonl

_MEASURED = ("loss", "grad_norm", "entropy", "kl", "clip_share", "importance_capped_share")
_GAPS = ("logprob_gap", "logprob_gap_max", "logprob_gap_fresh")


def train_on(
    learner: Learner, batch: Batch, number: int, settings: Settings, replay: bool = False
) -> list[Record]:
    """Takes the weights from version `number` - 1 to `number`. Every rank returns the same measurements.

    It raises Disagreement before any weight moves, except in a replay, whose batch was accepted before.
    """
    world, began = learner.world, time.monotonic()
    if settings.shuffle_advantages:
        batch = batch.shuffled(np.random.default_rng([settings.seed % 2**64, number]))
    rows = [row for row, advantage in zip(batch.rows, batch.advantages, strict=True) if advantage]
    if rows and (settings.kl_coef or settings.entropy_coef):
        rows = batch.rows
    plan = packing.plan(rows, settings.micro_batch_tokens, learner.scorer.shares, world.rank, world.size)
    if plan.false_prefixes:
        message = "batch %d: %d prefixes are shorter than shared_prefix_len says; sharing only what is equal"
        log.warning(message, number, plan.false_prefixes)

    staleness = batch.staleness(number - 1) or [0]
    rate = settings.peak_rate * warm_up(number, settings.warmup_batches)
    blank: Record = {
        "batch": number,
        "version": number,
        "update": 1,
        "skipped": None,
        **dict.fromkeys(_MEASURED + _GAPS),
        "importance_weights": not batch.incomparable,
        "learning_rate": rate,
        "staleness": max(staleness),
        "staleness_mean": sum(staleness) / len(staleness),
        "rows": len(batch.rows),
        "rows_trained": len(rows),
        "tokens": len(batch.sampler_logprobs),
        "tokens_trained": sum(len(row.completion) for row in rows),
        "tokens_computed": plan.computed,
        **world.describe(),
    }

    def compare(gap: agreement.Gap | None) -> None:
        if gap and not replay:
            agreement.require(gap, batch, number, settings.max_logprob_gap)
            blank.update(zip(_GAPS, (gap.mean, gap.largest, gap.fresh), strict=True))

    if not replay and (batch.incomparable or not rows):
        compare(agreement.on_a_sample(learner, batch, number, settings))
    if not rows:
        return [_finite({**blank, "skipped": NO_SIGNAL, "seconds": time.monotonic() - began})]

    passes, records = _Passes(learner, batch, plan, settings), []
    for update in range(1, settings.updates_per_batch + 1):
        measured = passes.accumulate_gradient()
        if update == 1 and not batch.incomparable:
            compare(passes.gap(number))
        norm = learner.step(rate, settings)
        record = {
            **blank,
            **measured,
            "update": update,
            "grad_norm": norm,
            "seconds": time.monotonic() - began,
        }
        record["skipped"] = None if math.isfinite(norm) else NOT_FINITE
        records.append(_finite(record))
        if record["skipped"]:
            break  # the weights have not moved, so another pass would give the same
        began = time.monotonic()
    return records


def _finite(record: Record) -> Record:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in record.items()}


class _Passes:
    """Passes over this rank's micro-batches. What the first pass sees is kept for the later ones."""

    def __init__(self, learner: Learner, batch: Batch, plan: packing.Plan, settings: Settings) -> None:
        self._learner, self._batch, self._plan, self._settings = learner, batch, plan, settings
        device = learner.world.device
        self._advantages = torch.tensor(batch.per_token(batch.advantages), dtype=torch.float32, device=device)
        self._sampler = torch.tensor(batch.sampler_logprobs, device=device)
        self._old, self._reference = torch.zeros_like(self._sampler), torch.zeros_like(self._sampler)
        self._scored: list[torch.Tensor] = []
        self._first = True

    def accumulate_gradient(self) -> Record:
        learner, batch, settings = self._learner, self._batch, self._settings
        sums = torch.zeros(6, dtype=torch.float64, device=learner.world.device)
        for micro_batch in self._plan.mine:
            inputs = micro_batch.inputs(learner.world.device)
            at = inputs.tokens
            if self._first and settings.kl_coef:
                self._reference[at] = learner.score_at_start(inputs, batch.temperature)
            logprobs, entropies = learner.score(inputs, batch.temperature, bool(settings.entropy_coef))
            if self._first:
                self._old[at] = logprobs.detach()
            loss = grpo_loss(
                logprobs,
                entropies,
                old=self._old[at],
                sampler=None if batch.incomparable else self._sampler[at],
                reference=self._reference[at] if settings.kl_coef else None,
                advantages=self._advantages[at],
                batch_tokens=len(self._sampler),
                settings=settings,
            )
            learner.backward(loss.value)

            parts = (loss.value, entropies, loss.kl, loss.clipped, loss.capped, at >= 0)
            sums += torch.stack([part.detach().sum(dtype=torch.float64) for part in parts])
            if self._first:
                self._scored.append(at)
        self._first = False
        return self._means(learner.world.sum(sums.tolist()))

    def gap(self, number: int) -> agreement.Gap:
        """Compares the first pass with the sampler."""
        at = torch.cat(self._scored)
        return agreement.between(self._learner.world, self._batch, number, self._old[at], at)

    def _means(self, sums: list[float]) -> Record:
        loss, entropy, kl, clipped, capped, tokens = sums
        means: Record = {"loss": loss, "entropy": entropy / tokens, "clip_share": clipped / tokens}
        if self._settings.kl_coef:
            means["kl"] = kl / tokens
        if not self._batch.incomparable:
            means["importance_capped_share"] = capped / tokens
        return means
