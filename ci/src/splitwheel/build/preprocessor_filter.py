"""Runs the preprocessor for ccache, and makes the paths of system headers relative.

    python preprocessor_filter.py COMPILER ARGUMENT...

ccache does that only for other headers, and our compilers' own lie in the cache. The output is
only hashed, never compiled. Standard library only.
"""

import os
import re
import subprocess
import sys
from pathlib import Path


def main(command: list[str]) -> int:
    result = subprocess.run(command, stdout=subprocess.PIPE)
    base = os.environ["CCACHE_BASEDIR"]
    marker = re.compile(rb'^(# \d+ ")' + re.escape(os.fsencode(base + os.sep)), re.MULTILINE)
    way_up = os.fsencode(os.path.relpath(base) + os.sep)

    def relative(text: bytes) -> bytes:
        return marker.sub(lambda match: match[1] + way_up, text)

    sys.stdout.buffer.write(relative(result.stdout))
    if result.returncode == 0 and "-o" in command:
        output = Path(command[command.index("-o") + 1])
        output.write_bytes(relative(output.read_bytes()))
    return result.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
