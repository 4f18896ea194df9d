"""New weights, adapters, pausing and sleep."""

import json

import pytest
from safetensors.torch import load_file, save_file

from serve.harness import server, wait_until
from serve.models import load, logprob_gap, random_ids, save_adapter, save_causal

PROMPT = random_ids(0, 40)


def reload(client, path):
    return client.post("/collective_rpc", method="reload_weights", kwargs={"weights_path": str(path)})


def rewrite(file, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    change(tensors)
    save_file(tensors, file, metadata={"format": "pt"})


def test_a_reload_leaves_old_prefixes_until_the_salt_changes(client, tmp_path):
    new = load(save_causal(tmp_path, seed=1))
    client.complete(PROMPT, cache_salt="0")
    assert reload(client, tmp_path) == {"results": [None]}
    assert logprob_gap(new, client.complete(PROMPT, cache_salt="0")) > 0.01
    assert logprob_gap(new, client.complete(PROMPT, cache_salt="1")) < 1e-3


def test_sharded_and_renamed_checkpoints_reload(client, tmp_path):
    new = load(save_causal(tmp_path / "new", seed=1))
    new.save_pretrained(tmp_path / "sharded", max_shard_size="20KB")
    reload(client, tmp_path / "sharded")
    assert logprob_gap(new, client.complete("a")) < 1e-3
    other = load(save_causal(tmp_path / "other", seed=2))
    other.model.save_pretrained(tmp_path / "bare")
    reload(client, tmp_path / "bare")
    assert logprob_gap(other, client.complete("a")) < 1e-3


def test_a_bad_checkpoint_changes_nothing(client, base, oracle, tmp_path):
    save_causal(tmp_path / "wide", seed=1, intermediate_size=64)
    save_causal(tmp_path / "deep", seed=1, num_hidden_layers=3)
    save_causal(tmp_path / "untied", seed=1, tie_word_embeddings=False)
    save_causal(tmp_path / "partial", seed=1)
    rewrite(tmp_path / "partial/model.safetensors", lambda tensors: tensors.pop("model.norm.weight"))
    save_causal(tmp_path / "cut", seed=1)
    (tmp_path / "cut/model.safetensors").write_bytes(
        (tmp_path / "wide/model.safetensors").read_bytes()[:9000]
    )
    save_adapter(tmp_path / "lora", base, 1)
    (tmp_path / "empty").mkdir()
    causes = {
        "wide": "shape",
        "deep": "unknown weight",
        "untied": "tied",
        "partial": "model.norm.weight",
        "cut": "cannot read",
        "lora": "LoRA adapter",
        "empty": "cannot load",
        "absent": "not a folder",
    }
    for name, cause in causes.items():
        kwargs = {"weights_path": str(tmp_path / name)}
        error = client.refused("/collective_rpc", method="reload_weights", kwargs=kwargs)
        assert error["code"] == 400
        assert cause in error["message"]
    assert client.refused("/collective_rpc", method="shutdown")["param"] == "method"
    assert logprob_gap(oracle, client.complete(PROMPT)) < 1e-3


def test_diverged_weights_give_an_error_and_do_not_poison_the_cache(client, base, oracle, tmp_path):
    save_causal(tmp_path)
    rewrite(tmp_path / "model.safetensors", lambda t: t["model.embed_tokens.weight"].fill_(float("nan")))
    reload(client, tmp_path)
    assert client.refused("/v1/completions", prompt=PROMPT)["code"] == 500
    reload(client, base)
    assert max(logprob_gap(oracle, client.complete(prompt)) for prompt in ("a", PROMPT)) < 1e-3


def test_several_adapters_and_the_base_share_a_batch(client, base, oracle, tmp_path):
    expected = {
        "tiny": oracle,
        "v1.0": save_adapter(tmp_path / "v1.0", base, 1),
        "v2": save_adapter(tmp_path / "v2", base, 2, r=2, target_modules=["q_proj"]),
    }
    for name in ("v1.0", "v2"):
        client.post("/v1/load_lora_adapter", lora_name=name, lora_path=str(tmp_path / name))
    cards = [(c["id"], c["root"], c["parent"], c["max_model_len"]) for c in client.get("/v1/models")["data"]]
    assert cards == [
        ("tiny", base, None, 1024),
        *((n, str(tmp_path / n), "tiny", None) for n in ("v1.0", "v2")),
    ]
    while expected:
        choices = client.together([{"prompt": PROMPT, "model": name} for name in expected])
        for name, choice in zip(expected, choices, strict=True):
            assert logprob_gap(expected[name], choice) < 1e-3
            assert name == "tiny" or logprob_gap(oracle, choice) > 0.01
        name, _ = expected.popitem()
        if name != "tiny":
            client.post("/v1/unload_lora_adapter", lora_name=name)
            assert client.refused("/v1/completions", prompt="a", model=name)["code"] == 404


@pytest.mark.parametrize("in_place", [False, True])
def test_new_adapter_weights_under_an_old_name_do_not_meet_its_prefixes(client, base, tmp_path, in_place):
    for seed in (1, 2, 3):
        model = save_adapter(tmp_path / str(seed), base, seed)
        fields = {"lora_name": "a", "lora_path": str(tmp_path / str(seed))}
        client.post("/v1/load_lora_adapter", load_inplace=in_place, **fields)
        assert client.refused("/v1/load_lora_adapter", **fields)["type"] == "InvalidUserInput"
        assert logprob_gap(model, client.complete(PROMPT, model="a")) < 1e-3
        if not in_place:
            client.post("/v1/unload_lora_adapter", lora_name="a")
            assert client.refused("/v1/unload_lora_adapter", lora_name="a")["code"] == 404


def test_base_weights_reload_under_a_loaded_adapter(client, base, tmp_path):
    save_adapter(tmp_path / "lora", base, 1)
    client.post("/v1/load_lora_adapter", lora_name="a", lora_path=str(tmp_path / "lora"))
    reload(client, save_causal(tmp_path / "new", seed=1))
    assert logprob_gap(load(tmp_path / "new"), client.complete(PROMPT)) < 1e-3


def test_a_bad_adapter_changes_nothing(client, base, oracle, tmp_path):
    good = save_adapter(tmp_path / "good", base, 1)
    save_adapter(tmp_path / "wide", save_causal(tmp_path / "m1", intermediate_size=64), 1)
    save_adapter(tmp_path / "deep", save_causal(tmp_path / "m2", num_hidden_layers=3), 1)
    save_adapter(tmp_path / "bias", base, 1, bias="all")
    for name in ("partial", "targets"):
        save_adapter(tmp_path / name, base, 1)
    rewrite(tmp_path / "partial/adapter_model.safetensors", dict.popitem)
    config = tmp_path / "targets/adapter_config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"target_modules": ["nothing"]}))
    for good_is_loaded in (False, True):
        for name in ("wide", "deep", "bias", "partial", "targets", "absent"):
            error = client.refused("/v1/load_lora_adapter", lora_name="b", lora_path=str(tmp_path / name))
            assert error["code"] == 400
            assert logprob_gap(oracle, client.complete("a")) < 1e-3
        if not good_is_loaded:
            client.post("/v1/load_lora_adapter", lora_name="a", lora_path=str(tmp_path / "good"))
        assert logprob_gap(good, client.complete("a", model="a")) < 1e-3


def test_a_request_in_flight_outlives_its_adapters_name(client, base, tmp_path):
    model = save_adapter(tmp_path, base, 1)
    client.post("/v1/load_lora_adapter", lora_name="a", lora_path=str(tmp_path))
    with client.stalled(prompt=PROMPT, model="a") as (completion, proceed, _):
        client.post("/v1/unload_lora_adapter", lora_name="a")
        proceed()
        assert logprob_gap(model, completion.result()) < 1e-3


@pytest.mark.parametrize(("query", "finish", "tokens"), [("", "abort", 3), ("?mode=wait", "length", 8)])
def test_a_pause_ends_what_runs_and_refuses_more(client, query, finish, tokens):
    with client.stalled(prompt=PROMPT) as (completion, proceed, pool):
        pause = pool.submit(client.post, "/pause" + query)
        wait_until(lambda: client.get("/is_paused")["is_paused"])
        assert not pause.done()
        proceed()
        assert pause.result() == {"status": "paused"}
        assert client.metric("generation_tokens_total") == tokens
        assert (completion.result()["finish_reason"], len(completion.result()["token_ids"])) == (
            finish,
            tokens,
        )
    assert client.refused("/v1/completions", prompt="a")["code"] == 503
    assert client.post("/resume") == {"status": "resumed"}
    assert client.cached_tokens(PROMPT) == 0


@pytest.mark.parametrize(("stop", "start"), [("/pause", "/resume"), ("/sleep", "/wake_up")])
def test_a_kept_request_continues_as_if_nothing_had_happened(client, stop, start):
    expected = client.complete(PROMPT)["token_ids"]
    with client.stalled(prompt=PROMPT) as (completion, proceed, pool):
        pause = pool.submit(client.post, stop + "?mode=keep")
        wait_until(lambda: client.get("/is_paused")["is_paused"])
        proceed()
        pause.result()
        assert client.metric("num_requests_waiting") == 1
        client.post(start)
        assert completion.result()["token_ids"] == expected


def test_the_prefix_cache_is_not_reset_under_a_running_request(client):
    with client.stalled(prompt=PROMPT) as (completion, proceed, pool):
        pause = pool.submit(client.post, "/pause?mode=keep&clear_cache=false")
        wait_until(lambda: client.get("/is_paused")["is_paused"])
        proceed()
        pause.result()
        answers = [client.post(f"/reset_prefix_cache?reset_running_requests={v}") for v in ("false", "true")]
        client.post("/resume")
    assert answers == [{"success": False}, {"success": True}]
    assert completion.result()["finish_reason"] == "length"


def test_after_a_deep_sleep_nothing_is_generated_until_weights_are_reloaded(client, tmp_path):
    assert client.post("/sleep?level=2") == {"status": "sleeping", "level": 2}
    assert client.post("/wake_up?tags=weights") == {"status": "sleeping", "tags": ["weights"]}
    assert client.get("/is_sleeping") == {"is_sleeping": True}
    assert client.post("/wake_up?tags=kv_cache")["status"] == "awake"
    assert client.get("/is_sleeping") == {"is_sleeping": False}
    assert "reload_weights" in client.refused("/v1/completions", prompt="a")["message"]
    reload(client, save_causal(tmp_path, seed=1))
    assert logprob_gap(load(tmp_path), client.complete(PROMPT)) < 1e-3


def test_a_request_that_arrives_during_a_sleep_waits_for_its_end(client, oracle):
    with client.stalled(prompt=PROMPT) as (first, proceed, pool):
        sleep = pool.submit(client.post, "/sleep?mode=wait")
        wait_until(lambda: client.get("/is_sleeping")["is_sleeping"])
        second = pool.submit(client.complete, PROMPT)
        client.wait_for("num_requests_waiting", 1)
        proceed()
        sleep.result()
        generated = client.metric("generation_tokens_total")
        client.post("/wake_up")
    assert generated == len(first.result()["token_ids"]) == 8
    assert logprob_gap(oracle, second.result()) < 1e-3


def test_a_restarted_server_shows_by_its_weight_version(base):
    for _ in range(2):
        with server("--model", base) as client:
            assert client.get("/weight_info") == {"weight_version": "default"}
            client.post("/update_weight_version", new_version="7")
            assert client.get("/weight_info") == {"weight_version": "7"}


def test_a_reply_names_each_label_that_wrote_it(client):
    assert client.complete(PROMPT)["weight_versions"] is None
    with client.stalled(prompt=PROMPT, return_weight_versions=True) as (completion, proceed, pool):
        pause = pool.submit(client.post, "/pause?mode=keep")
        wait_until(lambda: client.get("/is_paused")["is_paused"])
        proceed()
        pause.result()
        client.post("/update_weight_version", new_version="7")
        client.post("/resume")
        spans = [(s["version"], s["start"], s["end"]) for s in completion.result()["weight_versions"]]
    assert spans == [("default", 0, 3), ("7", 3, 8)]
    chat = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 1, "return_weight_versions": True}
    [choice] = client.post("/v1/chat/completions", **chat)["choices"]
    assert choice["weight_versions"] == [{"version": "7", "start": 0, "end": 1}]
