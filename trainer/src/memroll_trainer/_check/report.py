"""The results of the trials, as lines or as JSON. Only rank 0 shows them."""

import contextlib
import json
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, NoReturn


class Result(NamedTuple):
    ok: bool | None  # None if the trial does not apply
    detail: str
    figures: dict[str, Any] | None = None


class Report:
    def __init__(self, shown: bool) -> None:
        self.facts: dict[str, Any] = {}
        self._checks: list[dict[str, Any]] = []
        self._as_lines = shown
        self.trial = "device"  # the one in progress
        self._began = self._last = time.monotonic()
        self._lock = threading.RLock()
        self._stdout: int | None = None
        self._clean_up: Callable[[], None] = lambda: None

    @property
    def failure(self) -> str:
        """The first, or nothing."""
        failed = (check for check in self._checks if check["status"] == "fail")
        return next((f"the check of {check['name']} failed: {check['detail']}" for check in failed), "")

    def say(self, line: str) -> None:
        if self._as_lines:
            print(line, flush=True)

    def run(self, name: str, trial: Callable[[], Result]) -> Result:
        self.trial = name
        result = trial()
        self._add(result)
        return result

    def fail(self, message: str) -> None:
        """Puts an error down to the trial in progress."""
        self._add(Result(False, message))

    def abort(self, message: str) -> NoReturn:
        """Fails and ends the process, from any thread."""
        with self._lock:
            try:
                self.fail(message)
                self._finish()
                print(f"memroll-trainer: {self.failure}", file=sys.stderr, flush=True)
                self._clean_up()
            finally:
                os._exit(1)

    @contextlib.contextmanager
    def writing(self, as_json: bool, seconds: int, clean_up: Callable[[], None]) -> Iterator["Report"]:
        """Prints the outcome after the block, and aborts a block that takes too long."""
        self._as_lines, self._clean_up = not as_json, clean_up
        if as_json:
            # NCCL and gloo write their notes to standard output.
            self._stdout = os.dup(1)
            os.dup2(2, 1)
        late = f"it was still running after {seconds} seconds; if the machine is only slow, raise --timeout"
        timer = threading.Timer(seconds, self.abort, [late])
        timer.daemon = True
        timer.start()
        try:
            yield self
            with self._lock:
                timer.cancel()
                self._finish()
        finally:
            timer.cancel()
            self._restore_stdout()

    def _add(self, result: Result) -> None:
        status = "skip" if result.ok is None else "ok" if result.ok else "fail"
        with self._lock:
            began, self._last = self._last, time.monotonic()
            check = {"name": self.trial, "status": status, "detail": result.detail}
            self._checks.append({**check, "seconds": self._last - began, **_finite(result.figures or {})})
            self.say(f"{status:6}{self.trial:17}{result.detail}")

    def _finish(self) -> None:
        seconds = time.monotonic() - self._began
        self.say(f"{'Failed' if self.failure else 'Passed'} in {seconds:.0f} s.")
        if not self._as_lines:
            self._restore_stdout()
            whole = {"format": 1, "ok": not self.failure, **self.facts, "seconds": seconds}
            print(json.dumps({**_finite(whole), "checks": self._checks}, indent=2), flush=True)

    def _restore_stdout(self) -> None:
        if self._stdout is not None:
            sys.stdout.flush()
            os.dup2(self._stdout, 1)
            os.close(self._stdout)
            self._stdout = None


def _finite(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in fields.items()}
