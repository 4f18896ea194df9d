"""Run folders that are only their records, and readers of what the trackers got."""

import json
import struct
import subprocess
import sys
import time
from collections import defaultdict

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader


def append(run, name, **record):
    with (run / name).open("a") as file:
        file.write(json.dumps({"format": 1, **record}) + "\n")


def sample(run, batch, reward=None):
    reward = batch / 8 if reward is None else reward
    ops = {"create": {"per_step": 0.5}}
    spent = {"seconds": {"wall": 4}, "activity": {"sampling": 3}, "cache_hit_rate": 0.75}
    append(run, "metrics.jsonl", batch=batch, reward=reward, steps=10, ops=ops, **spent)


def update(run, batch, loss=None):
    append(run, "trainer.jsonl", batch=batch, update=1, loss=-batch if loss is None else loss, kl=None)


def grow(run, *batches, reward=None):
    """Adds batches that were sampled, trained on and published."""
    run.mkdir(exist_ok=True)
    (run / "control.json").write_text('{"format": 1, "batches": 100}')
    for batch in batches:
        sample(run, batch, reward)
        update(run, batch)
        (run / "checkpoints" / str(batch)).mkdir(parents=True)
    return run


def drop_last_line(path):
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:-1]))


def start(run, *flags):
    command = [sys.executable, "-m", "memroll_trainer", "track", run, "--follow", "--exit-with-stdin", *flags]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def events(run):
    paths = sorted(run.glob("tensorboard/*tfevents*"))
    return [event for path in paths for event in LegacyEventFileLoader(str(path)).Load()]


def board(run):
    """Returns each curve's points as they are stored, which must be what TensorBoard shows too."""
    curves = defaultdict(list)
    for event in events(run):
        for value in event.summary.value:
            if value.HasField("simple_value"):
                curves[value.tag].append((event.step, value.simple_value))
    shown = EventAccumulator(str(run / "tensorboard")).Reload()
    assert curves == {tag: [(e.step, e.value) for e in shown.Scalars(tag)] for tag in shown.Tags()["scalars"]}
    return dict(curves)


def offline_records(path):
    """Yields the records of a .wandb file, which is a LevelDB log after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, body = path.read_bytes(), 7, b""
    while at < len(data):
        if (room := -at % 32768) in range(1, 7):
            at += room
            continue
        _, size, part = struct.unpack_from("<IHB", data, at)
        body, at = body + data[at + 7 : at + 7 + size], at + 7 + size
        if part in (1, 4):  # the whole, or the last
            yield Record.FromString(body)
            body = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def curve(rows, tag):
    return [(row["step"], row[tag]) for row in rows if tag in row]
