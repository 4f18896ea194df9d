"""Writes a random model as an ordinary Hugging Face folder."""

from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from tokenizers import Tokenizer
from transformers import PreTrainedModel, PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from memroll_trainer import _model_folder
from memroll_trainer._init.vocabulary import CHAT_TEMPLATE, END


class Shape(NamedTuple):
    hidden_size: int
    mlp_size: int
    layers: int
    heads: int
    context_tokens: int


def write(tokenizer: Tokenizer, shape: Shape, seed: int, out: Path) -> int:
    """Saves a new model of that shape, and returns the number of parameters."""
    transformers.logging.disable_progress_bar()
    config = Qwen3Config(
        vocab_size=tokenizer.get_vocab_size(),
        hidden_size=shape.hidden_size,
        intermediate_size=shape.mlp_size,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.heads,
        head_dim=shape.hidden_size // shape.heads,
        max_position_embeddings=shape.context_tokens,
        tie_word_embeddings=True,
        # The usual 0.02 suits a width of several hundred; a narrow model learns faster from larger weights.
        initializer_range=0.48 / shape.hidden_size**0.5,
        eos_token_id=tokenizer.token_to_id(END),
    )
    torch.manual_seed(seed % 2**64)
    return save(Qwen3ForCausalLM(config), tokenizer, out)


def save(model: PreTrainedModel, tokenizer: Tokenizer, out: Path) -> int:
    """Writes the folder whole or not at all, and returns the number of parameters."""
    with _model_folder.writing(out) as draft:
        model.save_pretrained(draft)
        PreTrainedTokenizerFast(
            tokenizer_object=tokenizer,
            eos_token=END,
            pad_token=END,
            chat_template=CHAT_TEMPLATE,
            model_max_length=model.config.max_position_embeddings,
        ).save_pretrained(draft)
        _model_folder.share_weights(draft)
    return sum(parameter.numel() for parameter in model.parameters())
