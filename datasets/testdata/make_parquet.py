"""Write this folder's Parquet fixtures with pyarrow, as users' files are written."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

HERE = Path(__file__).parent
CONTEXT = (
    "Document 1:\nAda\nAda lives in Lima.\n\nDocument 7:\nis quoted.\n\n"
    "Document 2:\nBen\nBen plays the cello."
)


def columns(pairs, key):
    return {"title": [p[0] for p in pairs], key: [p[1] for p in pairs]}


def verl(source, content, truth):
    return {
        "data_source": source,
        "prompt": [{"role": "user", "content": content}],
        "context": CONTEXT,
        "ability": "memory",
        "reward_model": {"style": "rule", "ground_truth": truth},
        "extra_info": {"index": 0, "question": content, "num_docs": 2},
    }


hotpot = json.loads((HERE / "hotpot.json").read_text(encoding="utf-8"))
for record in hotpot:
    record["id"] = record.pop("_id")
    record["context"] = columns(record["context"], "sentences")
    record["supporting_facts"] = columns(record["supporting_facts"], "sent_id")

HOME, PLAYS = "Where does Ada live?", "What does Ben play?"
for name, rows in {
    "hotpot": hotpot,
    "memagent": [verl("hotpotqa", PLAYS, ["cello", "violoncello"])],
    "atommem": [
        verl("multiquery-hotpotqa", [HOME, PLAYS], [["Lima"], ["cello", "violoncello"]]),
        verl("multiquery-hotpotqa", [PLAYS], [["cello", "violoncello"]]),
    ],
}.items():
    pq.write_table(
        pa.Table.from_pylist(rows),
        HERE / f"{name}.parquet",
        row_group_size=1,
        write_statistics=False,
    )

for name, options in {
    "snappy": {"compression": "snappy"},
    "zstd": {"compression": "zstd", "data_page_version": "2.0"},
    "checksums": {"compression": "none", "write_page_checksum": True},
}.items():
    pq.write_table(
        pa.table({"question": [HOME], "answer": [["Lima"]]}),
        HERE / f"small_{name}.parquet",
        store_schema=False,
        write_statistics=False,
        **options,
    )
