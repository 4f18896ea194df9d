"""The Go client, the simulated server and the local server against the released vLLM's source."""

import re

import pytest
from serve.harness import server
from serve.models import save_adapter, save_causal, save_encoder

from vllm_contract import release

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def go_exchanges():
    return release.record_go()


@pytest.fixture
def local(tmp_path, monkeypatch):
    """The local server, with the simulated one's model names and an adapter in ./lora."""
    monkeypatch.chdir(tmp_path)
    save_adapter("lora", save_causal("sim"), 1)
    with server("--model", "sim", "--embedding-model", save_encoder("embedder")) as client:
        yield client


def test_the_go_client_and_the_simulated_server(go_exchanges):
    used = {exchange["path"].partition("?")[0] for exchange in go_exchanges}
    assert used >= {"/v1/completions", "/v1/chat/completions", "/v1/embeddings"}
    assert used >= {"/rerank", "/collective_rpc", "/sleep", "/update_weights", "/weight_checker"}
    by_schema = {e["path"] for e in go_exchanges if "response_format" in (e["request"] or {})}
    assert by_schema == {"/v1/completions", "/v1/chat/completions"}
    assert release.departures(go_exchanges) == []


def test_the_local_server_takes_all_that_the_go_client_sends(go_exchanges, local):
    for exchange in go_exchanges:
        if exchange["status"] == 200 and exchange["path"] != "/rerank":  # it serves no reranker
            body = exchange["request"]
            if body and "lora_path" in body:
                body = body | {"lora_path": "lora"}
            if body and "kwargs" in body:
                body = body | {"kwargs": {"weights_path": "sim"}}
            status, answer = local.call(exchange["method"], exchange["path"], body)
            assert status == 200, (exchange["path"], answer)
    assert release.departures(local.exchanges) == []


def test_the_local_servers_other_replies(local):
    messages = [{"role": "user", "content": "hi"}]
    local.complete(["a", "b"], n=2, logprobs=2, stop=["e"], return_tokens_as_token_ids=True, min_tokens=1)
    local.post("/v1/completions", prompt="a")
    chat = {"logprobs": True, "top_logprobs": 2, "return_token_ids": True, "max_completion_tokens": 3}
    local.post("/v1/chat/completions", messages=messages, **chat)
    local.post("/v1/embeddings", input=["a", "b"])
    local.post("/tokenize", messages=messages, return_token_strs=True)
    local.post("/detokenize", tokens=[1, 2])
    local.get("/version")
    local.refused("/v1/completions", prompt="a", max_tokens=5000)
    local.refused("/v1/completions", prompt="a", model="absent")
    local.refused("/v1/unload_lora_adapter", lora_name="absent")
    local.post("/reset_prefix_cache?reset_running_requests=true&reset_external=false")
    local.post("/pause?mode=abort&clear_cache=false")
    local.refused("/v1/completions", prompt="a")
    assert release.departures(local.exchanges) == []

    loggers = "".join(file.read_text() for file in (release.fetch() / "vllm/v1/metrics").glob("*.py"))
    names = re.findall(r"^# TYPE (\S+?)(?:_total)? ", local.get("/metrics"), re.MULTILINE)
    assert len(names) == 7
    assert [name for name in names if f'"{name}"' not in loggers] == []


def test_the_check_finds_each_kind_of_departure():
    error = {"error": {"message": "no", "type": "BadRequestError", "code": 400}}
    rpc = {"method": "reload_weights", "kwargs": {"path": "x"}}
    card = {"data": [{"id": "a", "parnet": "b"}]}
    cases = [
        ("POST /v1/completions", {"prompt": "a", "return_ids": True}, 400, error, "request.return_ids"),
        ("POST /v1/completions", {"prompt": "a", "seed": 2**63}, 400, error, "request is invalid"),
        ("POST /v1/completions", {"prompt": "a", "cache_salt": "a/b"}, 400, error, "cache_salt"),
        ("POST /v1/completions", {"prompt": "a"}, 400, {"error": "no"}, "error is invalid"),
        ("POST /v1/completions", {"prompt": "a"}, 200, {"model": "m"}, "reply is invalid"),
        ("POST /v1/chat/completions", {"messages": [7]}, 400, error, "request is invalid"),
        ("GET /v1/models", None, 200, card, "reply.data[].parnet"),
        ("GET /pause", None, 200, None, "no such route"),
        ("POST /pause?wait=true", None, 200, {"status": "paused"}, "query parameter wait"),
        ("POST /pause?mode=drain", None, 200, {"status": "paused"}, "answers 422"),
        ("POST /reset_prefix_cache", None, 200, None, "success"),
        ("POST /collective_rpc", rpc, 200, {"results": [None]}, "takes no path"),
        ("POST /update_weights", {"update_info": {"number": 1}}, 500, error, "update_info.number"),
        ("GET /version", None, 200, {"release": "1"}, "reply.release"),
    ]
    exchanges = [
        dict(zip(("method", "path", "request", "status", "response"), (*route.split(), *rest), strict=True))
        for route, *rest, _ in cases
    ]
    for case, found in zip(cases, release.problems(exchanges), strict=True):
        assert len(found) == 1, (case, found)
        assert case[-1] in found[0]
