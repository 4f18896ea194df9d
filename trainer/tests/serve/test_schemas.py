"""Replies by JSON Schema, from a random model that would never write JSON by itself."""

import json

import pytest

from serve import models
from serve.harness import server, wait_until

SCHEMA = {
    "type": "object",
    "properties": {
        "why": {"type": "string", "maxLength": 3},
        "answer": {"type": "array", "items": {"enum": ["Lima", "Oslo"]}, "minItems": 1, "maxItems": 2},
    },
    "required": ["why", "answer"],
    "additionalProperties": False,
}


def by(schema):
    form = {"type": "json_schema", "json_schema": {"name": "reply", "strict": True, "schema": schema}}
    return {"response_format": form, "max_tokens": 100, "ignore_eos": False}


def check(text):
    value = json.loads(text)
    assert list(value) == ["why", "answer"]
    assert len(value["why"]) <= 3
    assert 1 <= len(value["answer"]) <= 2
    assert set(value["answer"]) <= {"Lima", "Oslo"}


@pytest.mark.parametrize("sampling", [{"temperature": 0}, {"n": 4}, {"n": 2, "top_k": 2, "min_p": 0.5}])
def test_both_routes_follow_a_schema(client, sampling):
    fields = by(SCHEMA) | sampling | {"seed": 1}
    completions = client.post("/v1/completions", prompt=["a", "b"], **fields)["choices"]
    chats = client.post("/v1/chat/completions", messages=[{"role": "user", "content": "a"}], **fields)[
        "choices"
    ]
    for choice in completions + chats:
        assert choice["finish_reason"] == "stop"
        check(choice.get("text") or choice["message"]["content"])


def test_any_object_can_be_asked_for(client):
    assert client.complete("a", **by({}) | {"response_format": {"type": "json_object"}})["text"][0] == "{"


@pytest.mark.parametrize("mode", ["raw_logprobs", "processed_logprobs"])
def test_a_schema_changes_nothing_for_its_neighbours(base, oracle, mode):
    with server("--model", base, "--logprobs-mode", mode) as client:
        alone = client.complete([5, 6], max_tokens=20)
        bound, free = client.together([{"prompt": [5, 6]} | by(SCHEMA), {"prompt": [5, 6], "max_tokens": 20}])
    check(bound["text"])
    assert free["token_ids"] == alone["token_ids"]
    for choice in (free, bound) if mode == "raw_logprobs" else (free,):
        assert models.logprob_gap(oracle, choice) < 1e-3
    if mode == "processed_logprobs":
        assert bound["logprobs"]["token_logprobs"][0] == 0  # only a brace can come first


def test_a_sequence_that_is_computed_again_keeps_its_place(client):
    with client.stalled(prompt="a", **by(SCHEMA)) as (future, proceed, pool):
        pause = pool.submit(client.post, "/pause?mode=keep")
        wait_until(lambda: client.get("/is_paused")["is_paused"])
        proceed()
        pause.result()
        assert client.metric("num_requests_waiting") == 1
        client.post("/resume")
        check(future.result()["text"])


@pytest.mark.parametrize(
    "fields",
    [
        by({"type": "text"}),
        by({"type": "array", "minItems": 2, "maxItems": 1}),
        by({"$ref": "#/$defs/absent"}),
        by(SCHEMA) | {"min_tokens": 50},
        by(SCHEMA) | {"ignore_eos": True},
    ],
)
def test_a_schema_that_cannot_be_followed_is_refused(client, fields):
    error = client.refused("/v1/completions", prompt="a", **fields)
    assert (error["code"], error["param"]) == (400, "response_format")
