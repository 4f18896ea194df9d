"""/v1/completions, /v1/chat/completions, /tokenize and /detokenize."""

import asyncio
import functools
import itertools
import random
import time
from typing import Any

from aiohttp import web

from memroll_trainer._errors import InputError, one_line
from memroll_trainer._serve import protocol
from memroll_trainer._serve.engine import Engine
from memroll_trainer._serve.prompts import check_ids, encode_text, render_chat, token_lists
from memroll_trainer._serve.request_error import RequestError
from memroll_trainer._serve.schemas import Constraint, Schemas
from memroll_trainer._serve.sequence import Sampling, Sequence
from memroll_trainer._serve.text import TextStream
from memroll_trainer._serve.wire import read_body, reply

_MAX_CHOICES = 4096


class GenerationRoutes:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._policy = policy = engine.policy
        self._schemas = Schemas(policy.tokenizer, policy.vocabulary, policy.end_ids)
        self._token_text = functools.cache(lambda token: policy.decoder.decode([token], False))

    def table(self) -> list[web.RouteDef]:
        return [
            web.post("/v1/completions", self._complete),
            web.post("/v1/chat/completions", self._chat),
            web.post("/tokenize", self._tokenize),
            web.post("/detokenize", self._detokenize),
        ]

    async def _complete(self, request: web.Request) -> web.Response:
        body = await read_body(request, protocol.Completion)
        prompts = self._prompts(body.prompt, "prompt", special=body.add_special_tokens)
        sequences = await self._generate(body, prompts, body.max_tokens, body.logprobs or 0)
        choices = [
            self._choice(body, index, sequence)
            | {
                "text": sequence.text.value,
                "logprobs": None if body.logprobs is None else self._completion_logprobs(body, sequence),
                "prompt_token_ids": prompts[index // body.n] if body.return_token_ids else None,
            }
            for index, sequence in enumerate(sequences)
        ]
        return reply(self._envelope(body, "cmpl", "text_completion", sequences) | {"choices": choices})

    async def _chat(self, request: web.Request) -> web.Response:
        body = await read_body(request, protocol.Chat)
        if body.top_logprobs and not body.logprobs:
            raise RequestError(400, "top_logprobs needs logprobs set to true", "top_logprobs")
        text = render_chat(self._policy.tokenizer, body.messages, body)
        [prompt] = self._prompts(text, "messages", special=body.add_special_tokens)
        room = max(1, self._policy.max_model_len - len(prompt))
        max_tokens = body.max_completion_tokens or body.max_tokens or room
        sequences = await self._generate(body, [prompt], max_tokens, body.top_logprobs)
        choices = [
            self._choice(body, index, sequence)
            | {
                "message": {"role": "assistant", "content": sequence.text.value},
                "logprobs": self._chat_logprobs(body, sequence) if body.logprobs else None,
            }
            for index, sequence in enumerate(sequences)
        ]
        return reply(
            self._envelope(body, "chatcmpl", "chat.completion", sequences)
            | {"choices": choices, "prompt_token_ids": prompt if body.return_token_ids else None}
        )

    async def _tokenize(self, request: web.Request) -> web.Response:
        body = await read_body(request, protocol.Tokenize)
        self._adapter(body.model)
        tokenizer = self._policy.tokenizer
        if body.prompt is not None and body.messages is None:
            tokens = encode_text(tokenizer, body.prompt, special=body.add_special_tokens is not False)
        elif body.messages is not None and body.prompt is None:
            text = render_chat(tokenizer, body.messages, body)
            tokens = encode_text(tokenizer, text, special=body.add_special_tokens is True)
        else:
            raise RequestError(400, "give either prompt or messages", "prompt")
        strings = tokenizer.convert_ids_to_tokens(tokens) if body.return_token_strs else None
        limit = self._policy.max_model_len
        return reply({"count": len(tokens), "max_model_len": limit, "tokens": tokens, "token_strs": strings})

    async def _detokenize(self, request: web.Request) -> web.Response:
        body = await read_body(request, protocol.Detokenize)
        self._adapter(body.model)
        check_ids(body.tokens, "tokens", self._policy.vocabulary)
        return reply({"prompt": self._policy.decoder.decode(body.tokens, False)})

    def _prompts(self, texts: protocol.Texts, param: str, *, special: bool) -> list[list[int]]:
        encode = functools.partial(encode_text, self._policy.tokenizer, special=special)
        return token_lists(texts, param, encode, self._policy.vocabulary)

    def _adapter(self, model: str) -> str | None:
        """Returns the key of the adapter that `model` names, or None for the base weights."""
        if model in ("", self._engine.name):
            return None
        if model not in self._engine.adapters:
            raise RequestError(404, f"no model is called {model!r}; GET /v1/models lists them", "model")
        return self._engine.adapters[model].key

    async def _generate(
        self, body: protocol.Generate, prompts: list[list[int]], max_tokens: int, top_logprobs: int
    ) -> list[Sequence]:
        self._check_size(body, prompts, max_tokens)
        constraints = await self._constraints(body, len(prompts) * body.n)
        # Nothing is awaited from here to the submission, so the adapter cannot be unloaded in between.
        adapter = self._adapter(body.model)
        sampling = self._sampling(body, max_tokens, top_logprobs)
        stops = [body.stop] if isinstance(body.stop, str) else body.stop or []
        loop = asyncio.get_running_loop()
        sequences = [
            Sequence(
                tokens=list(prompt),
                sampling=sampling,
                seed=random.getrandbits(64) if body.seed is None else body.seed + index,
                text=TextStream(
                    self._policy.decoder,
                    prompt,
                    stops,
                    skip_special=body.skip_special_tokens,
                    keep_stop=body.include_stop_str_in_output,
                ),
                adapter=adapter,
                salt=body.cache_salt,
                done=loop.create_future(),
                constraint=constraints.pop() if constraints else None,
            )
            for prompt in prompts
            for index in range(body.n)
        ]
        self._engine.submit(sequences)
        try:
            for sequence in sequences:
                await sequence.done
        finally:
            # The handler is cancelled when its client disconnects.
            for sequence in sequences:
                sequence.done.cancel()
        for sequence in sequences:
            if sequence.constraint and (error := sequence.constraint.error):
                raise RequestError(400, f"the schema could not be followed: {error}", "response_format")
        return sequences

    async def _constraints(self, body: protocol.Generate, count: int) -> list[Constraint]:
        if (form := body.response_format) is None:
            return []
        if body.min_tokens or body.ignore_eos:
            raise RequestError(
                400, "a schema decides the end; drop min_tokens and ignore_eos", "response_format"
            )
        schema = form.json_schema.schema if isinstance(form, protocol.BySchema) else {"type": "object"}
        try:
            return await asyncio.to_thread(self._schemas.constraints, schema, count)
        except InputError as error:
            raise RequestError(400, one_line(error), "response_format") from error

    def _check_size(self, body: protocol.Generate, prompts: list[list[int]], max_tokens: int) -> None:
        longest, limit = max(map(len, prompts)), self._policy.max_model_len
        if longest + max_tokens > limit:
            raise RequestError(
                400,
                f"the maximum context length is {limit} tokens, but the prompt has {longest} and "
                f"max_tokens is {max_tokens}; lower one of them, or raise --max-model-len",
                "input_tokens" if longest >= limit else "max_tokens",
            )
        if body.min_tokens > max_tokens:
            raise RequestError(400, "min_tokens is above max_tokens", "min_tokens")
        if len(prompts) * body.n > _MAX_CHOICES:
            raise RequestError(400, f"one request can ask for at most {_MAX_CHOICES} completions", "n")

    def _sampling(self, body: protocol.Generate, max_tokens: int, top_logprobs: int) -> Sampling:
        stop_ids = frozenset() if body.ignore_eos else self._policy.end_ids
        if body.stop_token_ids:
            check_ids(body.stop_token_ids, "stop_token_ids", self._policy.vocabulary)
            stop_ids = stop_ids.union(body.stop_token_ids)
        if body.min_tokens and len(stop_ids) == self._policy.vocabulary:
            raise RequestError(400, "min_tokens cannot be met when every token stops", "min_tokens")
        return Sampling(
            max_tokens=max_tokens,
            temperature=body.temperature,
            top_p=body.top_p,
            top_k=body.top_k,
            min_p=body.min_p,
            repetition_penalty=body.repetition_penalty,
            presence_penalty=body.presence_penalty,
            frequency_penalty=body.frequency_penalty,
            min_tokens=body.min_tokens,
            stop_ids=stop_ids,
            top_logprobs=top_logprobs,
        )

    def _envelope(
        self, body: protocol.Generate, prefix: str, kind: str, done: list[Sequence]
    ) -> dict[str, Any]:
        firsts = done[:: body.n]
        prompt, completion = sum(s.prompt_length for s in firsts), sum(len(s.choices) for s in done)
        return {
            "id": f"{prefix}-{random.getrandbits(64):016x}",
            "object": kind,
            "created": int(time.time()),
            "model": body.model or self._engine.name,
            "usage": {
                "prompt_tokens": prompt,
                "completion_tokens": completion,
                "total_tokens": prompt + completion,
                "prompt_tokens_details": {"cached_tokens": sum(s.cached_tokens for s in firsts)},
            },
        }

    def _choice(self, body: protocol.Generate, index: int, sequence: Sequence) -> dict[str, Any]:
        by_eos = sequence.stop_reason == self._policy.eos_id and not body.ignore_eos
        return {
            "index": index,
            "finish_reason": sequence.finish_reason,
            "stop_reason": None if by_eos else sequence.stop_reason,
            "token_ids": sequence.tokens[sequence.prompt_length :] if body.return_token_ids else None,
            "weight_versions": _weight_versions(sequence) if body.return_weight_versions else None,
        }

    def _label(self, body: protocol.Generate, token: int) -> str:
        return f"token_id:{token}" if body.return_tokens_as_token_ids else self._token_text(token)

    def _completion_logprobs(self, body: protocol.Generate, sequence: Sequence) -> dict[str, Any]:
        labels = [self._label(body, choice.token) for choice in sequence.choices]
        return {
            "tokens": labels,
            "token_logprobs": [choice.logprob for choice in sequence.choices],
            "text_offset": sequence.text.offsets,
            "top_logprobs": [
                {self._label(body, token): logprob for token, logprob in choice.top} | {label: choice.logprob}
                for label, choice in zip(labels, sequence.choices, strict=True)
            ],
        }

    def _chat_logprobs(self, body: protocol.Generate, sequence: Sequence) -> dict[str, Any]:
        def entry(token: int, logprob: float) -> dict[str, Any]:
            label = self._label(body, token)
            return {"token": label, "logprob": logprob, "bytes": list(label.encode())}

        return {
            "content": [
                entry(choice.token, choice.logprob) | {"top_logprobs": [entry(*top) for top in choice.top]}
                for choice in sequence.choices
            ]
        }


def _weight_versions(sequence: Sequence) -> list[dict[str, Any]]:
    spans, start = [], 0
    for label, tokens in itertools.groupby(sequence.labels):
        end = start + len(list(tokens))
        spans.append({"version": label, "start": start, "end": end})
        start = end
    return spans
