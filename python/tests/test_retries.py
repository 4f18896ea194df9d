"""A proxy between the client and the service loses replies, or answers in its place."""

import asyncio
import json
import pickle
import socket
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from inputs import RELEASE, TASK, fetch, metric

import memroll

GROUP = (RELEASE / "train/batches/000001.arrow").read_bytes()


@asynccontextmanager
async def client_of(handler, **options):
    async with (
        RawTestServer(handler) as server,
        memroll.AsyncClient(str(server.make_url("")), **options) as client,
    ):
        yield client


def refusal(status, code):
    return web.json_response(
        {"error": {"code": code, "message": "no"}}, status=status, headers={"Retry-After": "0"}
    )


def test_a_step_whose_reply_is_lost_is_applied_once(game):
    sent = []

    async def proxy(request):
        if request.method == "DELETE":
            return web.Response(status=204)
        reply = fetch(game, request.path, await request.read())
        sent.append(request.path)
        if len(sent) == 2:
            request.transport.abort()
        return web.Response(body=reply)

    async def main():
        async with client_of(proxy) as client, client.environment({"id": 1}) as env:
            await env.step("<action>go</action>")
            return await env.step("<action>stop</action>")

    before = metric(game, "environment_steps_total")
    assert asyncio.run(main()).reward == 1.5
    assert (len(sent), metric(game, "environment_steps_total") - before) == (4, 2)


@pytest.mark.parametrize(
    ("status", "retry_seconds", "requests", "error"),
    [
        (429, 0, 4, None),
        (503, 60, 4, None),
        (503, 0, 1, memroll.ServerFailed),
        (502, 60, 1, memroll.ServerFailed),
    ],
)
def test_only_what_may_pass_is_sent_again(status, retry_seconds, requests, error):
    sent = []

    async def handler(request):
        sent.append(await request.json())
        return refusal(status, "any") if len(sent) < 4 else web.Response(body=GROUP)

    async def main():
        async with client_of(handler, retry_seconds=retry_seconds) as client:
            try:
                await client.group(TASK, policy_version=0)
            except memroll.ServiceError as raised:
                return type(pickle.loads(pickle.dumps(raised)))

    assert asyncio.run(main()) is error
    assert sent == [{"task": TASK, "policy_version": 0}] * requests


def test_hundreds_of_groups_are_in_flight_at_once():
    async def main():
        places, all_here = [], asyncio.Event()

        async def handler(request):
            places.append((await request.json())["place"])
            if len(places) == 256:
                all_here.set()
            await all_here.wait()
            return web.Response(body=GROUP)

        async with client_of(handler) as client:
            return len(await asyncio.wait_for(client.groups([TASK] * 300, first_place=5), 120)), sorted(
                places
            )

    assert asyncio.run(main()) == (300, list(range(5, 305)))


def test_a_failed_group_cancels_the_rest_unless_its_kind_is_skipped(caplog):
    async def main():
        release = asyncio.Event()

        async def handler(request):
            if json.loads(await request.read())["task"]["id"] == "long":
                return refusal(422, "task_too_long")
            await release.wait()
            return web.Response(body=GROUP)

        async with client_of(handler) as client:
            with pytest.raises(memroll.TaskTooLong):
                await asyncio.wait_for(client.groups([TASK, {"id": "long"}]), 120)
            release.set()
            return await client.groups([TASK, {"id": "long"}, TASK], skip=memroll.TaskTooLong)

    assert len(asyncio.run(main())) == 2
    assert "skipping task long" in caplog.text


def test_a_wrong_address_is_not_waited_for():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with (
            memroll.Client(address, retry_seconds=1e9) as client,
            pytest.raises(memroll.Unreachable, match=address),
        ):
            client.info()
