"""Times a trainer step against one of TRL's GRPOTrainer on the same rows and model, and compares the results.

A step is a forward pass, a backward pass and AdamW's update, on 16 rows of one group. Both sides use the same
precision, threads and `gradient_checkpointing`. TRL runs its own `train()`, is handed the rows in place of
generating them, and is timed from when it has their rewards. It takes one row at a time, and prompts are of
one length, so it computes no padding and needs no mask.

The default model is a random Qwen3 whose weights have Qwen3-8B's proportions: MLP 3 times the hidden size, 4
query heads to a key head, and an output layer of about 9% of the layers' weights. On a CPU the times are CPU
times, which other load on the machine disturbs less than it does wall time. The result is one line of JSON.
"""

import argparse
import contextlib
import gc
import importlib
import io
import json
import os
import tempfile
import time
import warnings
from typing import Any, NamedTuple
from unittest import mock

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

MEMBERS, TEMPERATURE = 16, 0.7
# Tokens of a member's own: its memory in the prompt, and its completion.
MEMORY, COMPLETIONS = 500, np.linspace(250, 750, MEMBERS).round().astype(int)
# Tokens that the members share: the instructions and the question, and a chunk while they read.
SHARED = {"reading": 4600, "answering": 600}


class Step(NamedTuple):
    seconds: float
    loss: float
    gradient: dict[str, torch.Tensor]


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
    transformers.PreTrainedTokenizerFast(tokenizer_object=encoder, eos_token="?").save_pretrained(folder)
    return folder


def make_batch(vocabulary: int, shared: int, divisor: int) -> Batch:
    """Every length is divided by `divisor`. No advantage is 0, as the trainer would skip that row."""
    random = np.random.default_rng(0)

    def ids(count: int) -> Any:
        return random.integers(1, vocabulary, size=max(1, count // divisor), dtype=np.int32)

    prefix, rows, start = ids(shared), [], 0
    for length in random.permutation(COMPLETIONS):
        rows.append(Row(np.concatenate([prefix, ids(MEMORY)]), ids(length), start, ("g", 0), len(prefix)))
        start += len(rows[-1].completion)
    return Batch(
        rows=rows,
        temperature=TEMPERATURE,
        incomparable="the ids are random",
        groups=["g"] * MEMBERS,
        members=list(range(MEMBERS)),
        advantages=np.linspace(-0.5, 0.5, MEMBERS),
        versions=np.zeros(MEMBERS, np.int64),
        sampler_logprobs=np.zeros(start, np.float32),
    )


def clock(device: torch.device) -> float:
    if device.type != "cuda":
        return time.process_time()
    torch.cuda.synchronize(device)
    return time.perf_counter()


def keep_gradient(model: torch.nn.Module, device: torch.device, into: dict[str, torch.Tensor]) -> float:
    """Copies the gradient to the host, and returns the seconds that this took."""
    began = clock(device)
    into.update({n: w.grad.to("cpu", copy=True) for n, w in model.named_parameters() if w.grad is not None})
    return clock(device) - began


def ours(batch: Batch, options: settings.Settings, ranks: world.World) -> Step:
    learner, copying = Learner(Source(options.model), options, ranks), []
    gradient: dict[str, torch.Tensor] = {}
    learner.wake()
    learner.optimizer.register_step_pre_hook(
        lambda *_: copying.append(keep_gradient(learner.model, ranks.device, gradient))
    )
    began = clock(ranks.device)
    (record,) = train_on(learner, batch, 1, options)
    return Step(clock(ranks.device) - began - sum(copying), record["loss"], gradient)


def trls(batch: Batch, options: settings.Settings, ranks: world.World, folder: str) -> Step:
    os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
    warnings.filterwarnings("ignore", "`gradient_checkpointing` is deprecated")
    trl, datasets = importlib.import_module("trl"), importlib.import_module("datasets")
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    gradient: dict[str, torch.Tensor] = {}
    times: dict[str, float] = {}
    fed: list[int] = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: fed.append(ids[0].numel()))

    def rollouts(*_: Any) -> dict[str, Any]:
        prompts, completions = zip(
            *((r.prompt.tolist(), r.completion.tolist()) for r in batch.rows), strict=True
        )
        return {"prompt_ids": list(prompts), "completion_ids": list(completions), "logprobs": None}

    def rewards(**_: Any) -> Any:
        times["began"] = clock(ranks.device)
        return batch.advantages.tolist()  # their mean is 0

    class Watch(transformers.TrainerCallback):
        def on_pre_optimizer_step(self, *_: Any, **__: Any) -> None:
            times["copying"] = keep_gradient(model, ranks.device, gradient)

        def on_step_end(self, *_: Any, **__: Any) -> None:
            times["ended"] = clock(ranks.device)

    config = trl.GRPOConfig(
        output_dir=folder,
        use_cpu=ranks.device.type == "cpu",
        bf16=ranks.dtype == torch.bfloat16,
        gradient_checkpointing=options.gradient_checkpointing,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=MEMBERS,
        num_generations=MEMBERS,
        max_steps=1,
        learning_rate=options.learning_rate,
        max_grad_norm=options.max_grad_norm,
        temperature=batch.temperature,
        loss_type="dapo",
        scale_rewards="none",
        epsilon=options.clip_low,
        epsilon_high=options.clip_high,
        beta=0.0,
        disable_dropout=True,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    trainer = trl.GRPOTrainer(
        model=model,
        reward_funcs=rewards,
        rollout_func=rollouts,
        args=config,
        train_dataset=datasets.Dataset.from_dict({"prompt": ["?"]}),
        processing_class=transformers.AutoTokenizer.from_pretrained(options.model),
        callbacks=[Watch()],
    )
    # On a CPU alone, TRL would compute logits for the prompt too. This makes it skip them, as on a GPU.
    as_on_a_gpu = mock.patch("trl.trainer.utils._use_triton", return_value=True)
    with as_on_a_gpu, contextlib.redirect_stdout(io.StringIO()):
        loss = trainer.train().training_loss
    if sum(fed) > sum(len(row.prompt) + len(row.completion) for row in batch.rows):
        raise SystemExit(f"TRL {trl.__version__} computed padding or a row twice, so the ratio is not fair")
    return Step(times["ended"] - times["began"] - times["copying"], loss, gradient)


def compare(batch: Batch, options: settings.Settings, ranks: world.World, folder: str) -> dict[str, float]:
    got = ours(batch, options, ranks)
    gc.collect()
    want = trls(batch, options, ranks, folder)
    gc.collect()
    norm = torch.nn.utils.get_total_norm
    error = norm([got.gradient[name] - gradient for name, gradient in want.gradient.items()])
    return {
        "seconds": got.seconds,
        "trl_seconds": want.seconds,
        "loss_error": abs(got.loss - want.loss),
        "gradient_error": float(error / norm(want.gradient.values())),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", help="a hub id or folder, in place of the random model")
    parser.add_argument("--hidden", type=int, default=512, help="of the random model (default 512)")
    parser.add_argument("--layers", type=int, default=2, help="of the random model (default 2)")
    parser.add_argument("--shorten", type=int, default=1, metavar="N", help="divide every length by N")
    parser.add_argument("--phase", choices=SHARED, default="reading", help="of the step (default reading)")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a trainer setting")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = args.model or write_model(folder, args.hidden, args.layers)
        # The norm is computed and never reached, because clipping would hide a gradient of the wrong scale.
        options = settings.load(None, ["threads=1", "max_grad_norm=1e9", *args.set, f"model={model}"]).trainer
        if options.lora_rank or options.kl_coef or options.entropy_coef or options.updates_per_batch > 1:
            parser.error("TRL is set up for one update of all weights, with no KL or entropy term")
        vocabulary, shared = Source(model).limits().vocabulary, SHARED[args.phase]
        with world.joined(options, launch.Rendezvous()) as ranks:
            # Neither side is timed while it loads code or kernels.
            compare(make_batch(vocabulary, shared, 100), options, ranks, folder)
            print(json.dumps(compare(make_batch(vocabulary, shared, args.shorten), options, ranks, folder)))


if __name__ == "__main__":
    main()
