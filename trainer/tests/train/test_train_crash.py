"""After `kill -9` and the same command, the weights hold every batch exactly once."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_runs import (
    assert_identical,
    lines,
    make_run,
    make_steps,
    optimizer_state,
    patches,
    start,
    status,
    train,
    versions,
    wait_until,
    weights,
    write_batch,
    write_control,
)


def assert_same_run(run, undisturbed):
    last = versions(undisturbed / "checkpoints")[-1]
    assert versions(run / "checkpoints") == versions(undisturbed / "checkpoints")
    assert versions(run / "optimizer") == [last]
    assert_identical(
        weights(run / "checkpoints" / str(last)), weights(undisturbed / "checkpoints" / str(last))
    )
    assert_identical(optimizer_state(run), optimizer_state(undisturbed))
    untimed = {"seconds": 0, "handoff_seconds": 0}
    assert [r | untimed for r in lines(run)] == [r | untimed for r in lines(undisturbed)]


def test_what_a_crash_leaves_is_cleared_and_replayed(model, run):
    undisturbed = train(make_run(run.with_name("undisturbed"), model, batches=3))
    train(make_run(run, model, batches=3))
    shutil.rmtree(run / "optimizer")
    (run / "checkpoints" / "3").rename(run / "checkpoints" / ".3.partial")
    with (run / "trainer.jsonl").open("a") as log:
        log.write('{"batch": 4, "ver')
    assert_same_run(train(run), undisturbed)
    events = EventAccumulator(str(run / "tensorboard")).Reload().Scalars("trainer/loss")
    assert [event.step for event in events] == [1, 2, 3]


def test_each_file_is_synced_before_it_is_named(model, run, monkeypatch):
    events, fsync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda fd: (events.append(os.fstat(fd).st_ino), fsync(fd)))
    monkeypatch.setattr(os, "replace", lambda old, new: (events.append(Path(new)), replace(old, new)))
    write_control(make_run(run, model, batches=2, precision="bf16", learning_rate=1e-6), 2, patches=True)
    train(run)
    (patch,) = run.glob("patches/*")
    vouching = [run / "checkpoints" / "2", run / "checkpoints" / "2" / "memroll.json"]
    assert {path.stat().st_ino for path in [patch, *vouching]} <= set(events[: events.index(patch)])
    for folder in (run / "checkpoints" / "1", run / "checkpoints" / "2", run / "optimizer" / "2"):
        named = events.index(folder)
        needed = [run / "trainer.jsonl", folder, *folder.iterdir()]
        assert {path.stat().st_ino for path in needed} <= set(events[:named])
        assert folder.parent.stat().st_ino in events[named:]


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"updates_per_batch": 2, "learning_rate": 2e-5}, {"lora_rank": 2, "shuffle_advantages": True}],
)
def test_kill_9_at_each_point(model, run, tmp_path, settings):
    make_run(run, model, batches=4, optimizer_every=2, keep_last=2, precision="bf16", **settings)
    write_control(run, 4, keep_from=3, patches=True)
    write_batch(run, 2, make_steps(advantages=[(0, 0)]))
    script, killed = Path(__file__).with_name("crash_at_each_point.py"), tmp_path / "killed"
    subprocess.run(
        [sys.executable, script, run, killed], check=True, env={**os.environ, "OMP_NUM_THREADS": "1"}
    )
    train(run)
    assert len(versions(killed)) > 20
    assert patches(run) == ([] if "lora_rank" in settings else [4])
    for copy in killed.iterdir():
        for folder in copy.glob("checkpoints/[0-9]*"):
            assert json.loads((folder / "memroll.json").read_text())["version"] == int(folder.name)
        assert_same_run(train(copy), run)
        assert [path.name for path in copy.glob("patches/*")] == [path.name for path in run.glob("patches/*")]


@pytest.mark.slow
def test_it_exits_when_standard_input_closes(model, run):
    write_control(make_run(run, model, batches=1), 2)
    with start("train", run, "--exit-with-stdin", stdin=subprocess.PIPE) as trainer:
        wait_until(lambda: status(run)["state"] == "waiting")
        trainer.stdin.close()
        assert trainer.wait(60) == 0
    assert versions(train(make_run(run, model, batches=2)) / "checkpoints") == [1, 2]
