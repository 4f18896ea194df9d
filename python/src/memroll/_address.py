"""Where a service is, and what lets a caller in."""

import os
from urllib.parse import urlsplit

TOKEN_VARIABLE = "MEMROLL_SERVE_TOKEN"


class Address:
    """All that is needed to join a service. It can be pickled, to reach the service from other processes.

    `url` may be a bare `HOST:PORT`. `token` defaults to `MEMROLL_SERVE_TOKEN`. `ca_file` names the PEM
    certificates to trust for HTTPS, in place of the system's.
    """

    # Trainers log their settings by `repr` or by public fields, so the token is in neither.
    def __init__(
        self, url: str, *, token: str | None = None, ca_file: str | os.PathLike[str] | None = None
    ) -> None:
        url = url.strip()
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            raise ValueError("write the service's URL as http://HOST:PORT, and give any token as token=")
        self.ca_file = None if ca_file is None else os.path.abspath(os.path.expanduser(ca_file))
        if self.ca_file and parts.scheme != "https":
            raise ValueError(f"ca_file is for HTTPS, but {self.url} is not encrypted; write https://")
        self._token = (os.environ.get(TOKEN_VARIABLE, "") if token is None else token).strip()

    @property
    def token(self) -> str:
        return self._token

    def __repr__(self) -> str:
        return f"Address({self.url!r})"


def resolve(
    service: str | Address, token: str | None = None, ca_file: str | os.PathLike[str] | None = None
) -> Address:
    if isinstance(service, str):
        return Address(service, token=token, ca_file=ca_file)
    token = service.token if token is None else token
    return Address(service.url, token=token, ca_file=ca_file or service.ca_file)
