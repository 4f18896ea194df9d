"""Input that the trainer must refuse in one line, and stored formats that it must go on reading."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
import torch
from safetensors.torch import save_file
from tiny_runs import (
    GO_BATCH,
    ROOT,
    lines,
    make_model,
    make_run,
    make_steps,
    optimizer_state,
    refusal,
    status,
    train,
    weights,
    write_batch,
)

from memroll_trainer._train import batch, settings
from memroll_trainer._train.folder import Control, RunFolder
from memroll_trainer._train.rows import Limits


@pytest.mark.parametrize(
    ("metadata", "change", "message"),
    [
        ({"api": "chat"}, {}, "it came from --api chat"),
        ({"temperature": 0}, {}, "sampled at temperature 0"),
        ({"temperature": "warm"}, {}, "no number for memroll.temperature"),
        ({"tokenizer_hash": "sha256:00"}, {}, "another tokenizer (sha256:00)"),
        ({"format": 3}, {}, "has format 3 and this trainer reads 2"),
        ({"format": 2}, {}, "does not say which of its rows carry loss"),
        ({"format": ""}, {}, "has no format version"),
        ({}, {"prompt_ids": [3, 37]}, "token id 37 is outside the vocabulary"),
        ({}, {"completion_ids": [-1], "logprobs": [-1]}, "token id -1 is outside the vocabulary"),
        ({}, {"prompt_ids": []}, "row 3 has an empty prompt"),
        ({}, {"logprobs": []}, "row 3 has not as many logprobs as completion ids"),
        ({}, {"completion_ids": [3], "logprobs": [float("nan")]}, "a logprob that is not finite"),
        ({}, {"advantage": float("inf")}, "row 3 has an advantage that is not finite"),
        ({}, {"advantage": None}, "column advantage has a null"),
    ],
)
def test_an_unfit_batch_is_refused(model, run, capsys, metadata, change, message):
    steps = make_steps()
    steps[3] |= change
    write_batch(run, 1, steps, **metadata)
    line = refusal(capsys, "train", make_run(run, model))
    assert message in line
    assert "000001.arrow" in line
    assert (status(run)["state"], list((run / "checkpoints").iterdir())) == ("failed", [])
    assert message in status(run)["error"]


def test_a_cut_or_missing_batch_is_refused(model, run, capsys):
    first = make_run(run, model, batches=2) / "batches" / "000001.arrow"
    first.write_bytes(first.read_bytes()[:-20])
    assert "000001.arrow is not a readable batch file" in refusal(capsys, "train", run)
    first.unlink()
    assert "000001.arrow is missing" in refusal(capsys, "train", run)


def test_a_row_beyond_the_position_table_is_refused(run, tmp_path, capsys):
    make_run(run, make_model(tmp_path / "model", "gpt2", max_position_embeddings=32), batches=1, shared=64)
    assert "positions and" in refusal(capsys, "train", run)


@pytest.mark.parametrize(
    ("first", "then", "message"),
    [
        ({}, "lora_rank=4", "trained with lora_rank 0 and now has 4"),
        ({"lora_rank": 2}, "lora_rank=0", "trained with lora_rank 2 and now has 0"),
        ({"lora_rank": 2}, "lora_alpha=8", "trained with lora_alpha 32 and now has 8"),
    ],
)
def test_a_resume_with_another_lora_shape_is_refused(model, run, capsys, first, then, message):
    train(make_run(run, model, batches=1, **first))
    assert message in refusal(capsys, "train", run, "--set", then)


def test_a_resume_follows_the_weights_and_not_their_path(model, run, tmp_path, capsys):
    moved = shutil.copytree(model, tmp_path / "moved")
    train(make_run(run, model, batches=1))
    other = make_model(tmp_path / "other", seed=1)
    assert f"started from {model}, and {other} has other weights" in refusal(
        capsys, "train", run, "--model", other
    )
    train(make_run(run, moved, batches=2))
    make_model(moved, seed=1)
    assert "its weights have changed" in refusal(capsys, "train", run)


@pytest.mark.parametrize(
    ("path", "content", "message"),
    [
        ("control.json", '{"format": 2, "batches": 1}', "control.json has format 2"),
        ("control.json", '{"format": 1, "batches": "all"}', "must be whole numbers"),
        ("control.json", "{", "control.json is not JSON"),
        ("trainer.run.json", '{"format": 2}', "trainer.run.json has format 2"),
        ("trainer.run.json", '{"format": 1}', "trainer.run.json is missing or damaged"),
        ("optimizer/1/state.json", '{"format": 2}', "state.json has format 2"),
        ("optimizer/1/0.safetensors", "torn", "optimizer/1 is damaged"),
        ("optimizer/5/state.json", "{}", "optimizer/5 is ahead of the newest checkpoint (1)"),
        ("trainer.jsonl", '{"format": 2, "batch": 1}\n', "trainer.jsonl:1 has format 2"),
        ("trainer.jsonl", "hello\n", "trainer.jsonl:1 is not a line that the trainer wrote"),
    ],
)
def test_a_damaged_or_newer_run_folder_is_refused(model, run, capsys, path, content, message):
    train(make_run(run, model, batches=1))
    (run / path).parent.mkdir(exist_ok=True)
    (run / path).write_text(content)
    assert message in refusal(capsys, "train", run)


def test_an_unfit_model_is_refused(model, run, tmp_path, capsys):
    make_run(run, model, batches=1)

    def refused(path):
        return refusal(capsys, "train", run, "--model", path)

    assert "is not a folder" in refused(tmp_path / "nowhere")
    assert "is not a folder" in refused("runs/first/wram")
    assert "cannot load the model" in refused(run / "batches")
    broken = shutil.copytree(model, tmp_path / "broken")
    save_file(
        {k: v for k, v in weights(model).items() if k != "model.norm.weight"}, broken / "model.safetensors"
    )
    assert "has no weights for model.norm.weight" in refused(broken)
    (broken / "tokenizer.json").unlink()
    assert "has no tokenizer.json" in refused(broken)
    (broken / "adapter_config.json").write_text("{}")
    assert "is a LoRA adapter" in refused(broken)


def test_a_folder_that_is_no_run_is_refused_and_left_alone(tmp_path, capsys):
    assert "is not a folder" in refusal(capsys, "train", tmp_path / "nowhere")
    assert "is not a run folder" in refusal(capsys, "train", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("config", "flag", "message"),
    [
        (
            "trainer: {learning_rat: 1}",
            "seed=1",
            "trainer.learning_rat is not a trainer setting; did you mean",
        ),
        ("trainer:\n  seed: 1\n  seed: 2", "seed=1", "config.yaml:3: seed is set twice"),
        ("trainer:\n\tmodel: m", "seed=1", "config.yaml:2:"),
        ("trainer: [1]", "seed=1", "trainer must hold"),
        ("- 1", "seed=1", "expected sections"),
        ("trainer: {lora_rank: true}", "seed=1", "it must be a whole number"),
        ("", "seed=1", "no starting model"),
        ("", "offload", "write it as key=value"),
        ("", "offload=maybe", "it must be true or false"),
        ("", "lora_rank=1.5", "it must be a whole number"),
        ("", "learning_rate=nan", "it must be a number"),
        ("", "trainer.kl_coef=-1", "it must be 0 or more"),
        ("", "learning_rate=0", "it must be above 0"),
        ("", "importance_cap=0.5", "it must be 1 or more"),
        ("", "adam_beta1=1", "it must be at least 0 and below 1"),
        ("", "precision=fp16", "it must be auto, bf16 or fp32"),
        ("", "keep_last=0", "it must be above 0"),
    ],
)
def test_a_bad_setting_is_refused(tmp_path, capsys, config, flag, message):
    (tmp_path / "config.yaml").write_text(config)
    assert message in refusal(capsys, "train", tmp_path, "--set", flag)
    assert message in status(tmp_path)["error"]


def test_settings_are_read_as_go_writes_them(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(
        "seed: -3\nenv: {x: 1e-06}\nother: 1\ntrainer: {model: m, learning_rate: 2e-06, kl_coef: 1}"
    )
    config = settings.load(path, ["trainer.kl_coef=0.5", "offload=true"])
    assert config.trainer == settings.Settings("m", learning_rate=2e-6, kl_coef=0.5, offload=True, seed=-3)
    assert config.env == {"x": 1e-6}


def test_the_keys_and_defaults_are_gos():
    read = settings.load(ROOT / "configs" / "default" / "2-train.yaml", ["model=m"])
    assert read.trainer == settings.Settings("m")


def test_a_run_folder_of_format_1_resumes(tmp_path):
    """The fixture has optimizer state at version 1, a checkpoint at 2, and a third batch to train."""
    fixture = shutil.copytree(Path(__file__).parent / "testdata" / "format1", tmp_path / "format1")
    flags = ["--model", str(fixture / "model"), "--set=max_logprob_gap=0"]  # its logprobs are made up
    resumed = train(fixture / "run", *flags)
    fresh = tmp_path / "fresh"
    shutil.copytree(resumed / "batches", fresh / "batches")
    shutil.copy(resumed / "config.yaml", fresh)
    train(fresh, *flags)
    torch.testing.assert_close(optimizer_state(resumed), optimizer_state(fresh), rtol=0, atol=1e-4)
    assert [r["loss"] for r in lines(resumed)] == pytest.approx([r["loss"] for r in lines(fresh)], abs=1e-4)
    assert json.loads((resumed / "checkpoints" / "2" / "memroll.json").read_text())["format"] == 1


def test_it_reads_the_control_file_that_go_writes():
    folder = RunFolder(ROOT / "internal/app/train/testdata/format1")
    assert folder.control() == Control(batches=3, keep_from=2, keep=frozenset({1}))


def test_it_reads_the_batch_file_that_go_writes():
    read = batch.read(GO_BATCH, Limits("scripted", ("sha256:0000",), vocabulary=128, positions=None))
    steps = pa.ipc.open_file(GO_BATCH).read_all().to_pylist()
    assert (read.temperature, read.incomparable, len({*read.groups})) == (1, "", 2)
    assert read.advantages.tolist() == [step["advantage"] for step in steps]
    assert read.versions.tolist() == [step["policy_version"] for step in steps]
    for row, step in zip(read.rows, steps, strict=True):
        assert (row.prompt.tolist(), row.completion.tolist()) == (step["prompt_ids"], step["completion_ids"])
        assert (*row.family, row.shared) == (step["group_id"], step["prefix_id"], step["shared_prefix_len"])
        assert read.sampler_logprobs[row.start :][: len(row.completion)].tolist() == step["logprobs"]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], (1, 16384)),
        (["device=cuda"], (8, 24576)),
        (["device=cuda", "processes=2", "micro_batch_tokens=9"], (2, 9)),
    ],
)
def test_what_is_left_to_a_plan_has_a_value_without_one(tmp_path, monkeypatch, overrides, expected):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 8)
    path = tmp_path / "config.yaml"
    path.write_text("trainer: {model: m, processes: 0, micro_batch_tokens: 0}")
    trainer = settings.load(path, overrides).trainer
    assert (trainer.processes, trainer.micro_batch_tokens) == expected
