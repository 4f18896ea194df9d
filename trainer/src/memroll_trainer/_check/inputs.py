"""What the trials run on: a random model, and batches of random ids."""

from pathlib import Path

import numpy as np
import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM

from memroll_trainer._check.shapes import Shape
from memroll_trainer._init import model, vocabulary
from memroll_trainer._train.batch import Batch
from memroll_trainer._train.rows import Ids, Row
from memroll_trainer._train.world import World

MEMBERS = 16


def weight_scale(shape: Shape) -> float:
    """Returns the spread of the random weights, with which logits have a spread of 1 at any width."""
    return float(shape.hidden**-0.5)


def write_model(shape: Shape, world: World, out: Path) -> int:
    """Writes a Hugging Face folder, and returns the number of parameters."""
    transformers.logging.disable_progress_bar()
    tokenizer = vocabulary.build([], 0)
    config = AutoConfig.for_model(
        shape.family,
        vocab_size=shape.vocabulary,
        hidden_size=shape.hidden,
        intermediate_size=shape.mlp,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        head_dim=shape.head_width,
        max_position_embeddings=shape.tokens,
        tie_word_embeddings=True,
        initializer_range=weight_scale(shape),
        eos_token_id=tokenizer.token_to_id(vocabulary.END),
    )
    torch.manual_seed(0)
    with world.device:  # a CPU takes most of a minute to draw a billion numbers
        made = AutoModelForCausalLM.from_config(config, dtype=world.dtype)
    return model.save(made.to("cpu"), tokenizer, out)


def random_batch(vocabulary: int, groups: int, tokens: int, seed: int) -> Batch:
    """Each group fills most of `tokens` positions, a quarter of them with its shared prefix."""
    random = np.random.default_rng(seed)
    room = 3 * tokens // 4 // MEMBERS

    def ids(most: int, least: int) -> Ids:
        return random.integers(vocabulary, size=random.integers(least, most + 1), dtype=np.int32)

    rows, start = [], 0
    for group in range(groups):
        prefix = ids(tokens // 4, tokens // 4 - 15)
        for _ in range(MEMBERS):
            prompt = np.concatenate([prefix, ids(room // 3, room // 4)])
            rows.append(Row(prompt, ids(2 * room // 3, room // 2), start, (str(group), 0), len(prefix)))
            start += len(rows[-1].completion)
    return Batch(
        rows=rows,
        temperature=1.0,
        incomparable="no model sampled these ids",
        groups=[row.family[0] for row in rows],
        members=list(range(MEMBERS)) * groups,
        advantages=np.tile(np.linspace(-1, 1, MEMBERS), groups),
        versions=np.zeros(len(rows), np.int64),
        sampler_logprobs=np.zeros(start, np.float32),
    )
