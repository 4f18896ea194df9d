"""The errors that end a command with one line and no traceback."""


class InputError(Exception):
    """Bad usage or input: exit status 2. The message names the cause and what to do."""


class RunError(Exception):
    """A foreseen failure at run time, such as a port in use: exit status 1."""


class SharedError(RunError):
    """A failure that every rank raises at the same point. Rank 0 is the one to report it."""


def one_line(error: BaseException) -> str:
    """Returns the error's message without line breaks, or its type if it has no message."""
    return " ".join(str(error).split()) or type(error).__name__
