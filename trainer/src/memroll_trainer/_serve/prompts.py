"""What requests call a prompt (text, ids or messages), as token ids."""

from collections.abc import Callable
from typing import Any, cast

from memroll_trainer._errors import one_line
from memroll_trainer._serve.protocol import Chat, Message, Texts, Tokenize
from memroll_trainer._serve.request_error import RequestError

_MAX_PROMPTS = 2048

# apply_chat_template would read these as its own options, and not pass them to the template.
_RESERVED = frozenset(
    {"chat_template", "max_length", "padding", "return_dict", "return_tensors", "tokenize", "truncation"}
)


def token_lists(texts: Texts, param: str, encode: Callable[[str], list[int]], limit: int) -> list[list[int]]:
    """Returns one list of ids for each prompt, none of them empty and every id below `limit`."""
    items: list[Any] = [texts] if isinstance(texts, str) else texts
    kinds = set(map(type, items))
    if len(kinds) != 1:
        raise RequestError(400, f"{param} must be a text, token ids, or a non-empty list of one kind", param)
    if kinds == {int}:
        items = [items]
    if len(items) > _MAX_PROMPTS:
        raise RequestError(400, f"{param} has {len(items)} entries; send at most {_MAX_PROMPTS}", param)
    prompts = [encode(item) if isinstance(item, str) else item for item in items]
    for ids in prompts:
        if not ids:
            raise RequestError(400, f"{param} has no tokens", param)
        check_ids(ids, param, limit)
    return prompts


def check_ids(ids: list[int], param: str, limit: int) -> None:
    if ids and not 0 <= min(ids) <= max(ids) < limit:
        wrong = next(token for token in ids if not 0 <= token < limit)
        message = f"token id {wrong} is outside the vocabulary of {limit}; is the tokenizer this model's?"
        raise RequestError(400, message, param)


def encode_text(tokenizer: Any, text: str, *, special: bool) -> list[int]:
    return cast(list[int], tokenizer.encode(text, add_special_tokens=special, verbose=False))


def render_chat(tokenizer: Any, messages: list[Message], body: Chat | Tokenize) -> str:
    variables = body.chat_template_kwargs or {}
    if reserved := _RESERVED & variables.keys():
        raise RequestError(400, f"chat_template_kwargs cannot set {min(reserved)}", "chat_template_kwargs")
    if not tokenizer.chat_template:
        raise RequestError(400, "this model has no chat template; use /v1/completions", "messages")
    turns = [
        {
            "role": m.role,
            "content": m.content if isinstance(m.content, str) else "\n".join(p.text for p in m.content),
            **({"name": m.name} if m.name else {}),
        }
        for m in messages
    ]
    try:
        text: str = tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=body.add_generation_prompt,
            continue_final_message=body.continue_final_message,
            **variables,
        )
    except Exception as error:  # A template can raise anything.
        raise RequestError(400, f"the chat template failed: {one_line(error)}", "messages") from error
    return text
