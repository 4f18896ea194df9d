"""Ties this process's life to its parent's, through a pipe on standard input."""

import contextlib
import os
import threading


def exit_when_stdin_closes() -> None:
    """Starts a thread that ends the process, with status 0 and no clean-up, once standard input closes.

    The kernel closes the parent's end of the pipe however the parent dies, `kill -9` included.
    """

    def watch() -> None:
        # os.read, because a thread blocked in sys.stdin holds a lock that interpreter shutdown needs.
        with contextlib.suppress(OSError):
            while os.read(0, 4096):
                pass
        os._exit(0)

    threading.Thread(target=watch, name="stdin-watcher", daemon=True).start()
