"""memroll's environments for verl 0.9. Add these to the arguments of `verl.trainer.main_ppo`:

    data.custom_cls.path=pkg://memroll.verl data.custom_cls.name=TaskDataset
    algorithm.adv_estimator=grpo +memroll.url=http://HOST:8700

verl samples, so the service needs only the model's tokenizer. Every node needs this package, and any
`MEMROLL_SERVE_TOKEN`. `+memroll.ca_file` names the certificates to trust for HTTPS.

An episode gives one output for each step. verl's V1 trainer with GRPO takes the baseline over episodes, and
gives each step its episode's advantage, so `reward.advantage` and `reward.credit` do not apply. A service
with a `reward.phase` is refused, as are settings under which verl would treat a step as an episode.
`ppo_mini_batch_size` times `rollout.n` counts steps, so a batch makes more updates than it does with single
turns.
"""

import json
import os
import random
import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import torch
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput, register

from ._adapting import check_service, outcome, shared_client, tokenizer_hash
from ._address import Address
from ._errors import MemrollError
from ._tasks import read_tasks
from ._types import Observation

__all__ = ["AgentLoop", "TaskDataset", "check_config"]

_NAME = "memroll"

if not version("verl").startswith("0.9."):
    raise ImportError(
        f"memroll.verl needs verl 0.9, not {version('verl')}: it has checked only that release's advantages"
        " for episodes of several training examples"
    )

# The services whose tokenizer this worker has checked. verl makes a loop for each episode.
_checked: set[tuple[str, str]] = set()


def check_config(config: Any) -> None:
    """Raises if verl would train wrongly, under this config, on an episode of several examples."""
    algorithm = config.algorithm
    correction = algorithm.get("rollout_correction") or {}
    refusals = [
        (
            not config.trainer.get("use_v1"),
            "trainer.use_v1=True",
            "the older trainer takes one example an episode",
        ),
        (
            algorithm.adv_estimator != "grpo",
            "algorithm.adv_estimator=grpo",
            "the other estimators take each step for an episode",
        ),
        (
            algorithm.use_kl_in_reward,
            "algorithm.use_kl_in_reward=False",
            "only the last step's KL would count; actor.use_kl_loss covers every step",
        ),
        (
            correction.get("rollout_rs") and not correction.get("bypass_mode"),
            "algorithm.rollout_correction.rollout_rs=null",
            "rejecting the last step would zero the whole episode's advantage",
        ),
        (
            config.distillation.enabled,
            "distillation.enabled=False",
            "the teacher would see only the last step",
        ),
        (
            config.reward.reward_model.enable,
            "reward.reward_model.enable=False",
            "the service gives the reward",
        ),
        (not config.get(_NAME, {}).get("url"), "+memroll.url=URL", "that is where `rollout serve` listens"),
    ]
    problems = [f"set {setting}, as {reason}" for wrong, setting, reason in refusals if wrong]
    if problems:
        raise MemrollError("verl cannot train on memroll's episodes like this: " + ". Also ".join(problems))


class TaskDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """verl's rows from the task files in `data.train_files` or `data.val_files`. Each names `AgentLoop`."""

    def __init__(self, data_files: str | Sequence[str], config: Any, max_samples: int = -1, **_: Any) -> None:
        files = [data_files] if isinstance(data_files, str | os.PathLike) else data_files
        self.tasks = [task for file in files for task in read_tasks(file)]
        if 0 < max_samples < len(self.tasks):
            if config.get("shuffle"):
                random.Random(config.get("seed") or 0).shuffle(self.tasks)
            del self.tasks[max_samples:]

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, index: int) -> dict[str, Any]:
        task = self.tasks[index]
        return {
            "agent_name": _NAME,
            "task": json.dumps(task),  # as text, because verl would give its fields types of its own
            "data_source": task.get("dataset") or _NAME,
            "index": index,
            # verl expects these of every row. The prompts and the reward come from the service.
            "raw_prompt": [{"role": "user", "content": str(task["id"])}],
            "reward_model": {"ground_truth": None},
            "dummy_tensor": torch.zeros(1, dtype=torch.uint8),
        }


class AgentLoop(AgentLoopBase):
    """Plays the episode of a row's `task`, which is a task file's line. Its `agent_name` is `memroll`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_config(self.config)
        self._address = Address(self.config.memroll.url, ca_file=self.config.memroll.get("ca_file"))

    # The base class declares one output, though the V1 trainer takes a list.
    async def run(self, sampling_params: dict[str, Any], **kwargs: Any) -> list[AgentLoopOutput]:  # type: ignore[override]
        model = self.config.actor_rollout_ref.model.path
        request_id = uuid4().hex  # keeps the episode on one server, with its cached prefixes
        outputs = []
        async with shared_client(self._address) as client:
            if (self._address.url, model) not in _checked:
                info = await client.info()
                if (self._address.url, model) not in _checked:  # by another episode, meanwhile
                    check_service(info, tokenizer_hash(self.tokenizer.get_vocab()), model)
                    _checked.add((self._address.url, model))
            async with client.environment(json.loads(kwargs["task"])) as episode:
                while not episode.done:
                    outputs.append(await self._sample(request_id, episode.observation, sampling_params))
                    await episode.step(outputs[-1].response_ids)
        # verl reads the reward of the last output only, and copies it to the others.
        outputs[-1].reward_score = episode.reward
        outputs[-1].extra_fields["reward_extra_info"] = outcome(episode.state)
        return outputs

    async def _sample(self, request_id: str, seen: Observation, params: dict[str, Any]) -> AgentLoopOutput:
        params = {**params, "max_tokens": min(seen.max_tokens, self.rollout_config.response_length)}
        began = time.monotonic()
        reply = await self.server_manager.generate(
            request_id, prompt_ids=seen.prompt_ids, sampling_params=params
        )
        if reply.stop_reason in ("abort", "aborted") or not reply.token_ids:
            raise MemrollError("verl's server aborted a completion, so the episode has no reward")
        preempted = -1 if reply.num_preempted is None else reply.num_preempted
        return AgentLoopOutput(
            prompt_ids=seen.prompt_ids,
            response_ids=reply.token_ids,
            response_mask=[1] * len(reply.token_ids),
            response_logprobs=reply.log_probs or None,
            routed_experts=reply.routed_experts,
            num_turns=2,
            metrics=AgentLoopMetrics(generate_sequences=time.monotonic() - began, num_preempted=preempted),
            extra_fields=dict(reply.extra_fields),
        )


# verl's workers import this module for `TaskDataset`, so they need no file that lists agent loops.
register(_NAME)(AgentLoop)
