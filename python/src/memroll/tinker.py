"""memroll's environments for tinker-cookbook. `DatasetBuilder` is the `dataset_builder` of its RL `Config`.

Tinker samples, so the service needs only the model's tokenizer. An episode's reward comes once, with its
last step. The cookbook takes the group's baseline over episodes, and makes each step a `Datum` of its own.
So `reward.advantage` and `reward.credit` do not apply, and a service with a `reward.phase` is refused.
"""

import asyncio
import math
import random
from collections.abc import Sequence
from contextlib import AsyncExitStack

import chz
import tinker
from tinker_cookbook.completers import StopCondition
from tinker_cookbook.rl import types as rl
from tinker_cookbook.rl.rollout_limits import RolloutLimits
from tinker_cookbook.tokenizer_utils import get_tokenizer

from ._adapting import check_service, outcome, shared_client, tokenizer_hash
from ._address import Address, resolve
from ._async import AsyncEnvironment
from ._tasks import Task, read_tasks

__all__ = ["Dataset", "DatasetBuilder", "Env", "EnvGroupBuilder"]


class Env(rl.Env):
    """One episode. `stop` has the ids that end a completion. Call `close` if you abandon it."""

    _episode: AsyncEnvironment

    def __init__(self, service: str | Address, task: Task, stop: StopCondition) -> None:
        self._address = resolve(service)
        self._task = task
        self._stop = stop
        self._open = AsyncExitStack()
        self.rollout_limits = RolloutLimits()

    async def initial_observation(self) -> tuple[rl.Observation, StopCondition]:
        client = await self._open.enter_async_context(shared_client(self._address))
        self._episode = await self._open.enter_async_context(client.environment(self._task))
        return self._prompt(), self._stop

    async def step(self, action: rl.Action, *, extra: rl.ActionExtra | None = None) -> rl.StepResult:
        state = await self._episode.step(action)
        if not state.done:
            return rl.StepResult(0.0, False, self._prompt(), self._stop)
        await self.close()
        metrics = outcome(state)
        return rl.StepResult(self._episode.reward, True, tinker.ModelInput.empty(), self._stop, metrics)

    async def close(self) -> None:
        await self._open.aclose()

    def _prompt(self) -> rl.Observation:
        observation = self._episode.observation
        # A long memory shortens the budget. The cookbook keeps this frozen object, and reads it each turn.
        object.__setattr__(self.rollout_limits, "max_turn_tokens", observation.max_tokens)
        return tinker.ModelInput.from_ints(observation.prompt_ids)


class EnvGroupBuilder(rl.EnvGroupBuilder):
    """`group_size` episodes of one task. It can be pickled, for rollouts in other processes."""

    def __init__(self, service: str | Address, task: Task, stop: StopCondition, group_size: int) -> None:
        self.address = resolve(service)
        self.task = task
        self.stop = stop
        self.group_size = group_size
        self._envs: list[Env] = []

    async def make_envs(self) -> Sequence[Env]:
        envs = [Env(self.address, self.task, self.stop) for _ in range(self.group_size)]
        self._envs += envs
        return envs

    async def cleanup(self) -> None:
        envs, self._envs = self._envs, []
        await asyncio.gather(*(env.close() for env in envs))

    def logging_tags(self) -> list[str]:
        return [str(self.task.get("dataset") or "memroll")]


class Dataset(rl.RLDataset):
    """The tasks in their order, `groups_per_batch` to a batch. The last batch may be smaller."""

    def __init__(
        self,
        service: str | Address,
        tasks: Sequence[Task],
        stop: StopCondition,
        group_size: int,
        groups_per_batch: int,
    ) -> None:
        if min(group_size, groups_per_batch) < 1:
            raise ValueError("group_size and groups_per_batch must be at least 1")
        self.address = resolve(service)
        self.tasks = tasks
        self.stop = stop
        self.group_size = group_size
        self.groups_per_batch = groups_per_batch

    def get_batch(self, index: int) -> Sequence[EnvGroupBuilder]:
        tasks = self.tasks[index * self.groups_per_batch : (index + 1) * self.groups_per_batch]
        return [EnvGroupBuilder(self.address, task, self.stop, self.group_size) for task in tasks]

    def __len__(self) -> int:
        return math.ceil(len(self.tasks) / self.groups_per_batch)


@chz.chz
class DatasetBuilder(rl.RLDatasetBuilder):
    """Makes the datasets from task files, once it has checked that the service has the model's tokenizer."""

    service: str | Address
    model_name: str
    tasks: str
    eval_tasks: str | None = chz.field(default=None, doc="Held out, with one episode each.")
    group_size: int = 16
    groups_per_batch: int = 8
    seed: int = chz.field(default=0, doc="Shuffles the training tasks.")
    stop: tuple[int, ...] = chz.field(default=(), doc="Ids that end a completion, besides the end token.")

    async def __call__(self) -> tuple[Dataset, Dataset | None]:
        address = resolve(self.service)
        tokenizer = get_tokenizer(self.model_name)
        async with shared_client(address) as client:
            check_service(await client.info(), tokenizer_hash(tokenizer.get_vocab()), self.model_name)
        stop = [token for token in (tokenizer.eos_token_id, *self.stop) if token is not None]
        tasks = read_tasks(self.tasks)
        random.Random(self.seed).shuffle(tasks)
        train = Dataset(address, tasks, stop, self.group_size, self.groups_per_batch)
        if self.eval_tasks is None:
            return train, None
        return train, Dataset(address, read_tasks(self.eval_tasks), stop, 1, self.groups_per_batch)
