import base64
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from serve.harness import server
from serve.models import save_encoder


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="module")
def client(encoder):
    with server("--embedding-model", encoder, "--served-model-name", "encoder") as client:
        yield client


def vectors(client, texts, **fields):
    data = client.post("/v1/embeddings", input=texts, **fields)["data"]
    assert [entry["index"] for entry in data] == list(range(len(data)))
    return [entry["embedding"] for entry in data]


def test_concurrent_requests_each_get_their_own_vectors(client, encoder):
    requests = [[f"{n} {'日' * k}" for k in range(n % 19 + 1)] for n in range(24)]
    with ThreadPoolExecutor(24) as pool:
        served = [vector for reply in pool.map(lambda t: vectors(client, t), requests) for vector in reply]
    expected = SentenceTransformer(encoder).encode([text for texts in requests for text in texts])
    np.testing.assert_allclose(served, expected, atol=1e-4)


def test_base64_is_little_endian_float32(client):
    [encoded] = vectors(client, "text", encoding_format="base64")
    assert np.frombuffer(base64.b64decode(encoded), "<f4").tolist() == vectors(client, "text")[0]


def test_a_long_input_is_refused_unless_truncation_is_asked_for(client):
    assert client.refused("/v1/embeddings", input=["a", "b" * 63])["param"] == "input_tokens"
    assert vectors(client, "b" * 99, truncate_prompt_tokens=-1) == vectors(client, "b" * 62)
    assert vectors(client, "abcdef", truncate_prompt_tokens=5) == vectors(client, "abc")


@pytest.mark.parametrize(
    "fields", [{"input": []}, {"dimensions": 8}, {"embed_dtype": "float16"}, {"truncate_prompt_tokens": 65}]
)
def test_what_cannot_be_done_is_refused(client, fields):
    assert [client.refused("/v1/embeddings", **{"input": "a"} | fields)["param"]] == list(fields)


def test_an_embedder_alone_generates_nothing(client):
    assert [card["id"] for card in client.get("/v1/models")["data"]] == ["encoder"]
    assert client.refused("/v1/completions", prompt="a")["code"] == 404


def test_beside_a_policy_the_embedder_is_listed_second_and_keeps_its_name(base, encoder):
    with server("--model", base, "--embedding-model", encoder, "--served-model-name", "tiny") as client:
        assert [card["id"] for card in client.get("/v1/models")["data"]] == ["tiny", encoder]
        assert len(vectors(client, "a", model=encoder)[0]) == 16
        assert client.refused("/v1/embeddings", input="a", model="tiny")["code"] == 404
