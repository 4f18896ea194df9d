"""Runs one hook of a user's for memroll, which embeds this file. It needs only Python 3.9 and its library.

A request is the line "ID OPERATION KEY LENGTH" and that many bytes of JSON. The key is that of an instance,
or of a task that was sent before. The first request loads the hook. A reply is a line of JSON with the "id",
and a "value" or a "failure". Any other line is a stack that faulthandler wrote as the process died. Whatever
the hook prints goes to standard error.

Plain functions run in threads, and async ones on the event loop, so that no call waits for another.
"""

from __future__ import annotations

import ast
import asyncio
import atexit
import contextlib
import faulthandler
import functools
import hashlib
import importlib.machinery
import importlib.util
import inspect
import json
import linecache
import marshal
import math
import os
import reprlib
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import CodeType, FrameType
from typing import Any, BinaryIO, NoReturn

# Seconds that instances get to close, once memroll has gone.
GRACE = 2


class HookError(Exception):
    """Its kind is raised, returned or hung. The text goes after the function's name."""

    def __init__(self, kind: str, text: str, stack: str = "") -> None:
        self.reply = {"kind": kind, "text": text, "traceback": stack}


def show(frames: Sequence[traceback.FrameSummary]) -> str:
    ours = [i for i, frame in enumerate(frames) if frame.filename == "<memroll>"]
    theirs = frames[ours[-1] + 1 :] if ours else frames
    return "Traceback (most recent call last):\n" + "".join(traceback.format_list(theirs))


def raised(error: BaseException) -> HookError:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [f for f in report.stack if not f.filename.startswith(("<memroll>", "<frozen"))]
    text = "".join(report.format())
    return HookError("raised", f"raised {type(error).__name__}: {error}".split("\n")[0][:300], text)


class Sources:
    """The hook's file and the modules beside it that it imports, as they were at the first load.

    Imports are served from here, so a later process runs the very code that was digested.
    """

    def __init__(self, path: str, texts: dict[str, str] | None) -> None:
        self.folder, self.path, self.sealed = os.path.dirname(path), path, texts is not None
        self.texts = texts or {}
        if not self.sealed:
            self.read(path, "")

    def read(self, path: str, package: str) -> None:
        """Also follows the imports inside functions, which loading alone would not reach."""
        if path in self.texts:
            return
        with open(path, "rb") as file:
            try:
                self.texts[path] = importlib.util.decode_source(file.read())
            except (SyntaxError, UnicodeError):
                raise ImportError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        with contextlib.suppress(SyntaxError):  # importing it will say so
            for name in imports(ast.parse(self.texts[path], path), package):
                self.add(name)

    def add(self, name: str) -> None:
        parent = name.rpartition(".")[0]
        if parent:
            self.add(parent)
        path = self.locate(name)
        if path:
            self.read(path, name if path.endswith("__init__.py") else parent)

    def locate(self, name: str) -> str | None:
        base = os.path.join(self.folder, *name.split("."))
        paths = [os.path.join(base, "__init__.py"), base + ".py"]
        return next((path for path in paths if path in self.texts or os.path.isfile(path)), None)

    def digest(self, name: str) -> str:
        """Does not depend on where the folder lies, or on the name of the hook's own file."""
        others = {os.path.relpath(p, self.folder): text for p, text in self.texts.items() if p != self.path}
        whole = [name, self.texts[self.path], sorted((p.split(os.sep), text) for p, text in others.items())]
        return hashlib.sha256(json.dumps(whole).encode()).hexdigest()

    def find_spec(self, name: str, folders: Sequence[str] | None = None, target: object = None) -> Any:
        path = self.locate(name)
        home = os.path.join(self.folder, *name.split(".")[:-1])
        if path is None or (folders is not None and home not in folders):
            return None
        if path not in self.texts:
            if self.sealed:
                raise ImportError(f"{path} is not in the hook's digest; name it in an import statement")
            self.add(name)
        return self.spec(name, path)

    def spec(self, name: str, path: str) -> Any:
        text = self.texts[path]

        class Loader(importlib.machinery.SourceFileLoader):
            def get_code(self, fullname: str | None) -> CodeType:
                linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
                return compile(text, path, "exec", dont_inherit=True)

        return importlib.util.spec_from_file_location(name, path, loader=Loader(name, path))

    def load(self) -> Any:
        name = os.path.splitext(os.path.basename(self.path))[0]
        # A file such as random.py must not take the place of the module that is already loaded.
        if name in sys.modules or "." in name:
            name = "memroll_hook"
        sys.path.insert(0, self.folder)
        sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), self)
        spec = self.spec(name, self.path)
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        self.sealed = True
        return module


def imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):  # a relative import outside a package
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def wrong(what: str, value: object, want: str) -> HookError:
    return HookError("returned", f"returned {what}{reprlib.repr(value)} ({type(value).__name__}); {want}")


def number(value: Any, what: str, want: str = "it must be a number") -> float:
    """Takes bools, and NumPy's and PyTorch's scalars, but no text that spells a number."""
    try:
        result = None if isinstance(value, (str, bytes, bytearray, complex)) else float(value)
    except Exception:
        result = None
    if result is None or not math.isfinite(result):
        raise wrong(what, value, want if result is None else "it must be finite")
    return result


def as_reward(value: object) -> float | dict[str, float]:
    if not isinstance(value, Mapping):
        return number(value, "", "it must return a number, or a dict of named numbers")
    for name in value:
        if not isinstance(name, str):
            raise wrong("the name ", name, "it must be a str")
    return {name: number(term, f"for {reprlib.repr(name)} the value ") for name, term in value.items()}


def as_observation(value: object) -> str:
    if not isinstance(value, str):
        raise wrong("the observation ", value, "it must be a str")
    return value


def as_outcome(value: object) -> dict[str, object]:
    if not isinstance(value, (tuple, list)) or len(value) != 3:
        raise wrong("", value, "it must return (observation, reward, done)")
    observation, reward, done = value
    # NumPy's bool is no int. A float here most likely means that reward and done are swapped.
    if not (isinstance(done, int) or type(done).__name__ in ("bool", "bool_")) or done not in (0, 1):
        raise wrong("as done ", done, "it must be True or False, in (observation, reward, done)")
    text = "" if done and observation is None else as_observation(observation)
    return {"observation": text, "reward": number(reward, "the reward "), "done": bool(done)}


def require(function: Any, count: int, problem: str) -> None:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        raise HookError("returned", problem) from None
    except ValueError:  # compiled code may have no signature
        pass


def describe(module: Any, name: str, is_class: bool) -> dict[str, object]:
    """Checks what can be checked without a call."""
    hook = getattr(module, name, None)
    if not callable(hook):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", None) == module.__name__]
        raise HookError("returned", "is no function or class of the file, which has: " + ", ".join(own))
    if inspect.isclass(hook) != is_class:
        raise HookError("returned", "must be a class" if is_class else "must be a function, not a class")
    if not is_class:
        require(hook, 1, "must take one argument, the trajectory's dict")
        return {}
    require(hook, 0, "must be made with no arguments; reset gets the task")
    for method, argument in (("reset", "task"), ("step", "action")):
        problem = f"must have the method {method}(self, {argument})"
        takes_self = not isinstance(inspect.getattr_static(hook, method, None), (staticmethod, classmethod))
        require(getattr(hook, method, None), 1 + takes_self, problem)
    instructions, max_moves = getattr(hook, "instructions", ""), getattr(hook, "max_moves", None)
    if not isinstance(instructions, str):
        raise HookError("returned", "has instructions that are not a str")
    if max_moves is not None and (not isinstance(max_moves, int) or not 0 < max_moves <= 1_000_000):
        raise HookError("returned", "has a max_moves that is not an int from 1 to 1,000,000")
    closes = callable(getattr(hook, "close", None))
    return {"instructions": instructions, "max_moves": int(max_moves or 0), "closes": closes}


@functools.cache
def warn(text: str) -> None:
    """Says each text once."""
    print("warning: " + text, file=sys.stderr)


def warn_of_seeding(name: str) -> None:
    """A global generator that calls seed is right alone, and wrong only when they happen to overlap."""
    module: Any = sys.modules.get(name)
    if not hasattr(module, "seed") or hasattr(module.seed, "__wrapped__"):
        return
    seed, pid = module.seed, os.getpid()

    @functools.wraps(seed)
    def warning(*arguments: Any, **keywords: Any) -> Any:
        if os.getpid() == pid:
            warn(f"calls that run side by side share what {name}.seed sets; give each its own generator")
        return seed(*arguments, **keywords)

    module.seed = warning


class Call:
    """A request that is being served."""

    def __init__(self, key: int, task: bytes) -> None:
        self.key, self.task = key, task
        self.began = time.monotonic()
        self.serving: asyncio.Task[None] | None = None
        # Where the user's code is: in a thread, or in an awaitable.
        self.thread: int | None = None
        self.awaited: Any = None

    def in_thread(self, function: Callable[..., Any], arguments: Sequence[object]) -> Any:
        self.thread = threading.get_ident()
        try:
            return function(*arguments)
        except BaseException as error:  # a future can carry neither StopIteration nor SystemExit
            raise raised(error) from None
        finally:
            self.thread = None

    async def run(
        self,
        threads: ThreadPoolExecutor | None,
        function: Callable[..., Any],
        *arguments: object,
        check: Callable[[Any], Any] = lambda value: value,
    ) -> Any:
        try:
            if threads is None or inspect.iscoroutinefunction(function):
                value = function(*arguments)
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
            fields = {"value": await getattr(self, operation)(call, json.loads(body))}
        except Exception as error:
            fields = {"failure": (error if isinstance(error, HookError) else raised(error)).reply}
        if self.calls.pop(ident, None):
            self.reply(ident, **fields)

    async def reward(self, call: Call, rest: dict[str, object]) -> object:
        trajectory = {"task": marshal.loads(call.task), **rest}
        return await call.run(self.threads, self.hook, trajectory, check=as_reward)

    async def reset(self, call: Call, task: object) -> object:
        thread = ThreadPoolExecutor(1)
        self.instances[call.key] = (None, thread)
        # An async class may need the running loop as it is made.
        instance = await call.run(None if inspect.iscoroutinefunction(self.hook.reset) else thread, self.hook)
        if call.key not in self.instances:  # it was closed meanwhile
            return None
        self.instances[call.key] = (instance, thread)
        observation = await call.run(thread, instance.reset, task, check=as_observation)
        for name in ("instructions", "max_moves"):
            if name in getattr(instance, "__dict__", ()) and not hasattr(self.hook, name):
                warn(f"self.{name} has no effect on memroll, which reads only the class attribute")
        return observation

    async def step(self, call: Call, action: object) -> object:
        instance, thread = self.instances[call.key]
        return await call.run(thread, instance.step, action, check=as_outcome)

    async def close(self, call: Call, _: object) -> None:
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
