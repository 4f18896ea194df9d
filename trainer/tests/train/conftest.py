import pytest
import tiny_runs
import torch


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The folder of a tiny random Qwen3."""
    torch.set_num_threads(1)
    return tiny_runs.make_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"
