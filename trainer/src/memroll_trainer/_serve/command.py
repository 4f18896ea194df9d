"""The flags of `memroll-trainer serve`."""

from __future__ import annotations

import argparse


def register(subparsers: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    subparsers.add_parser("serve", help="serve a model over vLLM's protocol")
