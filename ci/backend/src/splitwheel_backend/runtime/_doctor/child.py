"""Runs a probe in a process of its own, where a crash or a hang cannot stop the report."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from typing import Any

# The same import path as ours, so that the probe finds the same files.
_START = (
    "import sys; _, module, probe, *sys.path[:] = sys.argv; "
    "__import__(module, fromlist=['main']).main(probe)"
)


@dataclass
class Outcome:
    facts: dict[str, Any]  # all that the probe told before it ended
    failure: str | None  # how it ended, if not by finishing: "crashed (SIGSEGV)"


def run(probe: str, timeout: float) -> Outcome:
    path = [entry for entry in sys.path if isinstance(entry, str)]
    try:
        process = subprocess.Popen(
            [sys.executable, "-c", _START, f"{__package__}.probes", probe, *path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
    except OSError as error:
        return Outcome({}, f"could not be tried ({error})")

    # Not communicate(): it waits for a process stuck in the kernel, and for any that it forked.
    chunks: list[bytes] = []
    reader = threading.Thread(target=_drain, args=(process, chunks), daemon=True)
    reader.start()
    try:
        failure = f"crashed ({_ending(process.wait(timeout))})"
    except subprocess.TimeoutExpired:
        failure = f"did not answer within {timeout:g} seconds"
    finally:
        process.kill()
    reader.join(1)

    facts: dict[str, Any] = {}
    for line in b"".join(chunks).splitlines():
        with contextlib.suppress(ValueError, TypeError):  # start-up hooks may print too
            facts.update(json.loads(line))
    return Outcome(facts, None if facts.pop("finished", False) else failure)


def _drain(process: subprocess.Popen[bytes], chunks: list[bytes]) -> None:
    assert process.stdout
    with process.stdout as pipe:
        while chunk := os.read(pipe.fileno(), 65536):
            chunks.append(chunk)


def _ending(status: int) -> str:
    try:
        return signal.Signals(-status).name
    except ValueError:
        return f"exit status {status:#x}" if status > 255 else f"exit status {status}"
