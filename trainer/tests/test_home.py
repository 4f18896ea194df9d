"""~ stands for the home folder, also where a shell would not expand it."""

import pytest

from memroll_trainer import _cli
from memroll_trainer._train import settings


@pytest.mark.parametrize("words", [["--tasks=~/none.jsonl"], ["--tasks", "~/none.jsonl"]])
def test_in_a_flag(tmp_path, monkeypatch, capsys, words):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert _cli.main(["init", *words, "--out", str(tmp_path / "out")]) == 2
    assert str(tmp_path / "none.jsonl") in capsys.readouterr().err


def test_in_a_setting(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    assert settings.load(None, ["model=~/m"]).trainer.model == "/home/ada/m"
