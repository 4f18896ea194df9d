"""Prints the table of `make compare-credit`, from a quickstart folder for each seed."""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

LEVEL = 0.85
RUNS = {"outcome credit": "grpo", "question credit": "grpo-question", "no curriculum": "grpo-no-curriculum"}
HEADER = (
    "policy",
    "held-out reward",
    f"batches to {LEVEL}",
    "fall without Update",
    "fall without Delete",
    "withdrawn values kept",
)


def spread(values: list[float], digits: int = 3) -> str:
    """Returns the mean, and the sample standard deviation if there is one."""
    mean = f"{statistics.mean(values):.{digits}f}"
    return f"{mean} ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else mean


def curve(run: Path) -> dict[int, float]:
    """Returns the held-out reward of each version that was evaluated."""
    lines = map(json.loads, (run / "eval.jsonl").read_text().splitlines())
    return {line["version"]: line["reward"] for line in lines}


def systems(evaluation: Path) -> Any:
    return json.loads((evaluation / "summary.json").read_text())["systems"]


def kept(rows: list[Any]) -> str:
    return spread([row["forgetting"]["kept"]["value"] for row in rows])


def batches_to_level(curves: list[dict[int, float]]) -> str:
    """A seed that never gets there has no count, so the cell says how many do."""
    reaching = [[version for version, reward in c.items() if reward >= LEVEL] for c in curves]
    firsts: list[float] = [min(versions) for versions in reaching if versions]
    return f"{spread(firsts, 0)} ({len(firsts)} of {len(curves)})" if firsts else "never"


def warm_start(folders: list[Path]) -> list[str]:
    rows = [row for folder in folders for row in systems(folder / "warm-eval").values()]
    return [spread([curve(folder / "grpo")[0] for folder in folders]), "", "", "", kept(rows)]


def trained(folders: list[Path], run: str) -> list[str]:
    curves = [curve(folder / run) for folder in folders]
    ablations = [systems(folder / "ablations" / run) for folder in folders]
    return [
        spread([c[max(c)] for c in curves]),
        batches_to_level(curves),
        spread([0 - a["no-update"]["net"] for a in ablations]),
        spread([0 - a["no-delete"]["net"] for a in ablations]),
        kept([a["full"] for a in ablations]),
    ]


def main(folders: list[Path]) -> None:
    lengths = {max(curve(folder / run)) for folder in folders for run in RUNS.values()}
    if len(lengths) > 1:
        sys.exit(f"the runs differ in length, with {sorted(lengths)} batches; train them all as long")
    table = [list(HEADER), ["warm start", *warm_start(folders)]]
    table += [[name, *trained(folders, run)] for name, run in RUNS.items()]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print(f"Mean ± standard deviation over {len(folders)} seeds, after {lengths.pop()} batches")
    for row in table:
        print("  " + "   ".join(map(str.ljust, row, widths)).rstrip())


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
