"""doctor and eval against real llama.cpp and Ollama servers. `make test-servers` runs this."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager

import pytest
from huggingface_hub import snapshot_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 768
TOO_LONG = "The mill wheel turns all day. " * 130
SETTINGS = ["--config=cpu", "--set=sampling.max_tokens=12", "--set=env.chunk_tokens=128"]
SETTINGS += ["--set=env.extra_answer_tries=0"]


def free_port():
    with socket.socket() as s:
        s.bind(("127.0.0.1", 0))
        return s.getsockname()[1]


@contextmanager
def serving(command, port, log, env=None):
    url = f"http://127.0.0.1:{port}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out, env=env) as server:
        try:
            deadline = time.monotonic() + 120
            while True:
                try:
                    direct.open(url + "/v1/models", timeout=5).close()
                    break
                except OSError:
                    assert server.poll() is None, log.read_text()
                    assert time.monotonic() < deadline, log.read_text()
                    time.sleep(0.5)
            yield url
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("servers")
    files = snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors"], ignore_patterns=["*/*"])
    shutil.copytree(files, folder / "model")  # Ollama follows no link out of a model's folder
    yield folder
    for weights in ("model", "ollama"):
        shutil.rmtree(folder / weights, ignore_errors=True)


@pytest.fixture(scope="module")
def ollama(home):
    port = free_port()
    env = os.environ | {
        "HOME": str(home),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(home / "ollama"),
        "OLLAMA_CONTEXT_LENGTH": str(CONTEXT),
        "OLLAMA_NO_CLOUD": "1",
    }
    (home / "Modelfile").write_text("FROM ./model\nPARAMETER num_thread 1\n")
    with serving(["ollama", "serve"], port, home / "ollama.log", env) as url:
        subprocess.run(["ollama", "create", "smol"], cwd=home, env=env, check=True)
        yield url


@pytest.fixture(scope="module")
def llama_cpp(home, ollama):
    """It serves the GGUF file that Ollama made."""
    gguf = next(blob for blob in (home / "ollama/blobs").iterdir() if is_gguf(blob))
    port = free_port()
    command = ["llama-server", "--model", gguf, "--alias", "smol", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--ctx-size", str(CONTEXT), "--threads", "1", "--parallel", "1"]
    with serving(command, port, home / "llama.cpp.log") as url:
        yield url


def is_gguf(path):
    with path.open("rb") as f:
        return f.read(4) == b"GGUF"


@pytest.fixture(params=["ollama", "llama_cpp"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def rollout(home, url, tmp_path):
    def run(*args, api="chat", policy=url):
        flags = [*SETTINGS, f"--policy={policy}", f"--api={api}", f"--tokenizer={home / 'model'}"]
        done = subprocess.run(["rollout", *args, *flags], cwd=tmp_path, capture_output=True, text=True)
        print(done.stdout, done.stderr)
        return done

    return run


@pytest.fixture
def evaluate(rollout, tmp_path):
    def run(*args, document="Mira keeps bees in Tarn.", gold="Tarn", **options):
        task = {
            "id": "t",
            "documents": [{"id": "d", "text": document}],
            "questions": [{"id": "q", "text": "Where are Mira's bees?", "answers": [gold]}],
        }
        (tmp_path / "tasks.jsonl").write_text(json.dumps(task))
        return rollout("eval", "--tasks=tasks.jsonl", "--out=eval", "--temperature=0", *args, **options)

    return run


def test_doctor_passes_and_finds_the_context(rollout):
    done = rollout("doctor")
    assert done.returncode == 0
    assert re.search(rf"ok +policy context +{CONTEXT} tokens", done.stdout)
    assert re.search(r"ok +policy requests +the server takes every field", done.stdout)


def test_doctor_points_from_token_ids_to_chat(rollout):
    done = rollout("doctor", api="tokens")
    assert done.returncode != 0
    assert "--api chat" in done.stderr


def test_eval_scores_every_answer(evaluate, ollama):
    done = evaluate("--system=crud,rag", f"--embedder={ollama}")
    assert done.returncode == 0
    assert "2 answers scored, 0 failed" in done.stdout


def test_a_prompt_longer_than_the_context_is_a_failure(evaluate):
    done = evaluate("--system=full-context", document=TOO_LONG)
    assert done.returncode != 0
    assert re.search(rf"context (has|of) {CONTEXT}", done.stderr)


def test_so_is_one_that_only_the_server_can_count(evaluate, url, llama_cpp):
    """The judge's tokenizer is unknown, so its prompt is sent. llama.cpp refuses it, and Ollama cuts it."""
    # Under Ollama's chat template this model's answer is blank, which no judge is asked about.
    done = evaluate("--system=full-context", f"--judge={url}", gold=TOO_LONG, policy=llama_cpp)
    assert done.returncode != 0
    assert re.search(rf"read only {CONTEXT} tokens|context size \({CONTEXT} tokens\)", done.stderr)
