"""The `init` subcommand: flags and wiring. PyTorch is imported only once the input is read."""

import argparse
import json
from pathlib import Path

from memroll_trainer import _model_folder
from memroll_trainer._errors import InputError
from memroll_trainer._imports import importing_torch

_SIZES = {
    "hidden_size": (64, "width of the model"),
    "mlp_size": (128, "width inside each MLP"),
    "layers": (2, "decoder layers"),
    "heads": (4, "attention heads"),
    "context_tokens": (1024, "prompt plus completion"),
    "max_words": (4096, "the most frequent N words get tokens; others are spelt in bytes"),
}


def register(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    """Adds `init`."""
    about = (
        "Write a randomly initialised model of Qwen3's architecture, with a tokenizer that has one token "
        "for each word of the given files and for each action tag. Nothing is downloaded."
    )
    parser = subparsers.add_parser("init", help="make a small random model", description=about)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the model folder to write")
    for flag, meaning in (("--tasks", "task files"), ("--text", "text files, such as prompt templates,")):
        parser.add_argument(
            flag,
            type=Path,
            nargs="+",
            action="extend",
            default=[],
            metavar="FILE",
            help=f"{meaning} to take words from",
        )
    for key, (default, meaning) in _SIZES.items():
        flag = "--" + key.replace("_", "-")
        parser.add_argument(
            flag, type=int, default=default, metavar="N", help=f"{meaning} (default {default})"
        )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the weights (default 0)")
    parser.set_defaults(run=_init)


def _init(args: argparse.Namespace) -> None:
    for key in _SIZES:
        if getattr(args, key) < 1:
            raise InputError(f"--{key.replace('_', '-')} must be at least 1")
    if args.hidden_size % (2 * args.heads):
        raise InputError("--hidden-size must be a multiple of twice --heads, as positions rotate pairs")
    if not args.tasks and not args.text:
        raise InputError("name the files that the words come from, with --tasks or --text")
    out = _model_folder.vacant(args.out)

    from memroll_trainer._init import corpus, vocabulary

    tokenizer = vocabulary.build(corpus.texts(args.tasks, args.text), args.max_words)

    with importing_torch():
        from memroll_trainer._init import model

    shape = model.Shape(args.hidden_size, args.mlp_size, args.layers, args.heads, args.context_tokens)
    parameters = model.write(tokenizer, shape, args.seed, out)
    print(json.dumps({"out": str(out), "parameters": parameters, "tokens": tokenizer.get_vocab_size()}))
