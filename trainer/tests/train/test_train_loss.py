"""The loss and its gradient, against TRL's and across ways of computing them."""

import copy
import weakref

import numpy as np
import pytest
import torch
from tiny_runs import Recording, load, make_model, make_run, make_steps, refusal, step_logprobs, write_batch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoTokenizer

from memroll_trainer._train import attention, batch, flash, packing, scorer
from memroll_trainer._train.grpo import train_on
from memroll_trainer._train.rows import Row


def trained(model, path, **settings):
    learner = Recording(model, **settings)
    return learner, train_on(learner, batch.read(path, learner.source.limits()), 1, learner.settings)


def assert_same_updates(got, want, tolerance=1e-5):
    for ours, theirs in zip(got[1], want[1], strict=True):
        for name in ("loss", "grad_norm", "entropy", "kl", "logprob_gap", "clip_share"):
            assert (ours[name] or 0) == pytest.approx(theirs[name] or 0, rel=10 * tolerance, abs=tolerance), (
                name
            )
    assert want[1][0]["grad_norm"] > 0.01
    torch.testing.assert_close(got[0].gradients, want[0].gradients, rtol=0, atol=tolerance)


def trl_trainer(model, folder, temperature, importance, kl_coef, entropy_coef):
    import datasets
    import trl

    config = trl.GRPOConfig(
        output_dir=str(folder),
        use_cpu=True,
        bf16=False,
        report_to=[],
        disable_dropout=True,
        loss_type="dapo",
        epsilon=0.2,
        epsilon_high=0.28,
        temperature=temperature,
        beta=kl_coef,
        use_bias_correction_kl=False,
        entropy_coef=entropy_coef,
        vllm_importance_sampling_correction=importance,
        vllm_importance_sampling_mode="token_truncate",
        vllm_importance_sampling_clip_max=2.0,
    )
    trainer = trl.GRPOTrainer(
        model=load(model),
        reward_funcs=lambda completions, **_: [0.0] * len(completions),
        args=config,
        train_dataset=datasets.Dataset.from_dict({"prompt": ["w3"] * 8}),
        processing_class=AutoTokenizer.from_pretrained(model, pad_token="<unk>"),
    )
    trainer.use_vllm = True  # only to turn on the correction for the sampler's logprobs
    trainer.model.eval()
    return trainer


@pytest.mark.parametrize(
    ("temperature", "importance", "kl_coef", "entropy_coef"),
    [(1.0, True, 0, 0), (0.7, False, 0, 0), (0.6, True, 0.1, 0.05)],
)
def test_loss_and_gradients_equal_trls(model, tmp_path, temperature, importance, kl_coef, entropy_coef):
    steps = make_steps()
    mode = "processed" if importance else "raw"
    path = write_batch(tmp_path, 1, steps, temperature=temperature, logprob_mode=mode)
    terms = {
        "kl_coef": kl_coef,
        "entropy_coef": entropy_coef,
        "learning_rate": 0.02,
        "micro_batch_tokens": 30,
    }
    after_one = trained(model, path, **terms)[0].model.state_dict()
    ours, records = trained(model, path, updates_per_batch=2, **terms)

    def padded(rows, side="right"):
        return pad_sequence([torch.as_tensor(row) for row in rows], batch_first=True, padding_side=side)

    with torch.no_grad():
        start = load(model)
        at_start = padded([step_logprobs(start, step, temperature)[0] for step in steps])
    prompts, completions = [s["prompt_ids"] for s in steps], [s["completion_ids"] for s in steps]
    inputs = {
        "prompt_ids": padded(prompts, "left"),
        "prompt_mask": padded([[1] * len(p) for p in prompts], "left"),
        "completion_ids": padded(completions),
        "completion_mask": padded([[1] * len(c) for c in completions]),
        "advantages": torch.tensor([s["advantage"] for s in steps]),
        "old_per_token_logps": at_start,
        "ref_per_token_logps": at_start,
        "sampling_per_token_logps": padded([s["logprobs"] for s in steps]),
        "num_items_in_batch": torch.tensor(float(sum(map(len, completions)))),
    }
    theirs = trl_trainer(model, tmp_path, temperature, importance, kl_coef, entropy_coef)
    for record, gradients in zip(records, ours.gradients, strict=True):
        theirs.model.zero_grad()
        loss = theirs.compute_loss(theirs.model, inputs)
        loss.backward()
        assert record["loss"] == pytest.approx(loss.item(), abs=1e-6)
        expected = {name: weight.grad for name, weight in theirs.model.named_parameters()}
        torch.testing.assert_close(gradients, expected, rtol=1e-4, atol=1e-6)
        theirs.model.load_state_dict(after_one)

    # The comparison covers both clips and the cap only if the data reaches them.
    measured = theirs._metrics["eval"]
    assert measured["clip_ratio/low_mean"][1] > 0 and measured["clip_ratio/high_mean"][1] > 0  # noqa: PT018
    clipped = records[1]["clip_share"] * records[1]["tokens_trained"] / records[1]["tokens"]
    assert clipped == pytest.approx(measured["clip_ratio/region_mean"][1])
    assert not importance or 0 < records[0]["importance_capped_share"] < 1
    assert records[0]["rows_trained"] == (14 if kl_coef else 10)


@pytest.mark.parametrize("budget", [1, 20, 45])
def test_micro_batch_size_changes_nothing(model, tmp_path, budget):
    path = write_batch(tmp_path, 1, make_steps())
    whole = trained(model, path, gradient_checkpointing=False)
    assert_same_updates(trained(model, path, micro_batch_tokens=budget), whole, 1e-6)


def test_logits_come_in_slices_and_only_for_completions(model, tmp_path, monkeypatch):
    path = write_batch(tmp_path, 1, make_steps())
    whole = trained(model, path, entropy_coef=0.1)
    monkeypatch.setattr(scorer, "SLICE_LOGITS", 5 * 37)
    learner, sizes = Recording(model, entropy_coef=0.1), []
    learner.model.lm_head.register_forward_hook(lambda _, __, output: sizes.append(len(output)))
    records = train_on(learner, batch.read(path, learner.source.limits()), 1, learner.settings)
    assert_same_updates((learner, records), whole, 1e-6)
    assert max(sizes) == 5
    assert sum(sizes) == 2 * records[0]["tokens"]  # forward, and again in place of being kept


@pytest.mark.parametrize("checkpointing", [False, True])
def test_checkpointing_computes_each_layer_again_but_for_its_attention(
    model, tmp_path, monkeypatch, checkpointing
):
    learner, calls = Recording(model, gradient_checkpointing=checkpointing), []
    attend, outputs = flash._forward, []

    def watched(*arguments):
        result = attend(*arguments)
        outputs.append(weakref.ref(result.output))
        return result

    monkeypatch.setattr(flash, "_forward", watched)
    learner.model.model.layers[1].self_attn.register_forward_hook(lambda *_: calls.append(1))
    path = write_batch(tmp_path, 1, make_steps())
    train_on(learner, batch.read(path, learner.source.limits()), 1, learner.settings)
    assert len(calls) == 1 + checkpointing
    assert [output() for output in outputs] == [None, None]  # once for each layer, and since freed


ODD_MODELS = {
    "cohere": {"logit_scale": 0.3},
    "granite": {"logits_scaling": 4.0, "attention_multiplier": 0.9},
    "gemma2": {"final_logit_softcapping": 1.5, "attn_logit_softcapping": 0.5, "sliding_window": 8},
    "mistral": {"sliding_window": None},
    "qwen3_moe": {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 8},
}


@pytest.mark.parametrize("kind", [*attention.ARCHITECTURES, "gemma2"])
def test_logprobs_are_the_models_own_and_sharing_changes_nothing(tmp_path, kind):
    model = make_model(tmp_path / "model", kind, **ODD_MODELS.get(kind, {}))
    steps, own = make_steps(shared=64), load(model, attn_implementation="eager")
    with torch.no_grad():
        for name, weight in own.named_parameters():
            if "norm" in name:  # weights of 1 would hide a mistake in their use
                weight += 0.2 * torch.randn_like(weight)
        own.save_pretrained(model)
        steps = [{**step, "logprobs": step_logprobs(own, step, 0.7)[0].tolist()} for step in steps]
    path = write_batch(tmp_path, 1, steps, temperature=0.7)
    shared, plain = trained(model, path), trained(model, path, share_prefixes=False)
    assert plain[1][0]["logprob_gap_max"] < 1e-4
    assert_same_updates(shared, plain)
    saving = shared[1][0]["tokens_computed"] / plain[1][0]["tokens_computed"]
    assert saving == 1 if kind == "gemma2" else saving < 0.5

    for step in (step for step in steps if step["advantage"]):
        logprobs = step_logprobs(own, step, 0.7)[0]
        (-step["advantage"] * logprobs.sum() / shared[1][0]["tokens"]).backward()
    expected = {name: weight.grad for name, weight in own.named_parameters()}
    torch.testing.assert_close(shared[0].gradients[0], expected, rtol=1e-3, atol=1e-5)
    half = trained(model, path, precision="bf16")[0].gradients[0]
    off = torch.nn.utils.get_total_norm([half[name] - expected[name] for name in expected])
    assert 1e-4 < off / shared[1][0]["grad_norm"] < 0.15


def test_a_model_with_an_unknown_logit_transform_is_refused(run, tmp_path, capsys):
    shape = {"mamba_d_ssm": 8, "mamba_n_heads": 2, "mamba_d_state": 4, "mamba_chunk_size": 4}
    make_run(run, make_model(tmp_path / "model", "falcon_h1", lm_head_multiplier=0.5, **shape), batches=1)
    assert "FalconH1ForCausalLM makes its logits in a way" in refusal(capsys, "train", run)


@pytest.mark.parametrize(
    "settings",
    [
        {"gradient_checkpointing": False},
        {"lora_rank": 2, "lora_learning_rate": 0.01, "updates_per_batch": 2, "kl_coef": 0.5},
        {"kl_coef": 0.1, "entropy_coef": 0.1, "updates_per_batch": 2, "learning_rate": 1e-3},
        {"micro_batch_tokens": 85},  # splits families
    ],
)
def test_shared_prefixes_equal_plain_rows(model, tmp_path, settings):
    steps = make_steps(shared=64)
    steps[0]["prompt_ids"] = steps[0]["prompt_ids"][:64]  # the whole prompt is shared
    steps[1]["prompt_ids"] = steps[1]["prompt_ids"][:67]
    path = write_batch(tmp_path, 1, steps)
    shared, plain = trained(model, path, **settings), trained(model, path, share_prefixes=False, **settings)
    assert_same_updates(shared, plain)
    assert shared[1][0]["tokens_computed"] < 0.9 * plain[1][0]["tokens_computed"]


def test_in_bf16_the_first_step_has_no_distance_from_the_starting_model(model, tmp_path):
    path = write_batch(tmp_path, 1, make_steps(shared=64))
    assert trained(model, path, precision="bf16", kl_coef=0.1)[1][0]["kl"] == 0


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_in_bf16_no_projection_is_fed_fp32(model, tmp_path, lora_rank):
    learner, fed = Recording(model, precision="bf16", lora_rank=lora_rank), set()
    for module in learner.model.modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(lambda _, inputs: fed.add(inputs[0].dtype))
    path = write_batch(tmp_path, 1, make_steps(shared=64))
    train_on(learner, batch.read(path, learner.source.limits()), 1, learner.settings)
    assert fed == {torch.bfloat16}


def test_each_prefix_is_computed_once(model, tmp_path):
    steps = make_steps(shared=80, advantages=[(1, -1, 1, -1)])
    own = sum(len(s["prompt_ids"]) + len(s["completion_ids"]) - 1 - s["shared_prefix_len"] for s in steps)
    learner, fed = Recording(model), []
    learner.model.model.embed_tokens.register_forward_hook(lambda _, ids, __: fed.append(ids[0].numel()))
    read = batch.read(write_batch(tmp_path, 1, steps), learner.source.limits())
    (record,) = train_on(learner, read, 1, learner.settings)
    assert fed == [80 + 83 + own] == [record["tokens_computed"]]


@pytest.mark.parametrize("place", [5, 70])
def test_a_prefix_that_is_not_really_shared_is_not_trusted(model, tmp_path, place):
    steps = make_steps(shared=80)
    steps[2]["prompt_ids"][place] = 2
    path = write_batch(tmp_path, 1, steps)
    assert_same_updates(trained(model, path), trained(model, path, share_prefixes=False))


def test_a_sliding_window_falls_back_to_plain_rows(tmp_path):
    model = make_model(tmp_path / "model", "mistral", sliding_window=8)
    path = write_batch(tmp_path, 1, make_steps(shared=64))
    assert_same_updates(trained(model, path), trained(model, path, share_prefixes=False), 0)


@pytest.mark.parametrize("ranks", [1, 2, 3, 16])
@pytest.mark.parametrize("budget", [1, 100, 200, 10_000])
def test_a_plan_holds_every_token_once_and_keeps_ranks_in_step(model, tmp_path, ranks, budget):
    steps = make_steps(shared=70) + [{**s, "group_id": "x" + s["group_id"]} for s in make_steps(1)]
    read = batch.read(write_batch(tmp_path, 1, steps), Recording(model).source.limits())
    plans = [packing.plan(read.rows, budget, True, rank, ranks).mine for rank in range(ranks)]
    assert len({len(plan) for plan in plans}) == 1
    everything = [micro_batch for plan in plans for micro_batch in plan]
    assert all(m.size <= budget or len(m.rows) == 1 for m in everything)
    assert all(m.rows for m in everything) or all(len(m.rows) <= 1 for m in everything)
    tokens = torch.cat([m.inputs(torch.device("cpu")).tokens for m in everything])
    assert sorted(tokens.tolist()) == list(range(len(read.sampler_logprobs)))


def test_ranks_get_like_work_in_a_pass():
    """Every micro-batch is of one size, and half of them have long rows."""
    ids = np.zeros(8000, np.int32)
    shapes = [(7000, 2), (100, 79)] * 2
    rows = [
        Row(ids[: shared + 1], ids[: (8000 - shared) // members], 0, (str(n), 0), shared)
        for n, (shared, members) in enumerate(shapes)
        for _ in range(members)
    ]
    for rank in (0, 1):
        plan = packing.plan(rows, 8000, True, rank, 2)
        assert [(m.size, len(m.rows)) for m in plan.mine] == [(8000, 2), (8000, 79)]


def test_shuffling_deals_a_groups_advantages_among_its_members(model, tmp_path):
    earned = [tuple(range(8)), tuple(range(10, 18))]
    read = batch.read(
        write_batch(tmp_path, 1, make_steps(advantages=earned)), Recording(model).source.limits()
    )
    before = copy.deepcopy(read.advantages)
    dealt = read.shuffled(np.random.default_rng(0)).advantages.reshape(2, 8, 2)
    assert (dealt[..., 0] == dealt[..., 1]).all()  # a member's steps keep one advantage
    assert [tuple(sorted(group)) for group in dealt[..., 0]] == earned
    assert (dealt.flatten() != before).any()
    path = tmp_path / "batches" / "000001.arrow"
    assert trained(model, path, shuffle_advantages=True)[1][0]["loss"] != trained(model, path)[1][0]["loss"]


def test_shuffling_keeps_each_steps_own_advantage(model, tmp_path):
    steps = [{**step, "advantage": n} for n, step in enumerate(make_steps(advantages=[(0,) * 8]))]
    read = batch.read(write_batch(tmp_path, 1, steps), Recording(model).source.limits())
    dealt = read.shuffled(np.random.default_rng(0)).advantages.reshape(8, 2).tolist()
    assert dealt != sorted(dealt) == [[n, n + 1] for n in range(0, 16, 2)]


def test_each_step_is_trained_with_its_own_advantage(model, tmp_path):
    steps = [{**step, "advantage": n / 8 - 1} for n, step in enumerate(make_steps())]
    path = write_batch(tmp_path, 1, steps, temperature=0.7, logprob_mode="raw")  # so no importance weights
    lengths = [len(step["completion_ids"]) for step in steps]
    expected = -np.average([step["advantage"] for step in steps], weights=lengths)
    assert trained(model, path)[1][0]["loss"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("phase", ["read", "answer"])
def test_one_phase_trains_as_if_the_other_were_not_there(model, tmp_path, phase):
    steps = [
        {**step, "phase": ["read", "answer"][n % 2], "advantage": n / 8 - 1}
        for n, step in enumerate(make_steps(shared=70, version=3))
    ]
    steps = [step if step["phase"] == phase else {**step, "policy_version": 0} for step in steps]
    own = [step for step in steps if step["phase"] == phase]
    both = write_batch(tmp_path, 1, steps, format=2, phase=phase)
    terms = {"kl_coef": 0.1, "entropy_coef": 0.05, "updates_per_batch": 2, "learning_rate": 0.02}
    got = trained(model, both, **terms)
    assert_same_updates(got, trained(model, write_batch(tmp_path, 2, own), share_prefixes=False, **terms))
    assert got[1][0]["tokens"] == sum(len(step["completion_ids"]) for step in own)
    assert got[1][0]["tokens_computed"] < sum(len(step["prompt_ids"]) for step in own)
    assert batch.read(both, got[0].source.limits()).staleness(3) == [0, 0, 0]


def test_a_batch_with_no_row_of_its_phase_has_no_signal(model, tmp_path):
    steps = [{**step, "phase": "read"} for step in make_steps()]
    path = write_batch(tmp_path, 1, steps, format=2, phase="answer")
    assert trained(model, path)[1][0]["skipped"] == "no signal"
