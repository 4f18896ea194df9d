"""Starts the other ranks, unless torchrun has.

The process that the user started is rank 0. No rank outlives another's failure: each of the others exits
when its pipe from rank 0 closes, and rank 0 exits when one of them fails.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from memroll_trainer._errors import InputError, SharedError
from memroll_trainer._train.status import log

_MEETING_PLACE = "MEMROLL_RENDEZVOUS"
_LEADER_GRACE_SECONDS = 30


@dataclass(frozen=True)
class Rendezvous:
    rank: int = 0
    local_rank: int = 0
    size: int = 1
    local_size: int = 1  # ranks on this machine
    url: str = ""


def rank() -> int:
    return int(os.environ.get("RANK", "0")) if "WORLD_SIZE" in os.environ else 0


@contextlib.contextmanager
def ranks(
    processes: int, arguments: list[str], on_failure: Callable[[str], None] | None = None
) -> Iterator[Rendezvous]:
    """Runs the block as one of `processes` ranks. `arguments` make another process run the same block."""
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        size = int(os.environ["WORLD_SIZE"])
        if processes not in (1, size):
            raise InputError(f"processes is {processes} but the launcher started {size}; make them agree")
        local_rank = int(os.environ.get("LOCAL_RANK", rank()))
        local_size = int(os.environ.get("LOCAL_WORLD_SIZE", local_rank + 1))
        try:
            yield Rendezvous(rank(), local_rank, size, local_size, os.environ.get(_MEETING_PLACE, "env://"))
        except (InputError, SharedError):
            # Every rank finds the same fault, and rank 0 is the one to report it.
            time.sleep(_LEADER_GRACE_SECONDS if rank() else 0)
            raise
    elif processes == 1:
        yield Rendezvous()
    else:
        with tempfile.TemporaryDirectory(prefix="memroll-ranks-") as meeting_place:
            url = f"file://{meeting_place}/store"
            with _followers(processes, arguments, url, on_failure):
                yield Rendezvous(size=processes, local_size=processes, url=url)


@contextlib.contextmanager
def _followers(
    size: int, arguments: list[str], url: str, on_failure: Callable[[str], None] | None
) -> Iterator[None]:
    # Ranks on one machine meet through a file and talk over loopback, so no port is open to the network.
    for variable in ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"):
        os.environ.setdefault(variable, "lo0" if sys.platform == "darwin" else "lo")
    leaving = threading.Event()

    def watch(number: int, child: subprocess.Popen[bytes]) -> None:
        code = child.wait()
        if code == 0 or leaving.is_set():
            return
        end = f"was killed by signal {-code}" if code < 0 else "failed; its error is earlier in the log"
        message = f"the trainer's rank {number} {end}"
        log.error("%s", message)
        if on_failure:
            on_failure(message)
        os._exit(1)  # the main thread may be blocked in a collective that will never end

    children = []
    try:
        for number in range(1, size):
            identity = {"RANK": str(number), "LOCAL_RANK": str(number), "WORLD_SIZE": str(size)}
            identity["LOCAL_WORLD_SIZE"] = str(size)
            child = subprocess.Popen(
                [sys.executable, "-m", "memroll_trainer", *arguments, "--exit-with-stdin"],
                stdin=subprocess.PIPE,
                env={**os.environ, **identity, _MEETING_PLACE: url},
            )
            children.append(child)
            threading.Thread(target=watch, args=(number, child), daemon=True).start()
        yield
    finally:
        leaving.set()
        for child in children:
            child.kill()
            child.communicate()
