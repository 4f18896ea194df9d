"""A service of this program's own."""

import atexit
import os
import secrets
import sys
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ._address import TOKEN_VARIABLE
from ._process import Process
from ._sync import Client

Value: TypeAlias = str | os.PathLike[str] | float | Sequence[str | os.PathLike[str] | float] | None


class Service(Client):
    """Starts `rollout serve`, and is a `Client` of it.

        with Service({"reward.function": "reward.py:reward"}, policy="localhost:8000") as service: ...

    `settings` are those of `--set`, and each keyword is a flag: `group_size=8` is `--group-size 8`. Give
    `policy` for groups, or only `tokenizer` for environments. Hooks run in this Python, unless
    `MEMROLL_HOOK_PYTHON` names another.

    It listens on a free loopback port with a fresh token, so the machine's other users cannot call it.
    `AsyncClient(service.address)` and other processes can. It stops at `close`, and in any case when this
    process ends, even by `kill -9`.
    """

    def __init__(
        self,
        settings: Mapping[str, Value] | None = None,
        *,
        program: str | os.PathLike[str] = "rollout",
        ca_file: str | os.PathLike[str] | None = None,
        retry_seconds: float = 30,
        **flags: Value,
    ) -> None:
        settings = {"serve.listen": "127.0.0.1:0", **(settings or {})}
        args = [f"--set={key}={_text(value)}" for key, value in settings.items() if value is not None]
        args += [
            f"--{key.replace('_', '-')}={_text(value)}" for key, value in flags.items() if value is not None
        ]
        token = secrets.token_urlsafe(32)
        env = {"MEMROLL_HOOK_PYTHON": sys.executable, **os.environ, TOKEN_VARIABLE: token}
        self._process = Process(program, ["serve", *args], env)
        try:
            super().__init__(self._process.url, token=token, ca_file=ca_file, retry_seconds=retry_seconds)
        except BaseException:
            self._process.stop()
            raise
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        try:
            super().close()
        finally:
            self._process.stop()


def _text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        raise TypeError('settings have dotted keys and no nested dicts: write {"env.top_k": 3}')
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ",".join(map(_text, value))
    return str(value)
