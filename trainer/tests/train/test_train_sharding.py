"""Two processes with sharded weights (FSDP over gloo) against one."""

import json
import shutil
import subprocess

import psutil
import pytest
import torch
from safetensors.torch import load_file
from tiny_runs import (
    HASH,
    assert_identical,
    assert_patches_lead_to_checkpoints,
    bits,
    lines,
    make_run,
    make_steps,
    optimizer_state,
    start,
    status,
    train,
    wait_until,
    weights,
    write_batch,
    write_control,
)

from memroll_trainer._cli import main

pytestmark = pytest.mark.slow


def uneven_run(run, model, **settings):
    make_run(run, model, micro_batch_tokens=100, learning_rate=1e-3, lora_learning_rate=1e-3, **settings)
    write_batch(run, 1, make_steps(1, shared=64))
    write_batch(run, 2, make_steps(2)[:1])  # one row, so one rank has none
    write_batch(run, 3, make_steps(3, advantages=[(0, 0)]))
    write_batch(run, 4, make_steps(4)[:3] + make_steps(5, shared=70)[-3:])
    return run


def in_two(*arguments):
    assert start(*arguments, "--set=processes=2").wait(300) == 0


def assert_same_training(got, want):
    for ours, theirs in zip(lines(got), lines(want), strict=True):
        for name in (
            "loss",
            "grad_norm",
            "entropy",
            "kl",
            "logprob_gap",
            "logprob_gap_max",
            "tokens_trained",
        ):
            assert (ours[name] or 0) == pytest.approx(theirs[name] or 0, rel=1e-3, abs=1e-6), name
    # Adam's first moment is the gradient itself; the weights alone would hide a wrong scale.
    torch.testing.assert_close(optimizer_state(got), optimizer_state(want), rtol=1e-3, atol=1e-5)
    last = f"checkpoints/{lines(want)[-1]['version']}"
    torch.testing.assert_close(weights(got / last), weights(want / last), rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"kl_coef": 0.1, "updates_per_batch": 2, "offload": True},
        {"lora_rank": 1, "kl_coef": 0.1},  # rank 1 leaves one process without any row of some tensors
    ],
)
def test_two_processes_give_the_one_process_update(model, run, settings):
    alone = uneven_run(run.with_name("alone"), model, **settings)
    train(alone, "--set=share_prefixes=false", "--set=gradient_checkpointing=false")
    in_two("train", uneven_run(run, model, **settings))
    assert_same_training(run, alone)
    assert lines(run)[0]["tokens_computed"] < 0.7 * lines(alone)[0]["tokens_computed"]
    if "lora_rank" not in settings:
        shards = [load_file(run / "optimizer" / "4" / f"{rank}.safetensors") for rank in (0, 1)]
        assert [len(shard["weight/model.embed_tokens.weight"]) for shard in shards] == [19, 18]


def test_the_number_of_processes_may_change_on_a_resume(model, run):
    alone = train(uneven_run(run.with_name("alone"), model))
    write_control(uneven_run(run, model), 1)
    train(run)
    write_control(run, 2)
    # Under torchrun this time. It meets through files, as its TCP store would listen on every interface.
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-conf=store_type=file", f"--rdzv-endpoint={run / 'agents'}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        patch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")
        patch.setenv("MEMROLL_RENDEZVOUS", f"file://{run / 'ranks'}")
        assert start("train", run, launcher=torchrun).wait(300) == 0
    assert json.loads((run / "optimizer" / "2" / "state.json").read_text())["ranks"] == 2
    write_control(run, 4)
    assert_same_training(train(run), alone)


def test_a_step_of_1e_6_survives_sharded_bf16_and_the_death_of_either_rank(model, run):
    settings = {"precision": "bf16", "learning_rate": 1e-6, "processes": 2, "optimizer_every": 2}
    make_run(run, model, **settings)
    write_control(run, 4, patches=True)
    for batches, victim in (1, 1), (3, 0):
        for number in range(1, batches + 1):
            write_batch(run, number, make_steps(shared=64))
        with start("train", run, "--exit-with-stdin", stdin=subprocess.PIPE) as leader:
            wait_until(lambda n=batches: (status(run)["state"], status(run).get("version")) == ("waiting", n))
            ranks = [psutil.Process(leader.pid), *psutil.Process(leader.pid).children()]
            sockets = [socket for rank in ranks for socket in rank.net_connections()]
            assert {socket.laddr.ip for socket in sockets} <= {"127.0.0.1", "::1"}
            ranks[victim].kill()
            assert leader.wait(60) == (1 if victim else -9)
            wait_until(lambda other=ranks[1]: not other.is_running() or other.status() == "zombie")
        assert status(run)["state"] == ("failed" if victim else "waiting")
    write_batch(run, 4, make_steps(shared=64))
    in_two("train", run)

    undisturbed = make_run(run.with_name("undisturbed"), model, **settings)
    shutil.copytree(run / "batches", undisturbed / "batches")
    in_two("train", undisturbed)
    assert_identical(optimizer_state(run), optimizer_state(undisturbed))
    name = "model.layers.0.mlp.up_proj.weight"
    moved = optimizer_state(run)[f"weight/{name}"] - weights(model)[name]
    assert moved.abs().median().item() == pytest.approx(4e-6, rel=0.05)
    assert weights(run / "checkpoints" / "4")[name].dtype == torch.bfloat16
    assert_patches_lead_to_checkpoints(run)
    assert bits(run / "checkpoints" / "4") == bits(undisturbed / "checkpoints" / "4")


def test_two_processes_refuse_in_one_line(model, run):
    write_batch(run, 1, make_steps(), api="chat")
    trainer = start("train", make_run(run, model, processes=2), stderr=subprocess.PIPE, text=True)
    (line,) = trainer.communicate(timeout=300)[1].splitlines()
    assert (trainer.returncode, "--api chat" in line) == (2, True)


def test_sft_in_two_processes_gives_the_one_process_model(model, tmp_path):
    data = tmp_path / "data.jsonl"
    data.write_text(
        "".join(json.dumps({"format": 1, "tokenizer_hash": HASH, **s}) + "\n" for s in make_steps())
    )
    flags = ["sft", f"--model={model}", f"--data={data}", "--device=cpu", "--learning-rate=1e-3", "--seed=3"]
    flags += ["--batch-size=13", "--lora-rank=2", "--warmup-steps=1"]  # the second step has one row
    assert main([*flags, f"--out={tmp_path / 'one'}"]) == 0
    in_two(*flags, f"--out={tmp_path / 'two'}")
    torch.testing.assert_close(weights(tmp_path / "two"), weights(tmp_path / "one"), rtol=0, atol=1e-5)
    assert not torch.equal(
        *(weights(m)["model.layers.0.mlp.up_proj.weight"] for m in (model, tmp_path / "two"))
    )
