"""Runs the policy for the HTTP handlers.

Invariant: every submitted sequence ends exactly once: finished, aborted, failed or withdrawn. All state
changes on the event loop. The policy is only touched on one worker thread, by whoever holds `_model_lock`,
so no forward pass ever sees half of a weight update.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple, TypeVar

from memroll_trainer._errors import InputError, one_line
from memroll_trainer._serve.policy import Policy
from memroll_trainer._serve.request_error import RequestError
from memroll_trainer._serve.scheduler import Scheduler
from memroll_trainer._serve.sequence import Sequence, Span

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

PauseMode = Literal["abort", "wait", "keep"]

_MAX_WAITING = 16384
_MAX_ADAPTERS = 64


class Adapter(NamedTuple):
    key: str
    """New for each load, so that new weights under an old name never meet the old ones' cached prefixes."""
    path: str


class Engine:
    def __init__(self, policy: Policy, name: str, scheduler: Scheduler, worker: ThreadPoolExecutor) -> None:
        self.policy = policy
        self.name = name
        self.scheduler = scheduler
        self.adapters: dict[str, Adapter] = {}
        self.paused: PauseMode | None = None
        self.asleep: set[str] = set()
        """Which of "weights" and "kv_cache" have yet to wake."""
        self.weight_version = "default"
        self._refusing = False
        self._deferred: list[Sequence] = []
        """Sequences that arrived while paused, which a drain must not start."""
        self._weights_discarded = False
        self._worker = worker
        self._adapter_keys = (f"adapter_{n}" for n in itertools.count())
        self._unloaded: list[str] = []
        self._model_lock = asyncio.Lock()
        self._has_work = asyncio.Event()
        self._idle = asyncio.Event()

    @property
    def waiting(self) -> int:
        return sum(not sequence.done.done() for sequence in (*self.scheduler.waiting, *self._deferred))

    def submit(self, sequences: list[Sequence]) -> None:
        if self._refusing:
            raise RequestError(503, "generation is paused; POST /resume first")
        if self._weights_discarded and not self.paused:
            raise RequestError(503, "a level 2 sleep discarded the weights; call reload_weights first")
        if len(self.scheduler.waiting) + len(self._deferred) + len(sequences) > _MAX_WAITING:
            raise RequestError(503, f"more than {_MAX_WAITING} completions are waiting; send fewer at once")
        (self._deferred if self.paused else self.scheduler.waiting).extend(sequences)
        self._has_work.set()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            async with self._model_lock:
                await self._drop_unused_adapters()
                held = self.paused == "keep" or self.asleep or self._weights_discarded
                if spans := [] if held else self.scheduler.plan():
                    await self._step(spans)
                else:
                    self._has_work.clear()
                    self._idle.set()

    async def pause(self, mode: PauseMode, *, clear_cache: bool) -> None:
        """As in vLLM, new requests are refused unless the mode is keep. During a sleep they wait."""
        self._refusing = mode != "keep"
        await self._stop(mode, clear_cache=clear_cache)

    async def _stop(self, mode: PauseMode, *, clear_cache: bool) -> None:
        self.paused = mode
        if mode == "wait":
            self._idle.clear()
            self._has_work.set()
            await self._idle.wait()
        async with self._model_lock:
            if mode == "abort":
                self.abort()
            if clear_cache:
                self._clear_cache()

    def resume(self) -> None:
        if not self.asleep:
            self.paused, self._refusing = None, False
            self.scheduler.waiting.extend(self._deferred)
            self._deferred.clear()
            self._has_work.set()

    def abort(self) -> None:
        """Ends every sequence with what it has so far. The next plan frees their blocks."""
        for sequence in self._in_flight():
            sequence.finish_reason = "abort"
            sequence.done.set_result(None)
        self.scheduler.waiting.clear()
        self._deferred.clear()

    async def reset_prefix_cache(self, *, preempt: bool) -> bool:
        async with self._model_lock:
            self.scheduler.retire()
            if self.scheduler.running and not preempt:
                return False
            self._clear_cache()
            return True

    async def sleep(self, level: int, mode: PauseMode) -> None:
        await self._stop(mode, clear_cache=level > 0)
        if level > 0:
            self.asleep = {"weights", "kv_cache"}
            self._weights_discarded |= level == 2
            await self.between_passes(self.policy.offload)

    async def wake_up(self, tags: set[str]) -> None:
        if "weights" in tags & self.asleep:
            await self.between_passes(self.policy.restore)
        self.asleep -= tags
        self.resume()

    async def between_passes(self, function: Callable[..., _T], *arguments: object) -> _T:
        """Runs a function that touches the policy."""
        async with self._model_lock:
            return await self._on_worker(function, *arguments)

    async def replace_weights(self, function: Callable[..., None], *arguments: object) -> None:
        """Runs a function that writes all the base weights. As in vLLM, cached prefixes stay."""
        await self.between_passes(function, *arguments)
        self._weights_discarded = False
        self._has_work.set()

    async def load_adapter(self, name: str, path: str) -> None:
        if len(self.adapters) >= _MAX_ADAPTERS and name not in self.adapters:
            raise InputError(f"{_MAX_ADAPTERS} adapters are loaded already; unload one first")
        key = next(self._adapter_keys)
        await self.between_passes(self.policy.adapters.load, key, path)
        if name in self.adapters:
            self.unload_adapter(name)
        self.adapters[name] = Adapter(key, path)

    def unload_adapter(self, name: str) -> None:
        """Removes the name at once, and the weights when the last sequence that uses them has ended."""
        self._unloaded.append(self.adapters.pop(name).key)
        self._has_work.set()

    async def _step(self, spans: list[Span]) -> None:
        try:
            sampled = await self._on_worker(self.policy.step, spans)
        except Exception as error:
            _log.error("a forward pass failed: %s", one_line(error))
            for span in spans:
                if not span.sequence.done.done():
                    span.sequence.done.set_exception(RequestError(500, one_line(error)))
            # Blocks of the failed pass are published, but hold nothing or NaN.
            self._clear_cache()
            self.policy.drop_cache()
            return
        for span in spans:
            span.sequence.computed = span.end
        self.scheduler.counters.generation_tokens += len(sampled)
        for sequence, choice in sampled:
            if not sequence.done.done():
                sequence.append(choice)
                sequence.labels.append(self.weight_version)
                if sequence.finish_reason:
                    sequence.done.set_result(None)
        self.scheduler.retire()

    def _clear_cache(self) -> None:
        self.scheduler.retire()
        self.scheduler.preempt()
        self.scheduler.pool.forget()

    def _in_flight(self) -> list[Sequence]:
        sequences = (*self.scheduler.running, *self.scheduler.waiting, *self._deferred)
        return [sequence for sequence in sequences if not sequence.done.done()]

    async def _drop_unused_adapters(self) -> None:
        if self._unloaded:
            for key in set(self._unloaded) - {sequence.adapter for sequence in self._in_flight()}:
                self._unloaded.remove(key)
                await self._on_worker(self.policy.adapters.unload, key)

    async def _on_worker(self, function: Callable[..., _T], *arguments: object) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, function, *arguments)
