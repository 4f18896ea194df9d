"""The `train` and `sft` subcommands: flags and wiring. PyTorch is imported only once they are checked."""

import argparse
import contextlib
import json
from pathlib import Path

from memroll_trainer import _model_folder
from memroll_trainer._imports import importing_torch
from memroll_trainer._stdin import exit_when_stdin_closes

# Flags of `sft` that are trainer settings under the same name.
_SFT_SETTINGS = {
    "learning_rate": "peak rate (default 1e-5, or 1e-4 with LoRA)",
    "seed": "for the order of the examples and LoRA's initial weights (default 0)",
    "lora_rank": "train a LoRA of this rank and merge it at the end (default 0: full weights)",
    "device": "auto, cpu or cuda",
    "precision": "auto, bf16 or fp32",
    "processes": "more than 1 shards the model with FSDP",
    "threads": "CPU threads (default 0: PyTorch's choice)",
}


def register(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Adds `train` and `sft`."""
    about = "Train on a run folder's batches with GRPO and publish a checkpoint after each."
    train = subparsers.add_parser("train", help="train on a run folder's batches", description=about)
    train.add_argument("folder", type=Path, metavar="DIR", help="the run folder")
    train.add_argument("--model", help="starting weights: hub id or folder (default: trainer.model)")
    train.set_defaults(run=_train)

    about = "Train a model on demonstrations from `rollout data demos` or `grpo export --format sft`."
    sft = subparsers.add_parser("sft", help="warm-start a model on demonstrations", description=about)
    sft.add_argument("--model", required=True, help="starting weights: hub id or folder")
    sft.add_argument(
        "--data", required=True, type=Path, nargs="+", action="extend", metavar="FILE", help="demonstrations"
    )
    sft.add_argument("--out", required=True, type=Path, metavar="DIR", help="the model folder to write")
    length = sft.add_mutually_exclusive_group()
    length.add_argument("--steps", type=int, help="optimizer steps")
    length.add_argument("--epochs", type=float, default=1.0, help="passes over the data (default 1)")
    sft.add_argument("--batch-size", type=int, default=32, help="examples in a step (default 32)")
    sft.add_argument("--warmup-steps", type=int, help="steps of linear warm-up (default: 5%% of all)")
    sft.add_argument(
        "--decay", choices=["cosine", "linear", "none"], default="cosine", help="of the rate (default cosine)"
    )
    for key, meaning in _SFT_SETTINGS.items():
        sft.add_argument("--" + key.replace("_", "-"), metavar="VALUE", help=meaning)
    sft.set_defaults(run=_sft)

    for parser in (train, sft):
        parser.add_argument(
            "--set",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="a trainer setting, such as micro_batch_tokens=8192 (repeatable)",
        )
        parser.add_argument("--exit-with-stdin", action="store_true", help="exit when standard input closes")


def _train(args: argparse.Namespace) -> None:
    from memroll_trainer._track.follow import feeding_board
    from memroll_trainer._train import launch, settings, status
    from memroll_trainer._train.folder import RunFolder

    if args.exit_with_stdin:
        exit_when_stdin_closes()
    folder = RunFolder(args.folder)
    overrides = [*args.set, *([] if args.model is None else [f"model={args.model}"])]
    with status.reporting(folder, launch.rank()) as report:
        config = settings.load(folder.config, overrides)
        twin = ["train", *(f"--set={o}" for o in overrides), str(folder.path)]
        with launch.ranks(config.trainer.processes, twin, report.fail) as rendezvous:
            with importing_torch():
                from memroll_trainer._train import loop, world

            with world.joined(config.trainer, rendezvous) as ranks:
                ranks.try_out()
                report.set_up(ranks.describe())
                if ranks.leads:
                    print(f"training with {ranks}", flush=True)
                with feeding_board(folder) if ranks.leads else contextlib.nullcontext():
                    loop.train(folder, config, ranks, report)


def _sft(args: argparse.Namespace) -> None:
    from memroll_trainer._train import launch, settings, status
    from memroll_trainer._train.schedule import Schedule

    if args.exit_with_stdin:
        exit_when_stdin_closes()
    schedule = Schedule(args.steps, args.epochs, args.batch_size, args.warmup_steps, args.decay)
    overrides = ["learning_rate=1e-5", "lora_learning_rate=1e-4", *args.set, f"model={args.model}"]
    overrides += [f"{key}={value}" for key in _SFT_SETTINGS if (value := getattr(args, key)) is not None]
    if args.learning_rate is not None:
        overrides.append(f"lora_learning_rate={args.learning_rate}")
    settings.refuse_grpo_keys(args.set)
    trainer = settings.load(None, overrides).trainer
    out = _model_folder.vacant(args.out)

    twin = ["sft", f"--model={args.model}", f"--out={out}", *(f"--data={path}" for path in args.data)]
    twin += [f"--set={o}" for o in overrides] + schedule.flags()
    with status.logging_to(None, launch.rank()), launch.ranks(trainer.processes, twin) as rendezvous:
        with importing_torch():
            from memroll_trainer._train import sft, world

        with world.joined(trainer, rendezvous) as ranks:
            ranks.try_out()
            summary = sft.train(args.data, out, trainer, schedule, ranks)
    if ranks.leads:
        print(json.dumps(summary))
