"""Every wheel of a release says the same, and each platform installs what it needs."""

import sys
import zipfile

import pytest

from splitwheel.common import installer
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.model.platforms import OsArch
from splitwheel_backend.split.options import Declared
from splitwheel_backend.wheel import reader
from support.splitting import LINUX, library, module, ordinary, package, returning, split

PLATFORMS = {
    LINUX: "x86_64-manylinux_2_28",
    "musllinux_1_2_x86_64": "x86_64-unknown-linux-musl",
    "macosx_11_0_arm64": "aarch64-apple-darwin",
}


def text_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return archive.read(f"{reader.load(wheel).dist_info}/METADATA").decode()


def resolved(folder, platform, requirement="demo"):
    (folder / "requirements.in").write_text(requirement)
    options = ["--no-index", "--no-cache", "--find-links", folder, "--python-platform", platform]
    plain = ["--no-header", "--no-annotate", "--only-binary=:all:", folder / "requirements.in"]
    lines = installer.uv("pip", "compile", *options, *plain, what="Resolving").stdout.split()
    return {line.partition("==")[0] for line in lines}


def test_platforms_that_are_not_split_keep_their_files_and_share_the_metadata(tmp_path):
    wheels = [ordinary(tmp_path, package(), f"cp37-abi3-{tag}") for tag in PLATFORMS]
    report = split(tmp_path / "out", *wheels)
    assert len({text_of(file) for file in report.thin}) == 1
    assert len({text_of(file) for file in report.libraries}) == 1
    for before, after in list(zip(wheels, report.thin, strict=True))[1:]:
        own, new = (reader.load(file).digests for file in (before, after))
        assert {name for name in own | new if own.get(name) != new.get(name)} == {
            "demo-1.0.dist-info/METADATA",
            "demo-1.0.dist-info/RECORD",
        }
    assert all(".dist-info/" in name for name in reader.load(report.libraries[1]).members)
    pair = {"demo", "libdemo-cpu"}
    assert [resolved(tmp_path / "out", name) for name in PLATFORMS.values()] == [
        pair,
        pair,
        {"demo"},
    ]


def test_an_empty_library_wheel_never_claims_the_real_ones_platform(tmp_path):
    static = ordinary(tmp_path, {}, "py3-none-manylinux_2_34_x86_64.musllinux_1_2_x86_64")
    report = split(tmp_path / "out", ordinary(tmp_path, package()), static)
    assert [file.stem.split("-")[-1] for file in report.libraries] == [
        LINUX,
        "musllinux_1_2_x86_64",
    ]


def test_each_platform_has_a_default_of_its_own(tmp_path):
    for name in ("runtime", "frameworks"):
        ordinary(tmp_path / "out", {f"{name}.py": ""}, "py3-none-any", name=name)
    linux = ordinary(tmp_path, package(), metadata="Requires-Dist: runtime\n")
    mac = ordinary(
        tmp_path, package(), "cp37-abi3-macosx_11_0_arm64", metadata="Requires-Dist: frameworks\n"
    )
    report = split(tmp_path / "out", ("cpu", mac), ("cu12", linux))
    assert len({frozenset(reader.load(file).requirements) for file in report.thin}) == 1
    assert resolved(tmp_path / "out", PLATFORMS[LINUX]) == {"demo", "libdemo-cu12", "runtime"}
    assert resolved(tmp_path / "out", "aarch64-apple-darwin", "demo[cpu]") == {"demo", "frameworks"}


def test_a_requirement_of_one_python_gets_a_marker(tmp_path):
    old = ordinary(tmp_path, package(), f"cp310-cp310-{LINUX}", metadata="Requires-Dist: tomli\n")
    new = ordinary(tmp_path, package(), f"cp312-cp312-{LINUX}")
    for file in split(tmp_path / "out", old, new).thin:
        (tomli,) = [item for item in reader.load(file).requirements if item.name == "tomli"]
        assert [tomli.marker.evaluate({"python_version": v}) for v in ("3.10", "3.12")] == [
            True,
            False,
        ]


def test_requirements_that_no_marker_tells_apart_are_kept_and_reported(tmp_path):
    glibc = ordinary(tmp_path, package(), metadata="Requires-Dist: runtime\n")
    report = split(
        tmp_path / "out", glibc, ordinary(tmp_path, {}, "cp37-abi3-musllinux_1_2_x86_64")
    )
    assert ["runtime" in text_of(file) for file in report.thin] == [True, False]
    assert [note.code for note in report.notes] == ["metadata-differs"]


def test_the_projects_own_lines_and_licences_survive(tmp_path):
    head = (
        "Metadata-Version: 2.4\r\nName: Demo\r\nVersion: 1.0\r\n"
        "License: First\r\n        second\r\n"
        "License-File: LICENSE\r\nRequires-Dist: numpy (>=1.20)\r\nProvides-Extra: cpu\r\n"
        "Requires-Dist: demo[cpu]; extra == 'all'\r\nProvides-Extra: all\r\n"
    )
    body = "\r\nRequires-Dist: not-a-field\n\nÜber.\n"
    info = {"demo-1.0.dist-info/METADATA": head + body, "demo-1.0.dist-info/licenses/LICENSE": "L"}
    wheel = ordinary(tmp_path, package() | info)
    report = split(tmp_path / "out", wheel)
    text = text_of(report.thin[0])
    assert (text.startswith(head), text.endswith(body), text.count("Extra: cpu")) == (True, True, 1)
    library = reader.load(report.libraries[0])
    assert library.metadata["license_files"] == ["LICENSE"]
    assert f"{library.dist_info}/licenses/LICENSE" in library.members
    assert library.requirements == ()

    renamed = reader.load(split(tmp_path / "suffixed", wheel, suffixed=True).thin[0])
    assert {item.name.lower() for item in renamed.requirements} == {
        "numpy",
        "demo-cpu",
        "libdemo-cpu",
    }


def test_a_platform_that_is_not_split_takes_one_label(tmp_path):
    tag = "cp37-abi3-macosx_11_0_arm64"
    pairs = [(name, ordinary(tmp_path / name, package(), tag)) for name in ("cpu", "cu12")]
    with pytest.raises(InputError, match="not split"):
        split(tmp_path / "out", *pairs)


def test_a_lock_made_on_any_platform_has_the_library_wheel(tmp_path):
    tags = ("cp37-abi3-macosx_11_0_arm64", f"cp37-abi3-{LINUX}")
    split(tmp_path / "out", *(ordinary(tmp_path / "in", package(), tag) for tag in tags))
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\ndependencies = ["demo"]\n'
    )
    options = ["--no-index", "--no-cache", "--find-links", "out", "--directory", tmp_path]
    installer.uv("lock", "--python", sys.executable, *options, what="Locking")
    assert "libdemo_cpu-1.0" in (tmp_path / "uv.lock").read_text()


def test_the_library_wheel_gets_the_build_tag(tmp_path):
    wheel = ordinary(tmp_path, package())
    report = split(tmp_path / "out", wheel.rename(str(wheel).replace("-1.0-", "-1.0-2-")))
    assert report.libraries[0].name == f"libdemo_cpu-1.0-2-py3-none-{LINUX}.whl"


def test_an_extra_that_only_the_library_wheel_can_offer_is_reported(tmp_path):
    extra = 'Provides-Extra: arrays\nRequires-Dist: cupy; extra == "arrays"\n'
    cpu, gpu = ordinary(tmp_path, package()), ordinary(tmp_path / "gpu", package(), metadata=extra)
    (note,) = split(tmp_path / "out", ("cpu", cpu), ("cu12", gpu)).notes
    assert "libdemo-cu12[arrays]" in note.cure


@pytest.mark.parametrize(
    ("file", "metadata"),
    [("libdemo.abi3.so", ""), ("libdemo.so", ""), ("other.so", "Requires-Dist: LibDemo\n")],
)
def test_the_chooser_hides_no_module_and_overwrites_no_requirement(tmp_path, file, metadata):
    files = package() | {file: module(name="libdemo")}
    with pytest.raises(InputError, match="needs the name libdemo"):
        split(tmp_path / "out", ordinary(tmp_path, files, metadata=metadata))


def test_a_label_that_the_binaries_contradict_is_refused(tmp_path):
    files = {"demo/libx.so": library("libx.so", "", links=(returning(1, "libcudart.so.13"),))}
    with pytest.raises(InputError, match="CUDA 13"):
        split(tmp_path / "out", ("cu12", ordinary(tmp_path, files)))


def test_a_variant_that_loses_old_systems_to_the_defaults_tag_is_reported(tmp_path):
    old = ("cpu", ordinary(tmp_path, package(), "cp37-abi3-manylinux_2_17_x86_64"))
    new = ("cu12", ordinary(tmp_path, package()))
    assert [note.code for note in split(tmp_path / "a", new, old).notes] == ["newer-tag"]
    assert split(tmp_path / "b", old, new).notes == []


def test_a_requirement_in_two_spellings_is_written_once(tmp_path):
    declared = {("cpu", OsArch("linux", "x86_64")): Declared(requirements=["a>=1,<2", "a <2, >=1"])}
    report = split(tmp_path / "out", ordinary(tmp_path, package()), declared=declared)
    assert text_of(*report.libraries).count("Requires-Dist") == 1
