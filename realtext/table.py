"""Prints the three evaluations of `make real-text` as one table. Usage: table.py OUT"""

import json
import sys
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def rows(folder: Path) -> list[Row]:
    summary = json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    found = [summary["systems"][name] for name in summary["order"]]
    if any(row["failed"] for row in found):
        sys.exit(f"real-text: some questions failed, as {folder}/summary.md says; run it again to retry them")
    return found


def figure(row: Row, key: str, sign: str = "") -> str:
    low, high = row[f"{key}_interval"]
    return f"{row[key]:{sign}.3f} [{low:{sign}.3f}, {high:{sign}.3f}]"


def main(out: Path) -> None:
    (base,) = rows(out / "base")
    warm, trained = rows(out / "checkpoints")
    _, control = rows(out / "control")
    print("| model | exact match | F1 | exact match against the row above |")
    print("| --- | --- | --- | --- |")
    for name, row, difference in [
        ("base", base, ""),
        ("warm start", warm, ""),
        ("after GRPO", trained, figure(trained["versus"], "net", "+")),
        ("after GRPO, with no memory", control, figure(control, "net", "+")),
    ]:
        print(f"| {name} | {figure(row, 'em')} | {figure(row, 'f1')} | {difference} |")
    low, high = trained["versus"]["net_interval"]
    verdict = "a gain" if low > 0 else "a loss" if high < 0 else "within noise"
    print(f"\n{base['questions']} held-out questions, with 95% intervals. GRPO's own share is {verdict}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
