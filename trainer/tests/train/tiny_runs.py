"""Tiny models, batch files and run folders for the trainer's tests."""

import collections
import hashlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
import transformers
import yaml
from safetensors import safe_open
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers

from memroll_trainer._cli import main
from memroll_trainer._train.learner import Learner
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.source import Source
from memroll_trainer._train.world import World

# An odd size, so that two ranks hold uneven shards.
WORDS = ["<unk>", "<eos>", "<end>", *(f"w{i}" for i in range(3, 37))]
HASH = "sha256:" + hashlib.sha256("".join(f"{i}\t{w}\n" for i, w in enumerate(WORDS)).encode()).hexdigest()

ROOT = Path(__file__).parents[3]
GO_BATCH = ROOT / "trainer_bridge" / "testdata" / "format1.arrow"
# From the writer's file and not from the reader under test. Columns that a step leaves out are null.
SCHEMA = pa.schema([(field.name, field.type) for field in pa.ipc.open_file(GO_BATCH).schema])
METADATA = {
    "format": 1,
    "api": "tokens",
    "tokenizer_hash": HASH,
    "logprob_mode": "processed",
    "temperature": 1,
    "top_p": 1,
    "top_k": 0,
    "min_p": 0,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}


def make_model(path, kind="qwen3", seed=0, dtype=torch.float32, **changes):
    shape = {
        "vocab_size": len(WORDS),
        "hidden_size": 16,
        "intermediate_size": 24,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 4,
        "max_position_embeddings": 256,
        "initializer_range": 0.2,
        "tie_word_embeddings": True,
        "attention_dropout": 0.3,  # every comparison fails if dropout is on
        "pad_token_id": None,
        "bos_token_id": None,
        "eos_token_id": 1,
    }
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(kind, **{**shape, **changes})
    transformers.logging.disable_progress_bar()
    transformers.AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(path)
    encoder = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    encoder.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    encoder.add_special_tokens(WORDS[:3])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=encoder, eos_token="<eos>")
    tokenizer.save_pretrained(path)
    return path


def load(path, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(path, **options).eval()


def make_steps(seed=0, shared=0, advantages=((0.5, -0.25, -0.25), (0, 0), (1, -1)), version=0):
    """Returns two steps of uneven length for each member of each group."""
    random, steps = np.random.default_rng(seed), []

    def ids(count):
        return random.integers(3, len(WORDS), count).tolist()

    for group, members in enumerate(advantages):
        prefixes = [ids(shared), ids(shared + 3 if shared else 0)]
        for member, advantage in enumerate(members):
            for step, prefix in enumerate(prefixes):
                completion = ids(random.integers(1, 7))
                steps.append(
                    {
                        "group_id": f"g{group}",
                        "member": member,
                        "policy_version": version,
                        "prompt_ids": prefix + ids(random.integers(1, 9)),
                        "completion_ids": completion,
                        "prefix_id": step,
                        "shared_prefix_len": len(prefix),
                        "logprobs": random.uniform(-5.5, -2.5, len(completion)).tolist(),
                        "advantage": advantage,
                    }
                )
    return steps


def step_logprobs(model, step, temperature=1.0):
    """The oracle: the model's own forward pass on one unpadded row. Returns logprobs and entropies."""
    prompt, completion = step["prompt_ids"], step["completion_ids"]
    logits = model(input_ids=torch.tensor([prompt + completion])).logits[0, len(prompt) - 1 : -1]
    logprobs = (logits.float() / temperature).log_softmax(-1)
    return logprobs[range(len(completion)), completion], -(logprobs.exp() * logprobs).sum(-1)


def sampled_by(model, steps, temperature=1.0):
    with torch.no_grad():
        return [{**step, "logprobs": step_logprobs(model, step, temperature)[0].tolist()} for step in steps]


def write_batch(run, number, steps, **metadata):
    metadata = {f"memroll.{key}": str(value) for key, value in {**METADATA, **metadata}.items()}
    schema = SCHEMA.with_metadata(metadata)
    path = run / "batches" / f"{number:06d}.arrow"
    path.parent.mkdir(parents=True, exist_ok=True)
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_file(str(path.with_name(".draft")), schema, options=options) as writer:
        for group in dict.fromkeys(step["group_id"] for step in steps):
            writer.write(pa.RecordBatch.from_pylist([s for s in steps if s["group_id"] == group], schema))
    path.with_name(".draft").rename(path)
    return path


def make_run(run, model, batches=0, shared=0, **settings):
    run.mkdir(exist_ok=True)
    trainer = {"model": str(model), "device": "cpu", "threads": 1, "learning_rate": 0.01, **settings}
    trainer.setdefault("max_logprob_gap", 0)  # make_steps makes its logprobs up
    config = {"seed": 7, "env": {"dialect": "paper"}, "trainer": trainer}
    (run / "config.yaml").write_text(yaml.safe_dump(config))
    for number in range(1, batches + 1):
        write_batch(run, number, make_steps(number, shared, version=number - 1))
    return run


def write_control(run, batches, keep_from=0, keep=(), **fields):
    draft = run / ".control"
    fields.update(format=1, batches=batches, keep_from=keep_from, keep=keep)
    draft.write_text(json.dumps(fields))
    draft.rename(run / "control.json")


def train(run, *flags):
    assert main(["train", str(run), *flags]) == 0
    return run


def refusal(capsys, *arguments):
    """Runs a command that must be refused, and returns the one line that says why."""
    capsys.readouterr()
    assert main([str(argument) for argument in arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


def start(*arguments, launcher=(), **options):
    command = [sys.executable, *launcher, "-m", "memroll_trainer", *map(str, arguments)]
    return subprocess.Popen(command, env={**os.environ, "OMP_NUM_THREADS": "1"}, **options)


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def lines(run):
    return [json.loads(line) for line in (run / "trainer.jsonl").read_text().splitlines()]


def status(run):
    path = run / "trainer.status.json"
    return json.loads(path.read_text()) if path.exists() else {"state": None}


def versions(parent):
    return sorted(int(path.name) for path in parent.iterdir())


def weights(folder):
    (path,) = folder.glob("*.safetensors")
    return load_file(path)


def stored(folder):
    return {name: tensor for path in folder.glob("*.safetensors") for name, tensor in load_file(path).items()}


def bits(folder):
    return {name: tensor.view(torch.uint8).numpy().tobytes() for name, tensor in stored(folder).items()}


def patches(run):
    return sorted(int(path.stem.removeprefix("patch-")) for path in run.glob("patches/patch-*"))


def assert_patches_lead_to_checkpoints(run, first=2):
    """Applies each patch to the checkpoint before it, without the trainer's own reader."""
    for version in range(first, patches(run)[-1] + 1):
        tensors, done = stored(run / "checkpoints" / str(version - 1)), collections.Counter()
        with safe_open(run / "patches" / f"patch-{version:012d}.safetensors", "pt") as file:
            for entry in json.loads(file.metadata()["patches"]):
                group, tensor = entry["group"], tensors[entry["name"]]
                part = slice(done[group], done[group] + entry["count"])
                assert entry["shape"] == list(tensor.shape)
                tensor.view(-1)[file.get_tensor(f"{group}.indices")[part]] = file.get_tensor(
                    f"{group}.values"
                )[part]
                done[group] = part.stop
        got = {name: tensor.view(torch.uint8).numpy().tobytes() for name, tensor in tensors.items()}
        assert got == bits(run / "checkpoints" / str(version))


def optimizer_state(run):
    """Returns the saved master weights and moments, whole, however many ranks wrote them."""
    (folder,) = (run / "optimizer").iterdir()
    shards = [load_file(path) for path in sorted(folder.glob("*.safetensors"))]
    return {k: torch.cat([s[k] for s in shards]) if v.dim() else v for k, v in shards[0].items()}


def assert_identical(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


class Recording(Learner):
    """A learner that keeps each update's gradient before clipping."""

    def __init__(self, model, **settings):
        self.settings = Settings(model=str(model), max_logprob_gap=0, **settings)
        dtype = torch.bfloat16 if self.settings.precision == "bf16" else torch.float32
        super().__init__(Source(str(model)), self.settings, World(torch.device("cpu"), dtype))
        self.gradients = []
        self.wake()

    def step(self, rate, settings):
        self.gradients.append({name: weight.grad.clone() for name, weight in self.trained().items()})
        return super().step(rate, settings)
