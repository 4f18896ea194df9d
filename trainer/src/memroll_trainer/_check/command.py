"""The `check` subcommand: flags and wiring. PyTorch is imported only once the flags are checked."""

import argparse
import contextlib
import logging
import tempfile
import traceback
from pathlib import Path

from memroll_trainer._check.report import Report
from memroll_trainer._check.shapes import SHAPES
from memroll_trainer._errors import InputError, RunError, one_line
from memroll_trainer._stdin import exit_when_stdin_closes


def register(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Adds `check`."""
    about = (
        "Try this machine with the trainer's and the local server's own code, on a random model of a real "
        "shape. It needs no network, weights or vLLM. With no GPU it runs a small shape on the CPU."
    )
    parser = subparsers.add_parser("check", help="test this machine before a run", description=about)
    add = parser.add_argument
    add("--json", action="store_true", help="print the results as one JSON object")
    add("--quick", action="store_true", help="try only the device, bf16, attention and NCCL")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="auto takes a GPU if there is one")
    add("--precision", choices=["auto", "bf16", "fp32"], default="auto", help="auto is bf16 on a GPU")
    add("--processes", type=int, metavar="N", help="ranks to shard over (default: one for each GPU)")
    add("--shape", choices=list(SHAPES), help="of the model (default: the largest that fits)")
    add("--timeout", type=int, default=450, metavar="SECONDS", help="fail after this long (default 450)")
    add("--exit-with-stdin", action="store_true", help="exit when standard input closes")
    parser.set_defaults(run=_check)


def _check(args: argparse.Namespace) -> None:
    from memroll_trainer._train import launch, status

    for flag in ("processes", "timeout"):
        if getattr(args, flag) is not None and getattr(args, flag) < 1:
            raise InputError(f"--{flag} must be at least 1")
    if args.exit_with_stdin:
        exit_when_stdin_closes()
    if launch.rank():
        with status.logging_to(None, launch.rank()):
            _run(args, Report(shown=False), Path())
        return

    with contextlib.ExitStack() as stack:
        scratch = tempfile.TemporaryDirectory(prefix="memroll-check-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        stack.enter_context(status.logging_to(None, 0))
        status.log.setLevel(logging.WARNING)
        report = stack.enter_context(Report(shown=True).writing(args.json, args.timeout, scratch.cleanup))
        try:
            _run(args, report, folder)
        except InputError:
            raise
        except Exception as error:  # a new machine can fail in any way, and the results so far still count
            if not isinstance(error, RunError | OSError):
                traceback.print_exc()
            if report.facts.get("ranks", 1) > 1:
                report.abort(one_line(error))  # an orderly exit would wait for a collective that hangs
            report.fail(one_line(error))
    if report.failure:
        raise RunError(report.failure)


def _run(args: argparse.Namespace, report: Report, folder: Path) -> None:
    import torch

    from memroll_trainer._check import suite
    from memroll_trainer._train import launch, world
    from memroll_trainer._train.settings import Settings

    gpus = 0 if args.device == "cpu" else torch.cuda.device_count()
    processes = args.processes or max(gpus, 1)
    settings = Settings(device=args.device, precision=args.precision)
    twin = ["check", f"--device={args.device}", f"--precision={args.precision}", f"--processes={processes}"]
    twin += ["--quick"] if args.quick else []
    with (
        launch.ranks(processes, twin, report.abort) as rendezvous,
        world.joined(settings, rendezvous) as ranks,
    ):
        suite.try_machine(ranks, report)
        if args.quick:
            return
        try:
            suite.try_training(ranks, report, args.shape, folder)
        except torch.OutOfMemoryError as error:
            advice = "stop what else uses it, or pass a smaller --shape"
            raise RunError(f"{ranks.device} ran out of memory; {advice} ({one_line(error)})") from error
