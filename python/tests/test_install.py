"""The package installs as its guide says, with no PyTorch."""

import shutil
import subprocess
import sys
import venv

import pytest
from inputs import RELEASE, ROOT

USE = """
import importlib.resources, importlib.util, sys, memroll
assert memroll.__file__.startswith(sys.prefix), memroll.__file__
assert importlib.resources.files("memroll").joinpath("py.typed").is_file()
assert importlib.util.find_spec("torch") is None
print(len(memroll.Run(sys.argv[1]).trajectories()))
"""


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.slow
def test_it_installs_from_a_wheel_and_from_a_git_url(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)  # or pip finds the checkout's copy, and installs nothing
    repository = tmp_path / "repository"
    shutil.copytree(
        ROOT / "python", repository / "python", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build")
    )
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(*git, "init", "-q")
    run(*git, "add", ".")
    run(*git, "commit", "-q", "--no-gpg-sign", "-m", "Copy the package")
    uv = [sys.executable, "-m", "uv", "--quiet"]
    run(*uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, repository / "python")

    venv.create(tmp_path / "fresh", symlinks=True)
    python = tmp_path / "fresh/bin/python"
    run(*uv, "pip", "install", "--python", python, *tmp_path.glob("*.whl"))
    assert run(python, "-I", "-c", USE, RELEASE / "train") == "16\n"

    run(*uv, "pip", "uninstall", "--python", python, "memroll")
    url = f"git+{repository.as_uri()}#subdirectory=python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--quiet",
        "--disable-pip-version-check",
        url,
    )
    assert run(python, "-I", "-c", USE, RELEASE / "train") == "16\n"
