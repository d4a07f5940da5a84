"""Requirements and --resolve, against an index on loopback that records what it is asked."""

import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from splitwheel.errors import InputError
from support.auditing import audit, library, make_project, make_wheel, needing, said, verdicts

TAG = "py3-none-manylinux_2_28_x86_64"


@pytest.fixture
def index(tmp_path, monkeypatch):
    asked = set()

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            asked.add(self.path.split("/")[1])

    def publish(name, files=(), **options):
        return make_wheel(tmp_path / "index" / name, name, files, tag=TAG, **options)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "index"))
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_CACHE_DIR", "1")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    yield SimpleNamespace(publish=publish, asked=asked)
    server.shutdown()
    server.server_close()
    shutil.rmtree(tmp_path / "uv", ignore_errors=True)


def user(folder, needed, *requires):
    return make_wheel(folder, "user", {"user/libuser.so": needing(needed)}, requires=requires)


def test_a_requirement_is_downloaded(index):
    index.publish("thing", version="1.0")
    index.publish("thing", version="2.0")
    assert audit("thing<2").wheels[0].version == "1.0"
    with pytest.raises(InputError, match="gave no wheel"):
        audit("thing==3")


@pytest.mark.parametrize(
    "text", ["libdemo", "Demo_CU12==1.0", "libdemo-cpu", "a @ file:///a", "./a/b", ""]
)
def test_what_is_never_looked_up(index, tmp_path, text):
    with pytest.raises(InputError):
        audit(text, project=make_project(tmp_path / "project"))
    assert not index.asked


def test_a_release_folder_that_is_missing_is_no_package_name(index):
    with pytest.raises(InputError, match="no file or folder"):
        audit("no-such-dist", release=True)
    assert not index.asked


def test_resolve_finds_nvidias_wheels_by_name_through_other_requirements(index, tmp_path):
    index.publish("framework", requires=["nvidia-cuda-runtime-cu12"])
    index.publish("nvidia-cuda-runtime-cu12", version="12.4")
    path = user(tmp_path, "libcudart.so.12", "framework")
    assert verdicts(audit(path)) == {"warning undeclared-library"}
    assert not index.asked
    assert not audit(path, resolve=True).findings


@pytest.mark.parametrize(
    ("needed", "expected"),
    [("libx.so", "warning loose-pin"), ("liby.so", "error undeclared-library")],
)
def test_resolve_looks_into_other_wheels(index, tmp_path, needed, expected):
    index.publish("framework", {"framework/libx.so": library("libx.so")})
    assert verdicts(audit(user(tmp_path, needed, "framework"), resolve=True)) == {expected}


def test_resolve_checks_symbols_at_the_declared_floor(index, tmp_path):
    def cudart(source):
        return library("libcudart.so.12", source, "-Wl,--default-symver")

    for version, source in (("12.0", "int cudaOld;"), ("12.9", "int cudaOld, cudaNew;")):
        files = {"nvidia/cuda_runtime/lib/libcudart.so.12": cudart(source)}
        index.publish("nvidia-cuda-runtime-cu12", files, version=version)
    links = (("libcudart.so.12", cudart("int cudaNew;")),)
    files = {
        "u/libuser.so": library("libuser.so", "extern int cudaNew; int *p = &cudaNew;", links=links)
    }
    path = make_wheel(tmp_path, "user", files, requires=["nvidia-cuda-runtime-cu12>=12.0"])
    assert "cudaNew, which libcudart.so.12 of nvidia-cuda-runtime-cu12 12.0" in said(
        audit(path, resolve=True), "missing-symbol"
    )


def test_resolve_asks_neither_for_siblings_nor_for_the_projects_names(index, tmp_path):
    index.publish("framework", requires=["sibling", "libdemo-cu12"])
    index.publish("sibling", {"s/libx.so": library("libx.so")}, version="9")
    path = user(tmp_path, "libx.so", "framework", "sibling", "demo-cpu")
    project = make_project(tmp_path / "project")
    report = audit(path, make_wheel(tmp_path, "sibling"), project=project, resolve=True)
    assert index.asked == {"framework"}
    assert verdicts(report) == {"warning undeclared-library"}


def test_a_requirement_that_the_index_lacks(index, tmp_path):
    report = audit(user(tmp_path, "libx.so", "absent"), resolve=True)
    assert verdicts(report) == {"warning unresolved-requirement", "warning undeclared-library"}
