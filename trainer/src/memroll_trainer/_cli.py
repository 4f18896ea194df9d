"""The `memroll-trainer` command: subcommands and exit statuses."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from memroll_trainer import __version__, _completion
from memroll_trainer._check import command as check_command
from memroll_trainer._errors import InputError, RunError, one_line
from memroll_trainer._init import command as init_command
from memroll_trainer._serve import command as serve_command
from memroll_trainer._track import command as track_command
from memroll_trainer._train import command as train_command

_PROGRAM = "memroll-trainer"

_EXAMPLES = {
    "train": f"{_PROGRAM} train runs/first --model Qwen/Qwen3-8B",
    "sft": f"{_PROGRAM} sft --model Qwen/Qwen3-8B --data demos.jsonl --out models/warm",
    "track": f"{_PROGRAM} track runs/first --wandb my-project",
    "serve": f"{_PROGRAM} serve --model HuggingFaceTB/SmolLM2-135M-Instruct --port 8000",
    "init": f"{_PROGRAM} init --tasks train.jsonl --out models/random",
    "check": f"{_PROGRAM} check --json > check.json",
    "completion": f"source <({_PROGRAM} completion bash)",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A script that abbreviates a flag would break when a flag with the same start is added.
        super().__init__(allow_abbrev=False, formatter_class=_Formatter, **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


class _Formatter(argparse.HelpFormatter):
    """Leaves an example on one line, so that it can be pasted."""

    def add_text(self, text: str | None) -> None:
        if text and text.startswith("Example: "):
            self._add_item(str, [f"\n{text}\n"])
        else:
            super().add_text(text)


def _with_home(word: str) -> str:
    """Expands the ~ that a shell leaves alone in quotes and after "=". No argument is free text."""
    flag, equals, value = word.partition("=")
    return flag + equals + os.path.expanduser(value) if word.startswith("--") else os.path.expanduser(word)


def build_parser() -> argparse.ArgumentParser:
    """Returns every command and flag. The manual's reference is generated from it too."""
    parser = _Parser(prog=_PROGRAM, description="Train memory policies, and serve models without vLLM.")
    parser.add_argument("--version", action="version", version=f"{_PROGRAM} {__version__}")
    subparsers: argparse._SubParsersAction[argparse.ArgumentParser]
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)  # type: ignore[assignment]
    train_command.register(subparsers)
    track_command.register(subparsers)
    serve_command.register(subparsers)
    init_command.register(subparsers)
    check_command.register(subparsers)
    _completion.register(subparsers, _PROGRAM)
    for name, subparser in subparsers.choices.items():
        subparser.epilog = f"Example: {_EXAMPLES[name]}"
    parser.epilog = subparsers.choices["serve"].epilog
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a subcommand. Returns 0, 2 for bad usage or input, or 1 for a failure at run time."""
    # With fixed segments, micro-batches of many lengths leave gaps that a plan does not allow for, and one
    # small tensor can keep gigabytes from the servers. PyTorch reads this once, so it comes first.
    if "PYTORCH_CUDA_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_ALLOC_CONF", "expandable_segments:True")
    parser = build_parser()
    _completion.answer_if_asked(parser)
    try:
        args = parser.parse_args([_with_home(word) for word in (sys.argv[1:] if argv is None else argv)])
        args.run(args)
    except (InputError, RunError, OSError) as error:
        print(f"{_PROGRAM}: {one_line(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return 0
