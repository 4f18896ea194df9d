"""JSON in and out."""

import re
from typing import Any, TypeVar

import msgspec
from aiohttp import web

from memroll_trainer._serve.request_error import RequestError

_T = TypeVar("_T")

# vLLM's fields that cannot change a result here.
_WITHOUT_EFFECT = frozenset(
    {"user", "request_id", "session_id", "priority", "include_reasoning", "parallel_tool_calls"}
)
# vLLM's fields that are not implemented, with the value that asks for nothing.
_ONLY_NEUTRAL: dict[str, object] = {
    "bad_words": [],
    "echo": False,
    "embed_dtype": "float32",
    "is_3d_lora_weight": False,
    "length_penalty": 1,
    "logit_bias": {},
    "response_format": {"type": "text"},
    "spaces_between_special_tokens": True,
    "stream": False,
    "tool_choice": "none",
    "tools": [],
    "use_beam_search": False,
    "watermarking": False,
}


def reply(body: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(body), status=status, content_type="application/json")


async def read_body(request: web.Request, shape: type[_T]) -> _T:
    """Decodes the body. A field that `shape` lacks is refused, unless it cannot change the result."""
    try:
        body = msgspec.json.decode(await request.read(), type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RequestError(400, f"the body is not a JSON object: {error}") from error
    fields = {
        name: value
        for name, value in body.items()
        if value is not None and name not in _WITHOUT_EFFECT and _ONLY_NEUTRAL.get(name) != value
    }
    return _convert(fields, shape, strict=True)


def read_query(request: web.Request, shape: type[_T]) -> _T:
    return _convert(dict(request.query), shape, strict=False)


def _convert(fields: dict[str, Any], shape: type[_T], *, strict: bool) -> _T:
    try:
        return msgspec.convert(fields, shape, strict=strict)
    except msgspec.ValidationError as error:
        if unknown := re.search(r"unknown field `(.*?)`", str(error)):
            message = f"this server does not implement `{unknown[1]}`; leave it out, or use vLLM"
            raise RequestError(400, message, unknown[1]) from error
        named = re.search(r"`\$\.(\w+)", str(error)) or re.search(r"field `(\w+)`", str(error))
        raise RequestError(400, str(error), named and named[1]) from error
