"""Runs a link, or repeats its result for a further Python. Standard library only.

    python link_launcher.py FOLDER COMPILER ARGUMENT...

With link-time optimisation the link generates all the machine code, and ccache does not keep it.
A result is used again if the command is the same, and so is each file that the linker read.
"""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

_WRITES_MORE = re.compile(r"-Map|implib|split-dwarf|save-temps|fdump")
_VARIABLES = ("LIBRARY_PATH", "LD_RUN_PATH", "LD_LIBRARY_PATH")
_THIN_ARCHIVE = b"!<thin>"


def _digest(name: str) -> str | None:
    """Return None for a file that is gone, or whose content lies in other files."""
    if not os.path.isfile(name):
        return None
    with open(name, "rb") as file:
        if file.peek(len(_THIN_ARCHIVE)).startswith(_THIN_ARCHIVE):
            return None
        return hashlib.file_digest(file, "sha256").hexdigest()


def _files_read(rules: Path) -> list[str]:
    """Read the linker's Makefile, which ends with an empty rule for each input."""
    names = re.findall(r"^(\S.*):$", os.fsdecode(rules.read_bytes()), re.MULTILINE)
    return [name if os.path.exists(name) else name.replace("\\ ", " ") for name in names]


def main(folder: str, *command: str) -> int:
    lists = [Path(word[1:]) for word in command if word.startswith("@")]
    words = [*command, *(os.fsdecode(file.read_bytes()) for file in lists if file.is_file())]
    text = " ".join(words)
    if "-flto" not in text or "-o" not in command[:-1] or _WRITES_MORE.search(text):
        return subprocess.run(command).returncode

    output = command[command.index("-o") + 1]
    key = json.dumps([os.getcwd(), *words, *map(os.getenv, _VARIABLES)])
    entry = Path(folder, hashlib.sha256(key.encode()).hexdigest())
    record, result, rules = entry / "inputs.json", entry / "output", entry / "inputs.d"
    inputs = json.loads(record.read_bytes()) if record.is_file() else {}
    if inputs and all(digest and _digest(name) == digest for name, digest in inputs.items()):
        shutil.copy(result, output)
        return 0

    shutil.rmtree(entry, ignore_errors=True)
    temporary = entry / "tmp"  # for the objects that the link itself makes
    temporary.mkdir(parents=True)
    link = subprocess.run(
        [*command, "-Xlinker", f"--dependency-file={rules}"],
        env=os.environ | {"TMPDIR": str(temporary)},
        stderr=subprocess.PIPE,
    )
    if link.returncode and b"--dependency-file" in link.stderr:  # binutils before 2.35
        return subprocess.run(command).returncode
    sys.stderr.buffer.write(link.stderr)
    if link.returncode == 0 and rules.is_file():
        shutil.copy(output, result)
        read = [name for name in _files_read(rules) if not name.startswith(str(temporary))]
        record.write_text(json.dumps({name: _digest(name) for name in read}))
    return link.returncode


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
