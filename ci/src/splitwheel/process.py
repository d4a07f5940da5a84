"""The one way splitwheel runs a program: no shell, output kept, first error shown."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from splitwheel.errors import CommandError, SplitwheelError

Argument = str | os.PathLike[str]

# In order of preference: a full disk explains every other error in the same output.
_ERROR_PATTERNS = (
    re.compile(r"No space left on device|Disk quota exceeded"),
    re.compile(
        r"[:)] ?(fatal |catastrophic )?error( [A-Z#]+\d+(-D)?)? ?:"
        r"|^CMake Error|^\w+ (fatal|error) +:|^Error compiling Cython file"
        r"|undefined reference to|ld(\.\w+)?: cannot find"
    ),
    re.compile(r"^(error|ERROR)\b"),
)
_EXCERPT_LINES = 12
_NEARLY_FULL = 20 * 2**20


@dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


def first_error(output: str) -> str:
    """The first error in a tool's output with the lines after it, or else the output's end."""
    lines = output.strip().splitlines()
    for pattern in _ERROR_PATTERNS:
        for number, line in enumerate(lines):
            if pattern.search(line):
                return "\n".join(lines[number : number + _EXCERPT_LINES])
    return "\n".join(lines[-_EXCERPT_LINES:])


def run(
    command: Sequence[Argument],
    *,
    what: str = "",
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    log: Path | None = None,
    check: bool = True,
    timeout: float | None = None,
) -> Result:
    """Run `command` to its end.

    `what` names the step in an error ("Building libfoo"). `env` is the whole environment.
    With `log`, both streams are appended to that file as they come, and returned as `stdout`.
    """
    argv = [os.fspath(argument) for argument in command]
    what = what or Path(argv[0]).name
    try:
        if log is None:
            result = _run_captured(argv, cwd, env, timeout)
        else:
            result = _run_logged(argv, cwd, env, timeout, log)
    except subprocess.TimeoutExpired:
        raise SplitwheelError(
            f"{what} did not finish within {timeout:g} seconds.",
            f"Run it alone to see where it hangs: {shlex.join(argv)}",
        ) from None
    if check and result.status != 0:
        output = result.stdout + result.stderr
        raise CommandError(
            f"{what} failed ({describe_status(result.status)}):\n{first_error(output)}",
            _about(log) if log else f"The command was: {shlex.join(argv)}",
            output=output,
            log=log,
        )
    return result


def _about(log: Path) -> str:
    # On a full disk, the tool's own words about it may never have reached the log.
    if shutil.disk_usage(log.parent).free < _NEARLY_FULL:
        return f"No space left on device is the likely cause: free some. The log is {log}"
    return f"The full log is {log}"


def describe_status(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"killed: {signal.strsignal(-status)}"


def _run_captured(
    argv: list[str], cwd: Path | None, env: Mapping[str, str] | None, timeout: float | None
) -> Result:
    with _started(argv, cwd, env, subprocess.PIPE) as child:
        stdout, stderr = child.communicate(timeout=timeout)
    return Result(child.returncode, _decode(stdout), _decode(stderr))


def _run_logged(
    argv: list[str],
    cwd: Path | None,
    env: Mapping[str, str] | None,
    timeout: float | None,
    log: Path,
) -> Result:
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a+b", buffering=0) as file:
        file.write(f"\n$ {shlex.join(argv)}\n".encode(errors="replace"))
        start = file.tell()
        with _started(argv, cwd, env, file.fileno()) as child:
            child.wait(timeout)
        file.seek(start)
        return Result(child.returncode, _decode(file.read()), "")


@contextmanager
def _started(
    argv: list[str], cwd: Path | None, env: Mapping[str, str] | None, sink: int
) -> Iterator[subprocess.Popen[bytes]]:
    try:
        child = subprocess.Popen(
            argv, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink
        )
    except OSError as error:
        raise SplitwheelError(
            f"Could not run {argv[0]}: {error.strerror}.",
            "Check that the program is installed and may be executed.",
        ) from error
    with child:
        try:
            yield child
        except BaseException:
            _kill_tree(child.pid)
            raise


def _kill_tree(pid: int) -> None:
    # Compilers left running would write into the folder that the next build uses.
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                process.kill()


def _decode(data: bytes) -> str:
    text = data.decode(errors="replace")
    return text.replace("\r\n", "\n") if sys.platform == "win32" else text
