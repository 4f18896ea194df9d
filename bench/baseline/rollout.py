"""The benchmark's baseline: the episodes of `rollout run`, as a capable user would write them in Python.

Every trajectory is an asyncio task that moves at its own pace. It uses uvloop, the openai client on
aiohttp, one embedding call for a step's texts, and FAISS on one thread. With --tuned it also borrows
memroll's savings: raw JSON, and a chunk or an entry encoded once.
"""

import argparse
import asyncio
import base64
import functools
import hashlib
import itertools
import json
import re
import string
import struct
import unicodedata
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import openai
import pyarrow as pa
import tokenizers
import uvloop
from memory import Memory, Vectors

GROUP_SIZE, GROUPS_PER_BATCH, CHUNK_TOKENS, MAX_TOKENS = 16, 16, 4096, 4096
PUNCTUATION = str.maketrans("", "", string.punctuation)

Json = dict[str, Any]

SCHEMA = pa.schema(
    {
        **dict.fromkeys(["task_id", "group_id", "phase", "question_id", "prediction"], pa.string()),
        **dict.fromkeys(["completion", "finish_reason"], pa.string()),
        **dict.fromkeys(["member", "step", "chunk", "store_size"], pa.int32()),
        **dict.fromkeys(["prompt_ids", "completion_ids"], pa.list_(pa.int32())),
        **dict.fromkeys(["reward", "advantage"], pa.float64()),
        "seed": pa.int64(),
        "logprobs": pa.list_(pa.float32()),
        "actions": pa.list_(
            pa.struct({"op": pa.string(), "id": pa.int32(), "text": pa.string(), "outcome": pa.string()})
        ),
        "retrieved": pa.list_(pa.struct({"id": pa.int32(), "score": pa.float32()})),
    }
)


def normalize(answer: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", answer.lower().translate(PUNCTUATION)).split()


class Rollouts:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.tokenizer = tokenizers.Tokenizer.from_file(str(args.tokenizer / "tokenizer.json")).compile()
        self.instructions: Json = json.loads(args.instructions.read_text())
        self.policy, self.embedder = (
            openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="-", http_client=openai.DefaultAioHttpClient())
            for url in (args.policy, args.embedder)
        )
        self.slots = asyncio.Semaphore(args.concurrency)
        self.open_groups = asyncio.Semaphore(args.concurrency // GROUP_SIZE + 2)
        self.model = self.embedding_model = ""
        self.remembered = functools.lru_cache(1 << 14)(self.encode)

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids

    def clip(self, text: str, limit: int) -> tuple[str, int]:
        if self.args.tuned and (count := len(self.remembered(text))) <= limit:
            return text, count
        encoding = self.tokenizer.encode(text, add_special_tokens=False)
        if len(encoding) <= limit:
            return text, len(encoding)
        return self.tokenizer.decode(encoding.ids[:limit]).rstrip("\ufffd"), limit

    def chunks(self, task: Json) -> list[str]:
        documents = (f"Document {n}:\n{d['title']}\n{d['text']}" for n, d in enumerate(task["documents"], 1))
        text = unicodedata.normalize("NFC", "\n\n".join(documents))
        tokens = self.tokenizer.decode_tokens(self.tokenizer.encode(text, add_special_tokens=False))
        data, cuts, end = text.encode(), [0], 0
        for first in range(0, len(tokens), CHUNK_TOKENS):
            # A byte-level token is spelled with one character for each byte.
            cut = end = end + sum(map(len, tokens[first : first + CHUNK_TOKENS]))
            while cut < len(data) and data[cut] & 0xC0 == 0x80:
                cut -= 1
            cuts.append(cut)
        return [data[a:b].decode() for a, b in itertools.pairwise(cuts)]

    async def embed(self, texts: list[str]) -> Vectors:
        body: Json = {"model": self.embedding_model, "input": texts, "encoding_format": "base64"}
        if self.args.tuned:
            reply = json.loads(await self.embedder.post("/embeddings", body=body, cast_to=bytes))
            encoded = [item["embedding"] for item in reply["data"]]
        else:
            encoded = [item.embedding for item in (await self.embedder.embeddings.create(**body)).data]
        return np.stack([np.frombuffer(base64.b64decode(e), np.float32) for e in encoded])

    async def complete(self, ids: list[int], seed: int) -> tuple[str, str, list[int], list[float]]:
        body: Json = {"model": self.model, "prompt": ids, "seed": seed, "max_tokens": MAX_TOKENS}
        body |= {"temperature": 1, "logprobs": 0}
        extra = {"return_token_ids": True, "skip_special_tokens": False}
        async with self.slots:
            if self.args.tuned:
                reply = await self.policy.post("/completions", body=body | extra, cast_to=bytes)
                c = json.loads(reply)["choices"][0]
                return c["text"], c["finish_reason"], c["token_ids"], c["logprobs"]["token_logprobs"]
            typed: Any = await self.policy.completions.create(**body, extra_body=extra)
            c = typed.choices[0]
            return c.text, c.finish_reason, c.token_ids, c.logprobs.token_logprobs

    async def trajectory(self, task: Json, reads: list[str], place: int, member: int) -> list[Json]:
        memory = Memory(self.embed, self.clip)
        rows: list[Json] = []

        async def step(shared: str, request: str, **position: object) -> str | None:
            found = await memory.retrieve()
            query = f"\nQuery: {memory.query}" if memory.query else ""
            entries = "".join(f"\nMemory {entry}: {text}" for entry, _, text in found) or "\n(none)"
            head = f"<|im_start|>user\n{shared}\n\n"
            own = (
                f"# Your scratchpad\n{memory.scratchpad or '(empty)'}\n\n"
                f"# Entries found by your last search{query}{entries}\n\n"
                f"{request}<|im_end|>\n<|im_start|>assistant\n"
            )
            ids = self.remembered(head) + self.encode(own) if self.args.tuned else self.encode(head + own)
            digest = hashlib.sha256(struct.pack(">4q", self.args.seed, place, member, len(rows))).digest()
            seed = int.from_bytes(digest[:8]) >> 1
            text, finish_reason, completion_ids, logprobs = await self.complete(ids, seed)
            actions, answer = memory.apply(text, position["phase"] == "answer")
            rows.append(
                {
                    **position,
                    "task_id": task["id"],
                    "group_id": f"g{place:06d}",
                    "member": member,
                    "step": len(rows),
                    "prediction": answer,
                    "prompt_ids": ids,
                    "completion_ids": completion_ids,
                    "logprobs": logprobs,
                    "completion": text,
                    "finish_reason": finish_reason,
                    "actions": actions,
                    "retrieved": [{"id": entry, "score": score} for entry, score, _ in found],
                    "seed": seed,
                    "store_size": len(memory.entries),
                }
            )
            return answer

        for chunk, shared in enumerate(reads):
            await step(shared, self.instructions["read_request"], phase="read", chunk=chunk)
        right = 0
        for question in task["questions"]:
            shared = self.instructions["answer"] + question["text"]
            for request in self.instructions["answer_requests"]:
                if answer := await step(shared, request, phase="answer", question_id=question["id"]):
                    right += any(normalize(answer) == normalize(gold) for gold in question["answers"])
                    break
        for row in rows:
            row["reward"] = right / len(task["questions"])
        return rows

    async def group(self, place: int, task: Json) -> pa.RecordBatch:
        questions = "\n".join(f"{n}. {q['text']}" for n, q in enumerate(task["questions"], 1))
        chunks = self.chunks(task)
        reads = [
            f"{self.instructions['read']}{questions}\n\n"
            f"# Text, part {n} of {len(chunks)}\n<text>\n{c}\n</text>"
            for n, c in enumerate(chunks, 1)
        ]
        async with self.open_groups:
            members = await asyncio.gather(
                *(self.trajectory(task, reads, place, m) for m in range(GROUP_SIZE))
            )
        mean = sum(rows[0]["reward"] for rows in members) / GROUP_SIZE
        steps = [row | {"advantage": row["reward"] - mean} for rows in members for row in rows]
        return pa.RecordBatch.from_pylist(steps, SCHEMA)

    async def run(self) -> None:
        args = self.args
        self.model = (await self.policy.models.list()).data[0].id
        self.embedding_model = (await self.embedder.models.list()).data[0].id
        with args.tasks.open() as lines:
            tasks = [json.loads(line) for line in itertools.islice(lines, args.groups)]
        groups = [asyncio.create_task(self.group(place, task)) for place, task in enumerate(tasks)]
        args.out.mkdir(parents=True)
        options = pa.ipc.IpcWriteOptions(compression=pa.Codec("zstd", 1))
        for n, first in enumerate(range(0, len(groups), GROUPS_PER_BATCH), 1):
            with pa.ipc.new_file(args.out / f"{n:06d}.arrow", SCHEMA, options=options) as file:
                for group in groups[first : first + GROUPS_PER_BATCH]:
                    file.write_batch(await group)
        await asyncio.gather(self.policy.close(), self.embedder.close())


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--tasks", "--tokenizer", "--instructions", "--out"):
        parser.add_argument(name, type=Path, required=True)
    for name in ("--policy", "--embedder"):
        parser.add_argument(name, metavar="URL", required=True)
    for name in ("--groups", "--concurrency", "--seed"):
        parser.add_argument(name, type=int, required=True)
    parser.add_argument("--tuned", action="store_true", help="raw JSON, and each text encoded once")
    faiss.omp_set_num_threads(1)
    await Rollouts(parser.parse_args()).run()


if __name__ == "__main__":
    uvloop.run(main())
