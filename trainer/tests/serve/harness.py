"""A real server on a loopback port, in this process or its own, and a client for it."""

import argparse
import asyncio
import contextlib
import http.client
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from urllib.parse import urlsplit

from memroll_trainer._serve import command
from memroll_trainer._serve.listener import bind, url_of
from memroll_trainer._serve.server import load, serving


class Client:
    def __init__(self, url, engine=None):
        self.url = url
        self.engine = engine
        self.exchanges = []

    def connect(self):
        return http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=300)

    def call(self, method, path, body=None, headers=None):
        """Returns the status and the body, decoded if it is JSON."""
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, data, {"Content-Type": "application/json"} | (headers or {}))
            response = connection.getresponse()
            answer = response.read().decode()
        if "json" in response.headers.get("Content-Type", ""):
            answer = json.loads(answer)
        self.exchanges.append(
            {"method": method, "path": path, "request": body, "status": response.status, "response": answer}
        )
        return response.status, answer

    def get(self, path):
        status, answer = self.call("GET", path)
        assert status == 200, answer
        return answer

    def post(self, path, **body):
        status, answer = self.call("POST", path, body or None)
        assert status == 200, answer
        return answer

    def refused(self, path, **body):
        status, answer = self.call("POST", path, body or None)
        assert status != 200
        assert answer["error"]["code"] == status
        assert "\n" not in answer["error"]["message"]
        return answer["error"]

    def complete(self, prompt, **fields):
        """Returns the first choice, with the reply's usage added."""
        defaults = {"max_tokens": 8, "logprobs": 0, "return_token_ids": True, "seed": 1, "ignore_eos": True}
        answer = self.post("/v1/completions", prompt=prompt, **defaults | fields)
        return answer["choices"][0] | {"usage": answer["usage"]}

    def cached_tokens(self, prompt, **fields):
        return self.complete(prompt, **fields)["usage"]["prompt_tokens_details"]["cached_tokens"]

    def together(self, requests):
        """Completes the requests, which all reach the scheduler before it runs any."""
        self.post("/pause?mode=keep&clear_cache=false")
        with ThreadPoolExecutor(len(requests)) as pool:
            futures = [pool.submit(self.complete, **request) for request in requests]
            try:
                self.wait_for("num_requests_waiting", len(requests))
            finally:
                self.post("/resume")
            return [future.result() for future in futures]

    def metric(self, name):
        [line] = [line for line in self.get("/metrics").splitlines() if line.startswith(f"vllm:{name}{{")]
        return float(line.rpartition(" ")[2])

    def wait_for(self, name, value):
        wait_until(lambda: self.metric(name) == value)

    @contextlib.contextmanager
    def stalled(self, **request):
        """Starts a completion and yields its future while its third pass waits for the yielded `proceed`."""
        step, passes, reached, gate = self.engine.policy.step, [], threading.Event(), threading.Event()

        def gated(spans):
            passes.append(spans)
            if len(passes) == 3:
                reached.set()
                gate.wait(60)
            return step(spans)

        self.engine.policy.step = gated
        with ThreadPoolExecutor(4) as pool:
            try:
                future = pool.submit(self.complete, **request)
                assert reached.wait(60)
                yield future, gate.set, pool
            finally:
                gate.set()
                self.engine.policy.step = step


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the server never reached the expected state"
        time.sleep(0.002)


@contextlib.contextmanager
def server(*flags):
    parser = argparse.ArgumentParser()
    command.register(parser.add_subparsers())
    engine, embedder = load(parser.parse_args(["serve", "--device", "cpu", *map(str, flags)]))
    ready, stop = Future(), Future()

    async def run(listener):
        async with serving(listener, engine, embedder):
            ready.set_result(None)
            await asyncio.wrap_future(stop)

    with bind("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as thread:
        ended = thread.submit(asyncio.run, run(listener))
        try:
            ready.result(60)
            yield Client(url_of(listener), engine)
        finally:
            stop.set_result(None)
            ended.result()


@contextlib.contextmanager
def server_process(*flags):
    arguments = [sys.executable, "-m", "memroll_trainer", "serve", "--port", "0", "--exit-with-stdin", *flags]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Client(json.loads(process.stdout.readline())["url"]), process
        finally:
            process.kill()
