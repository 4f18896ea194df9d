"""`track --wandb`, with the real client: offline, and against a stand-in on this machine."""

import html
import os
import shutil

import psutil
import pytest
from tracked_runs import (
    append,
    curve,
    drop_last_line,
    grow,
    offline_records,
    sample,
    start,
    update,
    values,
    wait_until,
)
from wandb_stand_in import Service

from memroll_trainer._cli import main


@pytest.fixture(autouse=True)
def service(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    with Service() as server:
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("WANDB_BASE_URL", server.url)
        monkeypatch.setenv("WANDB_API_KEY", "k" * 40)
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        monkeypatch.setenv("WANDB_X_DISABLE_STATS", "true")
        monkeypatch.setenv("WANDB_X_DISABLE_MACHINE_INFO", "true")
        yield server
        server.up.set()
        server.shutdown()


@pytest.fixture
def run(tmp_path):
    return grow(tmp_path / "run", 1, 2)


def track(run, *flags):
    assert main(["track", str(run), "--wandb=p", *flags]) == 0


def offline(run, kind):
    records = [record for path in run.glob("wandb/offline-*/*.wandb") for record in offline_records(path)]
    return [getattr(record, kind) for record in records if record.HasField(kind)]


def rewards(*batches):
    return [(batch, batch / 8) for batch in batches]


def test_an_offline_run_has_each_step_once_after_a_resume(run, monkeypatch, service):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ENTITY", "lab")
    config = (
        "trainer: {learning_rate: 1e-06}\njudge: {url: 'http://h/secret'}\ntrain: {server_args: [secret]}"
    )
    (run / "config.yaml").write_text(config + "\ntrack: {wandb_group: g, wandb_name: ''}")
    track(run)
    first = offline(run, "run")[0]
    grow(run, 3)
    append(run, "eval.jsonl", version=0, reward=0.5)
    append(run, "samples.jsonl", batch=1, best="</pre><b>é</b>")
    track(run, "--name=n")

    rows = [values(history.item) for history in offline(run, "history")]
    assert curve(rows, "rollout/reward") == rewards(1, 2, 3)
    assert curve(rows, "trainer/loss") == [(1, -1), (2, -2), (3, -3)]
    assert curve(rows, "held_out/reward") == [(0, 0.5)]
    assert ("*", "step") in [(metric.glob_name, metric.step_metric) for metric in offline(run, "metric")]
    last = offline(run, "run")[0]
    assert (last.run_id, last.project, last.entity) == (first.run_id, "p", "lab")
    assert (first.display_name, last.display_name, last.run_group) == ("run", "n", "g")
    settings = {key: value for c in offline(run, "config") for key, value in values(c.update).items()}
    assert settings["trainer"] == {"learning_rate": 1e-6}
    stored = next(run.glob("wandb/offline-*/*.wandb")).read_bytes()
    assert b"secret" not in stored
    assert b"k" * 40 not in stored
    (page,) = run.glob("wandb/offline-*/files/media/html/**/*.html")
    assert page.read_text().endswith(f"<pre>{html.escape('</pre><b>é</b>')}</pre>")
    assert not service.runs


def test_a_batch_is_sent_only_once_it_cannot_be_replaced(run, service):
    sample(run, 3, reward=9)
    update(run, 3, loss=9)
    track(run)
    drop_last_line(run / "metrics.jsonl")
    drop_last_line(run / "trainer.jsonl")
    track(grow(run, 3))
    track(run)  # with nothing to send
    (rows,) = service.runs.values()
    assert len(rows) == 6
    assert curve(rows, "rollout/reward") == rewards(1, 2, 3)
    assert curve(rows, "trainer/loss") == [(1, -1), (2, -2), (3, -3)]


def test_folders_that_inherit_one_run_id_get_a_run_each(run, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_RUN_ID", "anothers")
    folders = [run, grow(run.with_name("seed2"), 1)]
    for folder in folders:
        track(folder)
    assert len({"anothers", *(offline(folder, "run")[0].run_id for folder in folders)}) == 3


def test_a_stored_ledger_continues_its_run(run, service):
    (run / "metrics.jsonl").unlink()
    for batch in 1, 2:  # the lines that the ledger was written for
        rest = {"steps": 10, "ops": {"create": {"per_step": 0.5}}, "seconds": {"wall": 4}}
        append(run, "metrics.jsonl", batch=batch, reward=batch / 8, **rest)
    (run / "wandb").mkdir()
    (run / "wandb" / "memroll.json").write_text(
        '{"format": 1, "id": "a1", "folder": "/moved", "offline": ""}'
    )
    (run / "wandb" / "memroll.rows").write_text("022c5875419986e0\n7c")
    service.runs["a1"].append({"_step": 0, "step": 1, "rollout/reward": 0.125})
    track(run)
    assert curve(service.runs["a1"], "rollout/reward") == rewards(1, 2)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["copied", "copied to another machine", "rolled back"])
def test_a_folder_that_parts_from_its_run_gets_another(run, service, how):
    track(run)
    (original,) = service.runs.values()
    other = run
    if how == "rolled back":
        shutil.rmtree(run / "checkpoints" / "2")
        drop_last_line(run / "metrics.jsonl")
        drop_last_line(run / "trainer.jsonl")
        grow(run, 2, reward=1)
    else:
        other = shutil.copytree(run, run.with_name("copy"), symlinks=True)
    if how == "copied to another machine":
        track(grow(run, 3))
        shutil.rmtree(run)
    before = list(original)
    track(grow(other, 3, reward=1))
    _, new = service.runs.values()
    assert original == before
    assert [step for step, _ in curve(new, "rollout/reward")] == [1, 2, 3]


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("end", ["kill -9", "its parent's end"])
def test_rows_lost_in_an_outage_are_sent_by_the_next_start(run, service, end):
    def recorded():
        return len((run / "wandb" / "memroll.rows").read_text().split())

    track(run)
    with start(grow(run, 3), "--wandb=p") as tracker:
        wait_until(lambda: recorded() == 6)
        children = psutil.Process(tracker.pid).children(recursive=True)
        service.up.clear()
        append(run, "eval.jsonl", version=1, reward=0.5)
        wait_until(lambda: recorded() == 7)
        if end == "kill -9":
            tracker.kill()
        tracker.stdin.close()
        assert tracker.wait(60) != 0
    assert children
    wait_until(lambda: all(map(ended, children)))
    service.up.set()
    track(grow(run, 4))
    (rows,) = service.runs.values()
    assert [row["_step"] for row in rows] == list(range(9))
    assert curve(rows, "rollout/reward") == rewards(1, 2, 3, 4)
    assert curve(rows, "held_out/reward") == [(1, 0.5)]


@pytest.mark.slow
def test_a_missing_login_is_one_line(run, monkeypatch):
    monkeypatch.delenv("WANDB_API_KEY")
    with start(run, "--wandb=p") as tracker:
        assert tracker.wait(60) == 1
        assert "wandb login" in tracker.stderr.read().splitlines()[-1]
