"""The verb, as a user runs it."""

import json
import socket
import subprocess
import sys
import time

import psutil
import pytest

import support
from support.processes import survivors
from support.tiny_pairs import library_wheel, shared_library, thin_wheel, wheel

pytestmark = pytest.mark.usefixtures("index")


def runs_of(result):
    return {
        (pair["platform"], run["name"]): run
        for pair in json.loads(result.stdout)["pairs"]
        for run in pair["runs"]
    }


def test_reports_skips_and_strict_fails_on_them(dist):
    library_wheel(dist, variant="cu12")
    library_wheel(dist, variant="cu12", platform="macos-arm64")
    thin_wheel(dist, variant="cu12")
    wheel(dist, "unrelated", "1.0", {})

    lenient = support.splitwheel("verify", dist, "--python", sys.executable)
    rows = [" ".join(line.split()) for line in lenient.stdout.splitlines()]
    assert rows[:3] == [
        f"Pair Platform newest glibc 2.28 Python 3.{sys.version_info.minor} GPU",
        "tiny-cu12 1.0 linux-x86_64 ok ok ok skipped",
        "tiny-cu12 1.0 macos-arm64 skipped - - skipped",
    ]
    assert "macos-arm64 cannot be emulated on linux-x86_64" in lenient.stdout
    assert "Ignored unrelated-1.0-py3-none-any.whl" in lenient.stdout
    assert rows[-1] == "3 passed, 0 failed, 3 skipped."

    strict = support.splitwheel("verify", dist, "--strict", "--json", check=False)
    assert strict.returncode == 1
    assert json.loads(strict.stdout)["ok"] is False
    assert "--strict allows no skip" in strict.stderr


def test_no_run_at_all_is_no_success(dist):
    library_wheel(dist, platform="macos-arm64")
    thin_wheel(dist)
    result = support.splitwheel("verify", dist, "--json", check=False)
    assert (result.returncode, json.loads(result.stdout)["ok"]) == (1, False)
    assert "nothing was verified" in result.stderr


def test_sigterm_ends_it_at_once_and_leaves_nothing(dist, tmp_path):
    (running := tmp_path / "running").mkdir()
    library_wheel(dist)
    link = f"os.symlink(os.getcwd(), os.path.join({str(running)!r}, str(os.getpid())))"
    thin_wheel(dist, smoke=f"import os, time; {link}; time.sleep(600)")
    command = [*support.SPLITWHEEL, "verify", dist]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as verify:
        while not any(running.iterdir()):
            assert verify.poll() is None
            time.sleep(0.1)
        children = psutil.Process(verify.pid).children(recursive=True)
        verify.terminate()
        said = verify.communicate(timeout=60)[1]
    assert (verify.returncode, said.splitlines()[-1]) == (143, "error: Interrupted by SIGTERM.")
    assert survivors(children, 10) == []
    assert {link.readlink().parent.exists() for link in running.iterdir()} == {False}
    assert list(tmp_path.glob("uv/**/libtiny.so.1")) == [], "no copy stays in uv's cache"


def test_a_library_that_needs_a_newer_glibc(dist):
    source = "int gettid(void); int tiny_answer(void) { return gettid() ? 42 : 0; }"  # glibc 2.30
    library_wheel(dist, shared_library("libtiny.so.1", source))
    thin_wheel(dist)
    result = support.splitwheel("verify", dist, "--json", check=False)
    runs = runs_of(result)
    assert result.returncode == 1
    assert runs["linux-x86_64", "newest"]["status"] == "passed"
    assert "GLIBC_2.30" in runs["linux-x86_64", "glibc 2.28"]["reason"]


def test_a_failure_is_shown_once_and_as_text(dist):
    library_wheel(dist)
    thin_wheel(dist, smoke="raise ValueError('[red]' + chr(27) + '[2J')")
    result = support.splitwheel("verify", dist, check=False)
    assert result.returncode == 1
    assert support.says(result.stdout.partition("Failed")[2], "tiny-cpu", "newest", "glibc 2.28")
    assert result.stdout.count("ValueError: [red]\\x1b[2J") == 1


def test_what_cannot_be_provisioned_is_skipped(dist, tmp_path):
    for platform in ("linux-x86_64", "win-amd64"):
        library_wheel(dist, platform=platform)
    thin_wheel(dist, smoke=None)
    with socket.socket() as no_network:
        no_network.bind(("127.0.0.1", 0))  # not listening, so every connection is refused
        proxy = f"http://127.0.0.1:{no_network.getsockname()[1]}"
        changes = {"SPLITWHEEL_CACHE": tmp_path / "cache", "PATH": "", "HTTPS_PROXY": proxy}
        changes |= {"https_proxy": proxy, "NO_PROXY": None, "no_proxy": None}
        runs = runs_of(support.splitwheel("verify", dist, "--json", env=changes))
    assert [run["status"] for run in runs.values()] == ["passed", "skipped", "skipped"]
    assert "Could not install Python" in runs["linux-x86_64", "glibc 2.28"]["reason"]
    assert "wine is not on PATH" in runs["win-amd64", "newest"]["reason"]
    assert not list(tmp_path.glob("cache/*/verify/*"))


@pytest.mark.parametrize(
    ("python", "message"), [("no-such-python", "no interpreter"), ("false", "does not run as")]
)
def test_unusable_interpreter(dist, python, message):
    library_wheel(dist)
    thin_wheel(dist)
    result = support.splitwheel("verify", dist, "--python", python, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
