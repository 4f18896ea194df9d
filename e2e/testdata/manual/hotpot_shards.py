"""Writes the sandbox's HotpotQA files again, as `rollout data download hotpotqa` leaves them."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

OUT = Path("data/hotpotqa")
OUT.mkdir(parents=True)
for split, shards in ("train", 2), ("validation", 1):
    rows = json.loads(Path(f"sources/{split}.json").read_text())
    for row in rows:
        row["id"] = row.pop("_id")
        for field, key in ("context", "sentences"), ("supporting_facts", "sent_id"):
            row[field] = {"title": [p[0] for p in row[field]], key: [p[1] for p in row[field]]}
    for i in range(shards):
        table = pa.Table.from_pylist(rows[i::shards])
        pq.write_table(table, OUT / f"{split}-{i:05}-of-{shards:05}.parquet")
