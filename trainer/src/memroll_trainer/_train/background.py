"""Writes files beside the trainer's main thread.

Invariant: at most one job exists, so at most one version's copies wait in host memory. Every rank starts the
same jobs. A job touches neither the model nor the device, and talks to other ranks only through `world`.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from memroll_trainer._train.world import World


class Background:
    """Leaving the block waits for the job, so a trainer that fails still writes what it has published."""

    def __init__(self, world: World) -> None:
        self.world = world.for_another_thread()
        self._thread = ThreadPoolExecutor(1, "background")
        self._job: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if error is None:
            self.wait()

    def start(self, job: Callable[[], None]) -> None:
        self.wait()
        self._job = self._thread.submit(job)

    def wait(self) -> None:
        """Returns once the job has ended, and raises its error."""
        job, self._job = self._job, None
        if job:
            job.result()

    def busy(self) -> bool:
        """Raises the error of a job that has failed."""
        if self._job and self._job.done():
            self.wait()
        return self._job is not None
