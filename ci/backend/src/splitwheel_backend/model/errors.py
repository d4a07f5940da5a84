"""The errors that are reported without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class SplitwheelError(Exception):
    """The work failed. The message gives the cause, and `remedy` the cure."""

    exit_code = 1

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class InputError(SplitwheelError):
    """An argument, setting or file could not be used."""

    exit_code = 2


@contextmanager
def exit_with_message() -> Iterator[None]:
    """For the backend, where a traceback would bury the message in pip's output."""
    try:
        yield
    except SplitwheelError as error:
        raise SystemExit(f"error: {error.message}\n{error.remedy}") from None
