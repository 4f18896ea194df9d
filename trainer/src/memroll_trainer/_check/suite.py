"""The trials in their order. Every rank runs all of them."""

import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import torch

from memroll_trainer._check import probe, shapes, speed
from memroll_trainer._check.report import Report, Result
from memroll_trainer._train.world import World


def try_machine(world: World, report: Report) -> None:
    """Tries what a trainer tries when it starts. A failure is raised."""
    device, gpu = world.device, world.device.type == "cuda"
    versions = {name: version(name) for name in ("torch", "transformers", "peft")}
    report.facts |= {**world.describe(), "gpu": None, "versions": {**versions, "cuda": torch.version.cuda}}
    report.say(", ".join(f"{name} {number}" for name, number in versions.items()) + f"; {world}")
    if not gpu:
        cause = "none is visible, or --device is cpu" if torch.version.cuda else "this PyTorch has no CUDA"
        report.facts["note"] = f"No GPU is in use ({cause}), so this check runs on the CPU."
        report.say(report.facts["note"])

    def compared(
        what: str, error: Callable[[torch.device, torch.dtype], float], dtype: torch.dtype
    ) -> Result:
        with world.jointly():
            mine = error(device, dtype)
        worst = world.max(mine)
        return Result(True, f"{what} and its gradients are within {worst:.1e} of exact", {"error": worst})

    def the_device() -> Result:
        result = compared("an fp32 product", probe.product_error, torch.float32)
        report.facts["gpu"] = torch.cuda.get_device_name(device) if gpu else None
        return result._replace(detail=f"{report.facts['gpu'] or 'CPU'}: {result.detail}")

    def bf16() -> Result:
        if gpu and world.dtype != torch.bfloat16:
            return Result(None, "the precision is fp32")
        return compared("a bf16 product", probe.product_error, torch.bfloat16)

    def link() -> Result:
        if world.size == 1:
            return Result(None, "one process needs no NCCL")
        with world.jointly():
            probe.try_link(device)
        return Result(True, f"{'NCCL' if gpu else 'gloo'} summed a tensor over {world.size} processes")

    report.run("device", the_device)
    report.run("bf16", bf16)
    report.run("attention", lambda: compared("shared-prefix attention", probe.attention_error, world.dtype))
    report.run("link", link)


def try_training(world: World, report: Report, wanted: str | None, scratch: Path) -> None:
    """Trains and serves a random model. Only rank 0's `wanted` and `scratch` count."""
    report.trial = "model"  # these imports can be slow or broken, which says nothing of the link
    from memroll_trainer._check import inputs
    from memroll_trainer._check.training import Training, from_leader

    device, gpu, facts = world.device, world.device.type == "cuda", report.facts
    model = from_leader(world, lambda: scratch / "start")

    def peak() -> Result:
        measured = -world.max(-speed.product_speed(device, world.dtype))
        stated = speed.stated_peak(facts["gpu"]) if gpu and world.dtype == torch.bfloat16 else None
        facts["peak_flops"] = stated or measured if gpu else None
        detail = f"a matrix product runs at {measured / 1e12:.3g} TFLOP/s"
        if gpu:
            detail += f"; NVIDIA's peak is {stated / 1e12:.0f}" if stated else ", which counts as the peak"
        return Result(True, detail, {"flops": measured})

    def random_model() -> Result:
        torch.cuda.empty_cache()
        free = -world.max(-torch.cuda.mem_get_info(device)[0]) if gpu else 0

        def write() -> tuple[str, int]:
            name = wanted or "tiny"
            if gpu and not wanted:
                room = shapes.Room(free, shapes.host_memory(), shutil.disk_usage(scratch).free)
                name = shapes.largest(room, world.size, world.dtype.itemsize)
            return name, inputs.write_model(shapes.SHAPES[name], world, model)

        facts["shape"], facts["parameters"] = from_leader(world, write)
        return Result(True, f"{facts['parameters']:,} random parameters in the shape {facts['shape']}")

    report.run("peak", peak)
    report.run("model", random_model)
    full = Training(world, shapes.SHAPES[facts["shape"]], model, lora=False)
    report.run("shared prefixes", full.shared_prefixes)
    figures = report.run("full step", lambda: full.step(facts["peak_flops"])).figures or {}
    facts |= {key: figures[key] for key in ("tokens_per_second", "peak_memory_bytes", "share_of_peak")}
    report.run("offload", full.offload)
    report.run("full checkpoint", full.server)
    full.close()
    lora = Training(world, shapes.SHAPES[facts["shape"]], model, lora=True)
    report.run("LoRA step", lambda: lora.step(facts["peak_flops"]))
    report.run("LoRA checkpoint", lora.server)
    report.run("resume", lora.resume)
