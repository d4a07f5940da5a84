"""The terminal. Results go to standard output; progress and errors to standard error."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.text import Text

from splitwheel.errors import SplitwheelError
from splitwheel.progress import Progress


def _console(*, stderr: bool) -> Console:
    # No markup: names and messages come from users' files and must stay text.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console


out = _console(stderr=False)
err = _console(stderr=True)


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that it cannot drive the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    """Print users' text as it is: never folded, since people copy paths out of it."""
    out.print(printable(text), soft_wrap=True)


def print_json(document: object) -> None:
    sys.stdout.write(json.dumps(document, indent=2) + "\n")


def print_error(error: SplitwheelError) -> None:
    err.print(Text.assemble(("error: ", "bold red"), printable(error.message)), soft_wrap=True)
    if error.remedy:
        err.print(printable(error.remedy), soft_wrap=True)


class TerminalProgress(Progress):
    """A spinner on a terminal; in a log, a line when a step starts and one when it ends."""

    def __init__(self) -> None:
        self._depth = 0

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        title = "  " * self._depth + printable(title)
        started = time.monotonic()
        if not err.is_terminal:
            err.print(f"...  {title}", soft_wrap=True)
        self._depth += 1
        try:
            with err.status(Text(title)) if err.is_terminal else nullcontext():
                yield
        finally:
            self._depth -= 1
        seconds = f" ({time.monotonic() - started:.1f} s)"
        err.print(Text.assemble(("done ", "green"), title, (seconds, "dim")), soft_wrap=True)
