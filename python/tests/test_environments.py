import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from inputs import HOOKS, SETTINGS, TASK, TOKENIZER, metric
from tokenizers import Tokenizer

import memroll

tokenizer = Tokenizer.from_file(str(TOKENIZER / "tokenizer.json"))


def play(client, answer, task=TASK):
    with client.environment(task) as env:
        while not env.done:
            env.step(f"<answer>{answer}</answer>" if env.observation.phase == "answer" else "")
    return env


def test_an_episode_is_played_with_ids_or_text(service):
    with service.environment(TASK) as env:
        assert "Ada lives in Lima." in tokenizer.decode(env.observation.prompt_ids)
        with pytest.raises(memroll.MemrollError, match="no reward until"):
            _ = env.reward
        state = env.step(np.array(tokenizer.encode("<create_memory>Lima</create_memory>").ids))
        assert state.result.actions == [memroll.Action("create", 1, "Lima", "applied")]
        env.step("")
        env.step(tokenizer.encode("<answer>Lima</answer>").ids)
        assert (env.done, env.reward, env.state.step) == (True, 1, 3)
    assert metric(service, "environments") == 0
    with pytest.raises(memroll.NoEnvironment):
        env.step("")


def test_the_service_decides_which_formats_of_tasks_it_takes(service, tmp_path):
    (tmp_path / "t").write_text("".join(json.dumps({**TASK, "format": n}) + "\n" for n in (3, 99)))
    known, newer = memroll.read_tasks(tmp_path / "t")
    assert play(service, "Lima", known).reward == 1
    with pytest.raises(memroll.BadRequest, match="upgrade memroll"):
        play(service, "Lima", newer)


def test_an_error_in_the_block_closes_the_environment(service):
    with pytest.raises(ZeroDivisionError), service.environment(TASK):
        _ = 1 / 0
    assert metric(service, "environments") == 0


def test_threads_share_a_client(service):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda city: play(service, city).reward, ["Lima", "Oslo"] * 4)) == [1, 0] * 4


def test_the_blocking_client_works_inside_an_event_loop_as_in_a_notebook(service):
    async def cell():
        return play(service, "Lima").reward

    assert asyncio.run(cell()) == 1


def test_hundreds_of_episodes_wait_for_a_busy_service(programs):
    async def episode(client, city):
        async with client.environment(TASK) as env:
            while not env.done:
                await env.step(f"<answer>{city}</answer>" if env.observation.phase == "answer" else "")
        return env.reward

    async def main(address):
        async with memroll.AsyncClient(address, retry_seconds=0) as client:
            return await asyncio.gather(*(episode(client, city) for city in ["Lima", "Oslo"] * 100))

    with memroll.Service({**SETTINGS, "serve.max_environments": 150}, tokenizer=TOKENIZER) as service:
        assert asyncio.run(main(service.address)) == [1, 0] * 100
        assert metric(service, "environments") == 0


def test_errors_have_their_kind_and_the_services_message(service):
    with pytest.raises(memroll.BadRequest, match="questions") as refused:
        play(service, "", {"id": "empty", "documents": TASK["documents"]})
    assert (refused.value.status, refused.value.code) == (400, "bad_task")
    with pytest.raises(memroll.ServiceError, match="start it with --policy"):
        service.group(TASK)
    with pytest.raises(TypeError, match="read_tasks"):
        service.groups("tasks.jsonl")


def test_a_reward_function_gives_its_terms_or_its_traceback(programs):
    with memroll.Service({**SETTINGS, "reward.function": f"{HOOKS}:reward"}, tokenizer=TOKENIZER) as service:
        state = play(service, "Lima").state
        assert (state.reward, state.score, state.terms) == (0.25, 1, {"right": 1, "length": -0.75})
        with pytest.raises(memroll.HookFailed, match=r'(?s)hooks\.py", line 6.*no such thing'):
            play(service, "Lima", {**TASK, "id": "broken"})


def test_a_class_pays_for_each_step_or_gives_its_traceback(game):
    with game.environment({"id": 1}) as env:
        assert [env.step(f"<action>{word}</action>").result.reward for word in ["go", "stop"]] == [1, 0.5]
        assert env.reward == 1.5
    with (
        game.environment({"id": 1}) as env,
        pytest.raises(memroll.HookFailed, match=r"(?s)in step.*KeyError"),
    ):
        env.step("<action>jump</action>")
