"""Versions published as patches equal their checkpoints, whatever is killed, replayed or rolled back."""

import errno
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tiny_runs import (
    assert_identical,
    assert_patches_lead_to_checkpoints,
    bits,
    lines,
    load,
    make_model,
    make_run,
    make_steps,
    optimizer_state,
    patches,
    refusal,
    status,
    train,
    versions,
    wait_until,
    write_batch,
    write_control,
)

from memroll_trainer._cli import main
from memroll_trainer._train import checkpoint
from memroll_trainer._train import optimizer_state as state_files
from memroll_trainer._train.learner import Learner

FIXTURE = Path(__file__).parent / "testdata"
SLOW_STEPS = {"precision": "bf16", "learning_rate": 2e-5, "keep_last": 9}


def patched_run(run, model, batches, **settings):
    write_control(make_run(run, model, batches=batches, **SLOW_STEPS | settings), batches, patches=True)
    return run


def handoffs(run):
    return [record["handoff"] for record in lines(run)]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != "memroll.json"}


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture(scope="module")
def whole(model, tmp_path_factory):
    """Three batches, trained without patches."""
    return train(make_run(tmp_path_factory.mktemp("whole"), model, batches=3, **SLOW_STEPS))


@pytest.fixture(scope="module")
def crashed(model, tmp_path_factory):
    """A run whose version 2 has a patch and no checkpoint."""
    run = patched_run(tmp_path_factory.mktemp("crashed"), model, 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checkpoint, "write_weights_like", no_room)
        assert main(["train", str(run)]) == 1
    assert (patches(run), (run / "checkpoints" / "2").exists()) == ([2], False)
    return run


def with_a_stored_head(path):
    tensors = load_file(make_model(path) / "model.safetensors")
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
    save_file(tensors, path / "model.safetensors", {"format": "pt"})
    return path


@pytest.mark.parametrize(
    "make",
    [
        with_a_stored_head,
        lambda path: make_model(path, dtype=torch.float16, tie_word_embeddings=False),
        lambda path: make_model(
            path, "qwen3_moe", num_experts=2, num_experts_per_tok=1, moe_intermediate_size=8
        ),
    ],
    ids=["tied", "fp16", "experts"],
)
def test_patches_lead_to_the_checkpoints_that_a_run_without_them_writes(run, tmp_path, make, monkeypatch):
    model, save = make(tmp_path / "model"), transformers.PreTrainedModel.save_pretrained
    in_shards = lambda *a, **k: save(*a, **k, max_shard_size=5000)  # noqa: E731
    monkeypatch.setattr(transformers.PreTrainedModel, "save_pretrained", in_shards)
    plain = make_run(tmp_path / "plain", model, batches=3, **SLOW_STEPS)
    for folder in plain, patched_run(run, model, 3):
        write_batch(folder, 2, make_steps(advantages=[(0, 0)]))
        train(folder)
    assert (patches(run), (plain / "patches").exists()) == ([2, 3], False)
    assert_patches_lead_to_checkpoints(run)
    assert len(list(run.glob("checkpoints/3/*.safetensors"))) > 1
    assert bits(run / "checkpoints" / "3") != bits(run / "checkpoints" / "2")
    assert files(run / "checkpoints" / "3") == files(plain / "checkpoints" / "3")

    sent = [
        sum(f.stat().st_size for f in run.glob(g)) for g in ("*/1/model*.safetensors", "*/*02.s*", "*/*03.s*")
    ]
    assert [record["handoff_bytes"] for record in lines(run)] == sent
    assert handoffs(run) == ["checkpoint", "patch", "patch"]
    assert {path.stat().st_mode for path in run.glob("patches/*")} == {(run / "config.yaml").stat().st_mode}


@pytest.mark.parametrize("settings", [{"precision": "fp32"}, {"learning_rate": 0.01}, {"lora_rank": 2}])
def test_no_patch_is_written_that_would_not_be_small(model, run, settings):
    train(patched_run(run, model, 2, **settings))
    assert (handoffs(run), versions(run / "checkpoints")) == (["checkpoint"] * 2, [1, 2])
    assert not (run / "patches").exists()


def test_patches_go_on_after_a_version_without_one(model, run):
    train(patched_run(run, model, 1, precision="fp32"))
    train(patched_run(run, model, 3))
    (run / "checkpoints" / "3" / "model.safetensors").write_bytes(b"damaged")
    train(patched_run(run, model, 5))
    assert handoffs(run) == ["checkpoint", "checkpoint", "patch", "checkpoint", "patch"]
    assert_patches_lead_to_checkpoints(run, 5)


def test_a_transformers_with_other_private_functions_costs_only_the_patches(model, run, monkeypatch):
    monkeypatch.setattr(checkpoint, "as_stored", lambda: None)
    assert handoffs(train(patched_run(run, model, 2))) == ["checkpoint"] * 2


def test_a_version_with_only_its_patch_is_final_though_a_replay_differs(
    model, crashed, whole, run, monkeypatch
):
    shutil.copytree(crashed, run)
    (run / "checkpoints" / ".2.partial" / ".tmpAb3").write_bytes(b"half")
    step = Learner.step
    monkeypatch.setattr(Learner, "step", lambda self, rate, settings: step(self, 3 * rate, settings))
    train(patched_run(run, model, 3, learning_rate=1e-9))
    assert files(run / "checkpoints" / "2") == files(whole / "checkpoints" / "2")
    assert lines(run)[:2] == lines(crashed)
    assert patches(run) == [2, 3]
    assert_patches_lead_to_checkpoints(run)
    # Version 3 is the trainer's own weights again, and not version 2 plus the last step.
    masters = optimizer_state(run)
    for name, tensor in checkpoint.read(run / "checkpoints" / "3").items():
        assert_identical(tensor, masters[f"weight/{name}"].bfloat16())
    assert bits(run / "checkpoints" / "3") != bits(run / "checkpoints" / "2")


def test_a_damaged_patch_is_refused_and_its_batch_can_be_trained_again(crashed, whole, run, capsys):
    (patch,) = shutil.copytree(crashed, run).glob("patches/*")
    patch.write_bytes(patch.read_bytes()[:-1])
    assert "delete the patch to train batch 2 again" in refusal(capsys, "train", run)
    patch.unlink()
    assert files(train(run) / "checkpoints" / "2") == files(whole / "checkpoints" / "2")


def test_a_rollback_is_not_undone_by_the_patches_that_it_leaves(model, run):
    train(patched_run(run, model, 3))
    for name in "checkpoints/2", "checkpoints/3", "optimizer":
        shutil.rmtree(run / name)
    train(patched_run(run, model, 2, learning_rate=0.01))
    assert [(r["learning_rate"], r["handoff"]) for r in lines(run)[1:]] == [(0.01, "checkpoint")]
    assert patches(run) == []


def test_patches_are_kept_only_until_the_servers_have_them(model, run):
    served = run / "patches" / "served"
    served.mkdir(parents=True)
    write_control(patched_run(run, model, 4, keep_last=1), 4, keep_from=3, keep=[1], patches=True)
    train(run)
    assert (patches(run), versions(run / "checkpoints"), served.exists()) == ([4], [1, 3, 4], True)


@pytest.mark.parametrize("offload", [False, True])
def test_the_next_step_does_not_wait_for_the_files_nor_change_them(model, run, monkeypatch, offload):
    two = train(make_run(run.with_name("two"), model, batches=2, **SLOW_STEPS))
    steps, seen, saved = threading.Semaphore(0), [], []
    step, write_weights, write_state = Learner.step, checkpoint.write_weights_like, state_files.write

    def late(*arguments):
        if not seen:
            assert all(steps.acquire(timeout=120) for _ in range(3))
            wait_until(lambda: status(run).get("phase") == "publishing")
            seen.append((status(run)["version"], patches(run), len(lines(run))))
        write_weights(*arguments)

    def kept(*arguments):
        write_state(*arguments)
        saved.append(load_file(arguments[2] / "0.safetensors"))

    monkeypatch.setattr(Learner, "step", lambda *a: (step(*a), steps.release())[0])
    monkeypatch.setattr(checkpoint, "write_weights_like", late)
    monkeypatch.setattr(state_files, "write", kept)
    train(patched_run(run, model, 3, optimizer_every=2, offload=offload))
    assert seen == [(2, [2], 2)]  # version 3 is trained, and is not published before 2 is whole
    assert_identical(saved[0], optimizer_state(two))
    assert_patches_lead_to_checkpoints(run)


@pytest.mark.parametrize(
    ("module", "function", "name"),
    [(checkpoint, "write_weights_like", "checkpoints/2"), (state_files, "save_file", "optimizer/")],
)
def test_a_full_disk_in_the_background_stops_a_waiting_trainer(
    model, whole, run, monkeypatch, module, function, name
):
    write_control(patched_run(run, model, 2, optimizer_every=2), 3, patches=True)
    with monkeypatch.context() as patch, ThreadPoolExecutor() as pool:
        patch.setattr(module, function, no_room)
        try:
            assert pool.submit(main, ["train", str(run)]).result(120) == 1
        finally:
            write_control(run, 2)
    assert f"cannot write {run}/{name}" in status(run)["error"]
    assert "No space left" in status(run)["error"]
    assert_identical(optimizer_state(train(patched_run(run, model, 3))), optimizer_state(whole))


def test_a_trainer_that_refuses_a_batch_first_writes_what_it_has_published(model, run, monkeypatch):
    write_batch(patched_run(run, model, 3), 3, make_steps(), api="chat")
    write = checkpoint.write_weights_like
    slowly = lambda *a: (threading.Event().wait(0.2), write(*a))  # noqa: E731
    monkeypatch.setattr(checkpoint, "write_weights_like", slowly)
    assert (main(["train", str(run)]), versions(run / "checkpoints")) == (2, [1, 2])


def test_a_patch_of_format_1_becomes_its_checkpoint(tmp_path):
    """The fixture adds version 3 to a folder of the first release, as a patch that sets two values."""
    run = shutil.copytree(FIXTURE / "format1", tmp_path / "copy") / "run"
    draft = run / "checkpoints" / ".3.partial"
    shutil.copytree(run / "checkpoints" / "2", draft, ignore=shutil.ignore_patterns("*.safetensors"))
    shutil.copytree(FIXTURE / "patch1", run, dirs_exist_ok=True)
    train(run, "--model", str(run.with_name("model")))
    want = load(run / "checkpoints" / "2").state_dict()
    want["model.norm.weight"][[0, 3]] = torch.tensor([0.5, -2])
    assert_identical(load(run / "checkpoints" / "3").state_dict(), want)
    assert json.loads((run / "checkpoints" / "3" / "memroll.json").read_text())["version"] == 3
