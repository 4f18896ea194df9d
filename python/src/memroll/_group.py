"""A group, and its trajectories."""

from functools import cached_property
from itertools import groupby
from typing import Any

import msgspec
import pyarrow as pa

from ._types import Metadata, Row


class Trajectory(msgspec.Struct, frozen=True):
    """One attempt at a task. `score` is the built-in reward, and `terms` has the reward's named parts."""

    task_id: str
    group_id: str
    place: int
    member: int
    steps: int
    reward: float
    advantage: float
    score: float
    terms: dict[str, float]
    store_size: int
    overflowed: bool
    out_of_moves: bool


_COPIED = ["task_id", "group_id", "place", "member", "reward", "advantage", "store_size", "overflowed"]
TRAJECTORY_COLUMNS = [*_COPIED, "details"]


def trajectories_of(table: pa.Table) -> list[Trajectory]:
    trajectories = []
    rows = table.select(TRAJECTORY_COLUMNS).to_pylist()
    for _, member in groupby(rows, lambda row: (row["group_id"], row["member"])):
        steps = list(member)
        fields = {name: steps[-1][name] for name in _COPIED}
        # Without details, the reward is the score, and every step has its trajectory's advantage.
        details: dict[str, Any] = msgspec.json.decode(steps[0]["details"] or "{}")
        fields["steps"] = len(steps)
        fields["advantage"] = details.get("advantage", fields["advantage"])
        fields["score"] = details.get("score", fields["reward"])
        fields["terms"] = details.get("terms", {})
        fields["out_of_moves"] = details.get("out_of_moves", False)
        trajectories.append(msgspec.convert(fields, Trajectory))
    return trajectories


class Group:
    """The scored trajectories of one task.

    `table` has a row for each step, by member and then by step, with a batch file's columns. `rows` is the
    same as Python objects. Take means of rewards from `rewards`: over rows, long trajectories count more.
    """

    def __init__(self, table: pa.Table) -> None:
        self.table = table
        self.task_id: str = table["task_id"][0].as_py()
        self.group_id: str = table["group_id"][0].as_py()
        self.place: int = table["place"][0].as_py()

    @cached_property
    def rows(self) -> list[Row]:
        return msgspec.convert(self.table.to_pylist(), list[Row])

    @property
    def rows_with_loss(self) -> list[Row]:
        """The rows to train on: all of them, or those of the phase that `reward.phase` names."""
        return [row for row in self.rows if self.metadata.phase in ("all", row.phase)]

    @cached_property
    def trajectories(self) -> list[Trajectory]:
        return trajectories_of(self.table)

    @property
    def rewards(self) -> list[float]:
        """By member."""
        return [trajectory.reward for trajectory in self.trajectories]

    @property
    def scores(self) -> list[float]:
        """The built-in reward, by member."""
        return [trajectory.score for trajectory in self.trajectories]

    @property
    def terms(self) -> list[dict[str, float]]:
        """The reward's named parts, by member."""
        return [trajectory.terms for trajectory in self.trajectories]

    @property
    def advantages(self) -> list[float]:
        """By member. Train on the rows', which the setting `reward.credit` may make differ."""
        return [trajectory.advantage for trajectory in self.trajectories]

    @cached_property
    def metadata(self) -> Metadata:
        stored = self.table.schema.metadata
        values = {key.decode().removeprefix("memroll."): value.decode() for key, value in stored.items()}
        return msgspec.convert({**values, "sampling": values}, Metadata, strict=False)

    def __repr__(self) -> str:
        return f"Group(task_id={self.task_id!r}, steps={len(self.table)}, rewards={self.rewards})"
