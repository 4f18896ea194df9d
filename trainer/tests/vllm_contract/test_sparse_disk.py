"""The trainer's patches in vLLM's own sparse_disk code, and the local server beside it."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from serve.harness import Client, server
from serve.test_patches import bad_patches, checksums, init, patch_file, reload, save_versions, update
from train import tiny_runs

from memroll_trainer import _patch
from vllm_contract import release

pytestmark = pytest.mark.slow

FUSED = {"qkv_proj": ("q_proj", "k_proj", "v_proj"), "gate_up_proj": ("gate_proj", "up_proj")}


@pytest.fixture(scope="module")
def vllm():
    environment = os.environ | {"PYTHONPATH": str(release.fetch()), "VLLM_CONFIGURE_LOGGING": "0"}
    command = [sys.executable, Path(__file__).with_name("worker.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield Client(json.loads(process.stdout.readline())["url"])
        finally:
            process.stdin.close()


def as_vllm_holds(checkpoint):
    """Returns the checksums of a checkpoint with its projections fused and its vocabulary padded."""
    tensors = load_file(checkpoint / "model.safetensors")
    for fused, parts in FUSED.items():
        for name in [name for name in tensors if parts[0] in name]:
            pieces = [tensors.pop(name.replace(parts[0], part)) for part in parts]
            tensors[name.replace(parts[0], fused)] = torch.cat(pieces)
    for name in tensors.keys() & {"model.embed_tokens.weight", "lm_head.weight"}:
        tensors[name] = torch.nn.functional.pad(tensors[name], (0, 0, 0, -len(tensors[name]) % 64))
    return {
        f"dp0:pp0:pcp0:tp0:{name}": hashlib.sha256(tensor.view(torch.uint8).numpy()).hexdigest()
        for name, tensor in tensors.items()
    }


def chain(folder, patches):
    """Returns a folder in which these files are patches 1, 2 and so on. None is a patch of no changes."""
    folder.mkdir()
    for number, patch in enumerate(patches, 1):
        if patch:
            patch_file(folder, number).symlink_to(patch)
        else:
            _patch.write([], patch_file(folder, number))
    return folder


@pytest.mark.parametrize(
    ("kind", "tied", "head_stored"),
    [("llama", True, False), ("qwen3", True, True), ("qwen2", False, True)],
)
def test_the_trainers_patches_give_its_checkpoints_bit_for_bit(vllm, tmp_path, kind, tied, head_stored):
    model = tiny_runs.make_model(tmp_path / "model", kind, dtype=torch.bfloat16, tie_word_embeddings=tied)
    if tied and head_stored:  # as the small Qwen3 models are
        tensors = {name: t.clone() for name, t in tiny_runs.weights(model).items()}
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()
        save_file(tensors, model / "model.safetensors", {"format": "pt"})
    run = tiny_runs.make_run(tmp_path / "run", model, 4, precision="bf16", learning_rate=4e-5)
    (run / "control.json").write_text(json.dumps({"format": 1, "batches": 4, "patches": True}))
    tiny_runs.train(run)
    patch = {version: patch_file(run / "patches", version) for version in (2, 3, 4)}
    expected = {version: as_vllm_holds(run / f"checkpoints/{version}") for version in (1, 2, 3, 4)}
    moved = " ".join(name for name, digest in expected[3].items() if digest != expected[4][name])
    assert all(part in moved for part in ("embed_tokens", "lm_head" * (not tied), *FUSED))

    def start_from(version, *patches):
        reload(vllm, run / f"checkpoints/{version}")
        assert checksums(vllm) == expected[version]
        init(vllm, chain(tmp_path / str(len(vllm.exchanges)), patches))

    vllm.post("/restart", model=str(model))
    start_from(1, patch[2], patch[3], patch[4])
    for version in (2, 3, 4):
        vllm.post("/weight_checker", action="reset")  # zeroes every weight, as a deep sleep may
        update(vllm, version - 1)
        assert checksums(vllm) == expected[version]

    # A server's numbers only rise, so a new base needs empty patches up to the last that it took.
    start_from(2, None, None, None, patch[3])
    update(vllm, 4)
    assert checksums(vllm) == expected[3]

    vllm.post("/restart", model=str(model))
    start_from(1, patch[2], patch[3], patch[4])
    update(vllm, 3)
    assert checksums(vllm) == expected[4]


def test_the_local_server_takes_and_refuses_what_vllm_does(vllm, tmp_path):
    save_versions(tmp_path, 4, dtype=torch.bfloat16)
    good = {version: patch_file(tmp_path, version) for version in (1, 2, 3, 4)}
    rebased = chain(tmp_path / "rebased", [None, None, good[2], good[3]])
    spoiled = tmp_path / "spoiled"

    def conversation(client):
        """Yields, for each call, its status, the words that clients look for, and the weights it leaves."""
        versions = {}
        for version in "43210":
            reload(client, tmp_path / version)
            versions[str(checksums(client))] = int(version)

        def call(path, **body):
            status, answer = client.call("POST", path, body)
            words = re.search(r"already active|has applied version \d+|$", str(answer))[0]
            return path, body, status, words, versions[str(checksums(client))]

        def begin(folder, base=0):
            return call(
                "/init_weight_transfer_engine", init_info={"patch_dir": str(folder), "base_version": base}
            )

        def steps(version):
            yield call("/start_weight_update")
            yield call("/update_weights", update_info={"version": version})
            yield call("/finish_weight_update", weight_version=f"v{version}")
            yield client.get("/weight_info")

        yield client.get("/server_info?config_format=json")["vllm_config"]["weight_transfer_config"]
        yield from steps(1)  # before any init
        yield begin(tmp_path)
        yield call("/update_weights", update_info={"version": 1})  # without a start
        yield call("/start_weight_update")  # of a client that dies
        yield begin(tmp_path)
        yield call("/start_weight_update")
        yield call("/finish_weight_update")
        for version in (1, 1, 0):
            yield from steps(version)
        reload(client, tmp_path / "4")  # which leaves the copy at version 1
        yield from steps(2)
        reload(client, tmp_path / "1")
        yield begin(rebased, base=2)
        yield begin(rebased)
        for version in (1, 3, 5, 3, 4):  # there is no patch 5, and the copy stops at 4
            yield from steps(version)

        shutil.rmtree(spoiled, ignore_errors=True)
        yield begin(chain(spoiled, [None] * 4))
        for problem, write in bad_patches(good[2]).items():
            write(patch_file(spoiled, 5))
            yield problem, list(steps(5))
        shutil.copy(good[2], patch_file(spoiled, 5))
        yield from steps(5)

    vllm.post("/restart", model=str(tmp_path / "0"))
    theirs = list(conversation(vllm))
    assert theirs[-2:] == [
        ("/finish_weight_update", {"weight_version": "v5"}, 200, "", 2),
        {"weight_version": "v5"},
    ]
    with server("--model", tmp_path / "0") as local:
        assert list(conversation(local)) == theirs
