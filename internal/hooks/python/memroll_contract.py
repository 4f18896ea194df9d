"""Holds a hook and its results to their contract, and words its failures, for memroll_runner."""

from __future__ import annotations

import functools
import inspect
import math
import os
import reprlib
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import Any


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
