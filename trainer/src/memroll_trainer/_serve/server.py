"""Loads the models, joins the routes and serves them until a signal arrives."""

import argparse
import asyncio
import contextlib
import gc
import hmac
import json
import logging
import signal
import socket
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

import torch
import transformers
import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from memroll_trainer import _model_folder
from memroll_trainer._errors import InputError, one_line
from memroll_trainer._serve.control_routes import ControlRoutes
from memroll_trainer._serve.embedder import Embedder
from memroll_trainer._serve.engine import Engine
from memroll_trainer._serve.generation_routes import GenerationRoutes
from memroll_trainer._serve.listener import api_key, url_of
from memroll_trainer._serve.policy import Policy, PolicyOptions
from memroll_trainer._serve.request_error import RequestError
from memroll_trainer._serve.scheduler import Scheduler
from memroll_trainer._serve.status_routes import StatusRoutes
from memroll_trainer._serve.wire import reply

_log = logging.getLogger(__name__)

_MAX_BODY_BYTES = 32 << 20


def serve(args: argparse.Namespace, listener: socket.socket) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if args.threads:
        torch.set_num_threads(args.threads)
    uvloop.run(_serve_until_signal(listener, *load(args)))


def load(args: argparse.Namespace) -> tuple[Engine | None, Embedder | None]:
    for source in filter(None, (args.model, args.embedding_model)):
        _model_folder.refuse_missing(source)
    device = _device(args.device)
    automatic = torch.bfloat16 if device.type == "cuda" else torch.float32
    dtype = automatic if args.dtype == "auto" else getattr(torch, args.dtype)
    engine = embedder = None
    if source := args.embedding_model:
        embedder = Embedder(source, source if args.model else args.served_model_name or source, device, dtype)
    if args.model:
        options = PolicyOptions(
            source=args.model,
            device=device,
            dtype=dtype,
            max_model_len=args.max_model_len,
            max_sequences=args.max_num_seqs,
            cache_gb=args.kv_cache_gb,
            logprobs_mode=args.logprobs_mode,
        )
        # Loaded where it will run: once two threads have each started OpenMP workers, there are more of
        # them than cores, and OpenMP lets them sleep between operations instead of spinning.
        worker = ThreadPoolExecutor(1, "policy")
        policy = worker.submit(Policy, options).result()
        scheduler = Scheduler(
            policy.blocks,
            max_sequences=args.max_num_seqs,
            step_tokens=args.max_num_batched_tokens,
            cache_prefixes=args.enable_prefix_caching and policy.shares_blocks,
        )
        engine = Engine(policy, args.served_model_name or args.model, scheduler, worker)
    return engine, embedder


@contextlib.asynccontextmanager
async def serving(
    listener: socket.socket, engine: Engine | None, embedder: Embedder | None
) -> AsyncIterator[None]:
    """Serves for the length of the block. If the engine or the embedder dies, so does the block."""
    app = web.Application(middlewares=[_guard(api_key())], client_max_size=_MAX_BODY_BYTES)
    app.add_routes(StatusRoutes(engine, embedder).table())
    if engine:
        app.add_routes([*GenerationRoutes(engine).table(), *ControlRoutes(engine).table()])
    if embedder:
        app.add_routes(embedder.table())
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
    await runner.setup()
    async with asyncio.TaskGroup() as group:
        loops = [group.create_task(part.run()) for part in (engine, embedder) if part]
        try:
            await web.SockSite(runner, listener, backlog=4096).start()
            yield
        finally:
            if engine:
                engine.abort()
            await runner.cleanup()
            for loop in loops:
                loop.cancel()


async def _serve_until_signal(
    listener: socket.socket, engine: Engine | None, embedder: Embedder | None
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # What loading the models imported is kept from the garbage collector too.
    gc.freeze()
    async with serving(listener, engine, embedder):
        print(json.dumps({"url": url_of(listener)}), flush=True)
        await stop.wait()


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device(name)
    count = torch.cuda.device_count()
    if name not in [f"cuda:{index}" for index in range(count)] and not (name == "cuda" and count):
        raise InputError(f"--device {name} is not available: PyTorch sees {count} GPUs; try --device cpu")
    return torch.device(name)


def _guard(key: str) -> Middleware:
    """Checks who is asking, and turns every failure into vLLM's error shape."""
    expected = f"Bearer {key}".encode(errors="surrogateescape")

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if key and request.path != "/health":
            given = request.headers.get("Authorization", "").encode(errors="surrogateescape")
            if not hmac.compare_digest(given, expected):
                return reply({"error": "Unauthorized"}, 401)
        # Loopback does not keep out a web page open in the user's browser, but browsers name the page.
        if "Origin" in request.headers:
            return RequestError(403, "requests from web pages are refused").response()
        try:
            return await handler(request)
        except RequestError as error:
            return error.response()
        except InputError as error:
            return RequestError(400, one_line(error)).response()
        except web.HTTPException as error:
            return RequestError(error.status, f"{request.method} {request.path}: {error.reason}").response()
        except Exception as error:
            _log.exception("%s %s failed", request.method, request.path)
            return RequestError(500, one_line(error)).response()

    return guard
