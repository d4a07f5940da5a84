from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from splitwheel.common.errors import InputError
from splitwheel.verify import pairs, steps, wheels_in
from splitwheel_backend.model import names
from support import tiny_pairs
from support.tiny_pairs import thin_wheel, wheel

library_wheel = partial(tiny_pairs.library_wheel, binary=b"never run")


def find(folder):
    return pairs.find(wheels_in(folder))[0]


def refused(folder, message):
    with pytest.raises(InputError, match=message):
        find(folder)


def test_a_pure_thin_wheel_serves_every_platform(tmp_path):
    for platform in ("win-amd64", "linux-aarch64"):
        library_wheel(tmp_path, platform=platform)
    library_wheel(tmp_path, variant="cu12")
    thin_wheel(tmp_path)
    thin_wheel(tmp_path, variant="cu12")
    assert [pair.title for pair in find(tmp_path)] == [
        "tiny-cu12 for linux-x86_64",
        "tiny-cpu for linux-aarch64",
        "tiny-cpu for win-amd64",
    ]


def test_no_folder_or_no_pair(tmp_path):
    refused(tmp_path / "absent", "does not exist")
    refused(tmp_path, "holds no wheels")
    refused(wheel(tmp_path, "other", "1.0", {}), "is not a folder")
    refused(tmp_path, "No pair.*other-1.0")


def test_half_a_pair(tmp_path):
    library_wheel(tmp_path / "library")
    refused(tmp_path / "library", "there is no tiny-cpu for linux-x86_64")
    thin_wheel(tmp_path / "library")
    thin_wheel(tmp_path / "library", variant="cu12")
    refused(tmp_path / "library", "there is no libtiny-cu12")


@pytest.mark.parametrize("make", [library_wheel, thin_wheel])
def test_two_versions(tmp_path, make):
    library_wheel(tmp_path)
    thin_wheel(tmp_path)
    make(tmp_path, version="2.0")
    refused(tmp_path, r"More than one wheel .*-1\.0-.*-2\.0-")


def test_wheels_that_do_not_belong_together(tmp_path):
    library_wheel(tmp_path, version="2.0")
    thin_wheel(tmp_path)
    refused(tmp_path, "no pair.*requires libtiny-cpu==1.0")
    wheel(tmp_path, "tiny-cpu", "1.0", {})
    refused(tmp_path, "no pair.*not require libtiny-cpu")


def test_unknown_platform(tmp_path):
    library = library_wheel(tmp_path)
    library.rename(tmp_path / library.name.replace("manylinux_2_28", "musllinux_1_2"))
    thin_wheel(tmp_path)
    (pair,) = find(tmp_path)
    assert (pair.platform.name, pair.is_native) == ("musllinux-x86_64", False)


@pytest.mark.parametrize(
    "source",
    ["MANIFEST = {", "", "MANIFEST = {'schema': 2}", "MANIFEST = {'schema': exit()}", "M = {}"],
)
def test_unreadable_manifest(tmp_path, source):
    library_wheel(tmp_path, files={"libtiny/_manifest.py": source})
    refused(tmp_path, "not a manifest")


def test_modules_are_the_tops_of_the_thin_wheel(tmp_path):
    files = ["tiny/sub/__init__.py", "tiny/_c.abi3.so", "single.py", "space/inner/__init__.py"]
    files += ["space/inner/more.py", "tiny_cpu.libs/libz.so", "tiny-stubs/x.py", "ext.abi3.so"]
    library_wheel(tmp_path)
    thin_wheel(tmp_path, files=dict.fromkeys(files, ""))
    assert steps.packages(find(tmp_path)[0].tree) == ["ext", "single", "space.inner", "tiny"]


def test_nvidia_requirements_follow_markers(tmp_path):
    requires = ["nvidia-a>=1", "nvidia-b; extra == 'b'", "nvidia-c; sys_platform == 'win32'", "six"]
    for platform in ("linux-x86_64", "win-amd64"):
        library_wheel(tmp_path, platform=platform, requires=requires)
    thin_wheel(tmp_path, metadata=["Requires-Dist: cuda-toolkit[cufft]==13.*"])
    assert [[each.name for each in pair.nvidia_requirements] for pair in find(tmp_path)] == [
        ["nvidia-a", "cuda-toolkit"],
        ["nvidia-a", "nvidia-c", "cuda-toolkit"],
    ]


def test_provisioned_python_is_the_oldest_supported(tmp_path):
    library_wheel(tmp_path)
    thin_wheel(tmp_path, metadata=["Requires-Python: >=3.12.2"])
    assert str(find(tmp_path)[0].oldest_python) == "3.12"
    thin = thin_wheel(tmp_path)
    tagged = thin.rename(tmp_path / thin.name.replace("py3-none", "cp313-cp313"))
    assert str(find(tmp_path)[0].oldest_python) == "3.13"
    tagged.unlink()
    thin_wheel(tmp_path, metadata=["Requires-Python: <3"])
    assert find(tmp_path)[0].oldest_python is None


@given(st.text("libxz_+-2", min_size=1, max_size=8), st.binary(min_size=16))
def test_a_vendored_copy_has_its_originals_identity(stem, digest):
    identity = names.identity
    assert identity(f"{stem}-{digest[:4].hex()}.so.1.2.3") == identity(f"{stem}.so.1")
    assert identity(f"{stem}-{digest[:16].hex()}.dll") == identity(f"{stem}.DLL")
    assert identity(f"{stem}.so.1") != identity(f"{stem}.so.12")
