"""A release against a real index on the loopback interface, by the workflow's own commands."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import zipfile
from pathlib import Path

import pytest
import yaml

import support
from splitwheel_backend.model.settings import PYPI_FILE_LIMIT
from support import projects

pytestmark = pytest.mark.slow

TOOLS = Path(sys.executable).parent
JOBS = yaml.safe_load((support.ROOT / ".github/workflows/splitwheel-release.yml").read_text())[
    "jobs"
]
NOT_BUILT_HERE = [(r', "macos-arm64"', ""), (r', "win-amd64"\]\ntoolkit', "]\ntoolkit")]


@pytest.fixture
def checkout(tmp_path):
    """This project, less the platforms that need MSVC or macOS, with its wheels in dist/."""
    root = projects.copy_of_this_checkout(tmp_path / "checkout")
    settings = root / "libpkg/pyproject.toml"
    for pattern, replacement in NOT_BUILT_HERE:
        settings.write_text(re.sub(pattern, replacement, settings.read_text()))
    shutil.copytree(support.WHEELS, root / "dist")
    return root


@pytest.fixture
def index(tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    folder = tmp_path / "index"
    folder.mkdir()
    # Without --disable-fallback it would send pip on to PyPI for our names.
    options = ["-i", "127.0.0.1", "-p", str(port), "-a", ".", "-P", ".", "--disable-fallback"]
    with subprocess.Popen([TOOLS / "pypi-server", "run", *options, folder]) as server:
        url = f"http://127.0.0.1:{port}"
        for _ in range(300):
            try:
                urllib.request.urlopen(url).close()
                break
            except OSError:
                time.sleep(0.1)
        try:
            yield url, folder
        finally:
            server.terminate()


def gate(checkout, tag=f"v{support.VERSION}"):
    """Run the gate job's commands for a pushed tag, until one fails."""
    commands = [
        step["run"].replace("splitwheel", f"'{sys.executable}' -m splitwheel", 1)
        for step in JOBS["gate"]["steps"]
        if step.get("run", "").startswith("splitwheel")
        and "!=" not in step.get("if", "")
        # ci/test has verified these wheels. test_first_release.py runs every step.
        and not re.search("verify|collect|check-index", step["run"])
    ]
    env = {"GITHUB_REF_NAME": tag, "GITHUB_STEP_SUMMARY": checkout / "summary.md"}
    return support.run("bash", "-ec", "\n".join(commands), cwd=checkout, env=env, check=False)


def uploads(checkout):
    """The files that the publishing jobs would be handed, in the order of the jobs."""
    steps = JOBS["gate"]["steps"]
    artifacts = {
        s["with"]["name"]: s["with"]["path"] for s in steps if "upload-" in s.get("uses", "")
    }
    job = "gate"
    while job := next((name for name, each in JOBS.items() if each.get("needs") == job), None):
        yield from sorted((checkout / artifacts[JOBS[job]["steps"][0]["with"]["name"]]).glob("*"))


def upload(url, *wheels):
    credentials = ["-u", "anyone", "-p", "anything", "--non-interactive", "--disable-progress-bar"]
    support.run(TOOLS / "twine", "upload", "--repository-url", url, *credentials, *wheels)


@pytest.mark.long
def test_a_release_is_installable_after_every_upload(checkout, index, tmp_path):
    url, published = index
    result = gate(checkout)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "libpkg_cu12" in (checkout / "summary.md").read_text().replace("\\", "")

    for wheel in uploads(checkout):
        upload(url, wheel)
        there = {
            (file.name.split("-")[0], file.name.split("-")[-1]) for file in published.iterdir()
        }
        assert all((f"lib{name}", tag) in there for name, tag in there if name.startswith("pkg"))
    assert sorted(os.listdir(published)) == sorted(
        file.name for file in checkout.glob("dist/*.whl")
    )
    assert os.listdir(checkout / "upload/source") == [f"pkg-{support.VERSION}.tar.gz"]

    cudart = support.download("nvidia-cuda-runtime-cu12==12.9.79")
    isolated = {name: None for name in os.environ if name.startswith(("PIP_", "UV_"))}
    isolated |= {"PIP_CONFIG_FILE": os.devnull, "UV_NO_CONFIG": "1", "UV_NO_CACHE": "1"}
    only_ours = ["--index-url", f"{url}/simple", "--find-links", cudart.parent, "pkg-cu12"]
    for name in ("pip", "uv"):
        venv = support.Venv.create(tmp_path / name).install("numpy")
        venv.install_with(name, *only_ours, env=isolated)
        venv.run("-c", "from pkg._smoke import main; main(gpu=False)")
        assert list(venv.site_packages.glob("libpkg_cu12-*.dist-info"))


def lose(wheel):
    wheel.unlink()


def inflate(wheel):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("libpkg/ballast", bytes(PYPI_FILE_LIMIT))


def mistag(wheel):
    wheel.rename(wheel.with_name(wheel.name.replace("manylinux_2_28", "linux")))


@pytest.mark.parametrize(
    ("damage", "code"),
    [(lose, "incomplete-release"), (inflate, "too-large"), (mistag, "wrong-tag")],
)
def test_a_bad_set_stops_before_the_first_upload(checkout, damage, code):
    damage(checkout / "dist" / support.pair("cu13")[0].name)
    result = gate(checkout)
    assert result.returncode == 1
    assert code in result.stdout
    assert list(uploads(checkout)) == []


def test_a_tag_that_is_not_the_version_stops_it_too(checkout):
    result = gate(checkout, tag="v99.0")
    assert result.returncode == 1
    assert "v99.0" in result.stdout + result.stderr
    assert list(uploads(checkout)) == []


def test_twine_and_abi3audit_accept_every_wheel():
    support.run(TOOLS / "twine", "check", "--strict", *support.WHEELS.glob("*.whl"))
    thin = sorted(support.WHEELS.glob("pkg_*-abi3-*.whl"))
    assert len(thin) == 8
    support.run(TOOLS / "abi3audit", "--strict", *thin)
