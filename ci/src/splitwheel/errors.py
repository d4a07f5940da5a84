"""The errors that splitwheel reports without a traceback."""

from pathlib import Path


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


class CommandError(SplitwheelError):
    """A program that splitwheel ran failed."""

    def __init__(self, message: str, remedy: str, *, output: str, log: Path | None) -> None:
        super().__init__(message, remedy)
        self.output = output
        self.log = log
