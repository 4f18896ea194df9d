"""The trainer's loop.

Invariant: version N holds batches 1 to N, each exactly once. Progress is what is on disk. For each batch the
order is metrics, patch, checkpoint, optimizer state, pruning, so that a crash between any two loses nothing:
optimizer state is never ahead of the checkpoints, and the batches between the two are trained again. A
version is published by its patch, or else by its checkpoint. What follows is written beside the next batch,
and is finished before the next version is published.
"""

import time

from memroll_trainer._errors import InputError
from memroll_trainer._train import batch as batches
from memroll_trainer._train import optimizer_state
from memroll_trainer._train.agreement import Disagreement
from memroll_trainer._train.background import Background
from memroll_trainer._train.folder import RunFolder
from memroll_trainer._train.grpo import Record, train_on
from memroll_trainer._train.history import History
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.metrics import Metrics
from memroll_trainer._train.publisher import Publisher, recover
from memroll_trainer._train.settings import Config
from memroll_trainer._train.source import Source
from memroll_trainer._train.status import Status, log
from memroll_trainer._train.world import World

_POLL_SECONDS = 0.02


def train(folder: RunFolder, config: Config, world: World, status: Status) -> None:
    settings = config.trainer
    if world.leads:
        recover(folder)
    version, saved = world.leaders(folder.published()), world.leaders(folder.saved())
    status.set("loading", version)
    if saved > version:
        raise InputError(
            f"{folder.optimizer / str(saved)} is ahead of the newest checkpoint ({version}); "
            f"restore checkpoints/{saved}, or delete the optimizer state to replay from the first batch"
        )
    history = History(folder.path, version, settings)
    source = Source(settings.model)
    limits = source.limits()
    learner = Learner(source, history.at(1), world)
    history.confirm(source.name, learner.fingerprint)
    world.barrier()

    def wake() -> None:
        """Puts the newest checkpoint's master weights and optimizer on the device."""
        cold = not learner.placed
        learner.wake()
        if cold and saved:
            optimizer_state.restore(learner, folder.optimizer / str(saved))
        for number in range(saved + 1, version + 1) if cold else ():
            log.info("replaying batch %d of %d", number, version)
            batch = batches.read(folder.batch(number), limits)
            train_on(learner, batch, number, history.at(number), replay=True)

    if world.leads:
        folder.sweep()
        history.save()
        metrics = Metrics(folder.path, version)
    if not settings.offload:
        wake()

    def hand_off(records: list[Record], incomparable: str) -> None:
        began = time.monotonic()

        def record(kind: str, size: int) -> None:
            records[-1].update(handoff=kind, handoff_bytes=size, handoff_seconds=time.monotonic() - began)
            metrics.record(records, incomparable)

        status.set("training", phase="publishing")
        background.wait()
        weights = learner.gather()
        if settings.offload:
            learner.sleep()
        world.barrier()  # a new version wakes the servers, so every rank has left its GPU by then
        if world.leads:
            publisher.publish(weights, version, record)

    def write_the_rest(number: int, with_state: bool) -> None:
        state = optimizer_state.on_host(learner, lasting=True) if with_state else None

        def job() -> None:
            with background.world.jointly():
                if world.leads:
                    publisher.finish(number)
            if state:
                optimizer_state.write(state, background.world, folder.optimizer / str(number))
            if world.leads:
                folder.prune(settings)

        background.start(job)

    publisher = Publisher(learner, folder, config.env)
    with Background(world) as background:
        while _wait_for(version + 1, folder, world, status, background):
            status.set("training")
            batch = batches.read(folder.batch(version + 1), limits)
            wake()
            version += 1
            try:
                records = train_on(learner, batch, version, settings)
            except Disagreement:
                status.reject(version)
                raise
            hand_off(records, batch.incomparable)
            status.set("training", version, phase="saving")
            saved = saved if version % settings.optimizer_every else version
            write_the_rest(version, saved == version)

    if learner.placed and saved < version:
        optimizer_state.save(learner, folder.optimizer / str(version))
    if world.leads:
        folder.prune(settings)
    log.info("done at version %d", version)


def _wait_for(number: int, folder: RunFolder, world: World, status: Status, background: Background) -> bool:
    """Returns True once batch `number` is there, or False if the run ends before it. Rank 0 decides."""
    wait, go, stop = range(3)
    while True:
        verdict, writing = wait, world.leads and background.busy()
        if world.leads:
            control = folder.control()
            if number > (control.batches if control else folder.last_batch()):
                verdict = stop
            elif control is None or (not control.hold and folder.batch(number).exists()):
                verdict = go
        if (verdict := world.leaders(verdict)) != wait:
            return verdict == go
        if not writing:  # waiting counts as progress, which would hide a write that hangs
            status.set("waiting")
        time.sleep(_POLL_SECONDS)
