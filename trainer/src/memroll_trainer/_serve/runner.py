"""Forward passes: spans in, next-token logits out."""

import inspect
import logging
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from memroll_trainer._errors import one_line
from memroll_trainer._serve.attention import IMPLEMENTATION, KVCache, Row, Step, UnsupportedAttentionError
from memroll_trainer._serve.blocks import BLOCK
from memroll_trainer._serve.sequence import Span

_log = logging.getLogger(__name__)


class Runner(Protocol):
    bytes_per_block: int
    shares_blocks: bool

    def reset(self, blocks: int) -> None:
        """Drops all keys and values. Room for `blocks` is taken when it is first needed."""

    def forward(self, spans: list[Span]) -> Tensor:
        """Returns a row of logits for each span that samples, in order."""


def runner_for(model: PreTrainedModel) -> Runner:
    """Returns the packed runner if it reproduces the model's own forward pass, else the sequential one."""
    original = model.config._attn_implementation
    try:
        return PackedRunner(model)
    except Exception as error:  # Model code that cannot take packed input fails in any way it likes.
        _log.warning("serving without batching or a prefix cache, because %s", one_line(error))
        if model.config._attn_implementation == IMPLEMENTATION:
            model.set_attn_implementation(original)
        return SequentialRunner(model)


class PackedRunner:
    """Computes all spans in one pass, over the paged cache."""

    shares_blocks = True

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        self._cache = KVCache(2)
        self._check()
        self.bytes_per_block = self._cache.bytes_per_block()

    def reset(self, blocks: int) -> None:
        self._cache = KVCache(blocks)

    def forward(self, spans: list[Span]) -> Tensor:
        tokens: list[int] = []
        rows, wanted = [], []
        for span in spans:
            rows.append(Row(len(tokens), span.start, span.end, span.sequence.blocks))
            tokens += span.sequence.tokens[span.start : span.end]
            if span.samples:
                wanted.append(len(tokens) - 1)
        return self._forward(tokens, rows, wanted)[0]

    def _forward(self, tokens: list[int], rows: list[Row], wanted: list[int]) -> tuple[Tensor, Step]:
        device = self._model.device
        step = Step(self._cache, rows, device)
        output = self._model(
            input_ids=torch.from_numpy(np.array([tokens], dtype=np.int64)).to(device),
            position_ids=step.positions[None],
            logits_to_keep=torch.tensor(wanted, device=device, dtype=torch.long),
            use_cache=False,
            paged_step=step,
        )
        return output.logits[0], step

    def _check(self) -> None:
        """Switches the model to paged attention, and raises unless that gives the same logprobs."""
        model, config = self._model, self._model.config.get_text_config()
        kinds = getattr(config, "layer_types", None)
        if not model.is_backend_compatible():
            raise UnsupportedAttentionError("the model's attention cannot be replaced")
        if other := set(kinds or ()) - {"full_attention", "sliding_attention"}:
            raise UnsupportedAttentionError(f"the model has {min(other)} layers")
        if _rope_switch(model):
            raise UnsupportedAttentionError("the model's position encoding depends on the input's length")

        tokens = [(7 + 131 * i) % config.vocab_size for i in range(12)]
        expected = model(input_ids=torch.tensor([tokens], device=model.device), use_cache=False).logits[0]
        model.set_attn_implementation(IMPLEMENTATION)
        # Two sequences in one pass, then the second one's last token from the cache.
        rows = [Row(0, 0, 5, [0]), Row(5, 0, 11, [1])]
        packed, step = self._forward(tokens[-5:] + tokens[:11], rows, list(range(5, 16)))
        cached, _ = self._forward(tokens[11:], [Row(0, 11, 12, [1])], [0])

        # A window longer than this probe would go unnoticed if only the model's own mask applied it.
        window = getattr(config, "sliding_window", None) or None
        layers = kinds or ["sliding_attention"] * config.num_hidden_layers
        if step.windows != [window if kind == "sliding_attention" else None for kind in layers]:
            raise UnsupportedAttentionError("the model's layers do not match its configuration")
        gap = (torch.cat([packed, cached]).float().log_softmax(-1) - expected.float().log_softmax(-1)).abs()
        if not (gap.max() < 1e-3 if model.dtype == torch.float32 else gap.mean() < 0.25):
            raise UnsupportedAttentionError(f"packed input changes its logprobs by {gap.max():.2g}")


class SequentialRunner:
    """Computes one span at a time with the model's own attention and cache, which suits any model."""

    shares_blocks = False

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model
        config = model.config.get_text_config()
        parameters = inspect.signature(model.forward).parameters
        self._cache_name = next(
            (n for n in ("cache", "past_key_values", "cache_params") if n in parameters), ""
        )
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in parameters else {}
        self._rope_switch = _rope_switch(model)
        # An estimate, from ordinary attention, so that --kv-cache-gb still limits what runs at once.
        heads = getattr(config, "num_attention_heads", 1)
        width = config.hidden_size * (getattr(config, "num_key_value_heads", None) or heads) // heads
        self.bytes_per_block: int = 2 * config.num_hidden_layers * width * model.dtype.itemsize * BLOCK

    def reset(self, blocks: int) -> None:
        """Does nothing: each sequence carries its own cache."""

    def forward(self, spans: list[Span]) -> Tensor:
        # A prompt is computed whole, with its last span: not every cache can take it in pieces.
        logits = [self._forward(span) for span in spans if span.samples]
        return torch.stack(logits) if logits else torch.empty(0)

    def _forward(self, span: Span) -> Tensor:
        sequence = span.sequence
        if span.start == self._rope_switch:
            sequence.model_cache = None
        start = 0 if sequence.model_cache is None else span.start
        tokens = torch.tensor([sequence.tokens[start:]], device=self._model.device)
        cache = {self._cache_name: sequence.model_cache, "use_cache": True} if self._cache_name else {}
        output = self._model(input_ids=tokens, **cache, **self._last_only)
        sequence.model_cache = getattr(output, self._cache_name, None)
        logits: Tensor = output.logits[0, -1].clone()
        return logits


def _rope_switch(model: PreTrainedModel) -> int | None:
    """Returns the length past which LongRoPE encodes every position anew, making cached keys stale."""
    rope = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    return rope.get("original_max_position_embeddings") if rope.get("rope_type") == "longrope" else None
