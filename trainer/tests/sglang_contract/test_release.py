"""The Go client and the simulated SGLang against the released SGLang's source."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from serve.models import save_causal
from vllm_contract.release import record_go

from sglang_contract import release

pytestmark = pytest.mark.slow

# Those of the simulated server that the Go client was recorded with.
FLAGS = """
    --model-path start --served-model-name sim --context-length 256 --device cpu --admin-api-key admin
    --enable-memory-saver --enable-weights-cpu-backup --enable-cache-report
    --enable-lora --max-lora-rank 8 --lora-target-modules all
"""
# These have words of each server's own, or depend on its tokenizer or its model.
ONLY_THE_TYPE = {"created", "id", "message", "error", "error_message", "type", "tokens", "top_logprobs"}
ONLY_THE_TYPE |= {"count", "prompt_tokens", "total_tokens", "completion_tokens", "end", "embedding"}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    """Each of the Go client's exchanges, with what the real server made of it as "real"."""
    exchanges = record_go("sglang")
    folder = tmp_path_factory.mktemp("sglang")
    save_causal(folder / "start")
    path = os.pathsep.join(map(str, [release.fetch(), Path(__file__).parents[1]]))
    environment = {"PYTHONPATH": path, "HOME": str(folder), "SGLANG_USE_CPU_ENGINE": "1"}
    output = subprocess.check_output(
        [sys.executable, "-m", "sglang_contract.check"],
        input=json.dumps({"flags": FLAGS.split(), "exchanges": exchanges}),
        text=True,
        cwd=folder,
        env=os.environ | environment | {"SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION": "0"},
    )
    results = json.loads(output.splitlines()[-1])
    return [exchange | {"real": real} for exchange, real in zip(exchanges, results, strict=True)]


def differences(simulated, real, where=""):
    """Yields the places where a simulated reply has what the real one does not. It may have less."""
    name = where.rpartition(".")[2]
    if isinstance(simulated, dict) and isinstance(real, dict):
        for key, value in simulated.items():
            yield from differences(value, real.get(key, ...), f"{where}.{key}")
    elif (name in ONLY_THE_TYPE and where != ".data.id") or (not where and isinstance(simulated, str)):
        if type(simulated) is not type(real):
            yield f"{where} is {real!r}"
    elif isinstance(simulated, list) and isinstance(real, list) and len(simulated) == len(real):
        for ours, theirs in zip(simulated, real, strict=True):
            yield from differences(ours, theirs, where)
    elif simulated != real:
        yield f"{where} is {real!r}, not {simulated!r}"


def test_the_simulated_server_answers_as_the_real_one(played):
    assert len({e["path"] for e in played if e["status"] == 200}) == 18
    assert {e["status"] for e in played} == {200, 400, 401, 405, 503}
    found = []
    for e in played:
        simulated, real = e["response"], e["real"]["response"]
        if e["status"] != e["real"]["status"]:
            found.append(f"{e['path']}: status {e['real']['status']}, not {e['status']}: {real}")
        else:
            found += (f"{e['path']}: {line}" for line in differences(simulated, real))
    assert found == []


def test_a_completion_has_the_order_of_fields_that_the_client_reads_fastest(played):
    first = next(e for e in played if e["path"] == "/v1/completions")
    simulated, real = first["response"]["choices"][0], first["real"]["response"]["choices"][0]
    assert list(simulated) == list(real)
    assert list(simulated["logprobs"]) == list(real["logprobs"])


def test_the_comparison_finds_a_missing_field_and_a_wrong_value():
    real = {"data": [{"id": "a", "root": "b"}]}
    assert list(differences({"data": [{"root": "b"}]}, real)) == []
    assert len(list(differences({"data": [{"id": "x", "root": "y", "parent": None}]}, real))) == 3


def test_no_field_is_ignored_but_the_embedders_limit(played):
    ignored = {(e["path"], field) for e in played for field in e["real"]["ignored"]}
    assert ignored == {("/v1/embeddings", "request.truncate_prompt_tokens is not declared")}


def test_the_scheduler_gets_what_the_client_meant(played):
    adapters = 0
    for e in played:
        if e["path"].endswith("/completions") and e["status"] == 200:
            sent, (got,) = e["request"], e["real"]["received"]
            meant = {name: sent[name] for name in ("top_p", "min_p", "skip_special_tokens")}
            meant |= {name: sent[name] for name in sent if name.endswith("_penalty")}
            meant |= {"max_new_tokens": sent["max_tokens"], "sampling_seed": sent["seed"]}
            meant |= {"temperature": sent["temperature"] or 1, "stop_token_ids": sent.get("stop_token_ids")}
            meant["top_k"] = (
                1 if sent["temperature"] == 0 else 2**30 if sent["top_k"] == -1 else sent["top_k"]
            )
            assert {name: got["sampling_params"][name] for name in meant} == meant
            assert got["sampling_params"]["watermark"]["enabled"] is False
            assert bool(got["sampling_params"]["json_schema"]) == ("response_format" in sent)
            assert got["input_ids"] == sent.get("prompt", got["input_ids"])
            assert got["cache_salt"] == sent.get("cache_salt")
            assert bool(got["lora_id"]) == (sent["model"] == "sim:v1")
            adapters += bool(got["lora_id"])
    assert adapters == 2
    messages = [message for e in played for message in e["real"]["received"]]
    assert {m["mode"] for m in messages if m["type"] == "PauseGenerationReqInput"} == {"retract"}
    assert not any(m["type"] == "AbortReq" and m["abort_all"] for m in messages)


def test_the_facts_that_only_the_scheduler_shows(played):
    source = release.fetch() / "sglang/srt"
    assert 'FINISH_MATCHED_STR(matched="NaN happened")' in (source / "managers/req.py").read_text()
    assert '"max_req_len": self.max_req_len' in (source / "managers/scheduler.py").read_text()
    tags = {tag for e in played for tag in (e["request"] or {}).get("tags", [])}
    constants = {}
    exec((source / "constants.py").read_text(), constants)
    assert tags == set(constants["GPU_MEMORY_ALL_TYPES"])
