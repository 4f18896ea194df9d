"""Plays recorded requests, in order, to SGLang's own HTTP server.

Reads the server's flags and the exchanges as JSON. For each exchange it prints the real reply, the fields
that SGLang would ignore, and what reached the scheduler. The scheduler writes the recorded completion.
"""

import asyncio
import inspect
import json
import sys
import typing

import httpx
import msgspec
from vllm_contract.fields import validate

from sglang_contract import real_server


def completion(response):
    choice = response.get("choices", [{}])[0]
    ids = choice.get("token_ids", [1])
    finish = {"type": choice.get("finish_reason"), "matched": choice.get("matched_stop")}
    return {
        "text": choice.get("text", choice.get("message", {}).get("content")),
        "ids": ids,
        "logprobs": (choice.get("logprobs") or {}).get("token_logprobs", [0.0]),
        "finish": finish,
        "cached": response.get("usage", {}).get("prompt_tokens_details", {}).get("cached_tokens"),
    }


def ignored(app, exchange):
    """Returns the fields of a request that its route's model does not declare."""
    if not exchange["request"]:
        return []
    route = next(route for route in app.routes if getattr(route, "path", None) == exchange["path"])
    model = typing.get_type_hints(route.endpoint)[next(iter(inspect.signature(route.endpoint).parameters))]
    if issubclass(model, msgspec.Struct):
        return sorted(exchange["request"].keys() - model.__struct_fields__)
    return list(validate(model, exchange["request"], "request"))


def plain(value):
    if isinstance(value, msgspec.Struct):
        return {"type": type(value).__name__} | msgspec.structs.asdict(value)
    return list(value) if isinstance(value, typing.Iterable) else repr(value)


async def play(flags, exchanges):
    app, manager = real_server.start(flags)
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://server")
    for exchange in exchanges:
        path, body, recorded = exchange["path"], exchange["request"], exchange["response"]
        manager.is_generation = path != "/v1/embeddings"  # as if a second server, with --is-embedding
        manager.scheduler.received = []
        if path.endswith("/completions"):
            manager.scheduler.completion = completion(recorded)
        headers = {"Authorization": exchange["authorization"]}
        reply = await asyncio.wait_for(
            client.request(exchange["method"], path, json=body, headers=headers), 120
        )
        is_json = reply.headers.get("content-type") == "application/json"
        yield {
            "status": reply.status_code,
            "response": reply.json() if is_json else reply.text or None,
            "ignored": ignored(app, exchange),
            "received": manager.scheduler.received,
        }


async def main():
    results = [result async for result in play(**json.load(sys.stdin))]
    print(json.dumps(results, default=plain))


if __name__ == "__main__":
    asyncio.run(main())
