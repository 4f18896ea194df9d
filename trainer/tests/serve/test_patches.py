"""Weights that arrive as patches. vllm_contract/test_patches.py holds the same rules to vLLM's own code."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from memroll_trainer import _patch
from serve.harness import server, wait_until
from serve.models import completion_logits, load, logprob_gap, random_ids, save_causal

PROMPT = random_ids(0, 40)
NORM = "model.norm.weight"


def patch_file(folder, version):
    return folder / f"patch-{version:012d}.safetensors"


def save_versions(folder, count, kind="qwen3", dtype=torch.float32, **changes):
    """Saves checkpoints 0 to count, each with a third of its values changed, and the patches between."""
    load(save_causal(folder / "0", kind, **changes)).to(dtype).save_pretrained(folder / "0")
    old = load_file(folder / "0/model.safetensors")
    for version in range(1, count + 1):
        new = {name: t.where(torch.rand(t.shape) > 1 / 3, t * 0.7) for name, t in old.items()}
        shutil.copytree(folder / "0", folder / str(version))
        save_file(new, folder / f"{version}/model.safetensors", {"format": "pt"})
        _patch.write(_patch.between(old, new), patch_file(folder, version))
        old = new


def bad_patches(good):
    """Returns ways to write a bad file in place of a good one. Each begins with changes that would fit."""
    changes, content = [c for c in _patch.read(good) if c.name != NORM], good.read_bytes()
    [norm] = [c for c in _patch.read(good) if c.name == NORM]

    def ending_with(name=NORM, shape=norm.shape, indices=(0, 1), dtype=norm.values.dtype):
        last = _patch.Change(
            name, shape, torch.tensor(indices, dtype=torch.int32), torch.ones(2, dtype=dtype)
        )
        return lambda file: _patch.write([*changes, last], file)

    def described(form="sparse_disk/1", count=1):
        entries = json.dumps([{"name": NORM, "shape": norm.shape, "group": 0, "count": count}])
        tensors = {"0.indices": norm.indices[:1].clone(), "0.values": norm.values[:1].clone()}
        return lambda file: save_file(tensors, file, {"format": form, "patches": entries})

    return {
        "missing": lambda file: None,
        "empty": lambda file: file.write_bytes(b""),
        "cut short": lambda file: file.write_bytes(content[:-1]),
        "newer format": described(form="sparse_disk/2"),
        "wrong count": described(count=2),
        "unknown name": ending_with(name="model.other.weight"),
        "named twice": ending_with(name=changes[0].name, shape=changes[0].shape),
        "wrong shape": ending_with(shape=(2, 8)),
        "wrong type": ending_with(dtype=torch.float16),
        "falling indices": ending_with(indices=(1, 0)),
        "repeated index": ending_with(indices=(1, 1)),
        "negative index": ending_with(indices=(-1, 0)),
        "index past the end": ending_with(indices=(0, norm.shape[0])),
    }


def init(client, folder):
    client.post("/init_weight_transfer_engine", init_info={"patch_dir": str(folder), "base_version": 0})


def update(client, version):
    client.post("/start_weight_update")
    client.post("/update_weights", update_info={"version": version})
    client.post("/finish_weight_update", weight_version=str(version))


def reload(client, folder):
    client.post("/collective_rpc", method="reload_weights", kwargs={"weights_path": str(folder)})


def checksums(client):
    return client.post("/weight_checker", action="checksum")["checksums"]


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    save_versions(folder := tmp_path_factory.mktemp("versions"), 3)
    return folder


@pytest.mark.parametrize(
    "model",
    [
        {"dtype": torch.bfloat16},  # and served in float32
        # transformers stores each expert apart, and joins them in memory.
        {"kind": "qwen3_moe", "num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 8},
    ],
)
def test_patches_give_the_weights_of_a_whole_reload(tmp_path, model):
    save_versions(tmp_path, 3, **model)
    with server("--model", tmp_path / "0") as client:
        init(client, tmp_path)
        patched = {}
        for version in (1, 3):
            update(client, version)
            patched[version] = checksums(client)
            assert logprob_gap(load(tmp_path / str(version)), client.complete("a")) < 1e-3
        assert client.get("/weight_info") == {"weight_version": "3"}
        assert patched[1] != patched[3]
        for version, digests in patched.items():
            reload(client, tmp_path / str(version))
            assert checksums(client) == digests


def test_a_bad_patch_changes_nothing_and_a_good_one_can_follow(client, versions, tmp_path):
    before = checksums(client)
    init(client, tmp_path)
    shutil.copy(patch_file(versions, 1), tmp_path)
    for problem, write in bad_patches(patch_file(versions, 3)).items():
        write(patch_file(tmp_path, 2))
        client.post("/start_weight_update")
        error = client.refused("/update_weights", update_info={"version": 2})
        assert str(patch_file(tmp_path, 2)) in error["message"], problem
        assert checksums(client) == before, problem
    shutil.copy(patch_file(versions, 2), tmp_path)
    update(client, 2)
    assert logprob_gap(load(versions / "2"), client.complete(PROMPT)) < 1e-3


def test_a_patch_ends_a_deep_sleep_even_if_its_base_is_gone(client, versions, tmp_path):
    shutil.copytree(versions / "0", tmp_path / "base")
    reload(client, tmp_path / "base")
    init(client, versions)
    update(client, 1)
    shutil.rmtree(tmp_path / "base")
    client.post("/sleep?level=2")
    client.post("/wake_up?tags=weights")
    update(client, 2)
    client.post("/wake_up?tags=kv_cache")
    assert logprob_gap(load(versions / "2"), client.complete(PROMPT)) < 1e-3


def test_each_token_of_a_kept_request_has_the_logprob_of_the_version_it_names(client, versions):
    init(client, versions)
    with client.stalled(prompt=PROMPT, return_weight_versions=True) as (completion, proceed, pool):
        pause = pool.submit(client.post, "/pause?mode=keep&clear_cache=true")
        wait_until(lambda: client.get("/is_paused")["is_paused"])
        proceed()
        pause.result()
        update(client, 1)
        assert client.post("/reset_prefix_cache") == {"success": True}
        client.post("/resume")
        choice = completion.result()
    assert [tuple(span.values()) for span in choice["weight_versions"]] == [("default", 0, 3), ("1", 3, 8)]
    old, new = (
        completion_logits(load(versions / name), choice)
        .log_softmax(-1)[range(8), choice["token_ids"]]
        .tolist()
        for name in "01"
    )
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(old[:3] + new[3:], abs=1e-3)
    assert old[3:] != pytest.approx(new[3:], abs=0.01)
