"""Hold what a server was seen to serve to the checkpoints and batches of its runs, and print the findings.

Usage: python recheck_versions.py NOTES.json STARTING-MODEL TEMPERATURE

NOTES.json has the server's replies and loads for each run folder, as handoff_test.go notes them.
"""

import functools
import hashlib
import json
import re
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from transformers import AutoModelForCausalLM

torch.set_num_threads(1)  # more would spin on a busy machine


def version_of(label: str) -> int:
    numbered = re.search(r"-v(\d+)$", label)
    return int(numbered[1]) if numbered else 0


def oldest(choice: dict[str, Any]) -> int:
    return min(version_of(span["version"]) for span in choice["weight_versions"])


@functools.cache
def model_of(run: Path, version: int) -> Any:
    folder = run / "checkpoints" / str(version) if version else sys.argv[2]
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def is_checkpoint(run: Path, load: dict[str, Any]) -> bool:
    weights = model_of(run, version_of(load["weight_version"])).state_dict()
    served = {name.rpartition(":")[2]: digest for name, digest in load["checksums"].items()}
    return served == {name: hashlib.sha256(tensor.numpy()).hexdigest() for name, tensor in weights.items()}


@torch.no_grad()
def gap(model: Any, choice: dict[str, Any], span: dict[str, Any]) -> float:
    """Returns how far a span's logprobs are from the model's."""
    ids = choice["token_ids"]
    logits = model(torch.tensor([choice["prompt_token_ids"] + ids[:-1]]), logits_to_keep=len(ids)).logits[0]
    logprobs = (logits / float(sys.argv[3])).log_softmax(-1)[range(len(ids)), ids]
    gaps = logprobs - torch.tensor(choice["logprobs"]["token_logprobs"])
    return float(gaps[span["start"] : span["end"]].abs().max())


def key(prompt: list[int], completion: list[int], logprobs: list[float]) -> str:
    return repr((prompt, completion, np.array(logprobs, np.float32).tobytes()))


def findings(run: Path, notes: dict[str, Any]) -> dict[str, Any]:
    # Where the model is sure of itself, two versions can give the very same reply.
    alike = defaultdict(list)
    for choice in (reply["choices"][0] for reply in notes["replies"]):
        if choice["token_ids"] and choice["logprobs"]:
            logprobs = choice["logprobs"]["token_logprobs"]
            alike[key(choice["prompt_token_ids"], choice["token_ids"], logprobs)].append(choice)
    rows = spanning = staleness = 0
    wrong_versions = []
    logprob_gap = gap_to_older = 0.0
    for file in run.glob("batches/*.arrow"):
        for row in pa.ipc.open_file(file).read_all().to_pylist():
            replies = alike[key(row["prompt_ids"], row["completion_ids"], row["logprobs"])]
            choice = next((c for c in replies if oldest(c) == row["policy_version"]), replies[0])
            spans = choice["weight_versions"]
            versions = [version_of(span["version"]) for span in spans]
            rows += 1
            if row["policy_version"] != oldest(choice):
                wrong_versions.append(f"{file.name} has version {row['policy_version']} for {spans}")
            staleness = max(staleness, int(file.stem) - 1 - oldest(choice))
            for version, span in zip(versions, spans, strict=True):
                logprob_gap = max(logprob_gap, gap(model_of(run, version), choice, span))
            if len(set(versions)) > 1:
                spanning += 1
                gap_to_older = max(gap_to_older, gap(model_of(run, versions[0]), choice, spans[-1]))
    return {
        "rows": rows,
        "spanning": spanning,
        "wrong_versions": wrong_versions,
        "wrong_weights": [load["weight_version"] for load in notes["loads"] if not is_checkpoint(run, load)],
        "staleness": staleness,
        "logprob_gap": logprob_gap,
        "gap_to_older": gap_to_older,
    }


runs = json.loads(Path(sys.argv[1]).read_text())
print(json.dumps({Path(run).name: findings(Path(run), notes) for run, notes in runs.items()}))
