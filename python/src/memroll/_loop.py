"""An event loop on its own thread, so that blocking callers, notebooks among them, can use async code."""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable, Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from ._errors import MemrollError

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Loop:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="memroll", daemon=True)
        self._thread.start()

    @property
    def usable(self) -> bool:
        return os.getpid() == self._pid and not self._loop.is_closed()

    def run(self, call: Callable[[], Awaitable[_T]]) -> _T:
        """Waits for the call. Ctrl-C cancels it."""
        if os.getpid() != self._pid:
            raise MemrollError("a client does not survive a fork; make one here, with Client(client.address)")
        if self._loop.is_closed():
            raise MemrollError("the client is closed")

        async def wait() -> _T:
            return await call()

        future = asyncio.run_coroutine_threadsafe(wait(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        """Cancels the calls that other threads wait for."""
        self.run(_cancel_others)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()


async def _cancel_others() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


class _Wrapper(Protocol):
    _loop: Loop

    @property
    def _inner(self) -> Any: ...


def blocking(
    method: Callable[Concatenate[Any, _P], Awaitable[_T]],
) -> Callable[Concatenate[_Wrapper, _P], _T]:
    """Makes an async method of `_inner` a blocking one of its wrapper, with the same signature and text."""

    @functools.wraps(method)
    def call(self: _Wrapper, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return self._loop.run(lambda: method(self._inner, *args, **kwargs))

    return call
