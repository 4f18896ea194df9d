"""What the tests give the service, and how they look into it."""

import re
import urllib.request
from pathlib import Path

ROOT = Path(__file__).parents[2]
RELEASE = ROOT / "e2e/release/testdata"
TOKENIZER = RELEASE / "model"
HOOKS = ROOT / "python/tests/hooks.py"

SETTINGS = {
    "env.templates": RELEASE / "templates",
    "env.chunk_documents": 1,
    "env.extra_answer_tries": 0,
    "env.scratchpad_tokens": 8,
    "env.retrieved_tokens": 8,
    "env.query_tokens": 8,
    "policy.thinking": "off",
    "sampling.max_tokens": 8,
}

TASK = {
    "id": "ada",
    "documents": [{"id": "d0", "text": "Ada lives in Lima."}, {"id": "d1", "text": "Bo lives in Oslo."}],
    "questions": [{"id": "q0", "text": "Where does Ada live?", "answers": ["Lima"]}],
}


def fetch(service, path, body=None):
    """Calls the service without the package."""
    headers = {"Authorization": f"Bearer {service.address.token}", "Content-Type": "application/json"}
    request = urllib.request.Request(service.address.url + path, body, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read()


def metric(service, name):
    return float(re.search(rf"^memroll_serve_{name} (.*)", fetch(service, "/metrics").decode(), re.M)[1])


def listing(language, containing):
    """The guide's one listing that has some text."""
    guide = (ROOT / "docs/guides/python.md").read_text()
    (found,) = [text for text in re.findall(rf"```{language}\n(.*?)```", guide, re.S) if containing in text]
    return found
