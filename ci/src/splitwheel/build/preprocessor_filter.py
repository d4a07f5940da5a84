"""Runs the preprocessor for ccache, and makes its output a true key for the object.

    python preprocessor_filter.py COMPILER ARGUMENT...

It adds what the object depends on and the output does not show. It also makes the paths of system
headers relative: ccache does that only for other headers, and our compilers' own lie in the cache.
The output is only hashed, never compiled. Standard library only.
"""

import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

_ASSEMBLER_READS = re.compile(rb'(?i)\.inc(lude|bin)\s*["\\]')  # as in nvcc_launcher.py
_COLUMN_FLAG = re.compile(r"-g(?!0)|-fsanitize")
# Only clang writes the last, and it names a lambda by its column.
_COLUMN_WORDS = (b"__builtin_source_location", b"__builtin_COLUMN", b'"<command line>"')


def _unseen(command: list[str], text: bytes) -> bytes:
    if _ASSEMBLER_READS.search(text):
        # Never a hit, in any mode: only the assembler knows which file that is.
        return b'\n# 1 "/missing-%s"\n' % os.urandom(16).hex().encode()
    if not (any(map(_COLUMN_FLAG.match, command)) or any(word in text for word in _COLUMN_WORDS)):
        return b""
    # The object records columns, and the preprocessor collapses spaces and comments.
    key = hashlib.sha256()
    for quoted in dict.fromkeys(re.findall(rb'\n# \d+ "(.*)"', b"\n" + text)):
        if os.path.isfile(name := quoted.decode("unicode_escape").encode("latin-1")):
            key.update(hashlib.sha256(Path(os.fsdecode(name)).read_bytes()).digest())
    return key.hexdigest().encode()


def main(command: list[str]) -> int:
    result = subprocess.run(command, stdout=subprocess.PIPE)
    base = os.environ["CCACHE_BASEDIR"]
    marker = re.compile(rb'^(# \d+ ")' + re.escape(os.fsencode(base + os.sep)), re.MULTILINE)
    way_up = os.fsencode(os.path.relpath(base) + os.sep)

    def keyed(text: bytes) -> bytes:
        relative = marker.sub(lambda match: match[1] + way_up, text)
        return relative + _unseen(command, text) if text else text

    sys.stdout.buffer.write(keyed(result.stdout))
    if result.returncode == 0 and "-o" in command:
        output = Path(command[command.index("-o") + 1])
        output.write_bytes(keyed(output.read_bytes()))
    return result.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
