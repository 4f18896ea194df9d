"""An event loop on its own thread, so that blocking callers, notebooks among them, can use async code."""

import asyncio
import functools
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from ._errors import MemrollError

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Loop:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="memroll", daemon=True).start()

    @property
    def inherited(self) -> bool:
        """A fork copies the loop, but not its thread."""
        return os.getpid() != self._pid

    def run(self, call: Callable[[], Awaitable[_T]]) -> _T:
        """Waits for the call. Ctrl-C cancels it."""
        if self.inherited:
            raise MemrollError("a client does not survive a fork; make one here, with Client(client.address)")
        future = self._submit(call)
        try:
            return future.result()
        finally:
            future.cancel()

    def run_later(self, call: Callable[[], Awaitable[object]]) -> None:
        """Waits for nothing, so the garbage collector may call it on any thread."""
        if not self.inherited:
            self._submit(call)

    def _submit(self, call: Callable[[], Awaitable[_T]]) -> Future[_T]:
        async def wait() -> _T:
            return await call()

        return asyncio.run_coroutine_threadsafe(wait(), self._loop)


@functools.cache
def loop_of(pid: int) -> Loop:
    """The clients of one process share a loop."""
    return Loop()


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
