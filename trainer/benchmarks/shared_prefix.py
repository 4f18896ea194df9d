"""Times one trainer step with shared prefixes against one with plain rows, and compares their gradients.

The batch is 16 rows that share 4,600 tokens and have 500 prompt and 500 completion tokens of their own.
The default model is a random Qwen3 in Qwen3-8B's proportions: MLP 3 times the hidden size, 4 query heads to
a key head, and an output layer of about 9% of the layers' weights. On a CPU it reports CPU time, which
other load on the machine disturbs less than it does wall time.
"""

import argparse
import dataclasses
import tempfile
import time
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from memroll_trainer._train import launch, settings, world
from memroll_trainer._train.batch import Batch
from memroll_trainer._train.grpo import train_on
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.rows import Row
from memroll_trainer._train.source import Source

ROWS, SHARED, OWN_PROMPT, COMPLETION = 16, 4600, 500, 500


class Comparable(Learner):
    """Keeps each step's gradient, on the host."""

    def step(self, rate: float, settings: settings.Settings) -> float:
        self.gradient = [w.grad.to("cpu", copy=True) for w in self.trained().values() if w.grad is not None]
        return super().step(rate, settings)


def write_model(folder: str, hidden: int, layers: int) -> str:
    shape: dict[str, Any] = {
        "hidden_size": hidden,
        "intermediate_size": 3 * hidden,
        "num_hidden_layers": layers,
        "num_attention_heads": hidden // 64,
        "num_key_value_heads": max(1, hidden // 256),
        "head_dim": 64,
        "vocab_size": hidden * layers,
    }
    torch.manual_seed(0)
    transformers.logging.disable_progress_bar()
    transformers.Qwen3ForCausalLM(transformers.Qwen3Config(**shape)).save_pretrained(folder)
    encoder = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, "?"))
    transformers.PreTrainedTokenizerFast(tokenizer_object=encoder).save_pretrained(folder)
    return folder


def make_batch(vocabulary: int) -> Batch:
    random = np.random.default_rng(0)
    ids = random.integers(vocabulary, size=(ROWS, SHARED + OWN_PROMPT + COMPLETION), dtype=np.int32)
    ids[:, :SHARED] = ids[0, :SHARED]
    return Batch(
        rows=[
            Row(r[:-COMPLETION], r[-COMPLETION:], i * COMPLETION, ("g", 0), SHARED) for i, r in enumerate(ids)
        ],
        temperature=1.0,
        incomparable="the ids are random",
        groups=["g"] * ROWS,
        members=list(range(ROWS)),
        advantages=np.linspace(-0.5, 0.5, ROWS),
        versions=np.zeros(ROWS, np.int64),
        sampler_logprobs=np.full(ROWS * COMPLETION, -np.log(vocabulary), np.float32),
    )


def measure(options: settings.Settings, ranks: world.World) -> tuple[float, list[torch.Tensor]]:
    learner = Comparable(Source(options.model), options, ranks)
    learner.wake()
    batch = make_batch(learner.source.limits().vocabulary)
    gpu = ranks.device.type == "cuda"
    clock = time.perf_counter if gpu else time.process_time
    if gpu:  # the first step pays for loading kernels
        train_on(learner, batch, 1, dataclasses.replace(options, learning_rate=0, lora_learning_rate=0))
    began = clock()
    (record,) = train_on(learner, batch, 1, options)
    seconds = clock() - began
    print(
        f"{'shared prefixes' if options.share_prefixes else 'plain rows':16}"
        f"{seconds:8.1f} {'s' if gpu else 'CPU s'}{record['tokens_computed']:9,} positions"
        f"   loss {record['loss']:+.8f}",
        flush=True,
    )
    return seconds, learner.gradient


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a hub id or folder, in place of the random model")
    parser.add_argument("--hidden", type=int, default=512, help="of the random model (default 512)")
    parser.add_argument("--layers", type=int, default=2, help="of the random model (default 2)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a trainer setting")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = args.model or write_model(folder, args.hidden, args.layers)
        options = settings.load(None, ["threads=1", *args.set, f"model={model}"]).trainer
        with world.joined(options, launch.Rendezvous()) as ranks:
            shared, got = measure(dataclasses.replace(options, share_prefixes=True), ranks)
            plain, want = measure(dataclasses.replace(options, share_prefixes=False), ranks)
    error = torch.nn.utils.get_total_norm([a - b for a, b in zip(got, want, strict=True)])
    error /= torch.nn.utils.get_total_norm(want)
    print(f"ratio {plain / shared:.2f}; gradients differ by {error:.1e} of their norm")


if __name__ == "__main__":
    main()
