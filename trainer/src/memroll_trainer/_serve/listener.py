"""The server's socket, and the rule that only loopback may go without a key."""

import ipaddress
import os
import socket

from memroll_trainer._errors import InputError, RunError

API_KEY_VARIABLE = "MEMROLL_MODEL_API_KEY"


def api_key() -> str:
    """Returns the key that clients must send, or "" for none."""
    return os.environ.get(API_KEY_VARIABLE, "").strip()


def bind(host: str, port: int) -> socket.socket:
    """Returns a socket that is bound but does not listen yet, so clients are refused until models load."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"--host {host!r} is not an address of this machine: {error}") from error
    family, kind, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if not ipaddress.ip_address(address[0]).is_loopback and not api_key():
        raise InputError(
            f"--host {host} would let other machines replace the weights; "
            f"set {API_KEY_VARIABLE} to a secret, or leave --host out"
        )
    listener = socket.socket(family, kind)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise RunError(f"cannot listen on {host}:{port}: {error.strerror}; try another --port") from error
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
