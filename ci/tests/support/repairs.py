"""Runs the commands that an error or the doctor prints, as a user would."""

import os
import re
import sys
import tempfile
from pathlib import Path

from support import run


def commands_in(text):
    """The doctor prints each twice: with its finding, and under the verdict."""
    lines = re.findall(r"(?m)^ +(\S.* (?:install|sync) .*)$", text.rpartition("Verdict:")[2])
    return [line for line in lines if re.search(r"\b(pip|uv)\b", line)]


def shell(command, *, active=None, links=(), env=None, **options):
    """Run a line with no index, the folders `links` at hand, and the venv `active` activated."""
    path = [Path(sys.executable).parent, "/usr/bin", "/bin"]
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "uv.toml")
        config.write_text(f"no-index = true\nfind-links = {[str(link) for link in links]}\n")
        variables = {
            "PATH": os.pathsep.join(map(str, [active.python.parent, *path] if active else path)),
            "VIRTUAL_ENV": active and active.folder,
            "PYTHONPATH": None,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": " ".join(Path(link).as_uri() for link in links),
            "UV_CONFIG_FILE": config,
            "UV_CACHE_DIR": Path(folder, "cache"),  # other tests' wheels have the same names
            "UV_LINK_MODE": "copy",
        }
        return run("sh", "-c", command, env=variables | (env or {}), **options)


def obey(text, **options):
    commands = commands_in(text)
    assert commands, text
    for command in commands:
        shell(command, **options)
