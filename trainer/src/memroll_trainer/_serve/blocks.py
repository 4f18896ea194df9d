"""Which blocks of the key-value cache hold what. This is bookkeeping only: attention.py has the tensors.

Invariant: each block is free, held by one or more sequences, or idle (held by none, but findable by
its key until its space is needed). A held block is never given to anyone who would write to it.
"""

import hashlib
from array import array
from collections import OrderedDict

BLOCK = 16
"""Tokens in a block."""


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK)


def block_keys(prompt: list[int], salt: str | None, adapter: str | None) -> list[bytes]:
    """Returns a key for each whole block, which stands for every token up to the block's end."""
    key = hashlib.sha256(repr((salt, adapter)).encode()).digest()
    keys = []
    for end in range(BLOCK, len(prompt) + 1, BLOCK):
        key = hashlib.sha256(key + array("q", prompt[end - BLOCK : end]).tobytes()).digest()
        keys.append(key)
    return keys


class BlockPool:
    def __init__(self, size: int) -> None:
        self.size = size
        # A stack, so that memory the server has never needed stays untouched.
        self._free = list(reversed(range(size)))
        self._holders = [0] * size
        self._by_key: dict[bytes, int] = {}
        self._keys: dict[int, bytes] = {}
        self._idle: OrderedDict[int, None] = OrderedDict()

    @property
    def held(self) -> int:
        return self.size - len(self._free) - len(self._idle)

    def acquire(self, keys: list[bytes], count: int) -> tuple[list[int], int] | None:
        """Returns `count` blocks and how many of them, from the first, already hold what `keys` stand for.

        Returns None, and changes nothing, if there is not enough room.
        """
        blocks = []
        for key in keys:
            if (block := self._by_key.get(key)) is None:
                break
            blocks.append(block)
        hits = len(blocks)
        if count - hits > self.size - self.held - sum(block in self._idle for block in blocks):
            return None
        for block in blocks:
            self._idle.pop(block, None)
        blocks += [self._free.pop() if self._free else self._evict() for _ in range(count - hits)]
        for block in blocks:
            self._holders[block] += 1
        return blocks, hits

    def publish(self, key: bytes, block: int) -> None:
        """Lets later sequences find a held block."""
        if key not in self._by_key:
            self._by_key[key] = block
            self._keys[block] = key

    def release(self, blocks: list[int]) -> None:
        # Last block first: the end of a prefix is evicted before its start, without which it is useless.
        for block in reversed(blocks):
            self._holders[block] -= 1
            if self._holders[block] == 0:
                if block in self._keys:
                    self._idle[block] = None
                else:
                    self._free.append(block)

    def forget(self) -> None:
        """Empties the prefix cache."""
        self._free.extend(self._idle)
        self._idle.clear()
        self._by_key.clear()
        self._keys.clear()

    def _evict(self) -> int:
        block, _ = self._idle.popitem(last=False)
        del self._by_key[self._keys.pop(block)]
        return block
