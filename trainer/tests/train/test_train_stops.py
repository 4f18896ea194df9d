"""A trainer that must not go on stops early, with the reason: wrong logprobs, hardware, disk or a hang."""

import errno
import json
import os
import resource
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from tiny_runs import (
    assert_identical,
    lines,
    load,
    make_model,
    make_run,
    make_steps,
    optimizer_state,
    refusal,
    sampled_by,
    status,
    train,
    versions,
    wait_until,
    write_batch,
    write_control,
)

from memroll_trainer._cli import main
from memroll_trainer._train import attention, pulse
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.status import Status

NO_SIGNAL = [(0, 0), (0, 0)]


def guarded(run, model, **settings):
    return make_run(run, model, max_logprob_gap=Settings().max_logprob_gap, **settings)


def failure(capsys, run):
    """Trains, and returns the line that the trainer fails with."""
    capsys.readouterr()
    assert main(["train", str(run)]) == 1
    printed = capsys.readouterr().err
    assert "Traceback" not in printed
    return printed.splitlines()[-1]


def shifted(steps, by):
    return [{**s, "logprobs": [p - by for p in s["logprobs"]]} for s in steps]


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    return load(make_model(tmp_path_factory.mktemp("other"), seed=1))


@pytest.mark.parametrize("advantages", [[(1, -1), (0, 0)], NO_SIGNAL])
@pytest.mark.parametrize(
    ("metadata", "temperature"),
    [
        ({"temperature": 0.6}, 0.6),
        ({"temperature": 0.6, "top_p": 0.99}, 0.6),
        ({"temperature": 0.6, "top_k": 5, "logprob_mode": "raw"}, 1),
    ],
)
def test_a_batch_from_other_weights_stops_before_the_update(
    model, other, run, capsys, monkeypatch, advantages, metadata, temperature
):
    steps = make_steps(advantages=advantages)
    write_batch(guarded(run, model), 1, sampled_by(other, steps, temperature), **metadata)
    with monkeypatch.context() as patch:
        patch.delattr(Learner, "step")
        assert "sampler and trainer disagree: in batch 1" in failure(capsys, run)
    assert (versions(run / "checkpoints"), lines(run), status(run)["rejected"]) == ([], [], 1)

    write_batch(run, 1, shifted(sampled_by(load(model), steps, temperature), 0.01), **metadata)
    (record,) = lines(train(run))
    assert record["logprob_gap"] == pytest.approx(0.01, abs=1e-4)
    assert "rejected" not in status(run)


def test_one_wrong_replica_among_many_is_found(model, run, capsys):
    steps = sampled_by(load(model), make_steps(advantages=[(1, -1)] * 4))
    steps = [s for s in steps if s["group_id"] != "g2"] + shifted(steps[8:12], 0.3)
    write_batch(guarded(run, model), 1, steps * 32)
    assert "in group g2 of batch 1 their logprobs differ by 0.300" in failure(capsys, run)


@pytest.mark.parametrize(("offset", "code"), [(0.6, 0), (0.7, 1)])
def test_a_stale_batch_is_allowed_more(model, run, offset, code):
    write_batch(guarded(run, model), 1, [])
    write_batch(run, 2, shifted(sampled_by(load(model), make_steps()), offset))
    assert main(["train", str(run)]) == code


def test_rounding_in_bf16_is_no_disagreement(model, run):
    steps = sampled_by(load(model, dtype=torch.bfloat16), make_steps())
    write_batch(guarded(run, model, precision="bf16"), 1, steps)
    assert lines(train(run))[0]["logprob_gap"] > 0


def test_a_replay_accepts_what_was_accepted(model, run):
    whole = train(make_run(run.with_name("whole"), model, batches=1))
    train(make_run(run, model, batches=1))
    (run / "optimizer" / "1").rename(run / "gone")
    assert_identical(optimizer_state(train(guarded(run, model))), optimizer_state(whole))


def test_device_cuda_needs_a_gpu_and_what_is_used_is_shown(model, run, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.version, "cuda", None)
    line = refusal(capsys, "train", make_run(run, model, batches=1, device="cuda"))
    assert "needs a GPU, but PyTorch" in line
    assert "a build with no CUDA" in line

    (record,) = lines(train(run, "--set=device=auto"))
    assert "device cpu, precision fp32, ranks 1" in capsys.readouterr().out
    assert (record["device"], record["precision"], record["ranks"]) == ("cpu", "fp32", 1)


@pytest.mark.parametrize("ranks", [1, 8])
def test_with_offload_the_gpu_is_tried_before_any_batch(model, run, capsys, monkeypatch, ranks):
    def too_old(_):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", str(ranks))
    monkeypatch.setattr(torch.cuda, "set_device", too_old)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    assert "driver 580" in failure(capsys, make_run(run, model, device="cuda", offload=True))
    assert "device" not in status(run)


def test_sft_tries_attention_first(model, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(attention.flash, "enabled", False)
    monkeypatch.setattr(attention, "causal_lower_right", lambda *_: None)
    flags = [f"--model={model}", f"--data={tmp_path / 'unread'}", f"--out={tmp_path / 'out'}", "--device=cpu"]
    assert main(["sft", *flags]) == 1
    assert "attention in torch.float32 on cpu failed" in capsys.readouterr().err


def test_a_held_trainer_leaves_a_batch_alone(model, run):
    make_run(run, model, batches=1, offload=True)
    (run / "control.json").write_text(json.dumps({"format": 1, "batches": 1, "hold": True}))
    with ThreadPoolExecutor() as pool:
        finished = pool.submit(train, run)
        wait_until(lambda: finished.done() or status(run)["state"] == "waiting")
        published = versions(run / "checkpoints")
        write_control(run, 1)
        finished.result()
    assert (published, versions(run / "checkpoints")) == ([], [1])


def test_the_heartbeat_stops_while_the_trainer_hangs_in_fsync(model, run, monkeypatch):
    stuck, freed, fsync, moved, beat = (
        threading.Event(),
        threading.Event(),
        os.fsync,
        pulse.Pulse.moved,
        Status.beat,
    )
    events = []

    def hanging(descriptor):
        if status(run)["state"] == "training":
            stuck.set()
            freed.wait()
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", hanging)
    monkeypatch.setattr("memroll_trainer._train.status._BEAT_SECONDS", 0.01)
    monkeypatch.setattr(pulse.Pulse, "moved", lambda *a: (events.append("look"), moved(*a))[1])
    monkeypatch.setattr(Status, "beat", lambda self: (events.append("beat"), beat(self)))
    with ThreadPoolExecutor() as pool:
        finished = pool.submit(train, make_run(run, model, batches=1))
        try:
            wait_until(stuck.is_set)
            wait_until(lambda: events[-20:] == ["look"] * 20, seconds=30)
        finally:
            freed.set()
        finished.result()


@pytest.mark.parametrize(
    ("steps", "moved", "busy", "on_gpu", "progress"),
    [(1, 0, 0, True, True), (0, 2**20, 0, True, True), (0, 0, 1, False, True), (0, 500, 2, True, False)],
)
def test_spinning_on_a_gpu_is_no_progress(monkeypatch, steps, moved, busy, on_gpu, progress):
    monkeypatch.setattr(pulse, "_reading", iter([(0, 0, 0, 0), (steps, moved, busy, 2)]).__next__)
    assert pulse.Pulse().moved(on_gpu) == progress


@pytest.mark.parametrize(
    ("limit", "name"),
    [(300, "trainer.run.json"), (8000, "checkpoints/1"), (40000, "optimizer/")],
)
def test_a_write_that_finds_no_room_is_named_and_nothing_is_lost(model, run, capsys, limit, name):
    whole = train(make_run(run.with_name("whole"), model, batches=1))
    make_run(run, model, batches=1)
    before, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        line = failure(capsys, run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)
    assert f"cannot write {run}/" in line
    assert name in line
    assert "make room" in line
    assert_identical(optimizer_state(train(run)), optimizer_state(whole))


def no_room_for(name, monkeypatch):
    original = Path.open

    def opening(path, mode="r", *arguments, **options):
        if name in str(path) and mode in ("a", "ab"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return original(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", opening)


def test_metrics_that_find_no_room_are_named(model, run, capsys, monkeypatch):
    no_room_for("trainer.jsonl", monkeypatch)
    assert f"cannot write {run / 'trainer.jsonl'}" in failure(capsys, make_run(run, model, batches=1))


def test_curves_that_find_no_room_are_one_warning(model, run, monkeypatch):
    no_room_for("tensorboard/.events", monkeypatch)
    train(make_run(run, model, batches=2))
    assert (run / "checkpoints" / "2").exists()
    assert (run / "logs" / "trainer.log").read_text().count(
        f"goes on: cannot write {run / 'tensorboard'}"
    ) == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_log_that_finds_no_room_is_no_traceback(model, run, capsys):
    (make_run(run, model, batches=1) / "logs").mkdir()
    (run / "logs" / "trainer.log").symlink_to("/dev/full")
    train(run)
    assert "Traceback" not in capsys.readouterr().err
