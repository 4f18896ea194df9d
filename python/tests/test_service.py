import os
import pickle
import signal
import subprocess
import sys

import psutil
import pytest
from inputs import HOOKS, SETTINGS, TOKENIZER

import memroll


def test_a_started_service_lets_in_only_its_token(service, monkeypatch):
    url, token = service.address.url, service.address.token
    assert url.startswith("http://127.0.0.1:")
    assert token not in repr(service.address)
    with memroll.Client(url) as stranger, pytest.raises(memroll.Unauthorized, match="MEMROLL_SERVE_TOKEN"):
        stranger.info()
    with memroll.Client(pickle.loads(pickle.dumps(service.address))) as client:
        assert client.info().model is None
    monkeypatch.setenv("MEMROLL_SERVE_TOKEN", token + "\n")
    with memroll.Client(url.removeprefix("http://") + "/") as client:
        assert client.info() == service.info()


def test_a_client_that_is_never_closed_goes_quietly(service):
    code = "import sys, memroll; [memroll.Client(sys.argv[1]).info() for _ in range(3)]"
    env = {**os.environ, "MEMROLL_SERVE_TOKEN": service.address.token}
    ended = subprocess.run([sys.executable, "-c", code, service.address.url], env=env, capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_settings_and_flags_arrive_and_close_stops_it(programs):
    settings = {
        **SETTINGS,
        "serve.idle_timeout": "90s",
        "embedder.truncate": False,
        "env.drop": ["update", "delete"],
    }
    before = set(psutil.Process().children())
    with memroll.Service(
        settings, program=programs / "rollout", tokenizer=TOKENIZER, group_size=3
    ) as service:
        info = service.info()
        assert (info.group_size, info.idle_seconds) == (3, 90)
    assert set(psutil.Process().children()) == before
    service.close()
    with pytest.raises(memroll.MemrollError, match="closed"):
        service.info()


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({"env.topk": 1}, {}, "env.topk"),
        ({}, {"polcy": "a"}, "polcy"),
        ({"reward.function": f"{HOOKS}:missing"}, {}, "missing"),
        ({}, {"program": "no-such-program"}, "cannot find no-such-program"),
    ],
)
def test_a_failed_start_shows_why(programs, settings, flags, message):
    with pytest.raises(memroll.StartError, match=message):
        memroll.Service(settings, tokenizer=TOKENIZER, **flags)


def test_https_needs_the_services_certificate(programs, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command.split(), *names, "-out", cert, "-keyout", key], check=True, capture_output=True)
    with memroll.Service(
        {"serve.tls_cert": cert, "serve.tls_key": key}, tokenizer=TOKENIZER, ca_file=cert
    ) as service:
        assert service.info().model is None
        doubter = memroll.Client(service.address.url, token=service.address.token)
        with doubter, pytest.raises(memroll.Unreachable, match="certificate"):
            doubter.info()


KILLED = """
import os, sys, memroll
service = memroll.Service({"reward.function": sys.argv[1]}, tokenizer=sys.argv[2])
if os.fork() == 0:
    try:
        service.info()
    except memroll.MemrollError as error:
        service.close()
        service = None
        print(os.getpid(), error, flush=True)
sys.stdin.read()
"""


def test_kill_9_ends_the_service_and_its_hooks_though_a_forked_child_lives(programs):
    command = [sys.executable, "-c", KILLED, f"{HOOKS}:reward", TOKENIZER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as owner:
        forked, message = owner.stdout.readline().split(maxsplit=1)
        assert "fork" in message
        started = [p for p in psutil.Process(owner.pid).children(recursive=True) if p.pid != int(forked)]
        assert len(started) >= 2
        os.kill(owner.pid, signal.SIGKILL)
        for _ in range(600):
            _, started = psutil.wait_procs(started, timeout=0.1)
            if all(map(is_dead, started)):
                break
        assert all(map(is_dead, started))
        assert not is_dead(psutil.Process(int(forked)))


def is_dead(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
