"""/v1/embeddings, from a sentence-transformers model. Requests that arrive together share forward passes."""

import asyncio
import base64
import random
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from aiohttp import web

from memroll_trainer._errors import InputError, one_line
from memroll_trainer._serve import protocol
from memroll_trainer._serve.prompts import token_lists
from memroll_trainer._serve.request_error import RequestError
from memroll_trainer._serve.wire import read_body, reply

_ROUND_TOKENS = 32768
"""Tokens taken from the queue at a time, and sorted by length so that a pass has little padding."""
_PASS_TOKENS = 2048
_MAX_WAITING = 65536


class Embedder:
    def __init__(self, source: str, name: str, device: torch.device, dtype: torch.dtype) -> None:
        # Imported here because it takes seconds, which a server without an embedder should not pay.
        from sentence_transformers import SentenceTransformer

        self.source = source
        self.name = name
        self._model: Any
        try:
            self._model = SentenceTransformer(source, device=str(device)).to(dtype).eval()
            self._tokenizer = self._model.tokenizer
            self.max_model_len = int(self._model.max_seq_length)
            self._embed([self._tokenizer.encode("a")])
        except Exception as error:  # The hub and the model libraries share no base class.
            raise InputError(f"cannot load an embedding model from {source}: {one_line(error)}") from error
        self._vocabulary = len(self._tokenizer)
        self._waiting: deque[tuple[list[int], asyncio.Future[np.ndarray]]] = deque()
        self._has_work = asyncio.Event()

    def table(self) -> list[web.RouteDef]:
        return [web.post("/v1/embeddings", self._embeddings)]

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "embedder") as worker:
            while True:
                await self._has_work.wait()
                inputs, results = self._take()
                try:
                    vectors = await asyncio.get_running_loop().run_in_executor(worker, self._embed, inputs)
                except Exception as error:
                    for result in results:
                        if not result.done():
                            result.set_exception(RequestError(500, one_line(error)))
                    continue
                for result, vector in zip(results, vectors, strict=True):
                    if not result.done():
                        result.set_result(vector)

    async def _embeddings(self, request: web.Request) -> web.Response:
        body = await read_body(request, protocol.Embed)
        if body.model not in ("", self.name):
            raise RequestError(404, f"the embedding model is {self.name!r}, not {body.model!r}", "model")
        inputs = self._inputs(body)
        if len(self._waiting) + len(inputs) > _MAX_WAITING:
            raise RequestError(503, f"more than {_MAX_WAITING} texts are waiting; send fewer at once")
        results = [asyncio.get_running_loop().create_future() for _ in inputs]
        self._waiting.extend(zip(inputs, results, strict=True))
        self._has_work.set()
        vectors = await asyncio.gather(*results)
        if body.encoding_format == "base64":
            encoded = [base64.b64encode(vector.astype("<f4").tobytes()).decode() for vector in vectors]
        else:
            encoded = [vector.tolist() for vector in vectors]
        tokens = sum(map(len, inputs))
        return reply(
            {
                "id": f"embd-{random.getrandbits(64):016x}",
                "object": "list",
                "created": int(time.time()),
                "model": self.name,
                "data": [{"index": i, "object": "embedding", "embedding": e} for i, e in enumerate(encoded)],
                "usage": {"prompt_tokens": tokens, "completion_tokens": 0, "total_tokens": tokens},
            }
        )

    def _inputs(self, body: protocol.Embed) -> list[list[int]]:
        limit = self.max_model_len
        cut = limit if body.truncate_prompt_tokens == -1 else body.truncate_prompt_tokens
        least = 1 + self._tokenizer.num_special_tokens_to_add()
        if cut is not None and not least <= cut <= limit:
            message = f"truncate_prompt_tokens must be from {least} to {limit}, or -1 for {limit}"
            raise RequestError(400, message, "truncate_prompt_tokens")

        def encode(text: str) -> list[int]:
            # The tokenizer cuts inside the special tokens, which pooling may depend on.
            options = {"add_special_tokens": body.add_special_tokens, "max_length": cut, "verbose": False}
            ids: list[int] = self._tokenizer.encode(text, truncation=cut is not None, **options)
            return ids

        inputs = [ids[:cut] for ids in token_lists(body.input, "input", encode, self._vocabulary)]
        if (longest := max(map(len, inputs))) > limit:
            raise RequestError(
                400,
                f"the maximum context length is {limit} tokens, but an input has {longest}; "
                "shorten it, or set truncate_prompt_tokens to -1",
                "input_tokens",
            )
        return inputs

    def _take(self) -> tuple[list[list[int]], list[asyncio.Future[np.ndarray]]]:
        inputs, results, tokens = [], [], 0
        while self._waiting and tokens < _ROUND_TOKENS:
            ids, result = self._waiting.popleft()
            if not result.done():
                inputs.append(ids)
                results.append(result)
                tokens += len(ids)
        if not self._waiting:
            self._has_work.clear()
        return inputs, results

    @torch.inference_mode()
    def _embed(self, inputs: list[list[int]]) -> list[np.ndarray]:
        order = sorted(range(len(inputs)), key=lambda index: -len(inputs[index]))
        vectors: dict[int, np.ndarray] = {}
        while order:
            count = max(1, _PASS_TOKENS // len(inputs[order[0]]))
            batch, order = order[:count], order[count:]
            padded = self._tokenizer.pad({"input_ids": [inputs[i] for i in batch]}, return_tensors="pt")
            features = {name: tensor.to(self._model.device) for name, tensor in padded.items()}
            output = self._model(features)["sentence_embedding"].float().cpu().numpy()
            if not np.isfinite(output).all():
                raise FloatingPointError("an embedding is not finite; try --dtype float32")
            vectors.update(zip(batch, output, strict=True))
        return [vectors[index] for index in range(len(inputs))]
