"""A running vLLM against the local server and transformers. Skipped without MEMROLL_VLLM_URL.

Start a vLLM that nothing else uses, as these tests pause it and replace its weights:

    VLLM_SERVER_DEV_MODE=1 vllm serve HuggingFaceTB/SmolLM2-135M-Instruct \\
        --host 127.0.0.1 --dtype float32 --max-model-len 2048 --generation-config vllm \\
        --enable-prompt-tokens-details
"""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
from serve.harness import Client, server
from serve.models import load, logprob_gap

from vllm_contract import release

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
URL = os.environ.get("MEMROLL_VLLM_URL")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not URL, reason="set MEMROLL_VLLM_URL to a running vLLM")]

PROMPT = "<|im_start|>user\nWhat is the capital of France?<|im_end|>\n<|im_start|>assistant\n"


@pytest.fixture(scope="module")
def live():
    client = Client(URL)
    yield client
    client.post("/resume")
    assert release.departures(client.exchanges) == []


@pytest.fixture(scope="module")
def local():
    with server("--model", MODEL, "--max-model-len", 2048) as client:
        yield client


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"max_tokens": 3},
        {"skip_special_tokens": False},
        {"stop": ["tal of"]},
        {"stop": ["tal o"], "include_stop_str_in_output": True},
        {"stop_token_ids": [314]},
        {"repetition_penalty": 1.8, "presence_penalty": 0.5, "frequency_penalty": 0.5},
        {"min_tokens": 12},
        {"temperature": 1.5, "top_k": 1},
    ],
)
def test_both_servers_give_the_same_completion(live, local, fields):
    fields = {"temperature": 0, "max_tokens": 16, "ignore_eos": False} | fields
    theirs, ours = (client.complete(PROMPT, **fields) for client in (live, local))
    for name in ("prompt_token_ids", "token_ids", "text", "finish_reason", "stop_reason"):
        assert ours[name] == theirs[name], name
    assert ours["logprobs"]["tokens"] == theirs["logprobs"]["tokens"]
    assert ours["logprobs"]["token_logprobs"] == pytest.approx(theirs["logprobs"]["token_logprobs"], abs=1e-3)


def test_both_servers_render_a_chat_and_count_cached_tokens_alike(live, local):
    chat = {"messages": [{"role": "user", "content": "Où vit Ada ?"}]}
    assert live.post("/tokenize", **chat) == local.post("/tokenize", **chat)
    salts = [uuid.uuid4().hex] * 2 + [uuid.uuid4().hex]
    for client in (live, local):
        counts = [client.cached_tokens(list(range(100, 357)), cache_salt=s, max_tokens=1) for s in salts]
        assert counts == [0, 256, 0]


def test_both_servers_pause_and_refuse_alike(live, local):
    def conversation(client):
        yield client.refused("/v1/completions", prompt=[100] * 2049)["param"]
        yield client.refused("/v1/completions", prompt="a", model="absent")["type"]
        yield client.post("/pause?mode=wait")
        yield client.get("/is_paused"), client.get("/is_sleeping")
        yield client.refused("/v1/completions", prompt="a")["code"]
        yield client.post("/reset_prefix_cache")
        yield client.post("/update_weight_version", new_version="3"), client.get("/weight_info")
        yield client.post("/resume")
        yield client.post("/sleep?level=0&mode=wait")
        with ThreadPoolExecutor(1) as pool:
            held = pool.submit(client.complete, PROMPT, temperature=0, max_tokens=1)
            yield bool(wait([held], timeout=3).done)
            yield client.post("/wake_up?tags=scheduling"), client.get("/is_sleeping")
            yield held.result()["token_ids"]
        yield client.get("/server_info?config_format=json")["vllm_config"]["model_config"]["logprobs_mode"]

    assert list(conversation(live)) == list(conversation(local))


def test_vllm_shortens_a_completion_that_does_not_fit(live):
    choice = live.complete([100] * 2046, max_tokens=50)
    assert (len(choice["token_ids"]), choice["finish_reason"]) == (2, "length")


def test_vllm_serves_the_logprobs_of_reloaded_weights(live, tmp_path):
    model = load(MODEL)
    assert logprob_gap(model, live.complete(PROMPT, temperature=0.7)) < 1e-3
    with torch.no_grad():
        model.model.layers[0].mlp.down_proj.weight.mul_(0.8)
    model.save_pretrained(tmp_path)
    assert logprob_gap(model, live.complete(PROMPT)) > 0.01
    for path, reference in [(str(tmp_path), model), (MODEL, load(MODEL))]:
        live.post("/pause?mode=wait")
        live.post("/collective_rpc", method="reload_weights", kwargs={"weights_path": path})
        live.post("/resume")
        assert logprob_gap(reference, live.complete(PROMPT)) < 1e-3
