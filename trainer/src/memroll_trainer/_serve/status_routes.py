"""The routes that describe the server: models, health, version, settings and metrics."""

import dataclasses
import json
import time
from typing import Any

from aiohttp import web

from memroll_trainer import __version__
from memroll_trainer._serve import protocol
from memroll_trainer._serve.embedder import Embedder
from memroll_trainer._serve.engine import Engine
from memroll_trainer._serve.wire import read_query, reply


class StatusRoutes:
    def __init__(self, engine: Engine | None, embedder: Embedder | None) -> None:
        self._engine = engine
        self._embedder = embedder
        self._started = int(time.time())

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/models", self._models),
            web.get("/health", self._health),
            web.get("/version", self._version),
            web.get("/server_info", self._server_info),
            web.get("/metrics", self._metrics),
        ]

    async def _models(self, request: web.Request) -> web.Response:
        # The policy comes first: a client that is given no name takes the first entry.
        cards = []
        if engine := self._engine:
            cards.append(self._card(engine.name, engine.policy.options.source, engine.policy.max_model_len))
            cards += [self._card(name, a.path, parent=engine.name) for name, a in engine.adapters.items()]
        if embedder := self._embedder:
            cards.append(self._card(embedder.name, embedder.source, embedder.max_model_len))
        return reply({"object": "list", "data": cards})

    def _card(self, name: str, root: str, length: int | None = None, parent: str | None = None) -> object:
        return {
            "id": name,
            "object": "model",
            "created": self._started,
            "owned_by": "memroll",
            "root": root,
            "parent": parent,
            "max_model_len": length,
        }

    async def _health(self, request: web.Request) -> web.Response:
        return web.Response()

    async def _version(self, request: web.Request) -> web.Response:
        return reply({"version": f"{__version__}+memroll"})

    async def _server_info(self, request: web.Request) -> web.Response:
        as_json = read_query(request, protocol.InfoQuery).config_format == "json"
        config: dict[str, Any] = {}
        if engine := self._engine:
            config["model_config"] = {
                "model": engine.policy.source,
                "served_model_name": engine.name,
                "dtype": str(engine.policy.options.dtype),
                "max_model_len": engine.policy.max_model_len,
                "logprobs_mode": engine.policy.options.logprobs_mode,
                "generation_config": "vllm",
                "enable_sleep_mode": True,
            }
            config["cache_config"] = {"enable_prefix_caching": engine.scheduler.cache_prefixes}
            config["weight_transfer_config"] = {"backend": "sparse_disk"}
        return reply({"vllm_config": config if as_json else str(config), "vllm_env": {}, "system_env": {}})

    async def _metrics(self, request: web.Request) -> web.Response:
        if not self._engine:
            return web.Response()
        scheduler = self._engine.scheduler
        values = {f"{name}_total": value for name, value in dataclasses.asdict(scheduler.counters).items()}
        values["num_requests_running"] = len(scheduler.running)
        values["num_requests_waiting"] = self._engine.waiting
        values["kv_cache_usage_perc"] = scheduler.pool.held / scheduler.pool.size
        label = json.dumps(self._engine.name, ensure_ascii=False)
        lines = [
            f"# TYPE vllm:{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
            f"vllm:{name}{{model_name={label}}} {value}\n"
            for name, value in values.items()
        ]
        return web.Response(text="".join(lines))
