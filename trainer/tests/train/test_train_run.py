"""`memroll-trainer train` on a run folder: what it publishes, logs and keeps."""

import fcntl
import json
import math
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from peft import PeftModel
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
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
    step_logprobs,
    train,
    versions,
    wait_until,
    weights,
    write_batch,
    write_control,
)
from transformers import AutoTokenizer

from memroll_trainer._cli import main
from memroll_trainer._train import checkpoint
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.publisher import Publisher


def test_batches_become_adams_steps_on_the_written_loss(model, run):
    options = {"adam_beta1": 0.5, "adam_beta2": 0.98, "weight_decay": 0.1, "max_grad_norm": 0.2}
    train(make_run(run, model, batches=3, warmup_batches=2, **options))

    expected = load(model)
    adam = torch.optim.AdamW(expected.parameters(), betas=(0.5, 0.98), weight_decay=0.1)
    for number, rate in (1, 0.005), (2, 0.01), (3, 0.01):
        steps, loss = make_steps(number), 0
        for step in steps:
            p = step_logprobs(expected, step)[0]
            weight = (p.detach() - torch.tensor(step["logprobs"])).exp().clamp(max=2)
            loss -= (weight * (p - p.detach()).exp() * step["advantage"]).sum()
        (loss / sum(len(step["logprobs"]) for step in steps)).backward()
        norm = torch.nn.utils.clip_grad_norm_(expected.parameters(), 0.2).item()
        assert lines(run)[number - 1]["grad_norm"] == pytest.approx(norm, rel=1e-3)
        assert norm > 0.2
        adam.param_groups[0]["lr"] = rate
        adam.step()
        adam.zero_grad()
    got = load(run / "checkpoints" / "3").state_dict()
    torch.testing.assert_close(got, expected.state_dict(), rtol=0, atol=5e-5)


@pytest.mark.parametrize("kind", ["full", "lora"])
def test_a_checkpoint_is_an_ordinary_folder_with_the_trainers_logprobs(model, run, kind):
    make_run(run, model, batches=1, lora_rank=4 * (kind == "lora"), lora_learning_rate=0.01)
    (run / "templates").mkdir()
    (run / "templates" / "read.tmpl").write_text("{{.Chunk}}")
    folder = train(run) / "checkpoints" / "1"

    about = {"format": 1, "version": 1, "kind": kind, "base_model": str(model), "env": {"dialect": "paper"}}
    assert json.loads((folder / "memroll.json").read_text()) == about
    assert (folder / "templates" / "read.tmpl").read_text() == "{{.Chunk}}"
    assert (folder / "tokenizer.json").read_bytes() == (model / "tokenizer.json").read_bytes()
    assert AutoTokenizer.from_pretrained(folder).eos_token_id == 1
    assert len({path.stat().st_mode for path in folder.glob("*.*")}) == 1
    done = {"format": 1, "state": "done", "version": 1, "beat": 0, "error": ""}
    assert status(run) | {"beat": 0} == {**done, "device": "cpu", "precision": "fp32", "ranks": 1}
    assert "batch 1: loss=" in (run / "logs" / "trainer.log").read_text()
    if kind == "full":
        assert (folder / "config.json").read_text() == (model / "config.json").read_text()

    served = PeftModel.from_pretrained(load(model), folder) if kind == "lora" else load(folder)
    write_batch(run, 2, sampled_by(served, make_steps(version=1)))
    write_batch(run, 3, sampled_by(load(model), make_steps(version=2)))
    agreeing, stale = lines(train(run))[1:]
    assert agreeing["logprob_gap_max"] < 1e-4
    assert stale["logprob_gap"] > 0.05


def test_each_update_has_a_line_and_a_tensorboard_step(model, run):
    train(make_run(run, model, batches=2, updates_per_batch=2))
    logged = lines(run)
    assert [(r["batch"], r["version"], r["update"]) for r in logged] == [
        (1, 1, 1),
        (1, 1, 2),
        (2, 2, 1),
        (2, 2, 2),
    ]
    assert [r["clip_share"] > 0 for r in logged] == [False, True, False, True]
    steps = make_steps(1)
    assert logged[0]["tokens"] == sum(len(step["logprobs"]) for step in steps)
    entropies = [step_logprobs(load(model), step)[1] for step in steps if step["advantage"]]
    assert logged[0]["entropy"] == pytest.approx(torch.cat(entropies).mean().item())
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    for name in ("loss", "grad_norm", "entropy", "logprob_gap"):
        events = board.Scalars(f"trainer/{name}")
        assert [event.step for event in events] == [1, 2, 3, 4]
        assert [event.value for event in events] == pytest.approx([r[name] for r in logged])


@pytest.mark.parametrize("settings", [{}, {"entropy_coef": 0.1, "weight_decay": 0.1}])
def test_no_signal_changes_nothing_and_advances_the_version(model, run, settings):
    before = optimizer_state(train(make_run(run, model, batches=1, **settings)))
    write_batch(run, 2, make_steps(advantages=[(0, 0)]))
    write_batch(run, 3, [])
    train(run)
    assert_identical(optimizer_state(run), before)
    assert_identical(weights(run / "checkpoints" / "3"), weights(run / "checkpoints" / "1"))
    assert [r["skipped"] for r in lines(run)] == [None, "no signal", "no signal"]


def test_a_gradient_that_is_not_finite_never_reaches_the_weights(model, run, capsys):
    before = optimizer_state(train(make_run(run, model, batches=1)))
    overflowing = make_steps(advantages=[(1e39, -1e39)])
    write_batch(run, 2, overflowing)
    train(run)
    assert_identical(optimizer_state(run), before)
    assert (lines(run)[1]["skipped"], lines(run)[1]["grad_norm"]) == ("gradient not finite", None)

    write_batch(run, 3, make_steps(version=2))
    for number in (4, 5, 6):
        write_batch(run, number, overflowing)
    for _ in range(2):
        assert main(["train", str(run)]) == 1
        assert "not finite in 3 updates in a row" in capsys.readouterr().err.splitlines()[-1]
        assert (status(run)["state"], status(run)["version"]) == ("failed", 5)
    assert math.isfinite(lines(run)[2]["grad_norm"])
    assert all(tensor.isfinite().all() for tensor in weights(run / "checkpoints" / "5").values())


def test_at_temperature_0_6_the_importance_ratio_is_1(model, run, capsys):
    write_batch(run, 1, sampled_by(load(model), make_steps(), 0.6), temperature=0.6)
    (record,) = lines(train(make_run(run, model)))
    assert record["logprob_gap_max"] < 1e-4
    assert record["importance_weights"]
    assert "WARNING" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({"temperature": 0.6, "logprob_mode": "raw"}, "the logprob mode is raw at temperature 0.6"),
        ({"temperature": 0.6, "logprob_mode": "unknown"}, "the logprob mode is unknown"),
        ({"top_p": 0.9}, "top_p is 0.9"),
        ({"top_k": 20}, "top_k is 20"),
        ({"min_p": 0.1}, "min_p is 0.1"),
        ({"repetition_penalty": 1.1}, "repetition_penalty is 1.1"),
        ({"presence_penalty": 1}, "presence_penalty is 1"),
        ({"frequency_penalty": -1}, "frequency_penalty is -1"),
    ],
)
def test_logprobs_that_are_not_comparable_give_no_weights(model, run, capsys, metadata, reason):
    steps = make_steps()
    for number in (1, 2):
        write_batch(run, number, steps, **metadata)
    record = lines(train(make_run(run, model)))[0]
    assert capsys.readouterr().err.count(f"importance weights are off: {reason}") == 1
    unweighted = -sum(s["advantage"] * len(s["logprobs"]) for s in steps) / record["tokens"]
    assert record["loss"] == pytest.approx(unweighted, abs=1e-6)
    assert not record["importance_weights"]


@pytest.mark.parametrize(("version", "offset", "warns"), [(1, 0.02, 0), (1, 0.2, 1), (0, 0.2, 0), (0, 1, 1)])
def test_the_gap_warning_allows_for_staleness(model, run, capsys, version, offset, warns):
    write_batch(run, 1, [])
    steps = sampled_by(load(model), make_steps(version=version))
    shifted = [{**s, "logprobs": [p - offset for p in s["logprobs"]]} for s in steps]
    write_batch(run, 2, shifted, logprob_mode="raw")
    record = lines(train(make_run(run, model)))[1]
    assert record["logprob_gap"] == pytest.approx(offset, abs=1e-4)
    assert record["staleness"] == 1 - version
    assert capsys.readouterr().err.count("sampler and trainer disagree") == warns


def test_staleness_is_that_of_a_groups_oldest_step(model, run):
    steps = make_steps(version=3)
    steps[1]["policy_version"] = 0
    for number, batch in enumerate([[], [], [], steps], 1):
        write_batch(run, number, batch)
    record = lines(train(make_run(run, model)))[-1]
    assert (record["staleness"], record["staleness_mean"]) == (3, 1)


def test_a_step_of_1e_6_survives_bf16_and_a_resume(run, tmp_path):
    model = make_model(tmp_path / "model", dtype=torch.bfloat16)
    make_run(run, model, precision="bf16", learning_rate=1e-6)
    name = "model.layers.0.mlp.up_proj.weight"
    start = weights(model)[name]
    for number in (1, 2, 3):
        write_batch(run, number, make_steps(version=number - 1))
        master = optimizer_state(train(run))[f"weight/{name}"]
        # Adam's first steps on one gradient are each as long as the rate.
        assert (master - start.float()).abs().median().item() == pytest.approx(number * 1e-6, rel=0.05)
    published = weights(run / "checkpoints" / "3")[name]
    assert_identical(published, master.bfloat16())
    assert (published == start).float().mean() > 0.98  # bf16 alone would have lost these steps
    assert load(run / "checkpoints" / "3").dtype == torch.bfloat16


def test_pruning_keeps_the_last_the_periodic_and_the_wanted(model, run):
    make_run(run, model, batches=9, keep_last=2, keep_every=4, optimizer_every=2)
    write_control(run, 8, keep_from=5, keep=[1])
    train(run)
    assert versions(run / "checkpoints") == [1, 4, 5, 6, 7, 8]
    assert versions(run / "optimizer") == [8]
    (run / "control.json").unlink()
    train(run)
    assert versions(run / "checkpoints") == [4, 8, 9]
    assert versions(run / "optimizer") == [9]


def test_it_waits_for_batches_and_beats_meanwhile(model, run, monkeypatch):
    monkeypatch.setattr("memroll_trainer._train.status._BEAT_SECONDS", 0.01)
    write_control(make_run(run, model, optimizer_every=2), 5)
    with ThreadPoolExecutor() as pool:
        finished = pool.submit(train, run)
        try:
            for number in (1, 2, 3):
                wait_until(
                    lambda n=number: (status(run)["state"], status(run).get("version")) == ("waiting", n - 1)
                )
                assert versions(run / "optimizer") == ([2] if number == 3 else [])
                beat = status(run)["beat"]
                wait_until(lambda beat=beat: status(run)["beat"] > beat)
                write_batch(run, number, make_steps())
        finally:
            write_control(run, len(list(run.glob("batches/*.arrow"))))
        finished.result()
    assert (status(run)["state"], versions(run / "optimizer")) == ("done", [3])


def test_a_twin_is_kept_out_and_touches_nothing(model, run, capsys):
    make_run(run, model, batches=1)
    with (run / "trainer.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another trainer holds" in refusal(capsys, "train", run)
    assert sorted(path.name for path in run.iterdir()) == ["batches", "config.yaml", "trainer.lock"]


def test_a_failure_lands_in_the_status_and_the_log(model, run, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    make_run(run, model, batches=1)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "_write_companions", full_disk)
        assert main(["train", str(run)]) == 1
    assert status(run)["state"] == "failed"
    assert "checkpoints/1: No space left" in status(run)["error"]
    assert "No space left" in (run / "logs" / "trainer.log").read_text()
    assert not (run / "checkpoints" / "1").exists()
    assert (versions(train(run) / "checkpoints"), len(lines(run))) == ([1], 1)


@pytest.mark.parametrize("settings", [{"kl_coef": 0.1}, {"lora_rank": 2, "precision": "bf16"}])
def test_offload_frees_the_device_before_publishing_and_changes_nothing(model, run, monkeypatch, settings):
    staying = train(make_run(run.with_name("staying"), model, batches=3, optimizer_every=2, **settings))
    publish, held = Publisher.publish, []

    def measured(publisher, *arguments):
        learner = publisher._learner
        moments = [t for state in learner.optimizer.state.values() for t in state.values() if t.dim()]
        reference = learner._reference.parameters() if learner._reference else []
        tensors = [*learner.model.parameters(), *moments, *reference]
        held.append(sum(tensor.untyped_storage().nbytes() for tensor in tensors))
        assert all(weight.grad is None for weight in learner.model.parameters())
        publish(publisher, *arguments)

    monkeypatch.setattr(Publisher, "publish", measured)
    train(make_run(run, model, batches=3, optimizer_every=2, offload=True, **settings))
    assert held == [0, 0, 0]
    assert_identical(optimizer_state(run), optimizer_state(staying))


def test_with_offload_a_replay_waits_for_the_next_batch(model, run, monkeypatch):
    whole = train(make_run(run.with_name("whole"), model, batches=3))
    shutil.rmtree(train(make_run(run, model, batches=2, offload=True)) / "optimizer")
    wake, woken = Learner.wake, []
    monkeypatch.setattr(Learner, "wake", lambda self: (woken.append(1), wake(self)))
    train(run)
    assert not woken
    train(make_run(run, model, batches=3, offload=True))
    assert_identical(optimizer_state(run), optimizer_state(whole))


def test_a_replay_uses_the_settings_that_each_batch_had(model, run):
    for folder, lose_state in (run.with_name("kept"), False), (run, True):
        for batches, rate in (1, 0.01), (2, 0.001), (3, 0.02):
            options = {"lora_rank": 2, "lora_learning_rate": rate, "shuffle_advantages": batches == 2}
            train(make_run(folder, model, batches=batches, **options), f"--set=seed={batches}")
            if lose_state and batches < 3:
                shutil.rmtree(folder / "optimizer")
    assert [r["learning_rate"] for r in lines(run)] == [0.01, 0.001, 0.02]
    assert_identical(optimizer_state(run), optimizer_state(run.with_name("kept")))
