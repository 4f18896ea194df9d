"""Runs one hook of a user's for memroll, which embeds this file. It needs only Python 3.9 and its library.

A request is the line "ID OPERATION KEY LENGTH" and that many bytes of JSON. The key is that of an instance,
or of a task that was sent before. The first request loads the hook. A reply is a line of JSON with the "id",
and a "value" or a "failure". Any other line is a stack that faulthandler wrote as the process died. Whatever
the hook prints goes to standard error.

Plain functions run in threads, and async ones on the event loop, so that no call waits for another.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import faulthandler
import inspect
import json
import marshal
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, BinaryIO, NoReturn

from memroll_contract import (
    HookError,
    as_observation,
    as_outcome,
    as_reward,
    describe,
    raised,
    show,
    warn,
    warn_of_seeding,
)
from memroll_sources import Sources

# Seconds that instances get to close, once memroll has gone.
GRACE = 2


class Call:
    """A request that is being served."""

    def __init__(self, key: int, task: bytes) -> None:
        self.key, self.task = key, task
        self.began = time.monotonic()
        self.serving: asyncio.Task[None] | None = None
        # Where the user's code is: in a thread, or in an awaitable.
        self.thread: int | None = None
        self.awaited: Any = None

    def in_thread(self, function: Callable[..., Any], arguments: Callable[[], Sequence[object]]) -> Any:
        self.thread = threading.get_ident()
        try:
            return function(*arguments())
        except BaseException as error:  # a future can carry neither StopIteration nor SystemExit
            raise raised(error) from None
        finally:
            self.thread = None

    async def run(
        self,
        threads: ThreadPoolExecutor | None,
        function: Callable[..., Any],
        arguments: Callable[[], Sequence[object]] = tuple,
        check: Callable[[Any], Any] = lambda value: value,
    ) -> Any:
        try:
            if threads is None or inspect.iscoroutinefunction(function):
                value = function(*arguments())
            else:
                loop = asyncio.get_running_loop()
                value = await loop.run_in_executor(threads, self.in_thread, function, arguments)
            if inspect.isawaitable(value):
                self.awaited = value
                value = await value
        except HookError:
            raise
        except BaseException as error:
            raise raised(error) from None
        finally:
            self.awaited = None
        try:
            return check(value)
        except HookError as error:
            code = getattr(inspect.unwrap(function), "__code__", None)
            if code:
                place = traceback.FrameSummary(code.co_filename, code.co_firstlineno, code.co_name)
                error.reply["traceback"] = show([place])
            raise

    def stack(self) -> str:
        frame: FrameType | None = sys._current_frames().get(self.thread or 0)
        if frame:
            return show(traceback.extract_stack(frame))
        frames: list[traceback.FrameSummary] = []
        awaited = self.awaited
        while getattr(awaited, "cr_frame", None):
            frames += traceback.extract_stack(awaited.cr_frame, limit=1)
            awaited = awaited.cr_await
        return show(frames) if frames else ""


class Runner:
    def __init__(self, requests: BinaryIO, replies: BinaryIO) -> None:
        self.requests, self.replies = requests, replies
        self.loop = asyncio.new_event_loop()
        self.ended = self.loop.create_future()
        self.ending = False
        self.hook: Any = None
        self.timeout = 0.0
        self.calls: dict[int, Call] = {}
        self.threads = ThreadPoolExecutor(sys.maxsize)
        # Each call gets a copy of its task, which marshal makes six times as fast as JSON would.
        self.tasks: dict[int, bytes] = {}
        # An instance keeps to one thread, as a SQLite connection or a browser must.
        self.instances: dict[int, tuple[Any, ThreadPoolExecutor]] = {}

    def next_request(self) -> tuple[int, str, int, bytes] | None:
        header = self.requests.readline().split()
        if len(header) != 4:
            return None
        return int(header[0]), header[1].decode(), int(header[2]), self.requests.read(int(header[3]))

    def reply(self, call: int, **fields: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            self.replies.write(json.dumps({"id": call, **fields}).encode() + b"\n")
            self.replies.flush()

    def listen(self) -> None:
        while request := self.next_request():
            self.loop.call_soon_threadsafe(self.begin, *request)
        self.ending = True
        faulthandler.dump_traceback_later(GRACE + 2, exit=True, file=self.replies)
        self.loop.call_soon_threadsafe(self.ended.set_result, None)
        time.sleep(GRACE + 1)
        end_group(by_force=True)

    def watch(self) -> None:
        """Reports calls that are overdue. If the loop itself is stuck, faulthandler ends the process."""
        if self.ending:
            return
        period = min(1, self.timeout / 4)
        faulthandler.dump_traceback_later(self.timeout + 2 * period, exit=True, file=self.replies)
        for ident, call in list(self.calls.items()):
            if time.monotonic() - call.began > self.timeout:
                del self.calls[ident]
                self.reply(ident, failure=HookError("hung", "", call.stack()).reply)
        self.loop.call_later(period, self.watch)

    def begin(self, ident: int, operation: str, key: int, body: bytes) -> None:
        if operation == "task":
            self.tasks[key] = marshal.dumps(json.loads(body))
        elif operation != "cancel":
            call = self.calls[ident] = Call(key, self.tasks.get(key, b""))
            call.serving = self.loop.create_task(self.serve(ident, call, operation, body))
        elif (old := self.calls.get(ident)) and old.serving and old.awaited:  # a thread cannot be stopped
            old.serving.cancel()

    async def serve(self, ident: int, call: Call, operation: str, body: bytes) -> None:
        warn_of_seeding("random")
        warn_of_seeding("numpy.random")  # which NumPy loads at its first use
        try:
            fields = {"value": await getattr(self, operation)(call, body)}
        except Exception as error:
            fields = {"failure": (error if isinstance(error, HookError) else raised(error)).reply}
        if self.calls.pop(ident, None):
            self.reply(ident, **fields)

    async def reward(self, call: Call, rest: bytes) -> object:
        # Decoded only as the call begins: a thousand in a queue would cost more to keep than to make.
        def arguments() -> list[object]:
            return [{"task": marshal.loads(call.task), **json.loads(rest)}]

        return await call.run(self.threads, self.hook, arguments, check=as_reward)

    async def reset(self, call: Call, task: bytes) -> object:
        thread = ThreadPoolExecutor(1)
        self.instances[call.key] = (None, thread)
        # An async class may need the running loop as it is made.
        instance = await call.run(None if inspect.iscoroutinefunction(self.hook.reset) else thread, self.hook)
        if call.key not in self.instances:  # it was closed meanwhile
            return None
        self.instances[call.key] = (instance, thread)
        observation = await call.run(thread, instance.reset, lambda: [json.loads(task)], check=as_observation)
        for name in ("instructions", "max_moves"):
            if name in getattr(instance, "__dict__", ()) and not hasattr(self.hook, name):
                warn(f"self.{name} has no effect on memroll, which reads only the class attribute")
        return observation

    async def step(self, call: Call, action: bytes) -> object:
        instance, thread = self.instances[call.key]
        return await call.run(thread, instance.step, lambda: [json.loads(action)], check=as_outcome)

    async def close(self, call: Call, _: bytes) -> None:
        instance, thread = self.instances.pop(call.key)
        try:
            if callable(getattr(instance, "close", None)):
                await call.run(thread, instance.close)
        finally:
            thread.shutdown(wait=False)

    def load(self, path: str, name: str, is_class: bool, texts: dict[str, str] | None) -> dict[str, object]:
        faulthandler.dump_traceback_later(self.timeout, exit=True, file=self.replies)
        threading.Thread(target=self.listen, daemon=True).start()
        try:
            sources = Sources(path, texts)
            module = sources.load()
        except BaseException as error:
            raise raised(error) from None
        about = describe(module, name, is_class)
        self.hook = getattr(module, name)
        return {**about, "digest": sources.digest(name), "texts": None if texts else sources.texts}

    def run(self) -> None:
        first = self.next_request()
        if first is None:
            return
        arguments = json.loads(first[3])
        self.timeout = arguments.pop("timeout")
        asyncio.set_event_loop(self.loop)
        try:
            self.reply(first[0], value=self.load(**arguments))
        except HookError as error:
            self.reply(first[0], failure=error.reply)
            return
        asyncio.set_event_loop(self.loop)  # asyncio.run, in the hook's file, unsets it
        self.watch()
        self.loop.run_until_complete(self.ended)
        try:
            os.write(2, b"\n")
        except OSError:  # memroll was killed, and a print must not cut a close short
            for output in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), output)
        for key in list(self.instances):  # no request has a negative id
            self.begin(-key, "close", key, b"null")
        tasks = [call.serving for call in self.calls.values() if call.serving]
        if tasks:
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=GRACE))


def end_group(by_force: bool = False) -> None:
    """Ends what the hook started. memroll does so too, unless it was killed itself."""
    if os.name == "posix" and os.getpgrp() == os.getpid():
        if not by_force:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(0, signal.SIGKILL if by_force else signal.SIGTERM)


def main() -> None:
    # From here on, nothing that the hook reads or prints can touch the protocol.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(replies, all_threads=False)
    pid, exit_at_once = os.getpid(), os._exit

    def exit_with_stack(status: int) -> NoReturn:
        if os.getpid() == pid:
            faulthandler.dump_traceback(replies, all_threads=False)
        exit_at_once(status)

    os._exit = exit_with_stack
    # It runs after the hook's own handlers: a multiprocessing pool would replace workers that ended sooner.
    atexit.register(end_group)
    Runner(requests, replies).run()


main()
