"""Requests to the service, repeated where that is safe and may help."""

import asyncio
import logging
import random
import socket
import ssl
import time
from typing import Any

import aiohttp
import msgspec

from ._address import TOKEN_VARIABLE, Address
from ._errors import MemrollError, ServiceError, Unreachable, refusal

JSON = "application/json"
ARROW = "application/vnd.apache.arrow.file"

# Further requests queue, which keeps a process within the usual limit of 1,024 open files.
_CONNECTIONS = 512
_SECONDS_BEFORE_WARNING = 60

log = logging.getLogger("memroll")


class _Problem(msgspec.Struct):
    code: str
    message: str


class _Refusal(msgspec.Struct):
    error: _Problem


def _error(status: int, body: bytes) -> ServiceError:
    try:
        problem = msgspec.json.decode(body, type=_Refusal).error
    except ValueError:  # from a proxy, or from another program
        problem = _Problem("unknown", f"the reply is not memroll's: {body[:200].decode(errors='replace')!r}")
    if status == 401:
        problem.message += f"; give the service's token as token= or in {TOKEN_VARIABLE}"
    return refusal(status, problem.code, problem.message)


def _probed_socket(info: aiohttp.AddrInfoType) -> socket.socket:
    """A group has no time limit, so only TCP's probes can notice a machine that has gone."""
    family, kind, protocol, *_ = info
    probed = socket.socket(family, kind, protocol)
    probed.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        probed.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 60)
    return probed


class Connection:
    """A pool of connections, which belongs to the event loop of its first request."""

    def __init__(self, address: Address, retry_seconds: float) -> None:
        self._address = address
        self._retry_seconds = retry_seconds
        self._tls = ssl.create_default_context(cafile=address.ca_file) if address.ca_file else None
        self._session: aiohttp.ClientSession | None = None
        self._closed = False
        self._answered = False
        self._warned = False

    async def request(self, method: str, path: str, body: Any = None, accept: str = JSON) -> bytes:
        """Waits out 429 for as long as it lasts, and 503 or a lost connection for `retry_seconds`."""
        data = None if body is None else msgspec.json.encode(body)
        began = time.monotonic()
        deadline = None
        while True:
            error: MemrollError
            try:
                status, reply, pause = await self._send(method, path, data, accept)
            except (aiohttp.ClientError, asyncio.TimeoutError) as cause:
                error = Unreachable(f"no reply from {self._address.url}: {cause or type(cause).__name__}")
                if not self._answered:  # a wrong address or certificate, which no wait mends
                    raise error from cause
                status, pause = 0, 0.5
            else:
                if status < 300:
                    return reply
                error = _error(status, reply)
            if status == 429:
                deadline = None
                self._warn_of_a_long_wait(time.monotonic() - began, error)
            else:
                deadline = deadline or time.monotonic() + self._retry_seconds
                if status not in (0, 503) or time.monotonic() >= deadline:
                    raise error
            # The spread keeps refused requests from all coming back at once.
            await asyncio.sleep(pause * random.SystemRandom().uniform(1, 1.5))

    async def _send(
        self, method: str, path: str, data: bytes | None, accept: str
    ) -> tuple[int, bytes, float]:
        headers = {"Accept": accept, "Content-Type": JSON}
        if self._address.token:
            headers["Authorization"] = f"Bearer {self._address.token}"
        url = self._address.url + path
        async with self._open().request(method, url, data=data, headers=headers, allow_redirects=False) as r:
            self._answered = True
            pause = r.headers.get("Retry-After", "")
            return r.status, await r.read(), int(pause) if pause.isdecimal() else 1

    def _open(self) -> aiohttp.ClientSession:
        if self._closed:
            raise MemrollError("the client is closed")
        if self._session is None:
            pool = aiohttp.TCPConnector(
                limit=_CONNECTIONS, ssl=self._tls or True, socket_factory=_probed_socket
            )
            self._session = aiohttp.ClientSession(
                connector=pool, timeout=aiohttp.ClientTimeout(sock_connect=30)
            )
        return self._session

    def _warn_of_a_long_wait(self, seconds: float, error: MemrollError) -> None:
        if seconds > _SECONDS_BEFORE_WARNING and not self._warned:
            self._warned = True
            log.warning("still waiting for the service after %.0f s: %s", seconds, error)

    async def close(self) -> None:
        self._closed = True
        if self._session is not None:
            await self._session.close()
