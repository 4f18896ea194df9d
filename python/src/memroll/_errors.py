"""What can go wrong. A failure is always an exception, and never a reward."""


class MemrollError(Exception):
    """The base of this package's errors."""


class FormatError(MemrollError):
    """A file is damaged, is not of the expected kind, or is of a newer format."""


class StartError(MemrollError):
    """`rollout serve` did not start. The message ends with what it printed."""


class Unreachable(MemrollError):
    """No reply came, even after retries."""


class ServiceError(MemrollError):
    """The service refused a request. `code` is one of those in its `/openapi.yaml`."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, code, message)
        self.status = status
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} [{self.status} {self.code}]"


class BadRequest(ServiceError):
    """The request or its task is malformed or too large, and nothing was done."""


class Unauthorized(ServiceError):
    """The token is missing or wrong."""


class TaskTooLong(ServiceError):
    """The task does not fit the model's context."""


class NoEnvironment(ServiceError):
    """The environment was closed or has expired, or the service has restarted."""


class Conflict(ServiceError):
    """The step is not the one due, or no replica has the weights of that policy version."""


class ServerFailed(ServiceError):
    """The policy, embedder, judge or web back end failed, after the service's own retries."""


class HookFailed(ServiceError):
    """Your reward or environment failed. The message has its traceback."""


_BY_CODE = {
    "environment_failed": HookFailed,
    "no_environment": NoEnvironment,
    "reward_failed": HookFailed,
    "task_too_long": TaskTooLong,
}
_BY_STATUS = {
    400: BadRequest,
    401: Unauthorized,
    403: Unauthorized,
    409: Conflict,
    413: BadRequest,
    422: BadRequest,
    502: ServerFailed,
    503: ServerFailed,
}


def check_format(found: object, where: object, newest: int = 1) -> None:
    if not str(found).isdecimal():
        raise FormatError(f"{where} has no format number, so memroll did not write it")
    if int(str(found)) > newest:
        raise FormatError(f"{where} has format {found}, and this package reads up to {newest}; upgrade it")


def refusal(status: int, code: str, message: str) -> ServiceError:
    kind = _BY_CODE.get(code) or _BY_STATUS.get(status, ServiceError)
    return kind(status, code, message)
