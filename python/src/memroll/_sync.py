"""The client, for callers that have no event loop."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from ._address import Address
from ._async import AsyncClient, AsyncEnvironment, Episode
from ._loop import Loop, blocking, loop_of
from ._tasks import Task
from ._types import State

_Self = TypeVar("_Self", bound="Client")


class Environment(Episode):
    """An episode that you sample yourself. `Client.environment` opens one."""

    def __init__(self, loop: Loop, inner: AsyncEnvironment) -> None:
        self._loop = loop
        self._inner = inner

    @property
    def state(self) -> State:
        return self._inner.state

    step = blocking(AsyncEnvironment.step)


class Client:
    """Joins a running `rollout serve`, like `AsyncClient`, but its calls block. Threads may share it."""

    def __init__(
        self,
        service: str | Address,
        *,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        retry_seconds: float = 30,
    ) -> None:
        self._inner = AsyncClient(service, token=token, ca_file=ca_file, retry_seconds=retry_seconds)
        self._loop = loop_of(os.getpid())
        self._unclosed = weakref.finalize(self, self._loop.run_later, self._inner.close)
        self.address = self._inner.address

    info = blocking(AsyncClient.info)
    group = blocking(AsyncClient.group)
    groups = blocking(AsyncClient.groups)

    @contextmanager
    def environment(self, task: Task) -> Iterator[Environment]:
        """Starts an episode with an empty memory, and closes it at the end of `with`."""
        opened = self._inner.environment(task)
        inner = self._loop.run(opened.__aenter__)
        try:
            yield Environment(self._loop, inner)
        finally:
            if not self._loop.inherited:
                self._loop.run(lambda: opened.__aexit__(None, None, None))

    def close(self) -> None:
        if self._unclosed.detach() and not self._loop.inherited:
            self._loop.run(self._inner.close)

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
