"""Ties this process's life to its parent's, through a pipe on standard input."""

import contextlib
import os
import threading
from collections.abc import Callable


def exit_when_stdin_closes() -> None:
    """Ends the process, with status 0 and no clean-up, once standard input closes."""
    when_stdin_closes(lambda: os._exit(0))


def when_stdin_closes(act: Callable[[], None]) -> None:
    """Starts a thread that calls `act` once standard input closes.

    The kernel closes the parent's end of the pipe however the parent dies, `kill -9` included.
    """

    def watch() -> None:
        # os.read, because a thread blocked in sys.stdin holds a lock that interpreter shutdown needs.
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        act()

    threading.Thread(target=watch, name="stdin-watcher", daemon=True).start()
