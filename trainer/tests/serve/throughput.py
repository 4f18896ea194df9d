"""Measures the local server's throughput. Run as `python -m serve.throughput` in trainer/tests."""

import argparse
import asyncio
import json
import os
import random
import tempfile
import time
from pathlib import Path

import aiohttp

from serve.harness import server_process
from serve.models import save_causal

TINY = {"hidden_size": 64, "intermediate_size": 128, "head_dim": 16, "num_key_value_heads": 4}


def cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


async def send(url, prompts, max_tokens, concurrency):
    queue = enumerate(prompts)
    fields = {"max_tokens": max_tokens, "logprobs": 0, "return_token_ids": True, "ignore_eos": True}

    async def member(session):
        for seed, prompt in queue:
            async with session.post(
                "/v1/completions", json={"prompt": prompt, "seed": seed} | fields
            ) as reply:
                reply.raise_for_status()
                await reply.read()

    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=None)
    async with aiohttp.ClientSession(url, connector=connector, timeout=timeout) as session:
        await asyncio.gather(*(member(session) for _ in range(concurrency)))


def measure(name, flags, prompts, max_tokens, concurrency):
    with server_process(*flags) as (client, process):
        client.complete([1, 2])
        start, cpu = time.perf_counter(), cpu_seconds(process.pid)
        asyncio.run(send(client.url, prompts, max_tokens, concurrency))
        wall, cpu = time.perf_counter() - start, cpu_seconds(process.pid) - cpu
        result = {
            "case": name,
            "wall_s": round(wall, 2),
            "server_cpu_s": round(cpu, 2),
            "requests_per_s": round(len(prompts) / wall, 2),
            "requests_per_cpu_s": round(len(prompts) / cpu, 2),
            "prefilled_tokens": sum(map(len, prompts)) - int(client.metric("prefix_cache_hits_total")),
        }
        print(json.dumps(result), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["tiny", "group"])
    parser.add_argument("--threads", default="1")
    args = parser.parse_args()
    rng, threads = random.Random(0), ["--threads", args.threads]
    if args.case == "tiny":
        prompts = [rng.choices(range(256), k=rng.randint(14, 26)) for _ in range(10000)]
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--model", save_causal(folder, **TINY), *threads]
            for concurrency in (128, 256):
                measure(f"tiny, {concurrency} at a time", flags, prompts, 8, concurrency)
        return
    chunk = rng.choices(range(100, 40000), k=900)
    prompts = [chunk + rng.choices(range(100, 40000), k=100) for _ in range(16)]
    flags = ["--model", "HuggingFaceTB/SmolLM2-135M-Instruct", *threads]
    measure("group, prefix cache on", flags, prompts, 64, 16)
    measure("group, prefix cache off", [*flags, "--no-enable-prefix-caching"], prompts, 64, 16)


if __name__ == "__main__":
    main()
