"""The causal model with its tokenizer. Its methods block, and must be called from one thread at a time."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from memroll_trainer._errors import InputError, one_line
from memroll_trainer._serve.adapters import Adapters
from memroll_trainer._serve.blocks import BLOCK, blocks_for
from memroll_trainer._serve.runner import runner_for
from memroll_trainer._serve.sampling import sample
from memroll_trainer._serve.sequence import Choice, Sequence, Span
from memroll_trainer._serve.weights import Weights, load_model

_log = logging.getLogger(__name__)

_CPU_CACHE_BYTES = 4e9
_LENGTH_IF_UNSTATED = 2048


@dataclass(frozen=True)
class PolicyOptions:
    source: str
    device: torch.device
    dtype: torch.dtype
    max_model_len: int | None
    max_sequences: int
    cache_gb: float | None
    logprobs_mode: str


class Policy:
    @torch.no_grad()
    def __init__(self, options: PolicyOptions) -> None:
        # cuDNN's attention, which PyTorch may prefer on recent GPUs, plans anew for each length.
        torch.backends.cuda.enable_cudnn_sdp(False)
        self.options = options
        self.source = options.source
        """The checkpoint that was last loaded whole."""
        self._model: Any = load_model(options.source, options.dtype)
        self._model.to(options.device)
        self.tokenizer = _load_tokenizer(options.source)
        self.decoder: Tokenizer = self.tokenizer.backend_tokenizer
        self.vocabulary: int = self._model.config.get_text_config().vocab_size
        ends = self._model.generation_config.eos_token_id
        ends = [self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self.end_ids = frozenset(end for end in ends if end is not None and 0 <= end < self.vocabulary)
        self.eos_id: int | None = self.tokenizer.eos_token_id
        self.adapters = Adapters(self._model)
        self._weights = Weights(self._model)
        self._runner = runner_for(self._model)
        self.shares_blocks = self._runner.shares_blocks
        self.max_model_len, self.blocks = self._fit_cache()
        self.drop_cache()

    @torch.inference_mode()
    def step(self, spans: list[Span]) -> list[tuple[Sequence, Choice]]:
        """Computes the spans, and samples a token for each one that reaches its sequence's end."""
        by_adapter: defaultdict[str | None, list[Span]] = defaultdict(list)
        for span in spans:
            by_adapter[span.sequence.adapter].append(span)
        processed = self.options.logprobs_mode == "processed_logprobs"
        sampled: list[tuple[Sequence, Choice]] = []
        for adapter, group in by_adapter.items():
            self.adapters.activate(adapter)
            logits = self._runner.forward(group)
            if sequences := [span.sequence for span in group if span.samples]:
                sampled += zip(
                    sequences, sample(logits, sequences, processed_logprobs=processed), strict=True
                )
        return sampled

    @torch.no_grad()
    def reload(self, source: str) -> None:
        """Replaces the base weights. After an InputError they are as they were."""
        self._weights.write(self._weights.read(source))
        self.source = source

    @torch.no_grad()
    def replace(self, tensors: dict[str, torch.Tensor]) -> None:
        """As `reload`, from the tensors of a checkpoint's files."""
        self._weights.write(self._weights.convert(tensors))

    def checksums(self) -> dict[str, str]:
        return self._weights.checksums()

    def drop_cache(self) -> None:
        self._runner.reset(self.blocks)

    def offload(self) -> None:
        """Leaves the GPU to someone else."""
        self.drop_cache()
        self._model.to("cpu")
        if self.options.device.type == "cuda":
            torch.cuda.empty_cache()

    def restore(self) -> None:
        self._model.to(self.options.device)

    def _fit_cache(self) -> tuple[int, int]:
        """Returns the context length, and a number of blocks that holds at least one such context."""
        options = self.options
        stated = getattr(self._model.config.get_text_config(), "max_position_embeddings", None)
        length = options.max_model_len or stated or _LENGTH_IF_UNSTATED
        if stated and length > stated:
            raise InputError(f"--max-model-len {length} is beyond the {stated} positions of {options.source}")
        if options.cache_gb is not None:
            budget = options.cache_gb * 1e9
        elif options.device.type == "cuda":
            budget = torch.cuda.mem_get_info(options.device)[0] / 2
        else:
            budget = _CPU_CACHE_BYTES
        blocks = int(budget // self._runner.bytes_per_block)
        if blocks < blocks_for(length):
            if options.max_model_len or not blocks:
                needed = blocks_for(length) * self._runner.bytes_per_block / 1e9
                raise InputError(
                    f"a context of {length} tokens needs {needed:.3g} GB of cache; "
                    "raise --kv-cache-gb or lower --max-model-len"
                )
            length = blocks * BLOCK
            _log.warning("the context is limited to %d tokens; raise --kv-cache-gb for more", length)
        # Twice what can run at once leaves as much again for cached prefixes.
        return length, min(blocks, 2 * options.max_sequences * blocks_for(length))


def _load_tokenizer(source: str) -> Any:
    try:
        tokenizer: Any = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # The hub, tokenizers and transformers share no base class.
        raise InputError(f"cannot load a tokenizer from {source}: {one_line(error)}") from error
    # Without tokenizer files, transformers makes up a tokenizer that knows only special tokens.
    if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) <= len(tokenizer.all_special_ids):
        raise InputError(f"{source} has no tokenizer.json; save the tokenizer beside the weights")
    return tokenizer
