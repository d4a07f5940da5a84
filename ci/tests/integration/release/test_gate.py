"""`audit --release`: what PyPI refuses, whether the set is whole, and what it loses."""

import io
import tarfile
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packaging.tags import Tag

import support
from splitwheel.audit.gate import pypi, systems
from splitwheel_backend.model.projects import load as load_project
from support.auditing import audit, gpu_library, gpu_object, make_wheel, said

LINUX, MUSL = "py3-none-manylinux_2_28_x86_64", "py3-none-musllinux_1_2_x86_64"
MACOS = "py3-none-macosx_11_0_arm64"
ON_LINUX = 'sys_platform == "linux" and platform_machine == "x86_64"'
PINS = [
    f"libdemo-cpu==1.0; {ON_LINUX}",
    f'libdemo-cpu==1.0; {ON_LINUX} and extra == "cpu"',
    f'libdemo-cu12==1.0; {ON_LINUX} and extra == "cu12"',
]
INFO = "demo-1.0.dist-info"


def errors(*inputs, **options):
    report = audit(*inputs, release=True, **options)
    return [f"{f.code} {f.file}: {f.message}" for f in report.findings if f.severity == "error"]


def metadata(version, more=""):
    return {f"{INFO}/METADATA": f"Metadata-Version: {version}\nName: demo\nVersion: 1.0\n{more}"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"version": "1.0+cu12"}, "local version"),
        ({"requires": ["a @ file:///a.whl"]}, "by URL"),
        ({"metadata": "Provides-Dist: a @ file:///a.whl\n"}, "by URL"),
        ({"tag": "py3-none-linux_x86_64"}, "no portable platform tag"),
        ({"tag": "py3-none-macosx_13_3_arm64"}, "13.0"),
        ({"tag": "py3-none-manylinux_2_28_mips"}, "no portable platform tag"),
        ({"name": "Demo"}, "not normalised"),
        ({"metadata": "Author-email: A. Person <person@localhost>\n"}, "email address"),
        ({"metadata": "Maintainer-email: nobody\n"}, "email address"),
        ({"files": {f"{INFO}/entry_points.txt": "[console_scripts]\ndemo-c++ = a:b"}}, "demo-c++"),
        ({"files": metadata("2.6")}, "Metadata-Version"),
        ({"metadata": "Classifier: Private :: Do Not Upload\n"}, "Private"),
        ({"metadata": "Classifier: Topic :: Teapots\n"}, "not on PyPI's list"),
        ({"metadata": "Classifier: Natural Language :: Ukranian\n"}, "deprecated"),
        ({"metadata": f"Project-URL: {'x' * 33}, https://example.org\n"}, "over 32"),
        ({"metadata": "Project-URL: Source, git@example.org:demo\n"}, "no valid http"),
        ({"metadata": "\nSee `nowhere`_.\n"}, "does not render"),
        ({"metadata": "Requires-Python: three\n"}, "metadata is invalid"),
        ({"metadata": f"Summary: {'x' * 513}\n"}, "512"),
        ({"metadata": "License: MIT\nLicense-Expression: MIT\n"}, "License-Expression"),
        ({"metadata": "License-File: LICENSE\n"}, "License-File"),
        ({"files": {f"{INFO}/RECORD": ""}}, "RECORD"),
        ({"files": {"x": "", f"{INFO}/RECORD": "x,sha256=AAAA,0"}}, " x is not"),
    ],
)
def test_what_pypi_refuses(tmp_path, options, words):
    assert words in said(audit(make_wheel(tmp_path, **options), release=True), "pypi-refusal")


@pytest.mark.parametrize(
    "options",
    [
        {"files": metadata("2.1", "License-File: LICENSE\n")},
        {"files": metadata("2.5", "Import-Name: demo\n")},
        {"metadata": "Author-email: A <a@example.org>, B <b@example.org>\n"},
        {"tag": "py3-none-macosx_10_13_x86_64.macosx_14_0_arm64"},
        {"files": {f"{INFO}/entry_points.txt": "[plugins]\nc++ = a:b"}},
    ],
)
def test_what_pypi_takes(tmp_path, options):
    assert said(audit(make_wheel(tmp_path, **options), release=True), "pypi-refusal") == ""


def test_a_dist_info_folder_that_is_not_named_as_the_file(tmp_path):
    wheel = make_wheel(tmp_path, "Demo")
    wheel.rename(wheel.with_name(wheel.name.lower()))
    assert "Demo-1.0.dist-info is not named" in errors(tmp_path)[0]


def test_the_compression_ratio_counts_only_in_a_large_wheel(tmp_path, monkeypatch):
    with zipfile.ZipFile(make_wheel(tmp_path, files={"demo/zeros": bytes(10**6)})) as stored:
        members = {name: stored.read(name) for name in stored.namelist()}
    with zipfile.ZipFile(stored.filename, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, data in members.items():
            packed.writestr(name, data)
    assert errors(tmp_path) == []
    monkeypatch.setattr(pypi, "RATIO_APPLIES_FROM", 10**5)
    assert "times its size" in errors(tmp_path)[0]


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [("external_attr", 0o120777 << 16, "symbolic links"), ("comment", b"a", "comments")],
)
def test_members_that_no_wheel_may_have(tmp_path, field, value, words):
    setattr(member := zipfile.ZipInfo("odd"), field, value)
    with zipfile.ZipFile(make_wheel(tmp_path), "a") as archive:
        archive.writestr(member, "target")
    assert words in said(audit(tmp_path, release=True), "pypi-refusal")


@pytest.mark.parametrize(
    ("file", "text", "words"),
    [
        ("demo-1.0.tar.gz", "", None),
        ("Demo-1.0.tar.gz", "", "is not demo-1.0.tar.gz"),
        ("demo-1.0.tar.gz", None, "PKG-INFO"),
        ("demo-1.0.tar.gz", "License-File: LICENSE\n", "License-File"),
        ("demo-0.9.tar.gz", "", "stray-file"),
    ],
)
def test_a_source_distribution_is_held_to_pypis_rules(tmp_path, file, text, words):
    make_wheel(tmp_path)
    data = f"Metadata-Version: 2.4\nName: demo\nVersion: 1.0\n{text}".encode()
    with tarfile.open(tmp_path / file, "w:gz") as tar:
        member = tarfile.TarInfo(f"demo-1.0/{'README' if text is None else 'PKG-INFO'}")
        member.size = len(data)
        tar.addfile(member, io.BytesIO(data))
    assert [words in error for error in errors(tmp_path)] == [True] * bool(words)


@pytest.mark.parametrize(
    ("tag", "fits"),
    [("v25.10.00", True), ("25.10", True), ("v25.10.1", False), ("nightly", False), ("", False)],
)
def test_the_tag_is_compared_as_a_version(tmp_path, tag, fits):
    assert (errors(make_wheel(tmp_path, version="25.10.0"), tag=tag) == []) == fits


@given(st.from_regex(r"(many|musl|)(linux|macosx|win)[0-9_]{0,8}[a-z0-9_]{0,8}", fullmatch=True))
def test_a_wheel_serves_the_systems_that_its_tag_names(platform):
    tags = [Tag("py3", "none", platform)]
    found = systems.of_tags(tags)
    assert found
    assert all(systems.serves(tags, system, floor) for system, floor in found.items())


def adopted(folder):
    folder.mkdir()
    (folder / "pyproject.toml").write_text(
        '[project]\nname = "demo"\nversion = "1.0"\n[tool.splitwheel]\ndefault-variant = "cpu"\n'
        'variants.cpu.platforms = ["linux-x86_64", "macos-arm64"]\n'
        'variants.cu12 = { architectures = ["80"], platforms = ["linux-x86_64"] }\n'
    )
    return load_project(folder)


@pytest.fixture(params=["with a project", "with none"])
def project(request, tmp_path):
    return adopted(tmp_path / "project") if request.param == "with a project" else None


@pytest.fixture
def dist(tmp_path):
    """As `split` writes it: macOS is not split, and musl has empty library wheels."""
    folder = tmp_path / "dist"
    for tag in (LINUX, MUSL, MACOS):
        make_wheel(folder, tag=tag, requires=PINS)
    for name in ("libdemo-cpu", "libdemo-cu12"):
        for tag in (LINUX, MUSL):
            make_wheel(folder, name, tag=tag)
    make_wheel(folder / ".ordinary/cpu", tag=LINUX)
    return folder


def test_a_split_set_passes(dist, project):
    assert errors(dist, project=project) == []


@pytest.mark.parametrize("lost", ["libdemo_cpu*many*", "libdemo_cpu*musl*", "libdemo_cu12*many*"])
def test_a_pinned_library_wheel_must_be_there_for_each_platform(dist, project, lost):
    next(dist.glob(lost)).unlink()
    assert any(support.says(e, "not in the set", "Linux") for e in errors(dist, project=project))


def test_a_library_wheel_must_serve_the_thin_wheels_oldest_glibc(dist):
    next(dist.glob("demo*many*")).unlink()
    make_wheel(dist, tag="py3-none-manylinux2014_x86_64", requires=PINS)
    assert support.says(errors(dist)[0], "not in the set", "Linux x86_64")


@pytest.mark.parametrize(("tag", "words"), [(MACOS, "uv and Poetry"), (LINUX, "does not pin")])
def test_an_ordinary_wheel_among_the_split_ones(dist, project, tag, words):
    make_wheel(dist, tag=tag)
    assert any(words in error for error in errors(dist, project=project))


def test_a_configured_variant_that_was_never_built(tmp_path):
    for tag in (LINUX, MACOS):
        make_wheel(tmp_path / "dist", tag=tag, requires=PINS[:2])
    make_wheel(tmp_path / "dist", "libdemo-cpu", tag=LINUX)
    (error,) = errors(tmp_path / "dist", project=adopted(tmp_path / "project"))
    assert error.startswith("incomplete-release libdemo-cu12 for manylinux_2_28_x86_64")


def lost(tmp_path, **options):
    report = audit(tmp_path / "new", release=True, baseline=tmp_path / "old", **options)
    return {f.file for f in report.findings if (f.code, f.severity) == ("support-lost", "error")}


def test_a_lost_platform_or_python_stops_a_release_until_it_is_waived(tmp_path):
    for tag in ("cp310-cp310-manylinux2014_x86_64", "cp311-cp311-manylinux2014_x86_64", MACOS):
        make_wheel(tmp_path / "old", version="0.9", tag=tag)
    make_wheel(tmp_path / "old", version="0.8", tag="py3-none-win32")
    make_wheel(tmp_path / "old", "unrelated")
    make_wheel(tmp_path / "new", tag="cp311-abi3-manylinux_2_28_x86_64")
    assert lost(tmp_path) == {
        "demo on macOS aarch64",
        "demo for Python 3.10 on Linux x86_64",
        "demo for glibc 2.17 on Linux x86_64",
    }
    assert not audit(tmp_path / "new", baseline=tmp_path / "old").errors
    command = ["audit", "new", "--release", "--baseline=old", "--waive=support-lost:* on Linux *"]
    assert support.splitwheel(*command, cwd=tmp_path, check=False).returncode == 1
    support.splitwheel(*command, "--waive=support-lost:demo on macOS *", cwd=tmp_path)


def test_requires_python_and_a_dropped_variant_count(tmp_path):
    for folder, version, floor, variants in (
        ("old", "0.9", 10, "cpu cu11"),
        ("new", "1", 11, "cpu"),
    ):
        pins = [f"libdemo-cpu=={version}"]
        pins += [
            f'libdemo-{variant}=={version}; extra == "{variant}"' for variant in variants.split()
        ]
        text, tag = f"Requires-Python: >=3.{floor}\n", "py3-none-any" if folder == "old" else LINUX
        make_wheel(tmp_path / folder, version=version, tag=tag, requires=pins, metadata=text)
        for variant in variants.split():
            make_wheel(tmp_path / folder, f"libdemo-{variant}", version=version, tag=LINUX)
    assert lost(tmp_path) == {
        "demo for Python 3.10 on Linux x86_64",
        "libdemo-cu11 on Linux x86_64",
    }


@pytest.mark.parametrize(
    ("targets", "expected"),
    [("sm_75 sm_80", set()), ("sm_80", {"demo for GPU 7.5 on Linux x86_64"})],
)
def test_gpu_code_that_moved_to_the_library_wheel_is_not_lost(tmp_path, targets, expected):
    before = {"demo/libdemo.so": gpu_library(gpu_object("sm_75 sm_80"))}
    make_wheel(tmp_path / "old", files=before, version="0.9")
    make_wheel(tmp_path / "new", requires=["libdemo-cu12==1.0"])
    make_wheel(tmp_path / "new", "libdemo-cu12", {"a/libdemo.so": gpu_library(gpu_object(targets))})
    assert lost(tmp_path) == expected
