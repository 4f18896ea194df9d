"""memroll for a trainer of your own.

`Service` starts `rollout serve`, and `Client` and `AsyncClient` join one that runs. They sample groups and
step environments. `Run` reads a run folder. The modules `memroll.tinker` and `memroll.verl` are adapters for
those trainers, and nothing else imports PyTorch.

Every step has a fresh prompt, so each is a training example of its own. Never join an episode's steps into
one conversation.
"""

from ._address import Address
from ._async import AsyncClient, AsyncEnvironment
from ._errors import (
    BadRequest,
    Conflict,
    FormatError,
    HookFailed,
    MemrollError,
    NoEnvironment,
    ServerFailed,
    ServiceError,
    StartError,
    TaskTooLong,
    Unauthorized,
    Unreachable,
)
from ._group import Group, Trajectory
from ._run import Run
from ._service import Service
from ._sync import Client, Environment
from ._tasks import Task, read_tasks
from ._types import Action, Hit, Info, Message, Metadata, Observation, Result, Row, Sampling, State

__version__ = "0.1.0"

__all__ = [
    "Action",
    "Address",
    "AsyncClient",
    "AsyncEnvironment",
    "BadRequest",
    "Client",
    "Conflict",
    "Environment",
    "FormatError",
    "Group",
    "Hit",
    "HookFailed",
    "Info",
    "MemrollError",
    "Message",
    "Metadata",
    "NoEnvironment",
    "Observation",
    "Result",
    "Row",
    "Run",
    "Sampling",
    "ServerFailed",
    "Service",
    "ServiceError",
    "StartError",
    "State",
    "Task",
    "TaskTooLong",
    "Trajectory",
    "Unauthorized",
    "Unreachable",
    "read_tasks",
]
