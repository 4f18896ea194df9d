"""What is public: the commands, their flags, their help and their completion."""

import os
import pkgutil
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

import memroll_trainer
from memroll_trainer._cli import main

COMMANDS = ["train", "sft", "track", "serve", "init", "check", "completion"]


def test_no_module_is_public() -> None:
    assert [m.name for m in pkgutil.iter_modules(memroll_trainer.__path__) if m.name[0] != "_"] == []


def test_version(capsys: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"memroll-trainer {memroll_trainer.__version__}\n"


@pytest.mark.parametrize(
    "own", [{}, {"PYTORCH_ALLOC_CONF": ""}, {"PYTORCH_CUDA_ALLOC_CONF": "backend:native"}]
)
def test_the_allocators_segments_expand_unless_the_user_chooses(
    own: dict[str, str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(os, "environ", dict(own))
    main([])
    assert os.environ == (own or {"PYTORCH_ALLOC_CONF": "expandable_segments:True"})


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_ends_with_an_example(command: str, capsys: pytest.CaptureFixture[str]) -> None:
    with pytest.raises(SystemExit):
        main([*command.split(), "--help"])
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("Example: ")
    assert f"memroll-trainer {command}" in last


@pytest.mark.parametrize(
    "line",
    ["train a --mod=m", "sft --model=./m --data=d --out=o --st=1", "serve --por=0", "init --out=o --lay=1"],
)
def test_a_flag_cannot_be_abbreviated(line: str, capsys: pytest.CaptureFixture[str]) -> None:
    assert main(line.split()) == 2
    assert f"unrecognized arguments: {line.split()[-1]}" in capsys.readouterr().err


# Calls the function that bash has registered, as Tab does.
TAB = """
source <(memroll-trainer completion bash)
[[ $(complete -p memroll-trainer) =~ -F\\ ([^ ]+) ]]
COMP_LINE=$1 COMP_POINT=${#1} COMP_TYPE=9
"${BASH_REMATCH[1]}" memroll-trainer
echo "${COMPREPLY[@]}"
"""


@pytest.fixture
def shell(tmp_path: Path) -> Callable[..., list[str]]:
    """Runs a command beside a run folder, with a memroll-trainer on PATH that cannot import PyTorch."""
    code = "import sys; sys.modules['torch'] = None; from memroll_trainer._cli import main; sys.exit(main())"
    program = tmp_path / "memroll-trainer"
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", code])} "$@"\n')
    program.chmod(0o755)
    (tmp_path / "runs").mkdir()
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    return lambda *words: subprocess.check_output(words, cwd=tmp_path, env=env, text=True).split()


@pytest.mark.parametrize(
    ("line", "candidates"),
    [
        ("", COMMANDS),
        ("--v", ["--version"]),
        ("train ru", ["runs/"]),
        ("sft --data a b --l", ["--learning-rate", "--lora-rank"]),
        ("serve --dtype f", ["float32", "float16"]),
        ("completion ", ["bash", "zsh", "fish"]),
    ],
)
def test_bash_completes(shell: Callable[..., list[str]], line: str, candidates: list[str]) -> None:
    assert shell("bash", "-c", TAB, "bash", f"memroll-trainer {line}") == candidates


@pytest.mark.parametrize(
    ("name", "mark"), [("zsh", "#compdef memroll-trainer"), ("fish", "complete --command")]
)
def test_other_shells_get_their_own_script(name: str, mark: str, capsys: pytest.CaptureFixture[str]) -> None:
    assert main(["completion", name]) == 0
    assert mark in capsys.readouterr().out
