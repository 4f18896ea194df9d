"""Both ways to use `rollout serve` from a trainer of your own.

    python examples/service_client.py http://127.0.0.1:8700 http://127.0.0.1:8000

The first URL is the service, and the second the vLLM server that it samples from.
"""

import json
import os
import sys
import time
import urllib.error
import urllib.request
from typing import Any

import pyarrow as pa

TASK = {
    "id": "example",
    "documents": [{"id": "d1", "text": "Ada lives in Lima."}, {"id": "d2", "text": "Bo lives in Oslo."}],
    "questions": [{"id": "q1", "text": "Where does Ada live?", "answers": ["Lima"]}],
}


def call(method: str, url: str, token: str, body: Any = None, accept: str = "application/json") -> bytes:
    """Sends one request, and again for as long as the server asks for patience."""
    headers = {"Content-Type": "application/json", "Accept": accept}
    if token:
        headers["Authorization"] = f"Bearer {token.strip()}"
    data = None if body is None else json.dumps(body).encode()
    deadline = time.monotonic() + 3600
    while True:
        try:
            request = urllib.request.Request(url, data, headers, method=method)
            with urllib.request.urlopen(request, timeout=3600) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as error:
            wait = error.headers["Retry-After"]
            if wait is None or time.monotonic() > deadline:
                raise RuntimeError(f"{error.code} from {url}: {error.read().decode()}") from None
            time.sleep(float(wait))


def sample_group(service: str, token: str, policy_version: int) -> pa.Table:
    """The service samples and scores. Each row is a step, and one training example."""
    body = {"task": TASK, "policy_version": policy_version}
    file = call("POST", f"{service}/v1/groups", token, body, accept="application/vnd.apache.arrow.file")
    return pa.ipc.open_file(file).read_all()


def play_episode(service: str, token: str, vllm: str) -> tuple[list[dict[str, list[int]]], float]:
    """You sample. Returns each step's ids, and the reward that they all share."""
    key = os.environ.get("MEMROLL_POLICY_KEY", "")
    model = json.loads(call("GET", f"{vllm}/v1/models", key))["data"][0]["id"]
    steps = []
    state = json.loads(call("POST", f"{service}/v1/environments", token, {"task": TASK}))
    environment = f"{service}/v1/environments/{state['id']}"
    try:
        while not state["done"]:
            # The prompt is whole: nothing of earlier steps is put before it.
            prompt, budget = state["observation"]["prompt_ids"], state["observation"]["max_tokens"]
            request = {"model": model, "prompt": prompt, "max_tokens": budget, "return_token_ids": True}
            ids = json.loads(call("POST", f"{vllm}/v1/completions", key, request))["choices"][0]["token_ids"]
            steps.append({"prompt_ids": prompt, "completion_ids": ids})
            step = {"step": state["step"], "completion_ids": ids}
            state = json.loads(call("POST", f"{environment}/step", token, step))
    finally:
        call("DELETE", environment, token)
    return steps, state["reward"]


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    service, vllm = sys.argv[1:]
    token = os.environ.get("MEMROLL_SERVE_TOKEN", "")

    rows = sample_group(service, token, policy_version=0).to_pylist()
    rewards = {row["member"]: row["reward"] for row in rows}
    print(f"group: {len(rows)} steps, rewards {list(rewards.values())}")

    steps, reward = play_episode(service, token, vllm)
    print(f"episode: {len(steps)} steps, reward {reward}")


if __name__ == "__main__":
    main()
