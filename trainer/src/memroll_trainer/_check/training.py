"""Trials of the trainer on a random model. Every rank runs each, and rank 0's result counts."""

import dataclasses
import gc
import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

from memroll_trainer import _disk
from memroll_trainer._check import inputs, sampler, speed
from memroll_trainer._check.report import Result
from memroll_trainer._check.shapes import Shape
from memroll_trainer._errors import SharedError
from memroll_trainer._train import checkpoint, optimizer_state, packing
from memroll_trainer._train.batch import Batch
from memroll_trainer._train.grpo import Record, train_on
from memroll_trainer._train.learner import Learner, local
from memroll_trainer._train.rows import Row
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.source import Source
from memroll_trainer._train.world import World

_T = TypeVar("_T")
_Score = Callable[[packing.Inputs, float], torch.Tensor]

# As a share of the gradient's norm, and in nats a token. They allow several times what rounding gives.
_GRADIENT_TOLERANCE = {torch.bfloat16: 0.15, torch.float32: 2e-3}
_LOGPROB_TOLERANCE = {torch.bfloat16: 0.1, torch.float32: 2e-3}
# Learning rates, over the spread of the weights. The small one keeps a step's effect linear. The large one
# moves logprobs by far more than rounding does, so that a server with the old weights cannot pass.
_SMALL_RATE, _LARGE_RATE = 5e-4, 0.05
_LORA_FACTOR = 10


def from_leader(world: World, make: Callable[[], _T]) -> _T:
    """Returns what rank 0 makes, on every rank."""
    with world.jointly():
        mine = [make()] if world.leads else []
    made = [mine] * world.size
    if world.size > 1:
        dist.all_gather_object(made, mine)
    return made[0][0]


class Training:
    """One learner, full or LoRA, and the trials of it in the order of their definition."""

    def __init__(self, world: World, shape: Shape, model: Path, lora: bool) -> None:
        self._world, self._shape, self._model, self._lora = world, shape, model, lora
        self._folder = model.with_name("lora" if lora else "full")
        self._settings = Settings(lora_rank=16 if lora else 0, micro_batch_tokens=shape.tokens)
        self._short = inputs.random_batch(shape.vocabulary, world.size, min(shape.tokens, 1024), seed=0)
        self._awake: Learner | None = None

    @property
    def _learner(self) -> Learner:
        if self._awake is None:
            self._awake = Learner(Source(str(self._model)), self._settings, self._world)
            self._awake.wake()
        return self._awake

    def close(self) -> None:
        """Frees the learner. The next trial starts with a new one."""
        self._awake = None
        gc.collect()
        torch.cuda.empty_cache()

    def shared_prefixes(self) -> Result:
        rows = [dataclasses.replace(row, shared=0) for row in self._short.rows]
        shared, few = self._gradient(self._short)
        plain, many = self._gradient(dataclasses.replace(self._short, rows=rows))
        off, whole = self._world.sum([(shared - plain).square().sum().item(), plain.square().sum().item()])
        error, allowed = math.sqrt(off / whole) if whole else math.nan, _GRADIENT_TOLERANCE[self._world.dtype]
        detail = (
            f"gradients differ from plain rows' by {error:.1e} of their norm (up to {allowed:g} passes), "
            f"in {few:,} positions against {many:,}"
        )
        return Result(error <= allowed and few < many, detail, {"error": error})

    def step(self, peak: float | None) -> Result:
        """A small step must favour the rows with an advantage. The next step is timed."""
        world, shape = self._world, self._shape
        first, second = (
            inputs.random_batch(shape.vocabulary, 2 * world.size, shape.tokens, n) for n in (1, 2)
        )
        before = self._logprobs(first.rows, self._learner.score_only)
        self._train(first, _SMALL_RATE)
        change = self._logprobs(first.rows, self._learner.score_only) - before
        gain = float((change * first.per_token(first.advantages)).mean())

        if world.device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(world.device)
        records: list[Record] = []
        seconds = world.max(
            speed.timed(world.device, lambda: records.append(self._train(second, _LARGE_RATE)))
        )
        tokens, memory = records[0]["tokens_computed"] / seconds, world.max(speed.peak_memory(world.device))
        operations = speed.step_operations(shape, second.rows, self._lora) / seconds / world.size
        share = operations / peak if peak else None
        detail = f"{tokens:,.0f} tokens a second, peak memory {memory / 1e9:.1f} GB"
        detail += f", {share:.0%} of the GPU's peak" if share else ""
        if not gain > 0:
            detail = f"a step changed the objective by {gain:.1e}, and it should rise; {detail}"
        figures = {"tokens_per_second": tokens, "peak_memory_bytes": int(memory), "share_of_peak": share}
        return Result(gain > 0, detail, {**figures, "gain": gain})

    def offload(self) -> Result:
        device, state, sums = self._world.device, self._state(), self._sums()
        size = sum(tensor.nbytes for tensor in state)

        def held() -> int:
            on_cpu = (tensor.untyped_storage().nbytes() for tensor in state)
            return torch.cuda.memory_allocated(device) if device.type == "cuda" else sum(on_cpu)

        before = held()
        out = speed.timed(device, self._learner.sleep)
        kept = self._world.max(1 - (before - held()) / size)
        left = torch.cuda.memory_reserved(device) if device.type == "cuda" else 0
        back = speed.timed(device, self._learner.wake)
        if self._world.max(self._sums() != sums):
            return Result(False, "weights or moments came back changed")
        self._train(self._short, _SMALL_RATE)
        if kept > 0.1:
            return Result(False, f"{kept:.0%} of the weights and moments stayed on the device")
        detail = f"{size / 1e9:.2g} GB left in {out:.1f} s and came back unchanged in {back:.1f} s"
        detail += f"; PyTorch kept {left / 1e9:.1f} GB of the GPU" if left else ""
        return Result(True, detail, {"bytes": size, "kept_bytes": left})

    def server(self) -> Result:
        """The local server samples before and after it loads a checkpoint, and the trainer scores both."""
        learner, world = self._learner, self._world
        rows, weights = self._short.rows[: inputs.MEMBERS], learner.gather()

        def publish_and_sample() -> tuple[sampler.Completions, sampler.Completions]:
            with _disk.writing(self._folder):
                self._folder.mkdir()
                if self._lora:
                    checkpoint.write_adapter(learner, weights, self._folder)
                else:
                    checkpoint.write_model(learner.model, weights, world.dtype, learner.source, self._folder)
            torch.cuda.empty_cache()
            prompts = [row.prompt.tolist() for row in rows]
            return sampler.before_and_after(self._model, self._folder, self._lora, prompts, world)

        def gap(completions: sampler.Completions, score: _Score) -> float:
            sampled = []
            for i, (row, choices) in enumerate(zip(rows, completions, strict=True)):
                ids = np.array([choice.token for choice in choices], np.int32)
                sampled.append(dataclasses.replace(row, completion=ids, start=i * sampler.TOKENS))
            theirs = [choice.logprob for choices in completions for choice in choices]
            return float(np.abs(self._logprobs(sampled, score) - theirs).mean())

        before, after = from_leader(world, publish_and_sample)
        start, loaded = gap(before, learner.score_at_start), gap(after, learner.score_only)
        moved, allowed = gap(after, learner.score_at_start), _LOGPROB_TOLERANCE[world.dtype]
        detail = (
            f"server and trainer differ by {start:.1e} nats a token before a reload and {loaded:.1e} after "
            f"(up to {allowed:g} passes); training moved them by {moved:.2g}"
        )
        figures = {"logprob_gap_start": start, "logprob_gap": loaded, "moved": moved}
        return Result(start <= allowed and loaded <= allowed and 2 * loaded < moved, detail, figures)

    def resume(self) -> Result:
        sums, saved = self._sums(), self._folder / "1"
        self._learner.sleep()
        optimizer_state.save(self._learner, saved)
        self.close()
        optimizer_state.restore(self._learner, saved)
        if self._world.max(self._sums() != sums):
            return Result(False, "a new trainer read other weights or moments than were saved")
        self._train(self._short, _SMALL_RATE)
        return Result(True, "a new trainer read the saved weights and moments, and took a step")

    def _train(self, batch: Batch, rate: float) -> Record:
        rate *= inputs.weight_scale(self._shape)
        settings = dataclasses.replace(
            self._settings, learning_rate=rate, lora_learning_rate=_LORA_FACTOR * rate
        )
        if not rate:
            settings = dataclasses.replace(settings, max_grad_norm=0)  # clipping would hide a wrong scale
        (record,) = train_on(self._learner, batch, 1, settings)
        if record["skipped"]:
            raise SharedError(f"the trainer skipped its step: {record['skipped']}")
        return record

    def _gradient(self, batch: Batch) -> tuple[torch.Tensor, int]:
        """Returns a sample of each tensor's gradient, and the positions computed. Nothing is changed."""
        learner, samples = self._learner, []

        def keep(*_: object) -> None:
            for weight in learner.trained().values():
                assert weight.grad is not None
                values = local(weight.grad).flatten()
                samples.append(values[:: 1 + len(values) // 2**16].cpu().double())

        with learner.optimizer.register_step_pre_hook(keep):
            record = self._train(batch, 0)
        learner.optimizer.state.clear()
        return torch.cat(samples), record["tokens_computed"]

    def _logprobs(self, rows: list[Row], score: _Score) -> NDArray[np.float64]:
        world, values = self._world, np.zeros(sum(len(row.completion) for row in rows))
        for micro_batch in packing.plan(rows, self._shape.tokens, True, world.rank, world.size).mine:
            given = micro_batch.inputs(world.device)
            values[given.tokens.cpu().numpy()] = score(given, 1.0).cpu().numpy()
        return np.array(world.sum(values.tolist()))

    def _state(self) -> list[torch.Tensor]:
        """Returns this rank's part of the trained weights and of their optimizer state."""
        tensors: list[torch.Tensor] = []
        for weight in self._learner.trained().values():
            moments = self._learner.optimizer.state[weight]
            tensors += [weight, *(moments[key] for key in sorted(moments))]
        return [local(tensor) for tensor in tensors]

    def _sums(self) -> list[float]:
        return [tensor.sum().item() for tensor in self._state()]
