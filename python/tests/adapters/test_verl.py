"""verl's own config, dataset loading, worker and advantages, with the guide's arguments.

Ray is not started, so the GPU server and the queue between worker and trainer are stand-ins.
"""

import asyncio
import shlex
import shutil
from types import SimpleNamespace

import hydra
import numpy as np
import pytest
import sampler
import torch
from inputs import TOKENIZER, listing, metric
from torch.nn.utils.rnn import pad_sequence
from verl import DataProto
from verl.experimental.agent_loop import AgentLoopWorker
from verl.trainer.ppo.utils import create_rl_dataset
from verl.trainer.ppo.v1 import agent_loop_tq
from verl.trainer.ppo.v1.utils import compute_advantage_for_multi_trajectories
from verl.utils import tensordict_utils
from verl.utils.dataset.rl_dataset import collate_fn
from verl.workers.rollout.replica import TokenOutput


class Server:
    def __init__(self, stop_reason="completed"):
        self.stop_reason = stop_reason
        self.calls = {}

    async def generate(self, request_id, *, prompt_ids, sampling_params):
        calls = self.calls.setdefault(request_id, [])
        ids = sampler.completion(list(self.calls).index(request_id), len(calls))
        calls.append((prompt_ids, ids, sampling_params))
        versions = {"min_global_steps": 6, "max_global_steps": 7}
        return TokenOutput(
            token_ids=ids,
            log_probs=sampler.logprobs(ids),
            stop_reason=self.stop_reason,
            extra_fields=versions,
        )


@pytest.fixture
def configure(game, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MEMROLL_SERVE_TOKEN", game.address.token)
    shutil.copytree(TOKENIZER, "Qwen/Qwen3-8B")
    # verl would look for Qwen's special tokens, which the tiny model lacks.
    (tmp_path / "Qwen/Qwen3-8B/config.json").write_text(
        '{"model_type": "llama", "architectures": ["LlamaForCausalLM"]}'
    )
    (tmp_path / "train.jsonl").write_text('{"id": 1, "extra": {"any": [1, "shape"]}}\n')
    words = shlex.split(listing("sh", "main_ppo").partition("main_ppo")[2].replace("\\\n", ""))
    words = [word.replace("localhost:8700", game.address.url) for word in words]
    words += ["actor_rollout_ref.rollout.n=4", "actor_rollout_ref.rollout.name=vllm"]

    def compose(*changes):
        with hydra.initialize_config_module("verl.trainer.config", version_base=None):
            return hydra.compose("ppo_trainer", [*words, *changes])

    return compose


def first_batch(config):
    return collate_fn([create_rl_dataset(config.data.train_files, config.data, None, None)[0]])


@pytest.fixture
def roll_out(monkeypatch):
    """Does what the V1 trainer does to have one task sampled, and gives what reached the queue."""
    queue = SimpleNamespace(init=lambda: None, status=None, keys=[], rows=[], tags=[])

    async def put_status(key, partition_id, tag):
        queue.status = tag["status"]

    async def put_rows(keys, fields, tags, partition_id):
        queue.keys += keys
        queue.rows += [{name: fields[name][i] for name in fields.keys()} for i in range(len(keys))]  # noqa: SIM118
        queue.tags += tags

    queue.async_kv_put, queue.async_kv_batch_put = put_status, put_rows
    monkeypatch.setattr(agent_loop_tq, "tq", queue)

    async def main(config, server):
        batch = tensordict_utils.get_tensordict({**first_batch(config), "uid": np.array(["a"], dtype=object)})
        tensordict_utils.assign_non_tensor_data(batch, "global_steps", 7)
        worker = agent_loop_tq.AgentLoopWorkerTQ.__ray_actor_class__(config, server)
        await worker.generate_sequences(batch)
        await asyncio.gather(*worker.background_tasks)
        return queue

    return lambda config, server: asyncio.run(main(config, server))


def test_each_step_is_a_row_with_its_episodes_advantage(game, configure, roll_out):
    config, server = configure("data.max_response_length=99"), Server()
    queue = roll_out(config, server)
    assert queue.status == "finished"
    tensors = {
        "response_mask": pad_sequence([row["response_mask"] for row in queue.rows], batch_first=True),
        "token_level_rewards": pad_sequence([row["rm_scores"] for row in queue.rows], batch_first=True),
    }
    data = DataProto.from_dict(tensors, {"uid": np.array(["a"] * len(queue.rows), dtype=object)})
    estimator = config.algorithm.adv_estimator
    data = compute_advantage_for_multi_trajectories(
        data, queue.keys, estimator, norm_adv_by_std_in_grpo=False
    )

    found = []
    for row, advantages in zip(queue.rows, data.batch["advantages"], strict=True):
        columns = [row["prompts"], row["responses"], row["rollout_log_probs"], row["loss_mask"]]
        found.append([column.tolist() for column in [*columns, advantages[: len(row["responses"])]]])
        assert torch.equal(row["input_ids"], torch.cat([row["prompts"], row["responses"]]))
    expected = [
        [prompt, ids, sampler.logprobs(ids), [1] * len(ids), [advantage] * len(ids)]
        for advantage, calls in zip(sampler.ADVANTAGES, server.calls.values(), strict=True)
        for prompt, ids, _ in calls
    ]
    assert len(found) == sum(sampler.STEPS)
    assert sorted(found) == sorted(expected)
    assert {params["max_tokens"] for calls in server.calls.values() for *_, params in calls} == {99}
    assert {(tag["min_global_steps"], tag["max_global_steps"]) for tag in queue.tags} == {(6, 7)}
    assert metric(game, "environments") == 0


def test_an_aborted_completion_is_no_reward(game, configure, roll_out, caplog):
    queue = roll_out(configure(), Server("aborted"))
    assert (queue.status, queue.rows, metric(game, "environments")) == ("failure", [], 0)
    assert "aborted a completion" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        "algorithm.adv_estimator=rloo",
        "algorithm.adv_estimator=gae",
        "algorithm.use_kl_in_reward=True",
        "algorithm.rollout_correction.rollout_rs=seq_mean_k1",
        "reward.reward_model.enable=True",
    ],
)
def test_settings_that_would_train_wrongly_are_refused(configure, roll_out, change, caplog):
    server = Server()
    queue = roll_out(configure(change), server)
    assert (queue.status, queue.rows, server.calls) == ("failure", [], {})
    assert f"set {change.partition('=')[0]}=" in caplog.text


def test_the_older_trainer_is_refused(configure):
    config = configure("trainer.use_v1=False")

    async def main():
        await AgentLoopWorker(config, Server()).generate_sequences(
            DataProto.from_single_dict(first_batch(config))
        )

    with pytest.raises(Exception, match=r"set trainer\.use_v1=True"):
        asyncio.run(main())


def test_another_tokenizer_is_refused(configure, roll_out, caplog):
    shutil.copytree("Qwen/Qwen3-8B", "other")
    other = sampler.Tokenizer.from_file(str(TOKENIZER / "tokenizer.json"))
    other.add_tokens(["<new>"])
    other.save("other/tokenizer.json")
    assert roll_out(configure("actor_rollout_ref.model.path=other"), Server()).rows == []
    assert "tokenizer is not the model's" in caplog.text
