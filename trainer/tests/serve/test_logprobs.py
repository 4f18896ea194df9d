"""Whatever the batch, the cache or the architecture, logprobs are those of a plain forward pass."""

import random

import pytest

from serve.harness import server
from serve.models import load, logprob_gap, random_ids, save_causal

NO_HEAD_SETTINGS = {"head_dim": None, "num_key_value_heads": None, "intermediate_size": None}
WINDOWED = {"use_sliding_window": True, "sliding_window": 24, "max_window_layers": 1}
LONG_ROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 500,
}


@pytest.mark.parametrize(
    ("kind", "changes", "batched"),
    [
        ("qwen3", {}, True),
        ("qwen3", WINDOWED, True),
        ("llama", {"tie_word_embeddings": False}, True),
        ("mistral", {"sliding_window": 40}, True),
        ("gpt2", NO_HEAD_SETTINGS, True),
        ("gemma2", {"attn_logit_softcapping": 2.0, "sliding_window": 24}, False),
        ("bloom", NO_HEAD_SETTINGS, False),
        ("mamba", NO_HEAD_SETTINGS | {"state_size": 4}, False),
        ("llama", {"rope_parameters": LONG_ROPE}, False),
    ],
)
def test_architectures_with_mixed_lengths_and_split_prompts(tmp_path, kind, changes, batched):
    folder = save_causal(tmp_path, kind, **changes)
    shared = random_ids(0, 200)
    prompts = [random_ids(n, n) for n in (1, 2, 15, 16, 17, 90)]
    prompts += [shared + random_ids(n, n) for n in (0, 3, 20, 41, 8)]
    with server("--model", folder, "--max-num-batched-tokens", 64) as client:
        assert client.engine.policy.shares_blocks == batched
        choices = client.together([{"prompt": p, "max_tokens": 4 + i} for i, p in enumerate(prompts)])
    model = load(folder)
    assert [choice["prompt_token_ids"] for choice in choices] == prompts
    assert max(logprob_gap(model, choice) for choice in choices) < 1e-3


def test_a_small_cache_under_pressure_stays_exact_and_leaks_nothing(base, oracle):
    rng = random.Random(0)
    trunk = random_ids(0, 100)
    branches = [trunk + random_ids(n, 150) for n in range(1, 4)] + [random_ids(9, 260)]
    # 97 blocks, where the requests of one round need about 600.
    with server("--model", base, "--kv-cache-gb", 0.0004, "--max-num-batched-tokens", 300) as client:
        for _ in range(3):
            requests = [
                {
                    "prompt": rng.choice(branches)[: rng.choice([96, 240, 250])]
                    + random_ids(rng.randrange(4), rng.randrange(40)),
                    "max_tokens": rng.randrange(1, 20),
                    "seed": seed,
                }
                for seed in range(40)
            ]
            assert max(logprob_gap(oracle, choice) for choice in client.together(requests)) < 1e-3
        assert client.metric("prefix_cache_hits_total") > 0
        assert client.metric("kv_cache_usage_perc") == 0


def test_a_seed_gives_one_sample_whatever_else_is_in_the_batch(client):
    prompt = random_ids(0, 70)
    alone = client.complete(prompt, seed=-5, max_tokens=40)["token_ids"]
    others = [
        {
            "prompt": random_ids(n, 9 * n),
            "seed": n,
            "temperature": n / 5,
            "top_k": n,
            "repetition_penalty": 1.2,
        }
        for n in range(1, 9)
    ]
    choices = client.together([*others, {"prompt": prompt, "seed": -5, "max_tokens": 40}])
    assert choices[-1]["token_ids"] == alone
    assert client.complete(prompt, seed=5, max_tokens=40)["token_ids"] != alone


def test_requests_without_a_seed_differ(client):
    assert len({tuple(client.complete("a", seed=None, max_tokens=30)["token_ids"]) for _ in range(3)}) == 3


@pytest.mark.parametrize(("mode", "divisor"), [("raw_logprobs", 1.0), ("processed_logprobs", 0.6)])
def test_the_logprob_mode_decides_whether_temperature_shows(base, oracle, mode, divisor):
    with server("--model", base, "--logprobs-mode", mode) as client:
        choice = client.complete("some text", temperature=0.6)
        config = client.get("/server_info?config_format=json")["vllm_config"]
    assert logprob_gap(oracle, choice, divisor) < 1e-3
    assert config["model_config"]["logprobs_mode"] == mode


def test_bfloat16_is_close(base, oracle):
    with server("--model", base, "--dtype", "bfloat16") as client:
        assert client.engine.policy.shares_blocks
        choices = client.together([{"prompt": [*random_ids(0, 200), n], "seed": n} for n in range(6)])
    assert 1e-4 < max(logprob_gap(oracle, choice) for choice in choices) < 0.5


def test_sixteen_members_that_arrive_together_prefill_their_chunk_once(client, oracle):
    chunk = random_ids(0, 320)
    choices = client.together([{"prompt": [*chunk, member, 1], "seed": member} for member in range(16)])
    cached = sorted(choice["usage"]["prompt_tokens_details"]["cached_tokens"] for choice in choices)
    assert cached == [0] + [320] * 15
    assert client.metric("prefix_cache_hits_total") == 15 * 320
    assert client.metric("prefix_cache_queries_total") == client.metric("prompt_tokens_total") == 16 * 322
    assert client.metric("generation_tokens_total") == 16 * 8
    assert max(logprob_gap(oracle, choice) for choice in choices) < 1e-3


def test_a_prefix_is_found_only_under_its_salt_and_in_its_place(client):
    prompt = random_ids(0, 40)
    assert [client.cached_tokens(prompt, cache_salt=s) for s in ("v1", "v1", "v2", None)] == [0, 32, 0, 0]
    assert client.cached_tokens(prompt[16:], cache_salt="v1") == 0
    assert client.post("/reset_prefix_cache") == {"success": True}
    assert client.cached_tokens(prompt, cache_salt="v1") == 0


def test_the_prefix_cache_can_be_turned_off(base):
    with server("--model", base, "--no-enable-prefix-caching") as client:
        assert [client.cached_tokens(random_ids(0, 40)) for _ in range(2)] == [0, 0]
