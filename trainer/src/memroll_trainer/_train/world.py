"""This process's place among the ranks, and the little that they tell each other outside FSDP.

All of it goes over gloo, on the CPU, so ranks can wait and agree while the GPUs belong to the servers.
"""

import contextlib
import datetime
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.distributed as dist

from memroll_trainer._check import probe
from memroll_trainer._errors import InputError, RunError, SharedError, one_line
from memroll_trainer._train.launch import Rendezvous
from memroll_trainer._train.settings import Settings

# Long enough for a model to download, or for optimizer state to reach a slow disk.
_TIMEOUT = datetime.timedelta(hours=2)


@dataclass(frozen=True)
class World:
    device: torch.device
    dtype: torch.dtype  # of computation and of published weights
    rank: int = 0
    size: int = 1
    group: dist.ProcessGroup | None = None  # None for the main thread's

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def describe(self) -> dict[str, Any]:
        """Returns what the run really computes on, where the settings may say `auto`."""
        precision = "bf16" if self.dtype == torch.bfloat16 else "fp32"
        return {"device": self.device.type, "precision": precision, "ranks": self.size}

    def __str__(self) -> str:
        return "device {device}, precision {precision}, ranks {ranks}".format_map(self.describe())

    def for_another_thread(self) -> "World":
        """Returns the same ranks on a link of their own, with its own order. Every rank must call it."""
        if self.size == 1:
            return self
        group: Any = dist.new_group(timeout=_TIMEOUT, backend="gloo")
        return replace(self, group=group)

    def try_out(self) -> None:
        """Tries the device, attention and the link between ranks. Every rank must call it."""
        with self.jointly():
            probe.try_device(self.device, self.dtype)
        if self.size > 1:
            with self.jointly():
                probe.try_link(self.device)

    def sum(self, values: Sequence[float]) -> list[float]:
        tensor = torch.tensor(values, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(tensor, group=self.group)
        return tensor.tolist()

    def max(self, value: float) -> float:
        tensor = torch.tensor(value, dtype=torch.float64)
        if self.size > 1:
            dist.all_reduce(tensor, dist.ReduceOp.MAX, self.group)
        return tensor.item()

    def leaders(self, value: int) -> int:
        """Returns rank 0's value on every rank."""
        return int(self.sum([value if self.leads else 0])[0])

    def barrier(self) -> None:
        self.sum([0])

    @contextlib.contextmanager
    def jointly(self) -> Iterator[None]:
        """Ends in a barrier. A RunError in any rank's block is raised on every rank."""
        mine = ""
        try:
            yield
        except RunError as error:
            mine = str(error)
        messages = [mine] * self.size
        if self.size > 1:
            dist.all_gather_object(messages, mine, self.group)
        if any(messages):
            raise SharedError(next(filter(None, messages)))


@contextlib.contextmanager
def joined(settings: Settings, place: Rendezvous) -> Iterator[World]:
    """Joins the other ranks. It creates no CUDA context."""
    if settings.threads:
        torch.set_num_threads(settings.threads)
    elif place.size > 1:
        torch.set_num_threads(max(1, torch.get_num_threads() // place.local_size))
    gpus = 0 if settings.device == "cpu" else torch.cuda.device_count()
    if settings.device == "cuda" and not gpus:
        cause = f"PyTorch {torch.__version__} is a build with no CUDA; install one with it"
        if torch.version.cuda:
            cause = "PyTorch finds none; check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        raise InputError(f"trainer.device is cuda, which needs a GPU, but {cause}, or set trainer.device=cpu")
    if 0 < gpus < place.local_size:
        raise InputError(
            f"each of the trainer's {place.local_size} processes needs a GPU of its own and there are "
            f"{gpus}; lower trainer.processes"
        )
    bf16 = settings.precision == "bf16" or (settings.precision == "auto" and gpus > 0)
    device = torch.device("cuda", place.local_rank) if gpus else torch.device("cpu")
    world = World(device, torch.bfloat16 if bf16 else torch.float32, place.rank, place.size)
    if world.size > 1:
        if gpus and not torch.cuda.is_available():
            # The driver lists GPUs that CUDA cannot use. NCCL's set-up would fail without saying why.
            probe.try_device(device, world.dtype)
        backend = "cpu:gloo,cuda:nccl" if gpus else "gloo"
        dist.init_process_group(backend, place.url, _TIMEOUT, world.size, world.rank)
    try:
        yield world
    except torch.OutOfMemoryError as error:
        advice = "lower micro_batch_tokens, add processes or set lora_rank"
        raise RunError(f"the trainer ran out of memory on {device}; {advice} ({one_line(error)})") from error
    if world.size > 1:
        world.barrier()
        dist.destroy_process_group()
