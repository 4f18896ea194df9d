import shutil
import socket

import pytest

from memroll_trainer._cli import main
from serve.harness import server_process


def failure(capsys, *flags):
    status = main(["serve", "--port", "0", *map(str, flags)])
    out, err = capsys.readouterr()
    assert not out
    [line] = err.splitlines()
    return status, line


def test_the_server_prints_its_url_and_ends_with_its_standard_input(base):
    with server_process("--model", base, "--threads", "1") as (client, process):
        assert client.url.startswith("http://127.0.0.1:")
        assert len(client.complete("a")["token_ids"]) == 8
        process.stdin.close()
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "MEMROLL_MODEL_API_KEY"),
        (["--port", "70000"], "--port"),
        (["--kv-cache-gb", "nan"], "--kv-cache-gb"),
        (["--device", "cuda:99"], "--device cpu"),
        (["--max-model-len", "2000"], "1024 positions"),
        (["--max-model-len", "1000", "--kv-cache-gb", "0.0001"], "raise --kv-cache-gb"),
        (["--model", "./absent"], "not a folder"),
        (["--model", ""], "nothing to serve"),
        (["--modle", "x"], "--modle"),
    ],
)
def test_bad_flags_get_one_line(base, capsys, monkeypatch, flags, cause):
    monkeypatch.delenv("MEMROLL_MODEL_API_KEY", raising=False)
    status, line = failure(capsys, "--model", base, *flags)
    assert status == 2
    assert cause in line


@pytest.mark.parametrize("absent", ["config.json", "model.safetensors", "tokenizer*"])
def test_an_incomplete_model_folder_gets_one_line(base, tmp_path, capsys, absent):
    folder = shutil.copytree(base, tmp_path / "model", ignore=shutil.ignore_patterns(absent))
    status, line = failure(capsys, "--model", folder)
    assert status == 2
    assert str(folder) in line


def test_a_port_in_use_is_a_failure_at_run_time(base, capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, line = failure(capsys, "--model", base, "--port", taken.getsockname()[1])
    assert status == 1
    assert "--port" in line
