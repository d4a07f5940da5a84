"""Commands as text for the system's shell."""

import re
import shlex
import sys
from collections.abc import Iterable, Sequence

Command = Sequence[str]
ASSIGNMENT = re.compile(r"([A-Z][A-Z_]*=)(.+)", re.DOTALL)


def quote(word: str) -> str:
    """`word` for a shell, left bare where it can be, since `$(...)` does not remove quotes."""
    if sys.platform == "win32":
        return f'"{word}"' if re.search(r"[\s&|<>^()]", word) else word
    if assignment := ASSIGNMENT.fullmatch(word):  # with its name in quotes, it would be a command
        return assignment[1] + quote(assignment[2])
    return shlex.quote(word) if re.search(r"""[\s'"\\$`&|;<>()*?\[\]{}#!]""", word) else word


def line(steps: Iterable[Command]) -> str:
    """One line that stops at the first step that fails, which pasted lines would not."""
    return " && ".join(" ".join(map(quote, step)) for step in steps)


def with_variable(name: str, value: str, steps: Iterable[Command]) -> list[Command]:
    if sys.platform == "win32":  # without the quotes, the value would end in a space
        return [["cmd", "/c", f"set {name}={value}&& {line([step])}"] for step in steps]
    return [[f"{name}={value}", *step] for step in steps]


def remove_folders(folders: Iterable[str]) -> Command:
    return [*(("rmdir", "/s", "/q") if sys.platform == "win32" else ("rm", "-r")), *folders]
