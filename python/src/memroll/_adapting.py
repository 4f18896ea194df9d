"""What the trainers' adapters share. They open thousands of episodes, in event loops that are not theirs."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from ._address import Address
from ._async import AsyncClient
from ._errors import MemrollError
from ._types import Info, State

_clients: dict[object, AsyncClient] = {}
_users: Counter[object] = Counter()


@asynccontextmanager
async def shared_client(address: Address) -> AsyncIterator[AsyncClient]:
    """Lends the episodes of one event loop one pool of connections, which the last of them closes."""
    key = (asyncio.get_running_loop(), address.url, address.token, address.ca_file)
    if key not in _clients:
        _clients[key] = AsyncClient(address)
    _users[key] += 1
    try:
        yield _clients[key]
    finally:
        _users[key] -= 1
        if not _users[key]:
            del _users[key]
            await _clients.pop(key).close()


def outcome(state: State) -> dict[str, float]:
    """A finished episode's figures, for the trainer's curves."""
    figures = {
        "steps": state.step,
        "score": state.score,
        "overflowed": state.overflowed,
        "store_size": state.result.store_size if state.result else None,
        **{f"terms/{name}": value for name, value in state.terms.items()},
    }
    return {name: float(value) for name, value in figures.items() if value is not None}


def tokenizer_hash(vocabulary: Mapping[str, int]) -> str:
    lines = (f"{i}\t{token}\n" for i, token in sorted((i, token) for token, i in vocabulary.items()))
    return "sha256:" + hashlib.sha256("".join(lines).encode()).hexdigest()


def check_service(info: Info, trainers_hash: str, model: str) -> None:
    """Refuses a service whose prompts mean nothing to the model, or that asks for what no adapter does."""
    if info.phase != "all":
        raise MemrollError(
            f"the service has reward.phase={info.phase}, but this trainer writes and trains every step; "
            "start the service without that setting and --answerer"
        )
    if info.tokenizer_hash != trainers_hash:
        raise MemrollError(f"the service's tokenizer is not the model's; start it with --tokenizer {model}")
