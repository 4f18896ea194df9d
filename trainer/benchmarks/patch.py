"""Trains a real model in bf16 at a rate of 1e-6, and prints as JSON what each version hands to the servers.

The batches are the starting model's own samples, with made-up rewards. The master weights start as bf16
values, so in these first steps few have drifted far enough to round otherwise. `ceiling` is therefore also
given, by arithmetic: the share in a long run, if every step moved every weight by the whole rate.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow as pa
import torch

from memroll_trainer import _patch
from memroll_trainer._train import batch, checkpoint
from memroll_trainer._train.source import Source

RATE, MEMBERS, COMPLETION = 1e-6, 2, 12  # few tokens, as most CPUs are slow in bf16
PROMPT = "A note worth keeping:"


def write_batches(source: Source, run: Path, count: int) -> None:
    prompt = source.encoder.encode(PROMPT).ids
    ids, logprobs = torch.tensor([prompt] * count * MEMBERS), []
    model = source.load(torch.float32)
    torch.manual_seed(0)
    with torch.no_grad():
        for _ in range(COMPLETION):
            choices = model(ids, use_cache=False, logits_to_keep=1).logits[:, -1].log_softmax(-1)
            chosen = choices.exp().multinomial(1)
            ids = torch.cat([ids, chosen], 1)
            logprobs.append(choices.gather(1, chosen))
    about = {"format": 1, "temperature": 1, "logprob_mode": "raw", **batch._NEUTRAL}
    about["tokenizer_hash"] = source.limits().tokenizer_hashes[0]
    schema = pa.schema(batch._COLUMNS, {f"memroll.{key}": str(value) for key, value in about.items()})
    steps = [
        {
            "group_id": "g",
            "member": row % MEMBERS,
            "policy_version": 0,
            "prompt_ids": prompt,
            "completion_ids": ids[row, len(prompt) :].tolist(),
            "prefix_id": 0,
            "shared_prefix_len": len(prompt),
            "logprobs": sampled,
            "advantage": row % 2 - 0.5,
        }
        for row, sampled in enumerate(torch.cat(logprobs, 1).tolist())
    ]
    (run / "batches").mkdir()
    for number in range(count):
        with pa.ipc.new_file(str(run / "batches" / f"{number + 1:06d}.arrow"), schema) as writer:
            writer.write(pa.RecordBatch.from_pylist(steps[number * MEMBERS :][:MEMBERS], schema))


def ceiling(tensors: checkpoint.Weights) -> float:
    """A weight rounds to another bf16 value with the chance rate / gap, and then costs 6 bytes."""
    changed = 0.0
    for tensor in tensors.values():
        gap = 2 ** (tensor.float().abs().log2().floor() - 7)
        changed += (RATE / gap).clamp(max=1).sum().item()
    return 6 * changed / sum(tensor.nbytes for tensor in tensors.values())


def patches_give_the_last_checkpoint(run: Path, versions: int) -> bool:
    tensors, last = (checkpoint.read(run / "checkpoints" / str(version)) for version in (1, versions))
    for path in sorted(run.glob("patches/*.safetensors")):
        _patch.apply(_patch.read(path), tensors)
    return all(
        tensor.view(torch.int16).equal(tensors[name].view(torch.int16)) for name, tensor in last.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True, help="a hub id or folder")
    parser.add_argument("--versions", type=int, default=6, help="batches to train on (default 6)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder)
        write_batches(Source(args.model), run, args.versions)
        (run / "control.json").write_text(
            json.dumps({"format": 1, "batches": args.versions, "patches": True})
        )
        command = [sys.executable, "-m", "memroll_trainer", "train", folder, f"--model={args.model}"]
        settings = ["precision=bf16", f"learning_rate={RATE}", "gradient_checkpointing=false"]
        subprocess.run(command + [f"--set={setting}" for setting in settings], stdout=sys.stderr, check=True)
        first, *later = map(json.loads, (run / "trainer.jsonl").read_text().splitlines())
        figures = {
            "whole": first["handoff_bytes"],
            "later": [record["handoff_bytes"] for record in later],
            "whole_seconds": first["handoff_seconds"],
            "later_seconds": [record["handoff_seconds"] for record in later],
            "ceiling": ceiling(checkpoint.read(run / "checkpoints" / "1")),
            "equal": patches_give_the_last_checkpoint(run, args.versions),
        }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
