"""Pays for a small memory: --set reward.function=examples/small_memory.py:reward"""

from typing import Any

PRICE = 0.25  # of each entry that is left in the store; a right answer is worth 1


def reward(trajectory: dict[str, Any]) -> dict[str, float]:
    return {"answer": trajectory["score"], "entries": -PRICE * len(trajectory["memory"])}
