"""Recompute a batch file with Hugging Face's libraries alone, and print how far it is from them.

Usage: python recompute.py BATCH.arrow EMBEDDING-MODEL N

Logprobs are recomputed for every Nth member.
"""

import json
import sys

import pyarrow as pa
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

torch.set_num_threads(1)  # more would spin on a busy machine
reader = pa.ipc.open_file(sys.argv[1])
table = reader.read_all()
table.validate(full=True)
metadata = {k.decode(): v.decode() for k, v in table.schema.metadata.items()}
rows = table.to_pylist()

tokenizer = AutoTokenizer.from_pretrained(metadata["memroll.model"])
# transformers 5 replaces SmolLM2's own splitting of digits; see docs/reference/servers.md.
as_written = Tokenizer.from_pretrained(metadata["memroll.model"])
model = AutoModelForCausalLM.from_pretrained(metadata["memroll.model"], dtype=torch.float32).eval()
embedder = SentenceTransformer(sys.argv[2], device="cpu")
processed = metadata["memroll.logprob_mode"] == "processed"
temperature = float(metadata["memroll.temperature"]) if processed else 1.0

logprob_gap = score_gap = 0.0
retrievals = 0
entries: dict[int, str]
prompts_equal = True
for row in rows:
    prompt, completion = row["prompt_ids"], row["completion_ids"]
    if row["member"] % int(sys.argv[3]) == 0:
        with torch.no_grad():
            logits = model(torch.tensor([prompt + completion[:-1]]), logits_to_keep=len(completion)).logits[0]
        logprobs = (logits / temperature).log_softmax(-1)[range(len(completion)), completion]
        logprob_gap = max(logprob_gap, (logprobs - torch.tensor(row["logprobs"])).abs().max().item())

    text = str(tokenizer.decode(prompt)).rsplit("<|im_start|>user\n", 1)[1].rsplit("<|im_end|>", 1)[0]
    messages = [{"role": "user", "content": text}]
    framed = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    prompts_equal &= as_written.encode(framed, add_special_tokens=False).ids == prompt

    if row["step"] == 0:
        entries, query = {}, None
    for hit in row["retrieved"]:
        entry, asked = embedder.encode([entries[hit["id"]], query], normalize_embeddings=True)
        score_gap = max(score_gap, abs(float(entry @ asked) - hit["score"]))
        retrievals += 1
    for action in row["actions"]:
        if action["outcome"] == "applied" and action["op"] in ("create", "update"):
            entries[action["id"]] = action["text"]
        if action["outcome"] == "applied" and action["op"] == "read":
            query = action["text"]

print(
    json.dumps(
        {
            "groups": reader.num_record_batches,
            "members": len({row["member"] for row in rows}),
            "rows": len(rows),
            "tokens": sum(len(row["completion_ids"]) for row in rows),
            "logprob_gap": logprob_gap,
            "prompts_equal": prompts_equal,
            "retrievals": retrievals,
            "score_gap": score_gap,
        }
    )
)
