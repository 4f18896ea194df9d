"""The `track` subcommand."""

import argparse
import functools
import importlib.util
import os
import shlex
import signal
import sys
import threading
import time
from pathlib import Path

from memroll_trainer._errors import InputError, RunError, one_line
from memroll_trainer._stdin import when_stdin_closes

# To catch up once the parent has ended. `grpo train` waits a second longer.
_FINISH_SECONDS = 7
_NAMES = ("entity", "name", "group")


def register(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    about = "Bring a run folder's curves up to date in TensorBoard, or in Weights & Biases."
    track = subparsers.add_parser("track", help="bring a run's curves up to date", description=about)
    track.add_argument("folder", type=Path, metavar="DIR", help="the run folder")
    track.add_argument("--wandb", metavar="PROJECT", help="log to this project, in place of TensorBoard")
    for name in _NAMES:
        track.add_argument(f"--{name}", help=f"in place of the run's track.wandb_{name}")
    track.add_argument("--follow", action="store_true", help="go on as the run grows, until Ctrl-C")
    track.add_argument("--dry-run", action="store_true", help="only check that wandb is installed")
    track.add_argument("--exit-with-stdin", action="store_true", help="finish when standard input closes")
    track.set_defaults(run=_track)


def _track(args: argparse.Namespace) -> None:
    from memroll_trainer._track import follow

    if args.wandb and not importlib.util.find_spec("wandb"):
        install = f"{shlex.quote(sys.executable)} -m pip install wandb"
        raise InputError(f"logging to Weights & Biases needs its package; run `{install}`")
    if args.dry_run:
        return
    stop = threading.Event()
    finish = functools.partial(_finish_soon, stop)
    if args.exit_with_stdin:
        when_stdin_closes(finish)
    if args.follow:
        signal.signal(signal.SIGINT, lambda *_: threading.Thread(target=finish, daemon=True).start())
    else:
        stop.set()
    try:
        _feed(args, stop)
    except follow.Busy as busy:
        if args.follow:
            raise
        print(busy)


def _feed(args: argparse.Namespace, stop: threading.Event) -> None:
    from memroll_trainer._track import follow
    from memroll_trainer._train.folder import RunFolder

    folder = RunFolder(args.folder)
    if not args.wandb:
        from memroll_trainer._track.board import Board

        follow.feed(folder, Board, follow.BOARD, stop)
        return
    if os.environ.get("WANDB_MODE") == "disabled":
        return
    import wandb

    from memroll_trainer._track import weights_biases

    stored = weights_biases.public_settings(folder.config).get("track", {})
    given = {name: getattr(args, name) or stored.get(f"wandb_{name}") or None for name in _NAMES}
    names = weights_biases.Names(args.wandb, **given)
    try:
        follow.feed(folder, functools.partial(weights_biases.Upload, names), "wandb", stop)
    except wandb.Error as error:
        raise RunError(f"wandb: {one_line(error)}") from None
    finally:
        weights_biases.finish()


def _finish_soon(stop: threading.Event) -> None:
    stop.set()
    time.sleep(_FINISH_SECONDS)
    try:
        os.write(2, f"not finished after {_FINISH_SECONDS} s\n".encode())
    finally:
        os._exit(1)
