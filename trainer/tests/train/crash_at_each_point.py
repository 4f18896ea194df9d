"""Run as a script: trains copies of a run folder, each killed at another point: before or after a rename.

Forking spares each trainer the seconds that PyTorch takes to import.
"""

import itertools
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

import peft  # noqa: F401
import transformers.models.qwen3.modeling_qwen3  # noqa: F401

import memroll_trainer._train.loop  # noqa: F401
from memroll_trainer._cli import main


def die_at(point):
    changes = itertools.count()

    def fatal(function):
        def call(*arguments, **options):
            # The status file and TensorBoard hold no progress.
            counted = not any(word in str(arguments) for word in ("status", "tensorboard"))
            if counted and next(changes) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            result = function(*arguments, **options)
            if counted and next(changes) == point:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    os.replace = fatal(os.replace)


def exit_code(run, point):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        die_at(point)
        os._exit(main(["train", str(run)]))
    except BaseException:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    template, into = map(Path, sys.argv[1:])
    for point in itertools.count():
        code = exit_code(shutil.copytree(template, into / str(point)), point)
        if code != -signal.SIGKILL:
            sys.exit(code)
