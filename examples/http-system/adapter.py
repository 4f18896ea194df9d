"""A working adapter for memroll's `http` memory system, on the standard library alone.

    python adapter.py --port 8300
    rollout eval --system http,rag --set systems.http.url=http://127.0.0.1:8300 ...

To measure another system, replace `Backend` and `NAME`. The rest is the protocol,
which docs/reference/memory-systems.md describes.
"""

import argparse
import hmac
import json
import math
import os
import re
import threading
import traceback
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

PROTOCOL = 1
# Answers are reused while this stays the same, so put versions and settings in it.
NAME = "keyword example 1"

Json = dict[str, Any]


class Backend:
    """One memory: each sentence is a unit, found by the rare words it shares with a query."""

    def __init__(self, seed: int) -> None:
        self._units: list[tuple[Json, set[str]]] = []
        # A backend that calls a language model adds to these.
        self.usage = {"calls": 0, "prompt_tokens": 0, "completion_tokens": 0}

    def add(self, documents: list[Json]) -> None:
        for document in documents:
            heading = "".join(f"{document[key]}: " for key in ("time", "title", "speaker") if key in document)
            for sentence in re.split(r"(?<=[.!?])\s+", document["text"]):
                unit = {"text": heading + sentence, "sources": [document["source"]]}
                self._units.append((unit, _words(heading + sentence)))

    def search(self, query: str, top_k: int) -> list[Json]:
        counts = {word: sum(word in words for _, words in self._units) for word in sorted(_words(query))}
        weights = {word: math.log(1 + len(self._units) / n) for word, n in counts.items() if n}
        scored = [
            {**unit, "score": sum(weight for word, weight in weights.items() if word in words)}
            for unit, words in self._units
        ]
        return sorted((u for u in scored if u["score"] > 0), key=lambda u: -u["score"])[:top_k]

    def units(self) -> list[Json]:
        return [unit for unit, _ in self._units]

    def close(self) -> None:
        self._units.clear()


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


class Refusal(Exception):
    """A request that cannot succeed, however often it is sent."""


@dataclass
class Memory:
    seed: int
    backend: Backend
    documents: dict[int, Json] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)
    # Set while the backend may not match the documents, as after an exception.
    stale: bool = False

    def serve(self, operation: str, request: Json) -> Json:
        with self.lock:
            if operation == "forget":
                for source in request["sources"]:
                    self.stale |= self.documents.pop(source, None) is not None
            if self.stale:
                # Starting again is the one way to forget that is sound for any backend.
                self.backend.close()
                self.backend = Backend(self.seed)
                self.backend.add(list(self.documents.values()))
                self.stale = False
            reply: Json = {}
            if operation == "ingest":
                # A request whose reply was lost comes again.
                new = [d for d in request["documents"] if d["source"] not in self.documents]
                self.stale = True
                self.backend.add(new)
                self.documents.update((d["source"], d) for d in new)
                self.stale = False
            elif operation == "search":
                reply["units"] = self.backend.search(request["query"], request["top_k"])
            elif operation == "contents":
                reply["units"] = self.backend.units()
            reply["usage"], self.backend.usage = self.backend.usage, dict.fromkeys(self.backend.usage, 0)
            return reply


_memories: dict[str, Memory] = {}
_memories_lock = threading.Lock()
_ROUTES = {
    f"/v1/{name}": name for name in ("hello", "open", "ingest", "search", "contents", "forget", "close")
}


def _serve(operation: str, request: Json) -> Json:
    if operation == "hello":
        return {"protocol": PROTOCOL, "name": NAME}
    name = request["memory"]
    with _memories_lock:
        if operation == "open" and name not in _memories:
            _memories[name] = Memory(request["seed"], Backend(request["seed"]))
        memory = _memories.pop(name, None) if operation == "close" else _memories.get(name)
    if operation == "close":
        if memory is not None:
            with memory.lock:
                memory.backend.close()
        return {}
    if memory is None:
        # An empty memory in its place would turn a restart into wrong answers.
        raise Refusal("there is no such memory; the adapter may have restarted")
    return memory.serve(operation, request)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        status, reply = self._answer()
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def _answer(self) -> tuple[int, Json]:
        try:
            request = json.loads(self.rfile.read(max(int(self.headers.get("Content-Length", "0")), 0)))
        except ValueError:
            return 400, {"error": "the body is not JSON"}
        key, given = os.environ.get("MEMROLL_ADAPTER_KEY"), self.headers.get("Authorization", "")
        if key and not hmac.compare_digest(given.encode(), f"Bearer {key}".encode()):
            return 401, {"error": "the key is not this adapter's MEMROLL_ADAPTER_KEY"}
        if self.path not in _ROUTES:
            return 404, {"error": "there is no such route"}
        try:
            return 200, _serve(_ROUTES[self.path], request)
        except Refusal as refusal:
            return 400, {"error": str(refusal)}
        except Exception as error:
            traceback.print_exc()
            return 500, {"error": repr(error)}

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve an example memory system to memroll.")
    parser.add_argument("--port", type=int, default=8300, help="0 picks a free one")
    with Server(("127.0.0.1", parser.parse_args().port), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
