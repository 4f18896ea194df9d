"""vLLM's own routers, worker, models and weight loaders on a CPU, with no engine, so nothing is generated.

Usage: python worker.py, with the release on the import path. It prints its URL. POST /restart with a model's
folder makes a new worker, as a restart of the server would. It ends when its standard input closes.
"""

import gc
import json
import os
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import stubs

os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "VLLM_RELOAD_MODE": "direct", "GLOO_SOCKET_IFNAME": "lo"}
stubs.install(
    "cbor2 compressed_tensors cpuinfo cv2 einops mistral_common openai_harmony pybase64 xgrammar zmq"
)

# isort: off
import vllm.v1.worker.cpu.shm  # noqa: E402, F401 (it must come first, and stands in for CUDA's streams)

# isort: on
import torch  # noqa: E402
from fastapi import FastAPI  # noqa: E402
from fastapi.testclient import TestClient  # noqa: E402
from vllm import config, distributed  # noqa: E402
from vllm.distributed.weight_transfer import WeightTransferEngineFactory  # noqa: E402
from vllm.entrypoints.rl.online import api_router as rl  # noqa: E402
from vllm.entrypoints.serve.dev.rpc import api_router as rpc  # noqa: E402
from vllm.entrypoints.serve.dev.server_info import api_router as info  # noqa: E402
from vllm.entrypoints.serve.exception_handling.error_response import create_error_response  # noqa: E402
from vllm.model_executor.layers import utils as layers  # noqa: E402
from vllm.model_executor.model_loader import get_model  # noqa: E402
from vllm.model_executor.model_loader.reload.inplace import reload_weights  # noqa: E402
from vllm.model_executor.models import registry  # noqa: E402
from vllm.platforms.cpu import CpuPlatform  # noqa: E402
from vllm.v1.engine.async_llm import AsyncLLM  # noqa: E402
from vllm.v1.worker.gpu_worker import Worker  # noqa: E402

# The CPU platform demands Triton, for kernels that never run here.
CpuPlatform.check_and_update_config = staticmethod(lambda settings: None)
Worker._validate_triton = lambda worker: None
# A CPU's kernels would repack the weights. A GPU's leave them as they were loaded.
layers.dispatch_cpu_unquantized_gemm = lambda layer, remove_weight: None
# vLLM inspects a model's class in another process, which would lack the stubs.
registry._run_in_subprocess = lambda function: function()
info._get_system_env_info_cached = dict  # it takes seconds


def new_worker(folder):
    settings = config.VllmConfig(
        model_config=config.ModelConfig(
            folder, dtype="bfloat16", enforce_eager=True, skip_tokenizer_init=True
        ),
        load_config=config.LoadConfig(use_tqdm_on_load=False),
        weight_transfer_config=config.WeightTransferConfig(backend="sparse_disk"),
    )
    with config.set_current_vllm_config(settings):
        if not torch.distributed.is_initialized():
            distributed.init_distributed_environment(1, 0, f"file://{SCRATCH.name}/group", 0, "gloo")
            distributed.ensure_model_parallel_initialized(1, 1)
        worker = Worker(settings, 0, 0, "")
        model = get_model(vllm_config=settings)
    worker.model_runner = SimpleNamespace(
        get_model=lambda: model,
        reload_weights=lambda *arguments: reload_weights(settings, model, *arguments),
        on_target_weights_replaced=lambda: None,
    )
    worker.weight_transfer_engine = WeightTransferEngineFactory.create_engine(
        settings.weight_transfer_config, settings, torch.device("cpu"), model
    )
    return worker


class Engine:
    """vLLM's front end, with a direct call to the worker in place of the engine's process."""

    init_weight_transfer_engine = AsyncLLM.init_weight_transfer_engine
    start_weight_update = AsyncLLM.start_weight_update
    update_weights = AsyncLLM.update_weights
    finish_weight_update = AsyncLLM.finish_weight_update

    def __init__(self, folder):
        self.worker, self._label = new_worker(folder), "default"

    async def collective_rpc(self, method, timeout=None, args=(), kwargs=None):
        try:
            return [getattr(self.worker, method)(*args, **kwargs or {})]
        except Exception as error:
            # Only the text of a failure crosses from the engine's process.
            raise Exception(f"Call to collective_rpc method failed: {error}") from error

    async def compute_weight_checksums(self):
        return await self.collective_rpc("compute_weight_checksums")

    async def update_weight_version(self, label):
        self._label = label

    async def get_weight_version(self):
        return self._label


SCRATCH = tempfile.TemporaryDirectory()
APP = FastAPI()
for module in (rl, rpc, info):
    APP.include_router(module.router)


@APP.post("/restart")
async def restart(body: dict):
    APP.state.engine_client = engine = Engine(body["model"])
    APP.state.vllm_config = engine.worker.vllm_config


class Bridge(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            reply = TestClient(APP).request(self.command, self.path, content=body, headers=dict(self.headers))
            status, answer = reply.status_code, reply.content
        except Exception as error:
            failure = create_error_response(error)
            status, answer = failure.error.code, failure.model_dump_json().encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST

    def log_request(self, *_):
        pass


if __name__ == "__main__":
    gc.freeze()  # loading a model collects garbage, which is slow among so many modules
    server = HTTPServer(("127.0.0.1", 0), Bridge)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(json.dumps({"url": f"http://127.0.0.1:{server.server_port}"}), flush=True)
    sys.stdin.read()
    SCRATCH.cleanup()
    os._exit(0)  # a tidy exit takes seconds
