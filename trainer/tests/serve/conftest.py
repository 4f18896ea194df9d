import pytest

from serve import models
from serve.harness import server


@pytest.fixture(scope="session")
def base(tmp_path_factory):
    return models.save_causal(tmp_path_factory.mktemp("base"))


@pytest.fixture(scope="session")
def oracle(base):
    return models.load(base)


@pytest.fixture
def client(base):
    with server("--model", base, "--served-model-name", "tiny") as client:
        yield client
