"""Sends the curves to Weights & Biases.

Its own step must rise from row to row, and held-out numbers come late. So that step only counts rows, and the
charts are drawn against the key `step`.
"""

import html
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import wandb

from memroll_trainer._track.curves import Row
from memroll_trainer._track.ledger import Ledger
from memroll_trainer._train.settings import read_yaml

# Addresses and a server's flags may hold a key.
_PRIVATE = ("url", "urls", "address", "server_args", "relative_to")


@dataclass(frozen=True)
class Names:
    """Where a run is listed. One that is None is left to its WANDB_ variable."""

    project: str
    entity: str | None
    name: str | None
    group: str | None


class Upload:
    def __init__(self, names: Names, folder: Path, rows: list[Row]) -> None:
        self._ledger = ledger = Ledger(folder)
        unsent = {row.digest: row for row in rows}
        if not unsent.keys() >= set(ledger.digests):
            self._begin_again("the folder no longer has all the steps that were logged")
        self._run = _start(names, folder.parent, ledger.id)
        if self._run.step > len(ledger.digests):
            self._begin_again(f"the run {ledger.id} has steps that are not this folder's")
            self._run = _start(names, folder.parent, ledger.id)
        self._replace_offline_folder()
        self._run.config.update(public_settings(folder.parent / "config.yaml"), allow_val_change=True)
        self._run.define_metric("step", hidden=True)
        self._run.define_metric("*", step_metric="step")
        print(f"logging to {self._run.settings.sync_dir if self._run.offline else self._run.url}", flush=True)
        recorded = [unsent.pop(digest) for digest in ledger.digests]
        first = self._run.step
        self._send(first, recorded[first:])
        self.add(list(unsent.values()))

    def add(self, rows: list[Row]) -> None:
        if rows:
            first = len(self._ledger.digests)
            self._ledger.extend([row.digest for row in rows])
            self._send(first, rows)

    def _send(self, first: int, rows: list[Row]) -> None:
        for number, row in enumerate(rows, first):
            pages = {tag: _page(text) for tag, text in row.texts.items()}
            self._run.log({"step": row.step, **row.numbers, **pages}, step=number, commit=True)

    def _begin_again(self, why: str) -> None:
        print(f"logging to a new run, as {why}", flush=True)
        self._ledger.begin()

    def _replace_offline_folder(self) -> None:
        """No service says what an offline run has, so each start writes all of it in place of the last."""
        own, last = Path(self._run.settings.sync_dir), self._ledger.offline
        if last != own.name and last.startswith("offline-run-") and Path(last).name == last:
            shutil.rmtree(own.with_name(last), ignore_errors=True)
        self._ledger.offline = own.name if self._run.offline else ""
        self._ledger.save()


def finish() -> None:
    """Returns once all is sent, and wandb's own process has ended."""
    # In this order, since in a teardown that process would go on retrying after we were killed.
    wandb.finish()
    wandb.teardown()


def _start(names: Names, run: Path, run_id: str) -> wandb.Run:
    shown = run.relative_to(Path.cwd()) if Path.cwd() in run.parents else run.name
    # This process's output, code and packages say nothing about the run.
    quiet = wandb.Settings(
        silent=True, console="off", disable_git=True, save_code=False, x_save_requirements=False
    )
    offline = wandb.setup(quiet).settings.mode in ("offline", "dryrun")
    started = wandb.init(
        id=run_id,
        resume=None if offline else "allow",
        reinit="finish_previous",
        dir=os.environ.get("WANDB_DIR") or run,
        project=names.project,
        entity=names.entity,
        name=names.name or os.environ.get("WANDB_NAME") or str(shown),
        group=names.group,
    )
    if started.resumed:
        # It says that its step is 0 until something is logged. A step that has passed is not recorded.
        started.log({}, step=0, commit=False)
    return started


def _page(text: str) -> wandb.Html:
    return wandb.Html(f'<meta charset="utf-8"><pre>{html.escape(text)}</pre>', inject=False)


def public_settings(path: Path) -> dict[str, Any]:
    def public(section: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in section.items() if key not in _PRIVATE}
        return {key: public(value) if isinstance(value, dict) else value for key, value in kept.items()}

    return public(read_yaml(path)) if path.exists() else {}
