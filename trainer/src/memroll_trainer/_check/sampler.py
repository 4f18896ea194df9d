"""Samples with the local server's engine, in this process and with no socket."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from memroll_trainer._errors import RunError
from memroll_trainer._serve.engine import Engine
from memroll_trainer._serve.policy import Policy, PolicyOptions
from memroll_trainer._serve.scheduler import Scheduler
from memroll_trainer._serve.sequence import Choice, Sampling, Sequence
from memroll_trainer._serve.text import TextStream
from memroll_trainer._train.world import World

TOKENS = 16

Completions = list[list[Choice]]


def before_and_after(
    model: Path, checkpoint: Path, lora: bool, prompts: list[list[int]], world: World
) -> tuple[Completions, Completions]:
    """Completes the prompts; sleeps, wakes and loads the checkpoint as in a run; and does so again."""
    options = PolicyOptions(
        source=str(model),
        device=world.device,
        dtype=world.dtype,
        max_model_len=max(map(len, prompts)) + TOKENS,
        max_sequences=len(prompts),
        cache_gb=1,
        logprobs_mode="raw_logprobs",
    )

    async def serve(engine: Engine) -> tuple[Completions, Completions]:
        loop = asyncio.create_task(engine.run())  # it ends with the event loop
        before = await _complete(engine, prompts, None, loop)
        await engine.sleep(1, "wait")
        await engine.wake_up({"weights", "kv_cache"})
        if lora:
            await engine.load_adapter("trained", str(checkpoint))
        else:
            await engine.replace_weights(engine.policy.reload, str(checkpoint))
        return before, await _complete(
            engine, prompts, engine.adapters["trained"].key if lora else None, loop
        )

    with ThreadPoolExecutor(1, "policy") as worker:
        policy = worker.submit(Policy, options).result()
        if not policy.shares_blocks:
            raise RunError("the local server's batched attention does not work here; its warning says why")
        scheduler = Scheduler(policy.blocks, max_sequences=len(prompts), step_tokens=512, cache_prefixes=True)
        return asyncio.run(serve(Engine(policy, "check", scheduler, worker)))


async def _complete(
    engine: Engine, prompts: list[list[int]], adapter: str | None, loop: asyncio.Task[None]
) -> Completions:
    sequences = [
        Sequence(
            tokens=list(prompt),
            sampling=Sampling(TOKENS),
            seed=seed,
            text=TextStream(engine.policy.decoder, prompt, [], skip_special=True, keep_stop=False),
            adapter=adapter,
            salt=None,
            done=asyncio.get_running_loop().create_future(),
        )
        for seed, prompt in enumerate(prompts)
    ]
    engine.submit(sequences)
    done: asyncio.Future[Any] = asyncio.gather(*(sequence.done for sequence in sequences))
    ended, _ = await asyncio.wait([done, loop], return_when=asyncio.FIRST_COMPLETED)
    for future in ended:
        future.result()
    return [sequence.choices for sequence in sequences]
