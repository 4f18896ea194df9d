"""The routes that change what is served: adapters, weights, patches, pausing and sleep."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from aiohttp import web

from memroll_trainer._errors import InputError, one_line
from memroll_trainer._serve import protocol
from memroll_trainer._serve.engine import Engine
from memroll_trainer._serve.request_error import RequestError
from memroll_trainer._serve.transfer import Transfer
from memroll_trainer._serve.wire import read_body, read_query, reply

_Handler = Callable[[web.Request], Awaitable[web.Response]]

_WAKE_TAGS = {"weights", "kv_cache", "scheduling"}
_FIRST_WORKER = "dp0:pp0:pcp0:tp0:"


class ControlRoutes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._transfer = Transfer(engine.policy)
        self._turn = asyncio.Lock()

    def table(self) -> list[web.RouteDef]:
        changes = {
            "/v1/load_lora_adapter": self._load_adapter,
            "/v1/unload_lora_adapter": self._unload_adapter,
            "/pause": self._pause,
            "/resume": self._resume,
            "/sleep": self._sleep,
            "/wake_up": self._wake_up,
            "/reset_prefix_cache": self._reset_prefix_cache,
            "/collective_rpc": self._collective_rpc,
            "/init_weight_transfer_engine": self._init_transfer,
            "/start_weight_update": self._start_update,
            "/update_weights": self._update_weights,
            "/finish_weight_update": self._finish_update,
            "/weight_checker": self._weight_checker,
            "/update_weight_version": self._update_weight_version,
        }
        return [
            *(web.post(path, self._uninterrupted(handler)) for path, handler in changes.items()),
            web.get("/is_paused", self._is_paused),
            web.get("/is_sleeping", self._is_sleeping),
            web.get("/weight_info", self._weight_info),
        ]

    def _uninterrupted(self, handler: _Handler) -> _Handler:
        """Changes run one at a time, and to their end even if the client dies on the way."""

        async def in_turn(request: web.Request) -> web.Response:
            async with self._turn:
                return await handler(request)

        async def shielded(request: web.Request) -> web.Response:
            await request.read()
            return await asyncio.shield(in_turn(request))

        return shielded

    async def _load_adapter(self, request: web.Request) -> web.Response:
        body = await read_body(request, protocol.LoadAdapter)
        name = body.lora_name
        if name == self._engine.name or (name in self._engine.adapters and not body.load_inplace):
            raise RequestError(400, f"the name {name!r} is taken; choose another", kind="InvalidUserInput")
        await self._engine.load_adapter(name, body.lora_path)
        return web.Response(text=f"Success: loaded adapter {name!r}.")

    async def _unload_adapter(self, request: web.Request) -> web.Response:
        name = (await read_body(request, protocol.UnloadAdapter)).lora_name
        if name not in self._engine.adapters:
            raise RequestError(404, f"no adapter is called {name!r}; GET /v1/models lists them")
        self._engine.unload_adapter(name)
        return web.Response(text=f"Success: unloaded adapter {name!r}.")

    async def _pause(self, request: web.Request) -> web.Response:
        query = read_query(request, protocol.PauseQuery)
        await self._engine.pause(query.mode, clear_cache=query.clear_cache)
        return reply({"status": "paused"})

    async def _resume(self, request: web.Request) -> web.Response:
        self._engine.resume()
        return reply({"status": "resumed"})

    async def _sleep(self, request: web.Request) -> web.Response:
        query = read_query(request, protocol.SleepQuery)
        await self._engine.sleep(query.level, query.mode)
        return reply({"status": "sleeping", "level": query.level})

    async def _wake_up(self, request: web.Request) -> web.Response:
        tags = request.query.getall("tags", None)
        if unknown := set(tags or ()) - _WAKE_TAGS:
            raise RequestError(400, f"unknown tag {min(unknown)!r}; use weights or kv_cache", "tags")
        await self._engine.wake_up(set(tags or _WAKE_TAGS))
        return reply({"status": "sleeping" if self._engine.asleep else "awake", "tags": tags})

    async def _reset_prefix_cache(self, request: web.Request) -> web.Response:
        query = read_query(request, protocol.ResetQuery)
        return reply({"success": await self._engine.reset_prefix_cache(preempt=query.reset_running_requests)})

    async def _collective_rpc(self, request: web.Request) -> web.Response:
        body = await read_body(request, protocol.Rpc)
        path = body.kwargs.weights_path if body.kwargs else None
        # The model given at the start may be a hub id, and a client may need to go back to it.
        if path and path != self._engine.policy.options.source and not Path(path).is_dir():
            raise RequestError(400, f"{path} is not a folder on the server's machine", "weights_path")
        await self._engine.replace_weights(self._engine.policy.reload, path or self._engine.policy.source)
        return reply({"results": [None]})

    async def _init_transfer(self, request: web.Request) -> web.Response:
        info = (await read_body(request, protocol.InitTransfer)).init_info
        with _failing_as_vllm():
            self._transfer.init(info.patch_dir, info.base_version)
        return reply({"message": "ready for patches"})

    async def _start_update(self, request: web.Request) -> web.Response:
        with _failing_as_vllm():
            self._transfer.start()
        return reply({"message": "started"})

    async def _update_weights(self, request: web.Request) -> web.Response:
        version = (await read_body(request, protocol.UpdateWeights)).update_info.version
        with _failing_as_vllm():
            await self._engine.replace_weights(self._transfer.update, version)
        return reply({"message": f"loaded version {version}"})

    async def _finish_update(self, request: web.Request) -> web.Response:
        label = None
        if await request.read():
            label = (await read_body(request, protocol.FinishUpdate)).weight_version
        with _failing_as_vllm():
            self._transfer.finish()
        if label is not None:
            self._engine.weight_version = label
        return reply({"message": "finished"})

    async def _weight_checker(self, request: web.Request) -> web.Response:
        await read_body(request, protocol.CheckWeights)
        checksums = await self._engine.between_passes(self._engine.policy.checksums)
        return reply({"checksums": {_FIRST_WORKER + name: digest for name, digest in checksums.items()}})

    async def _update_weight_version(self, request: web.Request) -> web.Response:
        self._engine.weight_version = (await read_body(request, protocol.WeightVersion)).new_version
        return reply({"success": True, "new_version": self._engine.weight_version})

    async def _is_paused(self, request: web.Request) -> web.Response:
        return reply({"is_paused": self._engine.paused is not None})

    async def _is_sleeping(self, request: web.Request) -> web.Response:
        # vLLM counts a pause as the lightest level of sleep.
        return reply({"is_sleeping": self._engine.paused is not None})

    async def _weight_info(self, request: web.Request) -> web.Response:
        return reply({"weight_version": self._engine.weight_version})


@contextlib.contextmanager
def _failing_as_vllm() -> Iterator[None]:
    """vLLM answers 500 to whatever its worker refuses, and clients must be ready for that."""
    try:
        yield
    except InputError as error:
        raise RequestError(500, one_line(error)) from error
