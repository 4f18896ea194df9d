"""Holds the file that TestPyarrowReadsAndValidates writes to docs/reference/run-folder.md."""

import sys

import pyarrow as pa

text, i32, i64 = pa.string(), pa.int32(), pa.int64()
action = pa.struct([("op", text), ("id", i32), ("text", text), ("outcome", text)])
columns = pa.schema(
    [
        ("task_id", text),
        ("group_id", text),
        ("member", i32),
        ("step", i32),
        ("phase", text),
        ("chunk", i32),
        ("question_id", text),
        ("prediction", text),
        ("policy_version", i64),
        ("prompt_ids", pa.list_(i32)),
        ("completion_ids", pa.list_(i32)),
        ("prefix_id", i32),
        ("shared_prefix_len", i32),
        ("logprobs", pa.list_(pa.float32())),
        ("completion", text),
        ("finish_reason", text),
        ("actions", pa.list_(action)),
        ("retrieved", pa.list_(pa.struct([("id", i32), ("score", pa.float32())]))),
        ("reward", pa.float64()),
        ("advantage", pa.float64()),
        ("place", i64),
        ("seed", i64),
        ("max_tokens", i32),
        ("store_size", i32),
        ("overflowed", pa.bool_()),
    ]
)

file = pa.ipc.open_file(pa.memory_map(sys.argv[1]))
assert file.schema.equals(columns), file.schema
assert {k.decode(): v.decode() for k, v in file.schema.metadata.items()} == {
    "memroll.format": "1",
    "memroll.model": "scripted",
    "memroll.tokenizer_hash": "sha256:0000",
    "memroll.api": "tokens",
    "memroll.logprob_mode": "raw",
    "memroll.temperature": "1",
    "memroll.top_p": "1",
    "memroll.top_k": "0",
    "memroll.min_p": "0",
    "memroll.repetition_penalty": "1",
    "memroll.presence_penalty": "0",
    "memroll.frequency_penalty": "0",
    "memroll.max_tokens": "64",
    "memroll.advantage": "mean",
    "memroll.reward": "em",
}
assert [file.get_batch(i).num_rows for i in range(file.num_record_batches)] == [
    8,
    8,
    32,
]
table = file.read_all()
table.validate(full=True)

with open(sys.argv[1], "rb") as raw:
    data = raw.read()
assert len(data) < table.nbytes / 2, "not compressed"
assert b"\x28\xb5\x2f\xfd" in data, "not zstd"
# An Arrow file holds a whole Arrow stream after its first 8 bytes.
assert pa.ipc.open_stream(data[8:]).read_all().equals(table)

rows = table.slice(0, 16).to_pylist()
assert rows[1] == {
    "task_id": "t0",
    "group_id": "g0",
    "member": 0,
    "step": 1,
    "phase": "answer",
    "chunk": None,
    "question_id": "q1",
    "prediction": "Lima",
    "policy_version": 1,
    "prompt_ids": [1, 4, 100],
    "completion_ids": [100, 8, 9],
    "prefix_id": 1,
    "shared_prefix_len": 2,
    "logprobs": [-1.25, -2, -0.125],
    "completion": "<answer>Lima</answer>",
    "finish_reason": "stop",
    "actions": [{"op": "answer", "id": None, "text": "Lima", "outcome": "applied"}],
    "retrieved": [{"id": 1, "score": 0.75}],
    "reward": 1,
    "advantage": 0.75,
    "place": 0,
    "seed": 1,
    "max_tokens": 64,
    "store_size": 1,
    "overflowed": False,
}, rows[1]
odd = rows[8]
assert (odd["chunk"], odd["question_id"], odd["prediction"]) == (0, None, None), odd
assert odd["completion"] == "cut \ufffd\ufffd", odd
assert [(a["id"], a["text"]) for a in odd["actions"]] == [(1, "\ufffd"), (None, "")], odd
