"""Prints memroll-trainer's commands and flags as JSON, for the manual's reference."""

import argparse
import json

from memroll_trainer._cli import build_parser


def placeholder(action: argparse.Action) -> str:
    if action.nargs == 0:
        return ""
    name = "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())
    return name + "…" * (action.nargs == "+")


def flag(action: argparse.Action) -> dict[str, str]:
    usage = (action.help or "").replace("%%", "%") + " (required)" * action.required
    return {"name": "|".join(action.option_strings), "value": placeholder(action), "usage": usage}


def main() -> None:
    subparsers = next(a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    commands = []
    for entry in subparsers._get_subactions():
        parser = subparsers.choices[entry.dest]
        actions = [a for a in parser._actions if a.dest != "help" and a.help != argparse.SUPPRESS]
        line = [parser.prog, *(placeholder(a) for a in actions if not a.option_strings)]
        flags = [flag(a) for a in actions if a.option_strings]
        commands.append({"line": " ".join(line), "usage": entry.help, "flags": flags})
    print(json.dumps(commands))


main()
