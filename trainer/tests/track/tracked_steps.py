"""Prints the steps of each curve that a run gave TensorBoard and an offline wandb, doubled ones included."""

import json
import sys
from pathlib import Path

from tracked_runs import events, offline_records, values

run, steps = Path(sys.argv[1]), {}
for event in events(run):
    for value in event.summary.value:
        steps.setdefault(f"tensorboard {value.tag}", []).append(event.step)
for path in run.glob("wandb/offline-*/*.wandb"):
    for record in offline_records(path):
        row = values(record.history.item)
        for tag in {key.split(".")[0] for key in row}:
            steps.setdefault(f"wandb {tag}", []).append(row["step"])
print(json.dumps(steps))
