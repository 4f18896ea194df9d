"""What the Go tests of internal/inference/placement take for granted, against the real things."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from sglang_contract import release as sglang_release
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM
from vllm_contract import release as vllm_release

from memroll_trainer._train.learner import _add_lora
from memroll_trainer._train.settings import Settings
from placement import peaks

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]


def records(name):
    text = (TESTS.parents[1] / "internal/inference/placement/testdata" / name).read_text()
    return [json.loads(line) for line in text.splitlines()]


def test_the_recorded_sizes_are_those_of_transformers_and_peft():
    for record in records("models.jsonl"):
        config = AutoConfig.for_model(**record["config"]).get_text_config()
        with torch.device("meta"):
            if "bert" in config.model_type:
                counts = AutoModel.from_config(config, add_pooling_layer=False).num_parameters(), 0
            else:
                model = AutoModelForCausalLM.from_config(config)
                parameters = model.num_parameters()
                _add_lora(model, Settings(lora_rank=1))
                counts = parameters, model.num_parameters(only_trainable=True)
        assert counts == (record["parameters"], record["adapter"]), config.model_type


def test_the_trainer_takes_no_more_than_its_recorded_peaks():
    """The others take long to trace; MEMROLL_ALL_PEAKS=1 traces them too."""
    for record in records("peaks.jsonl")[: None if os.environ.get("MEMROLL_ALL_PEAKS") else 3]:
        peak = peaks.peak(record["config"], record["tokens"], **record["settings"])
        assert 0.8 * record["peak"] < peak < 1.02 * record["peak"], record


def parsed(kind, release):
    """Returns, by case, the arguments and variables as the server reads them."""
    commands = {record["case"]: record for record in records("commands.jsonl") if record["kind"] == kind}
    full = commands["full"]
    commands["wrong flag"] = full | {"flags": [*full["flags"], "--enable-lor"]}
    commands["wrong value"] = full | {"flags": [*full["flags"], "--dtype=bf16"]}
    commands["wrong variable"] = full | {"env": [f"{kind.upper()}_DEV=1"]}
    path = os.pathsep.join(map(str, [release.fetch(), TESTS]))
    output = subprocess.check_output(
        [sys.executable, TESTS / "placement/parse.py", kind],
        input=json.dumps(list(commands.values())),
        text=True,
        env=os.environ | {"PYTHONPATH": path, "VLLM_CONFIGURE_LOGGING": "0"},
    )
    results = dict(zip(commands, json.loads(output.splitlines()[-1]), strict=True))
    refused = [case for case, result in results.items() if "refused" in result]
    assert refused == ["wrong flag", "wrong value", "wrong variable"]
    for case in results.keys() - refused:
        holds(results[case], host="127.0.0.1", port=8123)
    return results


def holds(result, **expected):
    assert {key: result.get(key) for key in expected} == expected


def test_vllm_reads_its_command_lines_as_they_are_meant():
    got = parsed("vllm", vllm_release)
    for case in ("full", "lora", "parallel", "sampling", "both"):
        holds(got[case], generation_config="vllm", logprobs_mode="processed_logprobs")
        holds(got[case], enable_prompt_tokens_details=True, VLLM_HOST_IP="127.0.0.1")
        holds(got[case]["structured_outputs_config"], disable_any_whitespace=True)
        assert 0.5 < got[case]["gpu_memory_utilization"] < 1
    holds(
        got["full"], model_tag="Qwen/Qwen3-8B", max_model_len=16384, dtype="bfloat16", enable_sleep_mode=True
    )
    holds(got["full"], VLLM_SERVER_DEV_MODE=True, VLLM_RELOAD_MODE="direct")
    holds(got["full"]["weight_transfer_config"], backend="sparse_disk")
    holds(got["lora"], enable_lora=True, max_lora_rank=32, max_loras=2, enable_sleep_mode=True)
    for case in ("lora", "both"):  # a direct reload, which patches need, does not suit adapters
        holds(got[case], VLLM_SERVER_DEV_MODE=True, VLLM_ALLOW_RUNTIME_LORA_UPDATING=True)
        holds(got[case], VLLM_RELOAD_MODE=None, weight_transfer_config=None)
    holds(got["parallel"], tensor_parallel_size=2, enable_sleep_mode=False, weight_transfer_config=None)
    holds(got["parallel"], model_tag="/models/a b=c.d", served_model_name=["-my.policy"])
    holds(got["sampling"], VLLM_SERVER_DEV_MODE=None, max_model_len=40960)
    holds(got["embedder"], runner="pooling", max_model_len=4096, VLLM_SERVER_DEV_MODE=None)


def test_sglang_reads_its_command_lines_as_they_are_meant():
    got = parsed("sglang", sglang_release)
    for case in ("full", "lora", "parallel", "sampling", "both"):
        holds(got[case], sampling_defaults="openai", enable_cache_report=True, allow_auto_truncate=False)
        holds(got[case], constrained_json_disable_any_whitespace=True)
        holds(got[case], SGLANG_ENABLE_HEALTH_ENDPOINT_GENERATION=False, SGLANG_LOGPROB_CHUNK_SIZE=256)
        assert got[case]["max_total_tokens"] > got[case]["context_length"]
        assert 0.5 < got[case]["mem_fraction_static"] < 1
    holds(got["full"], model_path="Qwen/Qwen3-8B", context_length=16384, dtype="bfloat16")
    holds(got["full"], enable_memory_saver=True, enable_weights_cpu_backup=False)
    holds(got["lora"], enable_memory_saver=True, enable_weights_cpu_backup=True)
    holds(got["lora"], enable_lora=True, max_lora_rank=20, max_device_loras=3, lora_target_modules=["all"])
    holds(
        got["parallel"], tp_size=2, enable_memory_saver=False, SGLANG_ENABLE_TP_MEMORY_INBALANCE_CHECK=False
    )
    holds(got["parallel"], model_path="/models/a b=c.d", served_model_name="-my.policy")
    holds(got["embedder"], is_embedding=True, allow_auto_truncate=True, context_length=4096)
