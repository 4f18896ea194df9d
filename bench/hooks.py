"""The hooks of the benchmark's row "hooks". A task's "wait" is in seconds."""

import time
from typing import Any


def reward(trajectory: dict[str, Any]) -> dict[str, float]:
    if "wait" in trajectory["task"]:
        time.sleep(trajectory["task"]["wait"])
    return {"score": trajectory["score"], "entries": -0.01 * len(trajectory["memory"])}


class Game:
    def reset(self, task: dict[str, Any]) -> str:
        self.left: int = task["moves"]
        if "wait" in task:
            time.sleep(task["wait"])
        return "Begin."

    def step(self, action: str) -> tuple[str, float, bool]:
        self.left -= 1
        return f"{self.left} moves are left.", 0.0, self.left == 0
