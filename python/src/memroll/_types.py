"""The service's replies, as its `/openapi.yaml` specifies them. Fields of a later release are ignored."""

from typing import Any

from msgspec import Struct


class Action(Struct, frozen=True):
    """One action of a completion. `outcome` is `applied`, or says why it was not."""

    op: str
    id: int | None
    text: str
    outcome: str


class Hit(Struct, frozen=True):
    """An entry of the memory that a prompt shows."""

    id: int
    score: float


class Row(Struct, frozen=True):
    """One step, which is one training example: train on `completion_ids` after `prompt_ids`.

    `reward` is the whole trajectory's, repeated on each of its steps. `advantage` already has the group's
    baseline taken off. `logprobs` are the sampler's, one for each completion id.
    """

    task_id: str
    group_id: str
    member: int
    step: int
    phase: str
    chunk: int | None
    question_id: str | None
    prediction: str | None
    policy_version: int
    prompt_ids: list[int]
    completion_ids: list[int]
    prefix_id: int
    shared_prefix_len: int
    logprobs: list[float]
    completion: str
    finish_reason: str
    actions: list[Action]
    retrieved: list[Hit]
    reward: float
    advantage: float
    place: int
    seed: int
    max_tokens: int
    store_size: int
    overflowed: bool
    details: str | None = None


class Sampling(Struct, frozen=True):
    """The settings that the completions were sampled with."""

    temperature: float
    top_p: float
    top_k: int
    min_p: float
    repetition_penalty: float
    presence_penalty: float
    frequency_penalty: float
    max_tokens: int


class Metadata(Struct, frozen=True):
    """How a group was sampled and scored."""

    model: str
    tokenizer_hash: str
    api: str
    logprob_mode: str
    advantage: str
    reward: str
    sampling: Sampling
    terms: str = ""
    credit: str = "outcome"
    function: str = ""
    environment: str = ""
    phase: str = "all"
    answerer: str = ""


class Message(Struct, frozen=True):
    role: str
    content: str


class Observation(Struct, frozen=True):
    """The whole prompt of the step that is due. Sample at most `max_tokens` after `prompt_ids`.

    `messages` is the same prompt before the chat template, for a server that takes no ids.
    """

    phase: str
    chunk: int | None
    question_id: str | None
    prompt_ids: list[int]
    messages: list[Message]
    max_tokens: int
    retrieved: list[Hit]


class Result(Struct, frozen=True):
    """What a step did. `reward` is what the environment paid for it, which the episode's includes."""

    actions: list[Action]
    prediction: str | None
    store_size: int
    reward: float = 0.0


class State(Struct, frozen=True):
    """An environment between steps. It has an `observation` until it is `done`, and then a `reward`.

    `score` is the built-in reward, and `terms` has the reward's named parts.
    """

    id: str
    step: int
    done: bool
    overflowed: bool
    observation: Observation | None
    result: Result | None
    reward: float | None
    score: float | None = None
    terms: dict[str, float] = {}
    out_of_moves: bool = False


class Info(Struct, frozen=True):
    """How the service was started. `model` is None if it has environments only."""

    model: str | None
    group_size: int
    tokenizer_hash: str
    chat_template_kwargs: dict[str, Any]
    embedder: str
    reward: str
    idle_seconds: float
    phase: str = "all"
