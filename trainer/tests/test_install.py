"""scripts/install-trainer."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "install-trainer"


@pytest.mark.slow
def test_a_half_made_environment_gets_its_pip(tmp_path: Path) -> None:
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path], check=True)
    # With no index the script ends at its first download.
    env = {"PATH": os.environ["PATH"], "PYTHON": sys.executable, "PIP_NO_INDEX": "1"}
    ended = subprocess.run([SCRIPT, tmp_path], env=env, capture_output=True, text=True)
    assert "No matching distribution found for uv" in ended.stderr
