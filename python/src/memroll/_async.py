"""The client. `_sync` runs this same code for callers that have no event loop."""

import asyncio
import operator
import os
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, SupportsIndex, TypeVar

import msgspec

from ._address import Address, resolve
from ._batch import read_batch
from ._errors import MemrollError, ServiceError
from ._group import Group
from ._http import ARROW, Connection, log
from ._tasks import Task
from ._types import Info, Observation, State

_Self = TypeVar("_Self", bound="AsyncClient")

# After this, an environment is left for the service to expire.
_SECONDS_TO_CLOSE = 5


class Episode(ABC):
    """What an environment shows without a request."""

    @property
    @abstractmethod
    def state(self) -> State:
        """The service's latest reply."""

    @property
    def done(self) -> bool:
        return self.state.done

    @property
    def observation(self) -> Observation:
        if self.state.observation is None:
            raise MemrollError("the episode is done, so it has no observation")
        return self.state.observation

    @property
    def reward(self) -> float:
        """The whole episode's, which all of its steps share."""
        if self.state.reward is None:
            raise MemrollError("the episode has no reward until it is done")
        return self.state.reward


class AsyncEnvironment(Episode):
    """An episode that you sample yourself. `AsyncClient.environment` opens one."""

    def __init__(self, connection: Connection, state: State) -> None:
        self._connection = connection
        self._state = state

    @property
    def state(self) -> State:
        return self._state

    async def step(self, completion: Iterable[SupportsIndex] | str) -> State:
        """Applies all that the model wrote, its thinking included: the sampled ids, or else their text.

        After an error, the same call is safe to repeat, as the service never applies a step twice.
        """
        body: dict[str, Any] = {"step": self.state.step}
        if isinstance(completion, str):
            body["completion"] = completion
        else:
            body["completion_ids"] = [operator.index(token) for token in completion]
        reply = await self._connection.request("POST", f"/v1/environments/{self.state.id}/step", body)
        self._state = msgspec.json.decode(reply, type=State)
        return self.state


class AsyncClient:
    """Joins a running `rollout serve`. Use it in `async with`, within one event loop.

    `token` defaults to `MEMROLL_SERVE_TOKEN`, and `ca_file` names the certificates to trust for HTTPS. A busy
    service is waited for without limit. One that is restarting, or whose servers are down, is tried again
    for `retry_seconds`. Cancelling a call cancels its work on the servers.
    """

    def __init__(
        self,
        service: str | Address,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        retry_seconds: float = 30,
    ) -> None:
        self.address = resolve(service, token, ca_file)
        self._connection = Connection(self.address, retry_seconds)

    async def info(self) -> Info:
        return msgspec.json.decode(await self._connection.request("GET", "/v1/info"), type=Info)

    async def group(
        self,
        task: Task,
        *,
        policy_version: int | None = None,
        model: str | None = None,
        place: int | None = None,
    ) -> Group:
        """Samples and scores one group from the service's policy.

        `policy_version` is your number for the weights now on the servers; only groups with the same number
        share cached prefixes. `model` names an adapter. `place` decides the seeds, and is random by default.
        """
        options = {"policy_version": policy_version, "model": model, "place": place}
        body = {"task": _plain(task)} | {name: value for name, value in options.items() if value is not None}
        return Group(read_batch(await self._connection.request("POST", "/v1/groups", body, ARROW)))

    async def groups(
        self,
        tasks: Iterable[Task],
        *,
        policy_version: int | None = None,
        model: str | None = None,
        first_place: int | None = None,
        concurrency: int = 256,
        skip: type[ServiceError] | tuple[type[ServiceError], ...] = (),
    ) -> list[Group]:
        """Samples a group for each task, `concurrency` at a time, and returns them in the tasks' order.

        Places count up from `first_place`. An error cancels the other groups and is raised, unless it is
        of a kind in `skip`, such as `TaskTooLong`: then its task is logged and left out.
        """
        if concurrency < 1:
            raise ValueError(f"concurrency is {concurrency}; it must be at least 1")
        waiting = enumerate(tasks)
        finished: dict[int, Group] = {}

        async def work() -> None:
            for i, task in waiting:
                place = None if first_place is None else first_place + i
                try:
                    finished[i] = await self.group(
                        task, policy_version=policy_version, model=model, place=place
                    )
                except skip as error:
                    log.warning("skipping task %s: %s", task.get("id"), error)

        workers = [asyncio.create_task(work()) for _ in range(concurrency)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
        return [finished[i] for i in sorted(finished)]

    @asynccontextmanager
    async def environment(self, task: Task) -> AsyncIterator[AsyncEnvironment]:
        """Starts an episode with an empty memory, and closes it at the end of `async with`."""
        reply = await self._connection.request("POST", "/v1/environments", {"task": _plain(task)})
        state = msgspec.json.decode(reply, type=State)
        try:
            yield AsyncEnvironment(self._connection, state)
        finally:
            # A failure here must neither hide the caller's error nor cost a finished episode.
            with suppress(MemrollError, asyncio.TimeoutError):
                closing = self._connection.request("DELETE", f"/v1/environments/{state.id}")
                await asyncio.wait_for(closing, _SECONDS_TO_CLOSE)

    async def close(self) -> None:
        await self._connection.close()

    async def __aenter__(self: _Self) -> _Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _plain(task: Task) -> dict[str, Any]:
    if not isinstance(task, Mapping):
        raise TypeError(
            f"a task is a dict, not a {type(task).__name__}; memroll.read_tasks gives a list of them"
        )
    return dict(task)
