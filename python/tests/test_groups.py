"""Groups from a real model: the first release's tiny one, on the local server."""

import json
import subprocess
import sys

import msgspec
import pytest
from inputs import HOOKS, RELEASE, ROOT, SETTINGS, TASK, TOKENIZER, fetch

import memroll

pytestmark = pytest.mark.slow

SHAPED = {**SETTINGS, "reward.function": f"{HOOKS}:reward", "rollout.group_size": 4}
TASKS = memroll.read_tasks(RELEASE / "train.jsonl")


@pytest.fixture(scope="module")
def policy(programs):
    command = [
        sys.executable,
        "-m",
        "memroll_trainer",
        "serve",
        "--model",
        TOKENIZER,
        "--port=0",
        "--device=cpu",
    ]
    command += ["--kv-cache-gb=0.05", "--exit-with-stdin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        yield json.loads(server.stdout.readline())["url"]


@pytest.mark.parametrize("settings", [SETTINGS, SHAPED, {**SETTINGS, "reward.terms": "tokens=0.5"}])
def test_a_group_equals_the_services_json(policy, settings):
    with memroll.Service(settings, policy=policy, group_size=4) as service:
        group = service.group(TASK, policy_version=3, place=7)
        sent = json.dumps({"task": TASK, "policy_version": 3, "place": 7}).encode()
        reply = json.loads(fetch(service, "/v1/groups", sent))
    assert group.metadata == msgspec.convert(reply.pop("metadata"), memroll.Metadata)
    for ours, row in zip(group.rows, msgspec.convert(reply.pop("rows"), list[memroll.Row]), strict=True):
        assert ours.logprobs == pytest.approx(row.logprobs, abs=1e-4)
        assert msgspec.structs.replace(ours, logprobs=row.logprobs) == row
    assert {name: getattr(group, name) for name in reply} == reply


def test_groups_come_in_order_from_a_busy_service(policy):
    with memroll.Service({**SHAPED, "serve.max_groups": 3}, policy=policy) as service:
        tasks = [*TASKS, {**TASK, "id": "broken"}]
        groups = service.groups(tasks, first_place=10, skip=memroll.HookFailed)
        assert [(g.task_id, g.place) for g in groups] == [
            (task["id"], 10 + i) for i, task in enumerate(TASKS)
        ]
        with pytest.raises(memroll.HookFailed, match=r"(?s)line 6.*no such thing"):
            service.groups(tasks[-1:])


def test_a_class_that_fails_in_a_group_shows_its_traceback(policy):
    settings = {**SETTINGS, "env.module": f"{HOOKS}:Broken", "env.templates": ROOT / "e2e/testdata/cups"}
    settings["env.chunk_tokens"] = 32
    with (
        memroll.Service(settings, policy=policy) as service,
        pytest.raises(memroll.HookFailed, match="in reset"),
    ):
        service.group({"id": 1})


def test_a_runs_terms_agree_with_its_metrics(policy, tmp_path):
    command = ["rollout", "run", "--tasks", RELEASE / "train.jsonl", "--policy", policy, "--out", tmp_path]
    settings = {**SHAPED, "rollout.groups_per_batch": 2}
    subprocess.run([*command, *(f"--set={key}={value}" for key, value in settings.items())], check=True)
    run = memroll.Run(tmp_path)
    names = ["reward", "score", "terms.right", "terms.length", "terms.bonus"]
    means = run.trajectories().to_pandas().groupby("batch")[names].mean()
    assert means.to_numpy() == pytest.approx(run.metrics().to_pandas()[names].to_numpy())
    assert sorted(means["terms.bonus"]) == [0, 0, 1]
