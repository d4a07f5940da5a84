"""What loading the cu12 library adds to a bare interpreter, beside librmm-cu12.

python ci/benchmarks/load.py WHEEL_FOLDER [--runs N]

It prints JSON. It needs splitwheel, and the network once.
"""

import argparse
import json
import platform
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from splitwheel import installer

PEERS = ["librmm-cu12==26.10.0", "nvidia-cuda-runtime-cu12==12.9.79"]
# librmm returns None instead of raising, which would look fast.
CASES = {
    "bare": "pass",
    "libpkg": "import libpkg; assert libpkg.load_library()",
    "librmm": "import librmm; assert librmm.load_library()",
}
WARM_UP = 3


def milliseconds(python: Path, code: str) -> float:
    start = time.perf_counter()
    # -I: bytecode is cached whatever the caller's environment says, as it is for a user.
    subprocess.run([python, "-I", "-c", code], check=True)
    return 1000 * (time.perf_counter() - start)


def measure(python: Path, runs: int) -> dict[str, object]:
    rounds = [
        {name: milliseconds(python, code) for name, code in CASES.items()}
        for _ in range(WARM_UP + runs)
    ][WARM_UP:]
    # Differences within a round, so that a change in the machine's load cancels out.
    added = {
        name: statistics.median(each[name] - each["bare"] for each in rounds)
        for name in ("libpkg", "librmm")
    }
    return {
        "python": platform.python_version(),
        "runs": runs,
        "bare_ms": round(statistics.median(each["bare"] for each in rounds), 2),
        "added_ms": {name: round(value, 2) for name, value in added.items()},
        "ratio": round(added["libpkg"] / added["librmm"], 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path, help="the folder that holds the libpkg-cu12 wheel")
    parser.add_argument("--runs", type=int, default=100)
    options = parser.parse_args()
    wheels = list(options.wheels.glob(f"libpkg_cu12-*linux*{platform.machine()}.whl"))
    if len(wheels) != 1 or options.runs < 1:
        parser.error(f"need one libpkg-cu12 wheel in {options.wheels}, and at least one run")

    with tempfile.TemporaryDirectory() as folder:
        python = installer.create_venv(Path(folder))
        installer.uv("pip", "install", "--python", python, *wheels, *PEERS, what="Installing")
        print(json.dumps(measure(python, options.runs), indent=2))


if __name__ == "__main__":
    main()
