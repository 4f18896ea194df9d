"""`memroll-trainer sft`."""

import json
import shutil

import pytest
import torch
from tiny_runs import HASH, assert_identical, load, make_steps, refusal, step_logprobs, weights

from memroll_trainer._cli import main
from memroll_trainer._train import checkpoint, sft_data
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.source import Source


def write(path, examples):
    path.write_text("".join(json.dumps({"format": 1, "tokenizer_hash": HASH, **e}) + "\n" for e in examples))
    return path


def sft(model, data, out, *flags):
    assert (
        main(["sft", f"--model={model}", "--data", *map(str, data), f"--out={out}", "--device=cpu", *flags])
        == 0
    )
    return [json.loads(line) for line in (out / "sft.jsonl").read_text().splitlines()]


def cross_entropy(folder, steps):
    model = load(folder)
    return -torch.cat([step_logprobs(model, step)[0] for step in steps]).mean().item()


@pytest.mark.parametrize("flags", [[], ["--lora-rank=8"]])
def test_it_learns_the_completions_and_writes_a_plain_model(model, tmp_path, capsys, flags):
    steps, out = make_steps(), tmp_path / "new" / "out"
    data = [write(tmp_path / "a.jsonl", steps[:5]), write(tmp_path / "b.jsonl", steps[5:])]
    log = sft(model, data, out, "--steps=30", "--batch-size=14", "--learning-rate=0.01", *flags)
    assert log[0]["loss"] == pytest.approx(cross_entropy(model, steps))
    assert log[-1]["loss"] < 0.7 * log[0]["loss"]
    assert cross_entropy(out, steps) == pytest.approx(log[-1]["loss"], abs=0.01)
    assert weights(out).keys() == weights(model).keys()
    assert {path.name for path in out.iterdir()} == {path.name for path in model.iterdir()} | {"sft.jsonl"}
    assert [path.name for path in out.parent.iterdir()] == ["out"]
    summary = json.loads(capsys.readouterr().out)
    assert (summary["examples"], summary["steps"], summary["last_loss"]) == (14, 30, log[-1]["loss"])


@pytest.mark.parametrize(
    ("decay", "rates"),
    [("linear", [1, 2, 2, 4 / 3, 2 / 3]), ("cosine", [1, 2, 2, 1.5, 0.5]), ("none", [1, 2, 2, 2, 2])],
)
def test_the_rate_warms_up_and_decays_over_whole_epochs(model, tmp_path, decay, rates):
    steps = make_steps()
    flags = ["--epochs=2", "--batch-size=6", "--warmup-steps=2", "--learning-rate=2e-3", f"--decay={decay}"]
    log = sft(model, [write(tmp_path / "a.jsonl", steps)], tmp_path / "out", *flags)
    assert [1000 * line["learning_rate"] for line in log] == pytest.approx(rates)
    assert sum(line["tokens"] for line in log) == 2 * sum(len(step["completion_ids"]) for step in steps)


def test_examples_that_begin_alike_share_their_prefix(model, tmp_path, monkeypatch):
    data, computed, score = [write(tmp_path / "a.jsonl", make_steps(shared=70))], [], Learner.score
    monkeypatch.setattr(
        Learner, "score", lambda s, inputs: computed.append(inputs.ids.numel()) or score(s, inputs)
    )
    shared = sft(model, data, tmp_path / "shared", "--steps=2", "--batch-size=14")
    positions = sum(computed)
    plain = sft(model, data, tmp_path / "plain", "--steps=2", "--batch-size=14", "--set=share_prefixes=false")
    assert shared == [pytest.approx(line, rel=1e-4) for line in plain]
    assert positions < 0.6 * (sum(computed) - positions)


def test_the_seed_decides_the_result(model, tmp_path):
    data = [write(tmp_path / "a.jsonl", make_steps())]
    logs = [
        sft(model, data, tmp_path / n, "--batch-size=4", f"--seed={s}")
        for n, s in zip("abc", "112", strict=True)
    ]
    assert_identical(weights(tmp_path / "a"), weights(tmp_path / "b"))
    assert logs[0] == logs[1] != logs[2]


@pytest.mark.parametrize("flags", [[], ["--lora-rank=2"]])
def test_bf16_gives_a_bf16_model(model, tmp_path, flags):
    sft(model, [write(tmp_path / "a.jsonl", make_steps())], tmp_path / "out", "--precision=bf16", *flags)
    assert {tensor.dtype for tensor in weights(tmp_path / "out").values()} == {torch.bfloat16}
    assert json.loads((tmp_path / "out" / "config.json").read_text())["dtype"] == "bfloat16"


def test_a_chat_teachers_text_stays_text_and_gets_the_end_of_turn(model, tmp_path):
    model = shutil.copytree(model, tmp_path / "model")
    data = [write(tmp_path / "a.jsonl", [{"prompt_ids": [3], "completion": "w5 w6<end> w7"}])]
    assert sft_data.read(data, Source(str(model)))[0][0].completion.tolist() == [5, 0, 7, 1]
    (model / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}<end>\n{% endfor %}")
    assert sft_data.read(data, Source(str(model)))[0][0].completion.tolist() == [5, 0, 7, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_and_windows_line_ends_are_read(model, tmp_path, encoding):
    path = write(tmp_path / "a.jsonl", make_steps())
    path.write_bytes(path.read_text().replace("\n", "\r\n\r\n").encode(encoding))
    rows, _ = sft_data.read([path], Source(str(model)))
    assert [row.completion.tolist() for row in rows] == [step["completion_ids"] for step in make_steps()]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tokenizer_hash": "sha256:00"}, "another tokenizer (sha256:00)"),
        ({"format": 2}, "has format 2"),
        ({"prompt_ids": []}, "prompt_ids must be a list of token ids"),
        ({"prompt_ids": [1.5]}, "prompt_ids must be a list of token ids"),
        ({"completion_ids": [2**70]}, "is outside the vocabulary"),
        ({"completion_ids": None}, "has neither completion_ids nor completion"),
        ({"completion_ids": None, "completion": "\ud800"}, "half of a surrogate pair"),
    ],
)
def test_a_bad_example_is_refused_with_its_line(model, tmp_path, capsys, change, message):
    steps = make_steps()
    data = write(tmp_path / "a.jsonl", [steps[0], steps[1] | change])
    line = refusal(capsys, "sft", "--model", model, "--data", data, "--out", tmp_path / "out")
    assert "a.jsonl:2" in line
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_bad_usage_is_refused(model, tmp_path, capsys):
    def refused(data, *flags):
        return refusal(capsys, "sft", "--model", model, "--data", data, "--out", tmp_path / "out", *flags)

    data = write(tmp_path / "a.jsonl", [])
    assert "has no examples" in refused(data)
    assert "cannot read" in refused(tmp_path / "nowhere")
    assert "--steps is 0" in refused(data, "--steps=0")
    assert "kl_coef applies to `train` only" in refused(data, "--set=kl_coef=1")
    assert "already exists" in refused(data, "--out", model)
    data.write_text("{\n")
    assert "a.jsonl:1 is not JSON" in refused(data)


def test_a_failed_write_leaves_no_folder(model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpoint, "_write_companions", full_disk)
    data = write(tmp_path / "a.jsonl", make_steps())
    assert main(["sft", f"--model={model}", f"--data={data}", f"--out={tmp_path / 'out'}"]) == 1
    assert [path.name for path in tmp_path.iterdir()] == ["a.jsonl"]


def test_the_model_is_kept_if_its_folder_was_taken_meanwhile(model, tmp_path, monkeypatch, capsys):
    out, write_model = tmp_path / "out", checkpoint.write_model
    out.mkdir()
    monkeypatch.setattr(checkpoint, "write_model", lambda *a: ((out / "notes").touch(), write_model(*a)))
    data = write(tmp_path / "a.jsonl", make_steps())
    assert main(["sft", f"--model={model}", f"--data={data}", f"--out={out}"]) == 1
    kept = tmp_path / ".out.partial"
    assert f"the model is in {kept}" in capsys.readouterr().err
    assert weights(kept).keys() == weights(model).keys()


def test_a_mount_point_is_refused_before_training(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("os.path.ismount", lambda path: path == tmp_path)
    assert "is a mount point" in refusal(capsys, "sft", "--model", model, "--data", "a", "--out", tmp_path)


def test_a_warm_start_records_its_tasks_and_those_of_the_model_before(model, tmp_path):
    first, second = make_steps()[:2]
    a, b = ({"id": name, "questions": [name * 8]} for name in "ab")
    sft(model, [write(tmp_path / "a.jsonl", [{**first, "trained_on": a}, second])], tmp_path / "a")
    sft(tmp_path / "a", [write(tmp_path / "b.jsonl", [{**second, "trained_on": b}])], tmp_path / "b")
    assert json.loads((tmp_path / "b" / "trained_on.json").read_text()) == {"format": 1, "tasks": [a, b]}
