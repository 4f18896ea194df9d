"""`memroll-trainer check` passes on a sound machine, and each trial fails when what it tries is broken."""

import dataclasses
import json
import os
import subprocess
import sys

import pytest
import torch

from memroll_trainer._check import inputs, probe, suite
from memroll_trainer._check.shapes import SHAPES
from memroll_trainer._check.training import Training
from memroll_trainer._cli import main
from memroll_trainer._errors import RunError
from memroll_trainer._serve.adapters import Adapters
from memroll_trainer._serve.weights import Weights
from memroll_trainer._train import optimizer_state, packing
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.offload import Offload
from memroll_trainer._train.world import World

CPU = World(torch.device("cpu"), torch.float32)
QUICK = ["device", "bf16", "attention", "link"]
FULL = ["shared prefixes", "full step", "offload", "full checkpoint"]
ALL = [*QUICK, "peak", "model", *FULL, "LoRA step", "LoRA checkpoint", "resume"]


def program(tmp_path, *flags, first=""):
    """Runs the command without the packages that only HTTP needs, and wants no file left."""
    code = f"import sys\nsys.modules.update(msgspec=None, llguidance=None)\n{first}\n"
    code += "from memroll_trainer._cli import main\nsys.exit(main())"
    env = os.environ | {"TMPDIR": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", code, "check", "--device=cpu", "--json", "--timeout=3600", *flags]
    ended = subprocess.run(command, env=env, capture_output=True, text=True)
    assert not list(tmp_path.glob("memroll-check-*"))
    return ended, json.loads(ended.stdout)


@pytest.mark.parametrize(
    ("ranks", "precision"), [(1, "fp32"), pytest.param(2, "bf16", marks=pytest.mark.slow)]
)
def test_a_cpu_passes_and_says_that_it_is_one(tmp_path, ranks, precision):
    ended, report = program(tmp_path, f"--processes={ranks}", f"--precision={precision}")
    assert (ended.returncode, report["ok"]) == (0, True), ended.stderr
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    assert statuses == dict.fromkeys(ALL, "ok") | ({"link": "skip"} if ranks == 1 else {})
    assert (report["device"], report["ranks"], report["precision"]) == ("cpu", ranks, precision)
    assert "runs on the CPU" in report["note"]
    assert report["tokens_per_second"] > 0 < report["peak_memory_bytes"]
    assert report["share_of_peak"] is None


def test_a_hang_ends_with_a_report(tmp_path):
    hang = "import time, memroll_trainer._check.command as c; c._run = lambda *_: time.sleep(600)"
    ended, report = program(tmp_path, "--timeout=1", first=hang)
    assert (ended.returncode, report["ok"]) == (1, False)
    assert "still running after 1 seconds" in report["checks"][0]["detail"]


def test_a_failure_keeps_the_results_before_it(monkeypatch, capfd):
    def refuse(*_):
        os.write(1, b"a library's note\n")
        raise RunError("no kernel")

    monkeypatch.setattr(probe, "attention_error", refuse)
    assert main(["check", "--device=cpu", "--json"]) == 1
    out, err = capfd.readouterr()
    assert [check["status"] for check in json.loads(out)["checks"]] == ["ok", "ok", "fail"]
    assert err.endswith("memroll-trainer: the check of attention failed: no kernel\n")


def test_quick_prints_a_line_for_each_trial_and_makes_no_model(monkeypatch, capsys):
    monkeypatch.delattr(suite, "try_training")
    assert main(["check", "--device=cpu", "--quick"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "runs on the CPU" in lines[1]
    assert [line.split()[1] for line in lines[2:-1]] == QUICK
    assert lines[-1].startswith("Passed")


@pytest.mark.parametrize(
    ("flag", "cause"), [("--device=cuda", "needs a GPU"), ("--processes=0", "at least 1")]
)
def test_what_cannot_be_tried_is_bad_input(monkeypatch, capsys, flag, cause):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert main(["check", flag]) == 2
    assert cause in capsys.readouterr().err


@pytest.fixture
def training(tmp_path):
    shape = SHAPES["tiny"]._replace(layers=1, tokens=384)
    inputs.write_model(shape, CPU, tmp_path / "start")
    return lambda lora=False: Training(CPU, shape, tmp_path / "start", lora)


def test_wrong_positions_fail_shared_prefixes(training, monkeypatch):
    real = packing.MicroBatch.inputs
    monkeypatch.setattr(
        packing.MicroBatch, "inputs", lambda *args: dataclasses.replace(real(*args), positions=None)
    )
    result = training().shared_prefixes()
    assert not result.ok
    assert result.figures["error"] > 0.15  # so bf16 would fail too


@pytest.mark.parametrize("factor", [0, -1])
def test_a_step_that_does_not_climb_fails(training, monkeypatch, factor):
    monkeypatch.setattr(Learner, "backward", lambda _, loss: (factor * loss).backward())
    result = training().step(peak=1e12)
    assert not result.ok
    assert 0 < result.figures["share_of_peak"] < 1


@pytest.mark.parametrize("lora", [False, True])
def test_a_server_that_keeps_its_old_weights_fails(training, monkeypatch, lora):
    trials = training(lora)
    assert trials.step(None).ok
    monkeypatch.setattr(Weights, "write", lambda *_: None)
    monkeypatch.setattr(Adapters, "activate", lambda *_: None)
    result = trials.server()
    assert not result.ok
    assert result.figures["logprob_gap_start"] < 1e-4 < result.figures["logprob_gap"]


def test_state_that_stays_or_is_lost_fails(training, monkeypatch, tmp_path):
    trials, come_back = training(), Offload.come_back
    assert trials.offload().ok
    with monkeypatch.context() as patch:
        patch.setattr(Offload, "leave", lambda *_: None)
        assert trials.offload() == (False, "100% of the weights and moments stayed on the device", None)
    with monkeypatch.context() as patch:
        patch.setattr(Offload, "come_back", lambda self: (come_back(self), trials._state()[1].zero_()))
        assert trials.offload() == (False, "weights or moments came back changed", None)
    (tmp_path / "full").mkdir()
    monkeypatch.setattr(optimizer_state, "restore", lambda *_: None)
    assert not trials.resume().ok
