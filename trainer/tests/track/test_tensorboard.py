"""`track` for TensorBoard."""

import html
import re
import subprocess
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.summary.writer.record_writer import RecordWriter
from tracked_runs import append, board, drop_last_line, events, grow, sample, start, update, wait_until

from memroll_trainer._cli import main
from memroll_trainer._track.curves import Curves
from memroll_trainer._track.follow import feeding_board
from memroll_trainer._train.folder import RunFolder


def track(run):
    assert main(["track", str(run)]) == 0
    return board(run)


def test_every_number_is_a_curve(tmp_path):
    grow(tmp_path, 1)
    append(tmp_path, "metrics.jsonl", batch=2, score=1, terms={"a/b <c>": 0.5}, novel=7, flag=True, word="x")
    append(tmp_path, "eval.jsonl", version=0, reward=0.25, terms={"size": -1}, rewards=[1], setup="a")
    append(tmp_path, "eval.jsonl", version=0, reward=0.75, setup="b")
    append(tmp_path, "eval.jsonl", version=1, reward=0.5, setup="a")
    append(tmp_path, "stage_eval.jsonl", version=0, stage=1, reward=0.5, setup="c")
    assert {tag: points for tag, points in track(tmp_path).items() if points != [(1, 0)]} == {
        "rollout/reward": [(1, 0.125)],
        "rollout/steps": [(1, 10)],
        "rollout/score": [(2, 1)],
        "rollout/novel": [(2, 7)],
        "terms/a/b <c>": [(2, 0.5)],
        "ops/create/per_step": [(1, 0.5)],
        "seconds/wall": [(1, 4)],
        "activity/sampling": [(1, 3)],
        "rollout/cache_hit_rate": [(1, 0.75)],
        "speed/steps_per_second": [(1, 2.5)],
        "trainer/loss": [(1, -1)],
        "held_out/reward": [(0, 0.25), (1, 0.5)],
        "held_out/terms/size": [(0, -1)],
        "held_out_2/reward": [(0, 0.75)],
        "held_out_stage_1/reward": [(0, 0.5)],
    }


def test_an_event_file_cut_anywhere_is_completed(tmp_path):
    whole = track(grow(tmp_path, 1, 2))
    data = next(tmp_path.glob("tensorboard/*tfevents*")).read_bytes()
    for size in [*range(0, len(data), 23), len(data) - 1, len(data)]:
        (path,) = tmp_path.glob("tensorboard/*tfevents*")
        path.write_bytes(data[:size])
        assert track(tmp_path) == whole


def test_a_half_written_line_waits(tmp_path):
    grow(tmp_path, 1)
    with (tmp_path / "metrics.jsonl").open("a", buffering=1) as file:
        file.write('{"format": 1, "batch": 2, "reward": 1}')
        file.flush()
        assert track(tmp_path)["rollout/reward"] == [(1, 0.125)]
        file.write("\n")
    assert track(tmp_path)["rollout/reward"] == [(1, 0.125), (2, 1)]


def test_lines_that_a_resume_replaces_are_replaced_while_following(tmp_path):
    grow(tmp_path, 1)
    sample(tmp_path, 2, reward=9)
    update(tmp_path, 2, loss=9)
    with start(tmp_path) as follower:
        wait_until(lambda: len(events(tmp_path)) == 5)
        drop_last_line(tmp_path / "metrics.jsonl")
        drop_last_line(tmp_path / "trainer.jsonl")
        grow(tmp_path, 2, 3)
    assert follower.returncode == 0
    assert board(tmp_path)["rollout/reward"] == [(1, 0.125), (2, 0.25), (3, 0.375)]
    assert board(tmp_path)["trainer/loss"] == [(1, -1), (2, -2), (3, -3)]


def test_a_trainer_that_waits_passes_on_held_out_scores(tmp_path):
    with feeding_board(RunFolder(grow(tmp_path, 1))):
        wait_until(lambda: len(events(tmp_path)) == 3)
        append(tmp_path, "eval.jsonl", version=1, reward=0.5)
        wait_until(lambda: len(events(tmp_path)) == 4)
        assert board(tmp_path)["held_out/reward"] == [(1, 0.5)]


def test_the_first_releases_events_keep_their_times_and_other_writers_their_files(tmp_path):
    (grow(tmp_path, 1, 2) / "tensorboard").mkdir()

    def write(name, tag, *points):
        with (tmp_path / "tensorboard" / f"events.out.tfevents.{name}").open("wb") as file:
            made = [Event(step=points[0][0], file_version="brain.Event:2")]
            if tag == "trainer/loss":
                made.append(Event(step=points[0][0], session_log=SessionLog(status=SessionLog.START)))
            for step, value in points:
                summary = {"value": [{"tag": tag, "simple_value": value}]}
                made.append(Event(step=step, wall_time=100 + step, summary=summary))
            for event in made:
                RecordWriter(file).write(event.SerializeToString())

    write("1700000000.000001", "trainer/loss", (1, -1), (2, -2))
    write("1700000009.000001", "trainer/loss", (2, -2), (3, 9))
    write("1700000005.host.7.0", "mine", (1, 1))
    curves = track(tmp_path)
    assert (curves["trainer/loss"], curves["mine"]) == ([(1, -1), (2, -2)], [(1, 1)])
    shown = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [event.wall_time for event in shown.Scalars("trainer/loss")] == [101, 102]


@pytest.mark.parametrize(
    "text", ["# a\n*b* <b>c</b> &amp; ![x](x.png)", "```\n<i>x</i>\n````\n\r``````\n# é"]
)
def test_a_models_text_stays_text(tmp_path, text):
    append(grow(tmp_path), "samples.jsonl", batch=1, best=text)
    track(tmp_path)
    (event,) = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("samples/best")
    page = markdown_to_safe_html(event.tensor_proto.string_val[0])
    shown = re.fullmatch("<pre><code>([^<]*)\n</code></pre>", page)
    assert html.unescape(shown[1]) == text.replace("\r", "\n")


def test_earlier_lines_are_not_read_again(tmp_path):
    curves = Curves(RunFolder(grow(tmp_path, 1, 2)))
    curves.read()
    path = tmp_path / "metrics.jsonl"
    path.write_text(path.read_text().replace('"batch": 1', '"batch": 7'))
    sample(tmp_path, 3)
    assert [row.step for row in curves.read()] == [3]


def test_a_newer_format_is_refused(tmp_path, capsys):
    append(grow(tmp_path), "metrics.jsonl", batch=1, format=2)
    assert main(["track", str(tmp_path)]) == 2
    assert "metrics.jsonl has format 2" in capsys.readouterr().err


def test_tensorboard_needs_neither_torch_nor_wandb(tmp_path):
    hidden = "import sys; sys.modules.update(torch=None, wandb=None); import runpy; "
    command = [sys.executable, "-c", hidden + "runpy.run_module('memroll_trainer', run_name='__main__')"]
    subprocess.run([*command, "track", grow(tmp_path, 1)], check=True)
    assert board(tmp_path)["rollout/reward"] == [(1, 0.125)]
    refused = subprocess.run(
        [*command, "track", ".", "--dry-run", "--wandb=p"], capture_output=True, text=True
    )
    assert refused.returncode == 2
    assert "-m pip install wandb" in refused.stderr
