import os
import subprocess

import pytest
from inputs import HOOKS, ROOT, SETTINGS, TOKENIZER

import memroll

# No library may report to its makers, or look for a model online.
os.environ.update(
    HF_HUB_OFFLINE="1", TINKER_TELEMETRY="0", WANDB_MODE="disabled", RAY_USAGE_STATS_ENABLED="0"
)


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    """Puts `rollout`, built from this tree, on PATH."""
    folder = tmp_path_factory.mktemp("bin")
    env = {**os.environ, "CGO_ENABLED": "0"}
    subprocess.run(["go", "build", "-o", f"{folder}/", "./cmd/rollout"], cwd=ROOT, env=env, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(ROOT / "python/src"), prepend=os.pathsep)
        patch.delenv("MEMROLL_SERVE_TOKEN", raising=False)
        yield folder


@pytest.fixture(scope="session")
def service(programs):
    with memroll.Service(SETTINGS, tokenizer=TOKENIZER) as started:
        yield started


@pytest.fixture(scope="session")
def game(programs):
    with memroll.Service({"env.module": f"{HOOKS}:Count"}, tokenizer=TOKENIZER) as started:
        yield started
