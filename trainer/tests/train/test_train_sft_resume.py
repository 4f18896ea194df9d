"""An interrupted `memroll-trainer sft` goes on from its saved state."""

import fcntl
import itertools
import json

import pytest
from test_train_sft import sft, write
from tiny_runs import assert_identical, make_model, make_steps, refusal, weights

from memroll_trainer._cli import main
from memroll_trainer._train import optimizer_state, sft_state
from memroll_trainer._train.learner import Learner

FLAGS = ["--steps=7", "--batch-size=4", "--learning-rate=0.01"]


@pytest.fixture(autouse=True)
def save_after_every_step(monkeypatch):
    monkeypatch.setattr(sft_state, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(sft_state, "_WORK_PER_SAVE", 0)


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "a.jsonl", make_steps(shared=64))


def interrupted(model, data, out, steps, *flags):
    """Runs the command, with a Ctrl-C after it has taken so many steps. Returns its exit status."""
    step, calls = Learner.step, itertools.count()

    def counted(*arguments):
        if next(calls) == steps:
            raise KeyboardInterrupt
        return step(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "step", counted)
        return main(["sft", f"--model={model}", f"--data={data}", f"--out={out}", "--device=cpu", *flags])


@pytest.mark.parametrize("flags", [[], ["--precision=bf16"], ["--lora-rank=2", "--precision=bf16"]])
def test_the_same_command_resumes_to_the_same_bits(model, data, tmp_path, flags):
    undisturbed, out = tmp_path / "undisturbed", tmp_path / "out"
    sft(model, [data], undisturbed, *FLAGS, *flags)
    assert [interrupted(model, data, out, 3, *FLAGS, *flags) for _ in range(2)] == [130, 130]
    assert {path.name for path in (tmp_path / ".out.state").iterdir()} == {"6", "lock"}
    (tmp_path / ".out.state" / ".7.partial").mkdir()
    assert interrupted(model, data, out, 1, *FLAGS, *flags) == 0
    assert_identical(weights(out), weights(undisturbed))
    assert (out / "sft.jsonl").read_text() == (undisturbed / "sft.jsonl").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"a.jsonl", "out", "undisturbed"}


def test_another_command_is_refused_and_the_state_is_kept(model, data, tmp_path, capsys):
    def refused(model, data, *flags):
        capsys.readouterr()
        assert interrupted(model, data, tmp_path / "out", 0, *FLAGS, *flags) == 2
        return capsys.readouterr().err.splitlines()[-1]

    interrupted(model, data, tmp_path / "out", 3, *FLAGS)
    assert "differs in --learning-rate, seed;" in refused(model, data, "--learning-rate=1", "--seed=1")
    assert "differs in --data;" in refused(model, write(tmp_path / "b.jsonl", make_steps(1)))
    assert "differs in --model;" in refused(make_model(tmp_path / "other", seed=1), data)
    about = tmp_path / ".out.state" / "3" / "state.json"
    about.write_text(json.dumps(json.loads(about.read_text()) | {"format": 2}))
    assert "state.json has format 2" in refused(model, data)


def test_a_twin_is_kept_out(model, data, tmp_path, capsys):
    (tmp_path / ".out.state").mkdir()
    with (tmp_path / ".out.state" / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        line = refusal(capsys, "sft", "--model", model, "--data", data, "--out", tmp_path / "out")
    assert "another trainer holds" in line
    assert (tmp_path / ".out.state" / "lock").exists()


def test_training_goes_on_when_there_is_no_room_for_the_state(model, data, tmp_path, monkeypatch, capsys):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(optimizer_state, "save_file", full_disk)
    assert len(sft(model, [data], tmp_path / "out", *FLAGS)) == 7
    assert ".out.state/.1.partial/0.safetensors: No space left" in capsys.readouterr().err
