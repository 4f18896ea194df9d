"""The `memroll-trainer` command: subcommands and exit statuses."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from memroll_trainer import __version__
from memroll_trainer._errors import InputError, RunError, one_line
from memroll_trainer._init import command as init_command
from memroll_trainer._serve import command as serve_command
from memroll_trainer._train import command as train_command

_PROGRAM = "memroll-trainer"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a subcommand. Returns 0, 2 for bad usage or input, or 1 for a failure at run time.

    A subcommand's `run(args)` returns its exit status, or None for 0.
    """
    parser = _Parser(prog=_PROGRAM, description="Train memory policies, and serve models without vLLM.")
    parser.add_argument("--version", action="version", version=f"{_PROGRAM} {__version__}")
    subparsers: argparse._SubParsersAction[argparse.ArgumentParser]
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)  # type: ignore[assignment]
    train_command.register(subparsers)
    serve_command.register(subparsers)
    init_command.register(subparsers)
    try:
        args = parser.parse_args(argv)
        return args.run(args) or 0
    except (InputError, RunError, OSError) as error:
        print(f"{_PROGRAM}: {one_line(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
