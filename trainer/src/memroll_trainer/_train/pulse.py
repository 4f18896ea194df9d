"""Tells whether this process is getting anywhere, so that the heartbeat stops when it hangs."""

import time
from pathlib import Path

# Between two looks. A process that only waits stays far below both.
_BYTES = 2**16
_BUSY_SHARE = 0.02

_steps = 0


def advance() -> None:
    """Marks a finished piece of work, or a look for more."""
    global _steps
    _steps += 1


class Pulse:
    """For one thread, which does none of the work.

    A download, an import or a pass on a CPU may take long with no call of `advance`, so bytes moved and
    processor time count too. Time stops counting once a GPU is in use, since waiting for one spins.
    """

    def __init__(self) -> None:
        self._last = _reading()

    def moved(self, on_gpu: bool) -> bool:
        """Reports whether there has been progress since the last call."""
        before, self._last = self._last, _reading()
        steps, moved, busy, elapsed = (new - old for new, old in zip(self._last, before, strict=True))
        return steps > 0 or moved > _BYTES or (not on_gpu and busy > _BUSY_SHARE * elapsed + 0.01)


def _reading() -> tuple[float, ...]:
    return _steps, _bytes_moved(), time.process_time() - time.thread_time(), time.monotonic()


def _bytes_moved() -> int:
    try:
        counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    except OSError:  # only Linux has them
        return 0
    return sum(int(counters.get(name, 0)) for name in ("rchar", "wchar", "read_bytes"))
