"""Compares the sampler's logprobs with the trainer's. A wide gap means that other weights wrote a batch."""

from dataclasses import dataclass

import numpy as np
import torch

from memroll_trainer._errors import SharedError
from memroll_trainer._train import packing
from memroll_trainer._train.batch import Batch
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.status import log
from memroll_trainer._train.world import World

# In nats a token. Rounding in bf16 stays below the first.
_EXPECTED = 0.05
# For each update since the sampling: what it may well have changed, and the most that it is allowed to.
_EXPECTED_PER_VERSION = 0.25
_ALLOWED_PER_VERSION = 0.5
# One replica writes a whole group, so a single wrong replica shows in a group's mean. It takes this many
# tokens for that mean to be as steady as a batch's.
_GROUP_TOKENS = 256
_SAMPLE_ROWS = 64


class Disagreement(SharedError):
    """The batch must not be trained on."""


@dataclass(frozen=True)
class Gap:
    """Absolute differences, in nats a token. A token is fresh if the weights being trained sampled it."""

    mean: float
    largest: float
    fresh: float | None
    groups: dict[str, float]  # the mean over fresh tokens, for each group that has enough of them


def between(world: World, batch: Batch, number: int, logprobs: torch.Tensor, tokens: torch.Tensor) -> Gap:
    """Takes this rank's logprobs, and the place of each among the batch's tokens. Every rank must call it."""
    at = tokens.cpu().numpy()
    gaps = np.abs(logprobs.cpu().double().numpy() - batch.sampler_logprobs[at])
    fresh = batch.per_token(batch.versions >= number - 1)[at]
    names, of_row = np.unique(batch.groups, return_inverse=True)
    group = batch.per_token(of_row)[at][fresh]
    sums = world.sum(np.bincount(group, gaps[fresh], len(names)).tolist())
    counts = world.sum(np.bincount(group, minlength=len(names)).tolist())
    total, count = world.sum([gaps.sum(), len(gaps)])
    return Gap(
        mean=total / count,
        largest=world.max(gaps.max(initial=0)),
        fresh=sum(sums) / sum(counts) if any(counts) else None,
        groups={str(g): s / n for g, s, n in zip(names, sums, counts, strict=True) if n >= _GROUP_TOKENS},
    )


def on_a_sample(learner: Learner, batch: Batch, number: int, settings: Settings) -> Gap | None:
    """Scores some rows for the comparison alone, where no training pass gives comparable logprobs."""
    temperature = batch.logprob_temperature if batch.incomparable else batch.temperature
    if not batch.rows or not temperature:
        return None
    world = learner.world
    picks = np.linspace(0, len(batch.rows) - 1, min(len(batch.rows), _SAMPLE_ROWS)).round().astype(int)
    rows = [batch.rows[i] for i in picks]
    plan = packing.plan(rows, settings.micro_batch_tokens, learner.scorer.shares, world.rank, world.size)
    inputs = [micro_batch.inputs(world.device) for micro_batch in plan.mine]
    logprobs = torch.cat([learner.score_only(each, temperature) for each in inputs])
    return between(world, batch, number, logprobs, torch.cat([each.tokens for each in inputs]))


def require(gap: Gap, batch: Batch, number: int, limit: float) -> None:
    """Raises Disagreement above `limit`, unless that is 0, and warns of a gap that is only unusual."""
    found, staleness = gap.fresh, 0
    if found is None:
        found, staleness = gap.mean, max(batch.staleness(number - 1))
    allowed = limit + batch.logprob_slack + _ALLOWED_PER_VERSION * staleness
    means = {f"batch {number}": found, **{f"group {g} of batch {number}": m for g, m in gap.groups.items()}}
    for where, mean in means.items():
        if limit and mean > allowed:
            raise Disagreement(
                f"sampler and trainer disagree: in {where} their logprobs differ by {mean:.3f} a token, and "
                f"trainer.max_logprob_gap allows {allowed:.2f}, so the batch was not trained on; check that "
                "each server holds the trainer's weights, and that vLLM runs with --generation-config vllm"
            )
    expected = _EXPECTED + batch.logprob_slack + _EXPECTED_PER_VERSION * staleness
    if found > expected:
        message = (
            "batch %d: sampler and trainer disagree by %.3f a token in their logprobs, where up to %.2f is "
            "usual; a server with quantized weights or cache can cause this"
        )
        log.warning(message, number, found, expected)
