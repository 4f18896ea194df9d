"""The flags of `memroll-trainer serve`. Heavy imports wait until the command runs."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable

from memroll_trainer._errors import InputError
from memroll_trainer._imports import importing_torch
from memroll_trainer._serve.listener import API_KEY_VARIABLE, bind
from memroll_trainer._stdin import exit_when_stdin_closes


def register(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    parser = subparsers.add_parser(
        "serve",
        help="serve a model over vLLM's protocol",
        description="Serve a Hugging Face causal model, an embedding model or both, over the part of vLLM's "
        'protocol that memroll uses. Prints {"url": ...} on standard output when ready.',
    )
    add = parser.add_argument
    add("--model", help="causal model: hub id or folder")
    add("--embedding-model", metavar="MODEL", help="sentence-transformers model: hub id or folder")
    add("--served-model-name", metavar="NAME", help="the model's name in requests (default: as given)")
    add("--host", default="127.0.0.1", help=f"default 127.0.0.1; beyond loopback needs {API_KEY_VARIABLE}")
    add("--port", type=_whole(0, 65535), default=8000, help="default 8000; 0 picks a free port")
    add("--device", default="auto", help="auto (default), cpu, cuda or cuda:N")
    add(
        "--dtype",
        choices=["auto", "float32", "bfloat16", "float16"],
        default="auto",
        help="auto is float32 on a CPU and bfloat16 on a GPU",
    )
    add("--max-model-len", type=_whole(2), metavar="N", help="prompt plus completion (default: the model's)")
    add(
        "--logprobs-mode",
        choices=["raw_logprobs", "processed_logprobs"],
        default="raw_logprobs",
        help="logprobs before (default) or after penalties, temperature and filters",
    )
    add("--max-num-seqs", type=_whole(1), default=256, metavar="N", help="completions at once (default 256)")
    add(
        "--max-num-batched-tokens",
        type=_whole(1),
        default=2048,
        metavar="N",
        help="prompt tokens in one forward pass (default 2048)",
    )
    add(
        "--kv-cache-gb",
        type=_positive,
        metavar="GB",
        help="most memory for keys and values, cached prefixes included "
        "(default: 4 on a CPU, half of what is free on a GPU)",
    )
    add(
        "--enable-prefix-caching",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="compute a prefix that prompts share only once (default: on)",
    )
    add("--threads", type=_whole(0), default=0, metavar="N", help="CPU threads; 0 leaves PyTorch's choice")
    add("--exit-with-stdin", action="store_true", help="exit when standard input closes")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> None:
    if not args.model and not args.embedding_model:
        raise InputError("nothing to serve; give --model, --embedding-model or both")
    if args.exit_with_stdin:
        exit_when_stdin_closes()
    # Bound first, so that a bad address is reported before minutes go into loading a model.
    with bind(args.host, args.port) as listener:
        with importing_torch():
            from memroll_trainer._serve.server import serve

        serve(args, listener)


def _whole(low: int, high: float = math.inf) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if text.isdecimal() and low <= int(text) <= high:
            return int(text)
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number {bounds}")

    return parse


def _positive(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
