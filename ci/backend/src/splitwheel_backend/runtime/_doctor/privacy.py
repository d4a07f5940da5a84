"""Keeps the report safe to paste into a public bug report."""

import getpass
import os
import re
import shlex
import sys
from typing import Any

from .._repair.shell import ASSIGNMENT, quote

PLACEHOLDERS = ("<url>", "<user>")

# No other variable is read into the report: any of them may hold a token.
ALLOWED = (
    "CUDA_FORCE_PTX_JIT",
    "CUDA_HOME",
    "CUDA_MODULE_LOADING",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "DYLD_LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "NVIDIA_DRIVER_CAPABILITIES",
    "NVIDIA_VISIBLE_DEVICES",
)


def environment(switch: str) -> dict[str, str]:
    return {name: os.environ[name] for name in (*ALLOWED, switch) if name in os.environ}


def redact(value: Any) -> Any:
    """`value` without the home folder, the user's name, URLs and GPU serial numbers."""
    if isinstance(value, dict):
        return {
            key: list(map(_redact_command, item)) if key == "commands" else redact(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [redact(each) for each in value]
    return _redact_text(value) if isinstance(value, str) else value


def _redact_command(command: str) -> str:
    """Private parts become what the shell expands to the same text, so that the command runs."""
    if sys.platform == "win32":  # cmd expands variables inside quotes too
        return _redact_text(command)
    return " ".join(word if word == "&&" else _redact_word(word) for word in shlex.split(command))


def _redact_word(word: str) -> str:
    if assignment := ASSIGNMENT.fullmatch(word):
        return assignment[1] + _redact_word(assignment[2])
    redacted = _redact_text(word)
    home, rest = ("~/", redacted[2:]) if redacted.startswith("~/") else ("", redacted)
    parts = rest.split("<user>")
    for expansion, name in (('"$USER"', os.environ.get("USER")), ('"$(id -un)"', _account())):
        if name and word.endswith(name.join(parts)):
            return home + expansion.join(map(quote, parts))
    return home + quote(rest)  # ~ works only unquoted


def _account() -> str | None:
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return None


def _redact_text(text: str) -> str:
    windows = sys.platform == "win32"
    text = re.sub(r"\b[A-Za-z][\w+.-]*://\S+", "<url>", text)
    text = re.sub(r"\b(GPU|MIG)-[0-9a-f][0-9a-f-]{7,}", r"\1-<uuid>", text)
    home = os.path.expanduser("~")
    homes = {os.path.normpath(home), os.path.realpath(home)} if os.path.isabs(home) else set()
    for folder in sorted(homes, key=len, reverse=True):
        if os.path.dirname(folder) == folder:
            continue
        if windows:  # its error messages double the backslashes
            pattern = re.escape(folder).replace(r"\\", r"[\\/]+")
            text = re.sub(rf"(?i){pattern}(?![\w-])", "%USERPROFILE%", text)
        else:
            text = re.sub(rf"(?<![\w.-]){re.escape(folder)}(?![\w-]|\.\w)", "~", text)
    for name in _user_names(home):
        # Only from a path on: a user may be called "nvidia" or "python".
        word = re.compile(rf"(?i)(?<![^\W_]){re.escape(name)}(?![^\W_])")
        parts = re.split(r"([\\/].*)", text)
        parts[1::2] = [word.sub("<user>", part) for part in parts[1::2]]
        text = "".join(parts)
    return text


def _user_names(home: str) -> list[str]:
    names = {os.environ.get(each, "") for each in ("LOGNAME", "USER", "USERNAME")}
    try:
        names.add(getpass.getuser())
    except (OSError, KeyError, ImportError):  # a container's user may have no name
        names.add(os.path.basename(home))
    return sorted(names - {"", "user"}, key=len, reverse=True)
