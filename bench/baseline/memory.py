"""One trajectory's memory: a scratchpad, a query and entries in a FAISS index."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

TOP_K, SCRATCHPAD_TOKENS, QUERY_TOKENS, RETRIEVED_TOKENS = 6, 2048, 256, 2048
OPS = {
    "create_memory": "create",
    "read_memory": "read",
    "update_memory": "update",
    "delete_memory": "delete",
    "update_scratchpad": "scratchpad",
    "answer": "answer",
}
ACTION = re.compile(f"<({'|'.join(OPS)})>(.*?)</\\1>", re.DOTALL | re.IGNORECASE)
ENTRY = re.compile(r"(?:memory)?\s*(\d+)\s*(?::\s*(.+))?", re.DOTALL | re.IGNORECASE)

Vectors = NDArray[np.float32]
Embed = Callable[[list[str]], Awaitable[Vectors]]
# Returns the start of a text that fits in so many tokens, and its number of tokens.
Clip = Callable[[str, int], tuple[str, int]]


class Memory:
    def __init__(self, embed: Embed, clip: Clip) -> None:
        self.scratchpad = self.query = ""
        self.entries: dict[int, str] = {}
        self._embed, self._clip = embed, clip
        self._created = 0
        self._unembedded: dict[int, str] = {}
        self._index: Any = None
        self._query_vector: Vectors | None = None

    async def retrieve(self) -> list[tuple[int, float, str]]:
        """Returns the entries nearest to the query, after at most one call of the embedder."""
        if not self.query or not self.entries:
            return []
        texts = [*self._unembedded.values(), *([self.query] if self._query_vector is None else [])]
        if texts:
            vectors, new = await self._embed(texts), len(self._unembedded)
            faiss.normalize_L2(vectors)
            if self._index is None:
                self._index = faiss.IndexIDMap(faiss.IndexFlatIP(vectors.shape[1]))
            if new:
                self._index.add_with_ids(vectors[:new], np.fromiter(self._unembedded, np.int64))
                self._unembedded.clear()
            if self._query_vector is None:
                self._query_vector = vectors[new:]
        scores, ids = self._index.search(self._query_vector, min(TOP_K, len(self.entries)))
        found, left = [], RETRIEVED_TOKENS
        for entry, score in zip(ids[0].tolist(), scores[0].tolist(), strict=True):
            text, tokens = self._clip(self.entries[entry], left)
            if text:
                found.append((entry, score, text))
            if text != self.entries[entry]:
                break
            left -= tokens
        return found

    def apply(self, completion: str, answering: bool) -> tuple[list[dict[str, Any]], str | None]:
        """Carries out a completion's actions, and returns their records and the answer, if any."""
        actions, answer = [], None
        for tag, argument in ACTION.findall(completion.rpartition("</think>")[2]):
            op, text = OPS[tag.lower()], argument.strip()
            entry, outcome = None, "applied"
            if op == "scratchpad":
                self.scratchpad = self._clip(text, SCRATCHPAD_TOKENS)[0]
            elif not text:
                outcome = "malformed"
            elif op == "read":
                self.query, self._query_vector = self._clip(text, QUERY_TOKENS)[0], None
            elif answering != (op == "answer") or answer:
                outcome = "wrong_phase"
            elif op == "answer":
                answer = text
            elif op == "create":
                entry = self._created = self._created + 1
                self.entries[entry] = self._unembedded[entry] = text
            else:
                entry, outcome = self._change(op, text)
            actions.append({"op": op, "id": entry, "text": text, "outcome": outcome})
        return actions, answer

    def _change(self, op: str, argument: str) -> tuple[int | None, str]:
        match = ENTRY.fullmatch(argument)
        if not match or (op == "update") != bool(match[2]):
            return None, "malformed"
        entry = int(match[1])
        if self.entries.pop(entry, None) is None:
            return entry, "unknown_id"
        if self._unembedded.pop(entry, None) is None:
            self._index.remove_ids(np.array([entry]))
        if op == "update":
            self.entries[entry] = self._unembedded[entry] = match[2]
        return entry, "applied"
