"""Holds recorded exchanges to vLLM's own models and routers.

Reads a JSON list of exchanges and prints a JSON list with the problems of each. It runs in a process
of its own, with the release on the import path, because importing vLLM changes global state.
"""

import ast
import importlib
import json
import sys
from pathlib import Path
from unittest.mock import AsyncMock
from urllib.parse import parse_qs, urlsplit

import stubs

stubs.install()
# A stub would refuse every update. `TRANSFER` has the fields of ours.
importlib.import_module("vllm.distributed.weight_transfer.base").WeightTransferUpdatePayload = dict

import vllm  # noqa: E402
from fastapi import FastAPI  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402
from fields import validate  # noqa: E402
from vllm.entrypoints.openai.chat_completion import protocol as chat  # noqa: E402
from vllm.entrypoints.openai.completion import protocol as completion  # noqa: E402
from vllm.entrypoints.pooling.embed import protocol as embed  # noqa: E402
from vllm.entrypoints.pooling.scoring import protocol as scoring  # noqa: E402
from vllm.entrypoints.rl.online import api_router as rl  # noqa: E402
from vllm.entrypoints.serve.dev.cache import api_router as cache  # noqa: E402
from vllm.entrypoints.serve.dev.rpc import api_router as rpc  # noqa: E402
from vllm.entrypoints.serve.dev.sleep import api_router as sleep  # noqa: E402
from vllm.entrypoints.serve.engine import protocol as common  # noqa: E402
from vllm.entrypoints.serve.lora import protocol as lora  # noqa: E402
from vllm.entrypoints.serve.tokenize import protocol as tokenize  # noqa: E402

SOURCE = Path(vllm.__file__).parent

# Path: the request's model, and the reply's.
MODELS = {
    "/v1/completions": (completion.CompletionRequest, completion.CompletionResponse),
    "/v1/chat/completions": (chat.ChatCompletionRequest, chat.ChatCompletionResponse),
    "/v1/embeddings": (embed.EmbeddingCompletionRequest, embed.EmbeddingResponse),
    "/rerank": (scoring.RerankRequest, scoring.RerankResponse),
    "/v1/models": (None, common.ModelList),
    "/v1/load_lora_adapter": (lora.LoadLoRAAdapterRequest, str),
    "/v1/unload_lora_adapter": (lora.UnloadLoRAAdapterRequest, str),
    "/tokenize": (tokenize.TokenizeRequest, tokenize.TokenizeResponse),
    "/detokenize": (tokenize.DetokenizeRequest, tokenize.DetokenizeResponse),
}


def functions(file):
    nodes = ast.walk(ast.parse(file.read_text()))
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]


def strings(node):
    return {n.value for n in ast.walk(node) if isinstance(n, ast.Constant) and isinstance(n.value, str)}


def find_routes():
    """Returns the handler of each (method, path) that the source declares."""
    routes = {}
    for file in (SOURCE / "entrypoints").rglob("*.py"):
        for function in functions(file):
            for decorator in function.decorator_list:
                match decorator:
                    case ast.Call(ast.Attribute(ast.Name("router"), method), [ast.Constant(path), *_]):
                        routes[method.upper(), path] = function
    return routes


def inputs(handler):
    """Returns the names that a handler declares, or reads by hand from the query string or the body."""
    names = {argument.arg for argument in handler.args.args}
    for node in ast.walk(handler):
        match node:
            case ast.Call(ast.Attribute(_, "get" | "getlist"), [ast.Constant(name), *_]):
                names.add(name)
    return names


def transfer_fields(name):
    module = ast.parse((SOURCE / "distributed/weight_transfer/sparse_disk_engine.py").read_text())
    [found] = [node for node in module.body if isinstance(node, ast.ClassDef) and node.name == name]
    return {node.target.id for node in found.body if isinstance(node, ast.AnnAssign)}


def control_server():
    """Returns vLLM's control routers, in front of an engine that does nothing."""
    app = FastAPI()
    for module in (rl, cache, rpc, sleep):
        app.include_router(module.router)
    app.state.engine_client = engine = AsyncMock()
    engine.is_paused.return_value = engine.is_sleeping.return_value = False
    engine.get_weight_version.return_value = "default"
    engine.compute_weight_checksums.return_value = [{}]
    engine.collective_rpc.return_value = [None]
    return TestClient(app), {route.path for route in app.routes}


ROUTES = find_routes()
CONTROL, CONTROL_PATHS = control_server()
# The routers pass these objects on unread, to the back end.
TRANSFER = {
    "init_info": transfer_fields("SparseDiskWeightTransferInitInfo"),
    "update_info": transfer_fields("SparseDiskWeightTransferUpdateInfo"),
}


def shape(body):
    return {name: type(value).__name__ for name, value in body.items()} if isinstance(body, dict) else body


def control_problems(exchange, path, handler):
    body = exchange["request"] or {}
    yield from (f"request.{name} is not declared" for name in body.keys() - inputs(handler))
    if path == "/collective_rpc":
        worker = {function.name: function for function in functions(SOURCE / "v1/worker/gpu_worker.py")}
        if body["method"] not in worker:
            yield f"the worker has no method {body['method']}"
        else:
            accepted = {argument.arg for argument in worker[body["method"]].args.args}
            yield from (f"the method takes no {name}" for name in body.get("kwargs", {}).keys() - accepted)
    for name in body.keys() & TRANSFER.keys():
        yield from (f"request.{name}.{key} is not declared" for key in body[name].keys() - TRANSFER[name])
    real = CONTROL.request(exchange["method"], exchange["path"], json=exchange["request"])
    if real.status_code != 200:
        yield f"vLLM's router answers {real.status_code}: {real.text}"
    elif exchange["status"] == 200 and shape(real.json()) != shape(exchange["response"]):
        yield f"vLLM's router answers {real.text}"


def problems(exchange):
    url = urlsplit(exchange["path"])
    handler = ROUTES.get((exchange["method"], url.path))
    if handler is None:
        yield "there is no such route"
        return
    yield from (f"query parameter {n} is not declared" for n in parse_qs(url.query).keys() - inputs(handler))
    request_model, reply_model = MODELS.get(url.path, (None, None))
    answer = exchange["response"]
    if request_model:
        yield from validate(request_model, exchange["request"], "request")
    if url.path in CONTROL_PATHS:
        yield from control_problems(exchange, url.path, handler)
    if exchange["status"] != 200:
        yield from validate(common.ErrorResponse, answer, "error")
    elif reply_model:
        yield from validate(reply_model, answer, "reply")
    elif url.path not in CONTROL_PATHS and answer:
        # The remaining handlers build their reply in place, so its keys stand in their source.
        yield from (f"reply.{name} is not declared" for name in answer.keys() - strings(handler))


if __name__ == "__main__":
    exchanges = json.load(sys.stdin)
    print(json.dumps([sorted(set(problems(exchange))) for exchange in exchanges]))
