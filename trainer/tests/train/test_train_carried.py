"""What a checkpoint takes from its run, so that it can be evaluated anywhere."""

from tiny_runs import make_run, train


def test_a_checkpoint_carries_its_runs_records(model, run):
    make_run(run, model, batches=1)
    (run / "templates").mkdir()
    names = ("trained_with.json", "trained_on.json", "templates/chat_template.jinja")
    for name in names:
        (run / name).write_text(name)
    folder = train(run) / "checkpoints" / "1"
    assert [(folder / name).read_text() for name in names] == list(names)
