"""Shell completion, by argcomplete: at each Tab the shell runs the program, which answers from its parser."""

import argparse
import os


def register(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]", program: str) -> None:
    """Adds `completion`."""

    def run(args: argparse.Namespace) -> None:
        import argcomplete

        print(argcomplete.shellcode([program], shell=args.shell))

    about = "Print the script that makes a shell complete commands, flags and their values."
    parser = subparsers.add_parser("completion", help="print a shell's completion script", description=about)
    parser.add_argument("shell", choices=["bash", "zsh", "fish"], help="the shell that will read the script")
    parser.set_defaults(run=run)


def answer_if_asked(parser: argparse.ArgumentParser) -> None:
    """If a shell started this process to complete a word, gives it the candidates and exits."""
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(parser, always_complete_options=False)
