"""`rollout` as a server that never outlives this process.

It stops when its standard input closes, and the kernel closes our end of that pipe however we die.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from ._errors import StartError

_SECONDS_TO_STOP = 15

_pipes: set[IO[bytes]] = set()


def _leave_the_pipes_to_the_parent() -> None:
    """A forked child, such as a DataLoader's worker, would otherwise keep the servers alive."""
    while _pipes:
        _pipes.pop().close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_the_pipes_to_the_parent)


class Process:
    """Starts the program, and waits for it to print its `url`. Its log goes to our standard error."""

    def __init__(self, program: str | os.PathLike[str], args: Sequence[str], env: Mapping[str, str]) -> None:
        path = shutil.which(os.path.expanduser(program))
        if path is None:
            raise StartError(
                f"cannot find {program}; run `make build`, and put bin/ on PATH or give program="
            )
        self._popen = subprocess.Popen(
            [path, *args, "--json", "--exit-with-stdin"],
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C in a notebook or at a prompt is meant for one call
        )
        stdin, stdout, stderr = self._popen.stdin, self._popen.stdout, self._popen.stderr
        assert stdin is not None
        assert stdout is not None
        self._stdin = stdin
        _pipes.add(stdin)
        self._tail: deque[str] = deque(maxlen=60)
        self._logger = threading.Thread(target=self._pass_on, args=[stderr], name="memroll-log", daemon=True)
        self._logger.start()
        try:
            with stdout:
                self.url: str = json.loads(stdout.readline())["url"]
        except BaseException as error:
            self.stop()
            if not isinstance(error, Exception):
                raise
            log = "".join(self._tail).rstrip()
            raise StartError(f"{path} did not start (status {self._popen.returncode}):\n{log}") from None

    def _pass_on(self, log: IO[bytes]) -> None:
        with log:
            for raw in log:
                line = raw.decode(errors="replace")
                self._tail.append(line)
                with suppress(
                    OSError, ValueError, AttributeError
                ):  # ours may be closed, and theirs must drain
                    sys.stderr.write(line)

    def stop(self) -> None:
        if self._stdin not in _pipes:
            return
        _pipes.discard(self._stdin)
        self._stdin.close()
        try:
            self._popen.wait(_SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            os.killpg(self._popen.pid, signal.SIGKILL)
            self._popen.wait()
        self._logger.join(2)
