"""The request bodies and query strings that the server takes: a subset of vLLM's, with its defaults."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from memroll_trainer._serve.engine import PauseMode

_Name = Annotated[str, Meta(min_length=1)]
_Count = Annotated[int, Meta(ge=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_TopLogprobs = Annotated[int, Meta(ge=0, le=20)]

Texts = str | list[int | str | list[int]]
"""One text, one list of token ids, or a list of either."""


class _Closed(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class _TextPart(_Closed, kw_only=True):
    type: Literal["text"]
    text: str


class Message(_Closed, kw_only=True):
    role: str
    content: str | list[_TextPart]
    name: str | None = None


class _JsonSchema(_Closed, kw_only=True):
    name: str
    schema: dict[str, Any]
    description: str | None = None
    strict: bool | None = None


class BySchema(_Closed, kw_only=True, tag="json_schema"):
    json_schema: _JsonSchema


class AnyObject(_Closed, kw_only=True, tag="json_object"):
    pass


class Generate(_Closed, kw_only=True):
    model: str = ""
    n: Annotated[int, Meta(ge=1, le=1024)] = 1
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | None = None
    temperature: Annotated[float, Meta(ge=0, le=1e6)] = 1.0
    top_p: Annotated[float, Meta(gt=0, le=1)] = 1.0
    top_k: Annotated[int, Meta(ge=-1)] = 0
    min_p: Annotated[float, Meta(ge=0, le=1)] = 0.0
    repetition_penalty: Annotated[float, Meta(ge=1e-6, le=1e6)] = 1.0
    presence_penalty: _Penalty = 0.0
    frequency_penalty: _Penalty = 0.0
    min_tokens: Annotated[int, Meta(ge=0)] = 0
    stop: _Name | Annotated[list[_Name], Meta(max_length=4)] | None = None
    stop_token_ids: Annotated[list[int], Meta(max_length=128)] | None = None
    ignore_eos: bool = False
    include_stop_str_in_output: bool = False
    skip_special_tokens: bool = True
    return_token_ids: bool = False
    return_tokens_as_token_ids: bool = False
    return_weight_versions: bool = False
    response_format: BySchema | AnyObject | None = None
    cache_salt: Annotated[str, Meta(min_length=1, max_length=128, pattern=r"^[^@/\\\x00]*$")] | None = None


class Completion(Generate, kw_only=True):
    prompt: Texts
    max_tokens: _Count = 16
    logprobs: _TopLogprobs | None = None
    add_special_tokens: bool = True


class Chat(Generate, kw_only=True):
    messages: Annotated[list[Message], Meta(min_length=1)]
    max_tokens: _Count | None = None
    max_completion_tokens: _Count | None = None
    logprobs: bool = False
    top_logprobs: _TopLogprobs = 0
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    add_special_tokens: bool = False
    chat_template_kwargs: dict[str, Any] | None = None


class Tokenize(_Closed, kw_only=True):
    model: str = ""
    prompt: str | None = None
    messages: Annotated[list[Message], Meta(min_length=1)] | None = None
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    add_special_tokens: bool | None = None
    chat_template_kwargs: dict[str, Any] | None = None
    return_token_strs: bool = False


class Detokenize(_Closed, kw_only=True):
    model: str = ""
    tokens: list[int]


class Embed(_Closed, kw_only=True):
    model: str = ""
    input: Texts
    encoding_format: Literal["float", "base64"] = "float"
    endianness: Literal["native", "little"] = "native"
    truncate_prompt_tokens: Annotated[int, Meta(ge=-1)] | None = None
    add_special_tokens: bool = True


class LoadAdapter(_Closed, kw_only=True):
    lora_name: _Name
    lora_path: _Name
    load_inplace: bool = False


class UnloadAdapter(_Closed, kw_only=True):
    lora_name: _Name


class ReloadArguments(_Closed, kw_only=True):
    weights_path: _Name | None = None


class Rpc(_Closed, kw_only=True):
    method: Literal["reload_weights"]
    args: tuple[()] = ()
    kwargs: ReloadArguments | None = None
    timeout: float | None = None


class WeightVersion(_Closed, kw_only=True):
    new_version: str


class _PatchFolder(_Closed, kw_only=True):
    patch_dir: _Name
    base_version: int = 0


class InitTransfer(_Closed, kw_only=True):
    init_info: _PatchFolder


class _PatchVersion(_Closed, kw_only=True):
    version: int


class UpdateWeights(_Closed, kw_only=True):
    update_info: _PatchVersion


class FinishUpdate(_Closed, kw_only=True):
    weight_version: str | None = None


class CheckWeights(_Closed, kw_only=True):
    action: Literal["checksum"]


class PauseQuery(_Closed, kw_only=True):
    mode: PauseMode = "abort"
    clear_cache: bool = True


class SleepQuery(_Closed, kw_only=True):
    level: Annotated[int, Meta(ge=0, le=2)] = 1
    mode: PauseMode = "abort"
    reset_connector: bool = True


class ResetQuery(_Closed, kw_only=True):
    reset_running_requests: bool = False
    reset_external: bool = False


class InfoQuery(_Closed, kw_only=True):
    config_format: Literal["text", "json"] = "text"
