"""The cookbook's own rollouts and training data. Only Tinker's sampler is a stand-in."""

import asyncio
import json
import pickle
import shutil

import numpy as np
import pytest
import sampler
import tinker
from inputs import HOOKS, TASK, TOKENIZER, listing, metric
from tinker_cookbook.rl import train
from tinker_cookbook.rl.data_processing import assemble_training_data, compute_advantages
from tinker_cookbook.rl.metric_util import compute_trajectory_metrics
from tinker_cookbook.rl.rollouts import do_group_rollout_and_filter_constant_reward
from tinker_cookbook.utils.ml_log import dump_config

import memroll
from memroll.tinker import DatasetBuilder, EnvGroupBuilder


class SamplingClient:
    def __init__(self, script=sampler.completion):
        self.script = script
        self.calls = {}  # by the asyncio task of each episode

    async def sample(self, prompt, num_samples, sampling_params):
        calls = self.calls.setdefault(asyncio.current_task(), [])
        ids = self.script(list(self.calls).index(asyncio.current_task()), len(calls))
        calls.append((prompt.to_ints(), ids, sampling_params))
        sequence = tinker.SampledSequence(
            stop_reason="stop",
            sequence_id=f"{id(calls)}-{len(calls)}",
            tokens_np=np.array(ids),
            logprobs_np=np.array(sampler.logprobs(ids)),
        )
        return tinker.SampleResponse(sequences=[sequence])


def roll_out(builder, client):
    return asyncio.run(do_group_rollout_and_filter_constant_reward(client, builder, 4096, 1.0, False))


def test_each_step_is_a_datum_with_its_episodes_advantage(game):
    client = SamplingClient()
    builder = EnvGroupBuilder(game.address, {"id": 1}, [sampler.END], group_size=4)
    group = roll_out(pickle.loads(pickle.dumps(builder)), client)
    assert sorted(group.get_total_rewards()) == sampler.REWARDS

    data, _ = assemble_training_data([group], compute_advantages([group]))
    found = []
    for datum in data:
        columns = [
            datum.loss_fn_inputs[name].data for name in ["target_tokens", "mask", "logprobs", "advantages"]
        ]
        found.append((datum.model_input.to_ints(), *columns))
    expected = []
    for advantage, calls in zip(sampler.ADVANTAGES, client.calls.values(), strict=True):
        for prompt, ids, _ in calls:
            unsampled = [0] * (len(prompt) - 1)
            whole = prompt + ids
            trained = [[1] * len(ids), sampler.logprobs(ids), [advantage] * len(ids)]
            expected.append((whole[:-1], whole[1:], *(unsampled + column for column in trained)))
    assert len(found) == sum(sampler.STEPS)
    assert sorted(found) == sorted(expected)
    assert compute_trajectory_metrics([group], [builder.logging_tags()])["env/all/reward/total"] == 2
    assert metric(game, "environments") == 0


def test_a_failure_is_raised_and_leaves_nothing_open(game):
    jump = sampler.tokenizer.encode("<action>jump</action>").ids
    client = SamplingClient(
        lambda member, step: jump if (member, step) == (3, 1) else sampler.completion(3, 0)
    )
    with pytest.raises(memroll.HookFailed, match="KeyError"):
        roll_out(EnvGroupBuilder(game.address, {"id": 1}, [sampler.END], group_size=4), client)
    assert metric(game, "environments") == 0


def test_a_long_memory_shortens_the_budget_and_terms_are_logged(programs):
    settings = {"env.chunk_documents": 1, "env.extra_answer_tries": 0, "reward.function": f"{HOOKS}:reward"}
    with memroll.Service(settings, tokenizer=TOKENIZER) as roomy, roomy.environment(TASK) as env:
        context = len(env.observation.prompt_ids) + 210
    settings |= {"sampling.max_tokens": 200, "policy.context_tokens": context}
    note = sampler.tokenizer.encode(f"<update_scratchpad>{'xq' * 50}</update_scratchpad>").ids
    client = SamplingClient(lambda *_: note)
    with memroll.Service(settings, tokenizer=TOKENIZER) as service:
        group = roll_out(EnvGroupBuilder(service.address, TASK, [sampler.END], group_size=1), client)
    (calls,) = client.calls.values()
    budgets = [params.max_tokens for *_, params in calls]
    assert budgets == [min(200, context - len(prompt)) for prompt, *_ in calls]
    assert budgets[1] < budgets[0]
    assert compute_trajectory_metrics([group], [["memroll"]])["env/all/terms/length"] == -0.75


def test_the_guides_listing_makes_a_dataset_and_logs_no_token(programs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(TOKENIZER, "Qwen/Qwen3-8B")
    (tmp_path / "train.jsonl").write_text(
        "".join(json.dumps({**TASK, "id": f"t{i}"}) + "\n" for i in range(9))
    )
    seen = []

    async def main(config):
        dataset, _ = await config.dataset_builder()
        batches = [dataset.get_batch(i) for i in range(len(dataset))]
        assert sorted(builder.task["id"] for batch in batches for builder in batch) == [
            f"t{i}" for i in range(9)
        ]
        assert config.dataset_builder.service.token not in json.dumps(dump_config(config)) + repr(config)
        client = SamplingClient(lambda *_: sampler.tokenizer.encode("<answer>Lima</answer>").ids)
        group = await do_group_rollout_and_filter_constant_reward(client, batches[1][0], 9, 1.0, False)
        assert {(*params.stop, params.max_tokens) for c in client.calls.values() for *_, params in c} == {
            (sampler.END, 9)
        }
        seen.extend(group.get_total_rewards())

    monkeypatch.setattr(train, "main", main)
    exec(listing("python", "tinker_cookbook"), {})
    assert seen == [1] * 16


def test_another_tokenizer_is_refused(service, tmp_path):
    shutil.copytree(TOKENIZER, tmp_path / "model")
    other = sampler.Tokenizer.from_file(str(TOKENIZER / "tokenizer.json"))
    other.add_tokens(["<new>"])
    other.save(str(tmp_path / "model/tokenizer.json"))
    builder = DatasetBuilder(service=service.address, model_name=str(tmp_path / "model"), tasks="unread")
    with pytest.raises(memroll.MemrollError, match="tokenizer is not the model's"):
        asyncio.run(builder())
