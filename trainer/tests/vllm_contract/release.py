"""The pinned vLLM release: its Python source, without its CUDA dependencies, and checks against it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

_ROOT = Path(__file__).parents[3]
VERSION = "0.35.0"
# What vLLM's request models and routers are made of, within the bounds that the release sets.
_REAL_DEPENDENCIES = ["cachetools", "fastapi>=0.133,<0.137", "httpx", "openai>=2.25", "prometheus-client"]


def fetch():
    """Returns a folder to put on the import path."""
    return unpack("vllm", VERSION, _REAL_DEPENDENCIES, "--platform", "manylinux_2_28_x86_64")


def unpack(name, version, dependencies, *wheel_options, also=()):
    """Returns a folder with a wheel's Python source, its files named in `also`, and `dependencies`.

    The folder is made once, and appears only when whole.
    """
    cache = _ROOT / ".tools" / f"{name}-{version}-{sys.implementation.cache_tag}"
    if cache.is_dir():
        return cache
    cache.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
        target = Path(scratch, "packages")
        wheel_only = ["--no-deps", "--only-binary", ":all:", *wheel_options]
        _pip("download", *wheel_only, "--dest", scratch, f"{name}=={version}")
        _pip("install", "--no-warn-conflicts", "--no-compile", "--target", target, *dependencies)
        with zipfile.ZipFile(next(Path(scratch).glob(f"{name}-*.whl"))) as wheel:
            wheel.extractall(target, [file for file in wheel.namelist() if file.endswith((".py", *also))])
        shutil.move(target, cache)
    return cache


def _pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def record_go(*arguments):
    """Returns the Go client's exchanges with a simulated server."""
    if not shutil.which("go"):
        pytest.skip("needs Go, to record the client's requests")
    output = subprocess.check_output(
        ["go", "run", "./internal/testkit/simvllm/exchanges", *arguments], cwd=_ROOT
    )
    return [json.loads(line) for line in output.splitlines()]


def problems(exchanges):
    """Returns, for each exchange, the ways in which it departs from the release."""
    environment = os.environ | {"PYTHONPATH": str(fetch()), "VLLM_CONFIGURE_LOGGING": "0"}
    command = [sys.executable, Path(__file__).with_name("check.py")]
    output = subprocess.check_output(command, input=json.dumps(exchanges), text=True, env=environment)
    return json.loads(output.splitlines()[-1])


def departures(exchanges):
    """Returns every problem as a line that names its route."""
    found = zip(exchanges, problems(exchanges), strict=True)
    return sorted({f"{e['method']} {e['path']}: {problem}" for e, lines in found for problem in lines})
