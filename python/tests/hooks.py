"""A user's reward and environment."""


def reward(trajectory):
    if trajectory["task"]["id"] == "broken":
        raise KeyError("no such thing")
    terms = {"right": trajectory["score"], "length": -0.25 * len(trajectory["steps"])}
    if trajectory["task"]["id"] == "bo":
        terms["bonus"] = 2
    return terms


class Count:
    """Pays 1 for each `go`, and 0.5 for the `stop` that ends it."""

    def reset(self, task):
        return "Say go or stop."

    def step(self, action):
        return "Again.", {"go": 1, "stop": 0.5}[action], action == "stop"


class Broken(Count):
    def reset(self, task):
        return task["missing"]
