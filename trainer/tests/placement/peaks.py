"""The trainer's peak memory on one rank, traced on tensors that have shapes and no contents."""

import contextlib
import types
import weakref
from unittest import mock

import numpy as np
import torch
import torch.distributed as dist
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.tensor import DTensor
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModelForCausalLM

from memroll_trainer._train import flash, learner, packing, scorer
from memroll_trainer._train.rows import Row
from memroll_trainer._train.settings import Settings
from memroll_trainer._train.world import World


class _Meter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.storages, self.peak = weakref.WeakSet(), 0

    def __torch_dispatch__(self, function, kinds, args=(), kwargs=None):
        if DTensor in kinds:
            return NotImplemented  # it comes again with this rank's part
        result = function(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.untyped_storage() not in self.storages:
                self.storages.add(tensor.untyped_storage())
                if tensor.numel() > 2**20:  # FSDP resizes storages, so they are added up anew
                    self.peak = max(self.peak, sum(storage.nbytes() for storage in self.storages))
        return result


class _FusedNorm(torch.autograd.Function):
    """Keeps what a GPU's kernel does. A CPU has no such kernel."""

    @staticmethod
    def forward(ctx, hidden, weight):
        ctx.save_for_backward(hidden, weight)
        return torch.empty_like(hidden)

    @staticmethod
    def backward(ctx, _):
        return tuple(map(torch.empty_like, ctx.saved_tensors))


def _fake_model(config):
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=torch.bfloat16)


def _materialize(model):
    made = {}
    for module in model.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            dtype = torch.float32 if weight.requires_grad else torch.bfloat16
            fake = torch.nn.Parameter(torch.empty(weight.shape, dtype=dtype), weight.requires_grad)
            setattr(module, name, made.setdefault(weight, fake))
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, torch.empty(buffer.shape, dtype=buffer.dtype))


def peak(config, tokens, processes=1, **settings):
    """Returns the bytes at the peak of a micro-batch that follows another, with AdamW's moments."""
    cpu, ids = torch.device("cpu"), np.zeros(tokens, np.int32)
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(scorer, "_explains", return_value=True))
        stack.enter_context(mock.patch.object(learner, "fingerprint", return_value=""))
        # Not a Mock, which would keep its arguments alive.
        stack.enter_context(mock.patch.object(flash, "usable", lambda *tensors: bool(tensors)))
        stack.enter_context(
            mock.patch("torch.nn.functional.rms_norm", lambda x, _, w, e: _FusedNorm.apply(x, w))
        )
        if processes > 1:
            dist.init_process_group("fake", rank=0, world_size=processes, store=FakeStore())
            stack.callback(dist.destroy_process_group)
            mesh = dist.device_mesh.init_device_mesh("cpu", (processes,))
            stack.enter_context(
                mock.patch("torch.distributed.device_mesh.init_device_mesh", return_value=mesh)
            )
        source = types.SimpleNamespace(name="model", load=lambda _: _fake_model(config))
        trainer = learner.Learner(source, Settings(**settings), World(cpu, torch.bfloat16, 0, processes))
        # Nearly all of it is completions, each of whose tokens is scored.
        if trainer.scorer.shares:
            rows = [(Row(ids[:101], ids[: (tokens - 100) // 2], 0, ("", 0), 100), 100)] * 2
        else:
            rows = [(Row(ids[:1], ids), 0)]
        inputs = packing.MicroBatch(rows).inputs(cpu)

        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        meter = stack.enter_context(_Meter())
        _materialize(trainer.model)
        trainer.wake()
        _moments = [torch.empty(2, *learner.local(weight).shape) for weight in trainer.trained().values()]
        for _ in range(2):
            meter.peak = 0
            trainer.backward(trainer.score(inputs, 0.7)[0].sum())
        return meter.peak
