"""SGLang's own HTTP server and tokenizer manager, before a scheduler that runs no model.

It must be imported in a process of its own, with the release on the import path.
"""

import array
import asyncio

from transformers.utils import is_sentencepiece_available, is_torchvision_available
from vllm_contract import stubs

# transformers keeps these answers, and so does not take the stubs for the packages.
is_sentencepiece_available()
is_torchvision_available()

# The engine, kernels, media and tool calls. None of them is on the path of a request of memroll's.
stubs.install("""
    sglang.kernels sglang.srt.configs.all_configs sglang.srt.disaggregation.encoder sglang.srt.distributed
    sglang.srt.entrypoints.engine sglang.srt.layers sglang.srt.managers.multimodal_processor
    sglang.srt.managers.scheduler sglang.srt.models
    blake3 einops json_repair jsonschema mistral_common partial_json_parser pillow_heif pynvml referencing
    sentencepiece setproctitle soundfile torchcodec torchvision uvicorn xgrammar
""")

import msgspec  # noqa: E402
from sglang.srt import runtime_context, server_args  # noqa: E402
from sglang.srt.arg_groups import validation_hook  # noqa: E402
from sglang.srt.entrypoints import http_server  # noqa: E402
from sglang.srt.managers import io_struct as io  # noqa: E402
from sglang.srt.managers import tokenizer_manager  # noqa: E402
from sglang.srt.parser.template_manager import TemplateManager  # noqa: E402
from sglang.srt.utils.weight_versions import compute_weight_version_spans  # noqa: E402


def build(kind, **fields):
    """Returns one of SGLang's messages, with None in the other fields that it requires."""
    return kind(**{field.name: None for field in msgspec.structs.fields(kind) if field.required} | fields)


class Scheduler:
    """Answers the manager's messages, and keeps them. `completion` is what it writes next."""

    def __init__(self):
        self.received, self.completion = [], None
        self.label, self.adapters = "default", set()

    def answer(self, message):
        self.received.append(message)
        name = type(message).__name__
        match message:
            case io.TokenizedGenerateReqInput():
                return self.generate(message, **self.completion)
            case io.TokenizedEmbeddingReqInput():
                row = {"finished_reasons": [{"type": "stop"}], "embeddings": [[0.6, 0.8]]}
                return build(
                    io.BatchEmbeddingOutput, rids=[message.rid], request_stats=[stats(message)], **row
                )
            case io.LoadLoRAAdapterReqInput() if message.lora_name in self.adapters:
                return io.LoRAUpdateOutput(success=False, error_message="already loaded")
            case io.LoadLoRAAdapterReqInput() | io.UnloadLoRAAdapterReqInput():
                self.adapters ^= {message.lora_name}
                return io.LoRAUpdateOutput(success=True, loaded_adapters={})
            case io.GetInternalStateReq():
                return io.GetInternalStateReqOutput(internal_state={})
            case io.UpdateWeightVersionReqInput():
                self.label = message.new_version
        kind = getattr(io, name.replace("Input", "Output"), None) if name.endswith("Input") else None
        if kind is None:  # as for a pause
            return None
        outcome = {"success": True, "message": "", "num_paused_requests": 0}
        return kind(**{name: value for name, value in outcome.items() if name in kind.__struct_fields__})

    def generate(self, request, text, ids, logprobs, finish, cached):
        top = range(request.top_logprobs_num)
        return build(
            io.BatchStrOutput,
            rids=[request.rid],
            finished_reasons=[finish],
            output_strs=[text],
            output_ids_flat=array.array("q", ids),
            output_ids_offsets=[0, len(ids)],
            completion_tokens=[len(ids)],
            reasoning_tokens=[0],
            output_token_logprobs_val=[logprobs],
            output_token_logprobs_idx=[ids],
            output_top_logprobs_val=[[[p - rank for rank in top] for p in logprobs]],
            output_top_logprobs_idx=[[list(top) for _ in ids]],
            weight_versions=[compute_weight_version_spans([], self.label, len(ids))],
            request_stats=[stats(request, cached)],
        )


def stats(request, cached=0):
    counts = dict.fromkeys(("retraction_count", "image_tokens", "audio_tokens", "video_tokens"), 0)
    return build(io.RequestOutputStats, prompt_tokens=len(request.input_ids), cached_tokens=cached, **counts)


class Manager(tokenizer_manager.TokenizerManager):
    """The real manager, whose messages go to a Scheduler and not through sockets."""

    def init_ipc_channels(self, _):
        self.scheduler, self.answers = Scheduler(), asyncio.Queue()
        self.recv_from_detokenizer = self.answers
        self.tokenizer_ipc_name = self.load_snapshot_reader = None

    def _dispatch_to_scheduler(self, message):
        for one in getattr(message, "batch", [message]):
            if (answer := self.scheduler.answer(one)) is not None:
                self.answers.put_nowait(answer)

    async def _async_dispatch_to_scheduler(self, message):
        self._dispatch_to_scheduler(message)


def start(flags):
    """Returns the application and its manager."""
    tokenizer_manager.async_sock_recv = asyncio.Queue.get
    validation_hook.validate_training_free_loop = lambda _: None  # it asks the stubbed layers
    arguments = server_args.prepare_server_args(flags)
    arguments.resolve_once()
    runtime_context.publish(arguments, role="tokenizer")
    manager, templates = Manager(arguments, None), TemplateManager()
    templates.initialize_templates(manager, manager.model_path)
    manager.max_req_len = manager.model_config.context_len
    manager.max_req_input_len = manager.max_req_len - 6
    manager.server_status = tokenizer_manager.ServerStatus.Up
    http_server.set_global_state(
        http_server._GlobalState(manager, templates, {"max_req_len": manager.max_req_len})
    )
    state = http_server.app.state
    state.openai_serving_completion = http_server.OpenAIServingCompletion(manager, templates)
    state.openai_serving_chat = manager.serving_chat_class(manager, templates)
    state.openai_serving_chat._doc_splitter = None  # a stubbed model's, which other models lack
    state.openai_serving_embedding = http_server.OpenAIServingEmbedding(manager, templates)
    state.openai_serving_tokenize = http_server.OpenAIServingTokenize(manager, templates)
    return http_server.app, manager
