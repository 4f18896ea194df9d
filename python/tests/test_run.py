import gzip
import json
import shutil

import pyarrow as pa
import pytest
from inputs import RELEASE

import memroll


@pytest.fixture
def folder(tmp_path):
    skipped = shutil.ignore_patterns("checkpoints", "optimizer")
    return shutil.copytree(RELEASE / "train", tmp_path / "run [1]", ignore=skipped)


@pytest.mark.parametrize("name", ["train", "web"])
def test_the_first_releases_folders_agree_with_their_own_metrics(name):
    run = memroll.Run(RELEASE / name)
    metrics = run.metrics().to_pandas().set_index("batch")
    steps, trajectories = run.steps().to_pandas(), run.trajectories().to_pandas()
    assert run.batches == list(metrics.index)
    assert list(steps.groupby("batch").size()) == list(metrics["steps"])
    assert list(trajectories.groupby("batch")["reward"].mean()) == list(metrics["reward"])
    assert list(trajectories.groupby("batch")["steps"].sum()) == list(metrics["steps"])
    groups = list(run.groups())
    assert [group.task_id for group in groups] == [task["id"] for task in run.tasks()]
    rows = [row for group in groups for row in group.rows]
    assert sum(len(row.completion_ids) for row in rows) == metrics["completion_tokens"].sum()
    assert sum(a.op == "answer" for row in rows for a in row.actions) == metrics["ops.answer.count"].sum()
    assert groups[0].metadata.sampling.max_tokens == run.manifest["metadata"]["sampling"]["max_tokens"]


def test_held_out_results_and_updates():
    run = memroll.Run(RELEASE / "train")
    assert run.evaluations()["version"].to_pylist() == [0, 1, 2]
    assert run.updates()["batch"].to_pylist() == [1, 2]
    assert memroll.Run(RELEASE / "web").evaluations().to_pylist() == []


def test_only_the_named_batches_and_columns_are_read(folder):
    (folder / "batches/000001.arrow").write_bytes(b"damaged")
    run = memroll.Run(folder)
    table = run.steps(["reward", "member"], batches=[2])
    assert table.column_names == ["batch", "reward", "member"]
    assert table["batch"].to_pylist() == [2] * 16
    assert run.steps(["batch"], batches=[2]).shape == (16, 1)
    with pytest.raises(memroll.FormatError, match=r"000001\.arrow is damaged"):
        next(run.iter_steps())
    with pytest.raises(ValueError, match="no column 'rewards'"):
        run.steps(["rewards"], batches=[2])
    with pytest.raises(ValueError, match="no batch 0"):
        run.steps(batches=[0])


def test_a_live_run_shows_what_is_finished(folder):
    run = memroll.Run(folder)
    (folder / "batches/000002.arrow").rename(folder / "batches/.000002.arrow")
    metrics = (folder / "metrics.jsonl").read_bytes()
    (folder / "metrics.jsonl").write_bytes(metrics[:-20])
    assert (len(run.steps()), len(run.metrics()), len(list(run.tasks()))) == (16, 1, 2)
    (folder / "batches/.000002.arrow").rename(folder / "batches/000002.arrow")
    (folder / "metrics.jsonl").write_bytes(metrics.rstrip())
    assert (len(run.steps()), len(run.metrics())) == (32, 2)
    shutil.rmtree(folder / "batches")
    assert (len(run.steps()), len(run.trajectories())) == (0, 0)


def test_a_term_that_appears_late_is_0_before(folder):
    lines = [{"format": 1, "batch": 1}, {"format": 1, "batch": 2, "terms": {"a.b": 1}}]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert memroll.Run(folder).metrics().to_pydict() == {"batch": [1, 2], "terms.a.b": [0, 1]}


def test_a_newer_format_is_refused(folder):
    run = memroll.Run(folder)
    batch = pa.ipc.open_file((folder / "batches/000002.arrow").read_bytes()).read_all()
    batch = batch.replace_schema_metadata({**batch.schema.metadata, b"memroll.format": b"9"})
    with pa.ipc.new_file(folder / "batches/000002.arrow", batch.schema) as file:
        file.write(batch)
    for name in ["run.json", "metrics.jsonl", "eval.jsonl"]:
        (folder / name).write_text('{"format": 9}\n')
    for read in [run.steps, run.trajectories, run.metrics, run.evaluations, lambda: memroll.Run(folder)]:
        with pytest.raises(memroll.FormatError, match=r"has format 9.*upgrade"):
            read()


def test_another_folder_is_refused():
    with pytest.raises(memroll.FormatError, match="not a run folder"):
        memroll.Run(RELEASE / "eval")


TASKS = [{"id": "é\u2028"}, {"id": 2}]
TEXT = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in TASKS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.jsonl", TEXT.rstrip().encode()),
        ("marked.jsonl", TEXT.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("wide.jsonl", TEXT.encode("utf-16")),
        ("packed.jsonl.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("packed.jsonl.zst", pa.compress(TEXT.encode(), "zstd", asbytes=True)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_task_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert memroll.read_tasks(tmp_path / name) == TASKS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"id": 1}\n{"id"', "t:2: "),
        (b'[{"id": 1}]', "t:1: this is not a task"),
        (b"caf\xe9", "UTF-8"),
        (b"", "no tasks"),
    ],
)
def test_a_bad_task_file_is_named(tmp_path, content, message):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(memroll.FormatError, match=message):
        memroll.read_tasks(tmp_path / "t")
