"""The workflows and the composite action, from pull request to upload. See support.act."""

import os
import re
import sys
import textwrap

import pytest
import tomlkit
import yaml
from uv import find_uv_bin

import support
from splitwheel_backend.wheel import reader
from support import act, projects, pypi, stacks, wheels

pytestmark = pytest.mark.slow

WHEELS, RELEASE = "splitwheel-wheels.yml", "splitwheel-release.yml"
ADOPTER = {
    "pyproject.toml": projects.pyproject("acted", version="1.1.0")
    + 'requires-python = ">=3.11"\n[tool.scikit-build]\nwheel.py-api = "py3"\n',
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.25)
project(acted C)
add_library(acted SHARED acted.c)
install(TARGETS acted DESTINATION acted)
""",
    "acted.c": "int answer(void) { return 42; }\n",
    "src/acted/__init__.py": "import ctypes\n"
    "answer = ctypes.CDLL(f'{__path__[0]}/libacted.so').answer()\n",
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """Where the workflows install splitwheel from."""
    folder = tmp_path_factory.mktemp("source")
    support.run(find_uv_bin(), "build", "--wheel", support.ROOT / "ci", "-o", folder)
    return next(folder.glob("*.whl"))


@pytest.fixture
def github(tmp_path):
    act.program()
    with pypi.serve() as real, pypi.serve() as test:
        yield lambda repository: act.GitHub(repository, tmp_path / "github", real, test)


def adopter(folder):
    for name, text in ADOPTER.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    projects.commit(folder)
    return folder


def ready(hub, index, source=None):
    """Commit the project, create its names, and fetch what its jobs will install."""
    root = hub.repository
    if source:
        support.splitwheel("init", "--update", "--splitwheel-from", source, cwd=root)
    projects.commit(root)
    support.splitwheel("build", "--verify", "--out", hub.folder / "first", cwd=root)
    support.splitwheel("placeholders", hub.folder / "placeholders", cwd=root)
    index.upload(sys.executable, sorted(hub.folder.glob("placeholders/*/*")), by=pypi.TOKEN)
    return len(index.files)


def require_order(index, folder):
    """Require that each wheel went up after every wheel of the names that it requires."""
    names = list(index.files)
    folder.mkdir()
    for position, name in enumerate(names):
        if name.endswith(".whl"):
            (folder / name).write_bytes(index.files[name][0])
            for required in reader.load(folder / name).requirements:
                assert set(index.of(required.name)) <= set(names[:position]), name


def installed(index, folder, *arguments):
    venv = support.Venv.create(folder)
    isolated = {name: None for name in os.environ if name.startswith("PIP_")}
    isolated |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}
    venv.install_with("pip", "--index-url", f"{index.url}/simple", *arguments, env=isolated)
    return venv


def with_variants(file, variants):
    document = tomlkit.parse(file.read_text())
    table = document["tool"]["splitwheel"]["variants"]
    for name in list(table):
        if name in variants:
            table[name]["platforms"] = ["linux-x86_64"]
            table[name].pop("extra-architectures", None)
            if name != "cpu":
                table[name]["architectures"] = ["90"]  # one, to save time
        else:
            del table[name]
    file.write_text(tomlkit.dumps(document))


def test_a_written_pair_from_pull_request_to_rehearsal(github, source, tmp_path):
    project = projects.tiny(tmp_path, "debut")
    with_variants(project.library / "pyproject.toml", ["cpu"])
    hub = github(project.root)
    ready(hub, hub.test_pypi, source)
    assert "Job succeeded" in hub.run(WHEELS, "pull_request").rpartition("Compare with")[2]

    # download-artifact's `name` takes no pattern, and no linter says so.
    project.replace(f".github/workflows/{WHEELS}", "pattern: wheels-*", "name: wheels-*")
    log = hub.run(WHEELS, "pull_request", again=["summary"], passes=False)
    assert "Artifact 'wheels-*' not found" in log

    hub.run(RELEASE, "workflow_dispatch")
    assert hub.pypi.files == {}
    require_order(hub.test_pypi, tmp_path / "uploaded")
    venv = installed(hub.test_pypi, tmp_path / "venv", "--pre", "debut-cpu")
    assert len(list(venv.site_packages.glob("*.dev7.dist-info"))) == 2
    venv.run("-c", "import debut")


def test_an_adopter_from_pull_request_to_an_upload_that_fails_halfway(github, source, tmp_path):
    hub = github(root := adopter(tmp_path / "acted"))
    (own := root / ".github/workflows/own.yml").parent.mkdir(parents=True)
    own.write_text("on: push\njobs: {a: {steps: [{run: uv publish}]}}")
    said = support.splitwheel(
        "init", "--variants=cpu,cu12", f"--index={hub.pypi.url}/simple", cwd=root
    )
    assert "own.yml also publishes" in said.stdout + said.stderr
    names = ready(hub, hub.pypi, source)
    projects.git(root, "tag", "v1.01.0")
    earlier = wheels.write(tmp_path, "acted", "1.0", {}, tag="cp311-cp311-manylinux_2_28_x86_64")
    hub.pypi.add(earlier.name, earlier.read_bytes())
    assert earlier.name in hub.run(WHEELS, "pull_request")

    hub.pypi.outage_after = names + 2
    hub.run(RELEASE, "push", tag="v1.01.0", passes=False)
    assert [name[:3] for name in hub.pypi.files if "1.1.0" in name] == ["lib"]
    hub.pypi.outage_after = None
    hub.run(RELEASE, "push", tag="v1.01.0", again=["publish-library", "publish-thin"])
    assert os.listdir(hub.artifacts / "release-source") == ["acted-1.1.0.tar.gz"]
    require_order(hub.pypi, tmp_path / "uploaded")
    (thin,) = tmp_path.glob("uploaded/acted-1.1.0-*")
    assert reader.load(thin).extras == ("cpu", "cu12"), "the jobs' wheels were split together"
    venv = installed(hub.pypi, tmp_path / "venv", "acted")
    assert venv.run("-c", "import acted; print(acted.answer)").stdout == "42\n"

    earlier = wheels.write(tmp_path, "acted", "1.1.0", {}, tag="py3-none-win_amd64")
    hub.pypi.add(earlier.name, earlier.read_bytes())
    log = hub.run(RELEASE, "push", tag="v1.01.0", again=["gate"], passes=False)
    assert "acted on Windows x86_64" in log


def test_the_manuals_job_adds_the_action_to_a_maintainers_own_workflow(github, tmp_path):
    hub = github(root := adopter(tmp_path / "acted"))
    house = tmp_path / "wheelhouse"
    support.run(find_uv_bin(), "build", "--out-dir", house, root)
    support.run(
        sys.executable, support.ROOT / "ci/splitwheel", "split", house, "--verify", cwd=tmp_path
    )
    hub.environment["STAND_IN_WHEELHOUSE"] = house
    earlier = wheels.write(tmp_path, "acted", "1.0", {}, tag="py3-none-win_amd64")
    hub.pypi.add(earlier.name, earlier.read_bytes())
    support.splitwheel("placeholders", "--name=libacted-cpu", cwd=tmp_path)
    hub.pypi.upload(sys.executable, sorted(tmp_path.glob("placeholders/*/*")), by=pypi.TOKEN)

    manual = (support.ROOT / "docs/splitwheel/how-to/release.md").read_text()
    jobs = yaml.safe_load(textwrap.dedent(re.findall(r"(?s)```yaml\n(.*?)```", manual)[0]))
    keep = {"name": "cibw-wheels-0", "path": "wheelhouse"}
    steps = [{"uses": "pypa/cibuildwheel@v4"}, {"uses": "actions/upload-artifact@v7", "with": keep}]
    jobs["build_wheels"] = {"runs-on": "ubuntu-24.04", "steps": steps}
    inputs = jobs["publish"]["steps"][-1].setdefault("with", {})
    inputs["repository-url"] = f"{hub.pypi.url}/{pypi.WORKFLOW}/"
    inputs |= {"index-url": f"{hub.pypi.url}/simple", "token": "minted"}
    hub.environment["UV_OFFLINE"] = None  # for `uv publish`

    def run(event, **options):
        (root / ".github/workflows").mkdir(parents=True, exist_ok=True)
        text = f"on: [push, pull_request]\n{yaml.safe_dump({'jobs': jobs})}"
        (root / ".github/workflows/own.yml").write_text(text)
        return hub.run("own.yml", event, **options)

    assert "acted on Windows x86_64" in run("push", tag="v1.1.0", passes=False)
    inputs["waive"] = "support-lost:* on Windows *\n"
    run("pull_request")
    assert len(hub.pypi.files) == 2
    run("push", tag="v1.1.0")
    assert [name[-6:] for name in hub.pypi.files][2:] == ["64.whl", "64.whl", "tar.gz"]
    require_order(hub.pypi, tmp_path / "uploaded")
    venv = installed(hub.pypi, tmp_path / "venv", "acted")
    assert venv.run("-c", "import acted, libacted; print(acted.answer)").stdout == "42\n"


@pytest.mark.long
def test_a_stack_goes_up_level_by_level(github, source, tmp_path):
    root = stacks.sources(tmp_path)
    stacks.init(root, "units")
    stacks.init(root, "low", "--python=python/stlow")
    stacks.init(root, "mid", "--no-thin", "--needs=libstlow-cpu<2", "--needs=libstunits-cpu")
    stacks.init(root, "top", "--python=python/sttop", "--needs=libstmid-{variant}")
    hub = github(root)
    ready(hub, hub.test_pypi, source)
    hub.run(RELEASE, "workflow_dispatch")
    require_order(hub.test_pypi, tmp_path / "uploaded")
    venv = installed(hub.test_pypi, tmp_path / "venv", "--pre", "sttop-cpu", "stlow-cpu")
    assert len(list(venv.site_packages.glob("*.dev7.dist-info"))) == 6
    assert venv.run("-c", stacks.ONE_INSTANCE.format(first="sttop")).stdout == stacks.SHARED


@pytest.mark.long
def test_our_own_workflows_for_two_variants(github, tmp_path):
    hub = github(root := projects.copy_of_this_checkout(tmp_path / "checkout"))
    with_variants(root / "libpkg/pyproject.toml", ["cpu", "cu12"])
    needed = ["hatchling", "numpy", "nvidia-cuda-runtime-cu12==12.9.79"]
    support.run(sys.executable, "-m", "pip", "download", "--dest", tmp_path / "links", *needed)
    hub.environment["PIP_FIND_LINKS"] = tmp_path / "links"
    names = ready(hub, hub.pypi)
    hub.run(WHEELS, "pull_request")
    hub.run(RELEASE, "push", tag=f"v{support.VERSION}")
    assert len(hub.pypi.files) == names + 6
    require_order(hub.pypi, tmp_path / "uploaded")
    links = ["--find-links", tmp_path / "links"]
    venv = installed(hub.pypi, tmp_path / "venv", *links, "pkg-cu12", "numpy")
    venv.run("-c", "from pkg._smoke import main; main(gpu=False)")
