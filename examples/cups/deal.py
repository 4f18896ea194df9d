"""Writes tasks for the game of cups. No arrangement of things is in both files."""

import argparse
import itertools
import json
import random
from pathlib import Path

THINGS = "ball bead bell coin comb cork dice gem key leaf nut pea pin ring seed shell"
CUPS = (1, 2, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="gets 1,000 tasks")
    parser.add_argument("held_out", type=Path, help="gets 500 tasks")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    dealer = random.Random(args.seed)
    arrangements = dealer.sample(list(itertools.permutations(THINGS.split(), len(CUPS))), 1500)
    lines = [
        json.dumps({"id": "-".join(hidden), "hidden": hidden, "ask": dealer.sample(CUPS, 2)}) + "\n"
        for hidden in arrangements
    ]
    args.train.write_text("".join(lines[:1000]))
    args.held_out.write_text("".join(lines[1000:]))


if __name__ == "__main__":
    main()
