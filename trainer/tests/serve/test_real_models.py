import numpy as np
import pytest
from sentence_transformers import SentenceTransformer

from serve.harness import server_process
from serve.models import load, logprob_gap, save_adapter

pytestmark = pytest.mark.slow

POLICY = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
FACTS = " ".join(f"Box {n} holds {n * 7 % 23} red apples." for n in range(30))


@pytest.fixture(scope="module")
def client():
    with server_process("--model", POLICY, "--embedding-model", EMBEDDER, "--device", "cpu") as (client, _):
        yield client


def test_a_forward_pass_reproduces_the_logprobs_of_a_mixed_batch(client):
    prompts = [f"{FACTS} What{' now' * n} is in box {n}?" for n in range(4)] + ["Hi", "Le café est"]
    choices = client.together([{"prompt": p, "seed": i, "max_tokens": 16} for i, p in enumerate(prompts)])
    model = load(POLICY)
    assert max(logprob_gap(model, choice) for choice in choices) < 1e-3
    assert client.metric("prefix_cache_hits_total") > 3 * 250
    assert client.complete(prompts[2], seed=2, max_tokens=16)["token_ids"] == choices[2]["token_ids"]


def test_chat_answers_and_ends_its_turn(client):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    [choice] = client.post("/v1/chat/completions", messages=messages, temperature=0, max_tokens=200)[
        "choices"
    ]
    assert "Paris" in choice["message"]["content"]
    assert (choice["finish_reason"], choice["stop_reason"]) == ("stop", None)


def test_an_adapter_changes_the_logprobs_to_its_own(client, tmp_path):
    model = save_adapter(tmp_path, POLICY, 0)
    client.post("/v1/load_lora_adapter", lora_name="v1", lora_path=str(tmp_path))
    assert logprob_gap(model, client.complete("Ada moved to", model="v1")) < 1e-3
    assert logprob_gap(model, client.complete("Ada moved to")) > 0.01


def test_embeddings_equal_the_librarys(client):
    texts = ["Ada moved to Lima.", "Où vit ADA ?", "", FACTS * 2]
    data = client.post("/v1/embeddings", input=texts, truncate_prompt_tokens=-1)["data"]
    expected = SentenceTransformer(EMBEDDER, device="cpu").encode(texts)
    np.testing.assert_allclose([entry["embedding"] for entry in data], expected, atol=1e-5)
