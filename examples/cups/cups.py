"""A game that cannot be won without remembering: --set env.module=examples/cups/cups.py:Cups"""

from typing import Any


class Cups:
    """Plays tasks such as {"id": "g1", "hidden": ["key", "coin", "ring"], "ask": [3, 1]}."""

    instructions = (
        "Things are put under cups, one at a time. Remember them, and move on with the action: next\n"
        "When you are asked what a cup hides, your action is the name of that thing."
    )

    def reset(self, task: dict[str, Any]) -> str:
        cups = dict(enumerate(task["hidden"], start=1))
        # A turn is what the policy is shown, and the action that is paid for, if any.
        self.turns = [(f"The {thing} goes under cup {cup}.", None) for cup, thing in cups.items()]
        self.turns += [(f"What is under cup {cup}?", cups[cup].lower()) for cup in task["ask"]]
        self.prize = 1 / len(task["ask"])
        return self.turns[0][0]

    def step(self, action: str) -> tuple[str, float, bool]:
        _, wanted = self.turns.pop(0)
        reward = self.prize if action.lower() == wanted else 0.0
        if not self.turns:
            return "", reward, True
        return self.turns[0][0], reward, False
