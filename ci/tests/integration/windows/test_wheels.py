"""What the Windows wheels hold, and what the audit says of them."""

import io
import json
import re
import zipfile

import pytest

import support
from splitwheel_backend.binary import pe
from splitwheel_backend.model import names
from support import tiny_pairs, wine

pytestmark = pytest.mark.slow

RUNTIME = re.compile(r"lib(stdc\+\+|gcc_s|winpthread)")


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def audit(*wheels):
    result = support.splitwheel("audit", *wheels, "--json", check=False)
    findings = json.loads(result.stdout)["findings"]
    return result.returncode, [each for each in findings if each["severity"] == "error"]


def test_the_compilers_runtime_is_in_the_library_wheel_only():
    library, thin = map(files_of, support.pair("cpu", "win-amd64"))
    vendored = {
        m[1] for name in library if (m := re.fullmatch(r"libpkg_cpu\.libs/(.+\.dll)", name))
    }
    needed = {
        dll
        for name, data in (library | thin).items()
        if name.endswith((".dll", ".pyd"))
        for dll in pe.read(io.BytesIO(data)).needed
        if RUNTIME.match(dll)
    }
    assert needed
    assert needed == vendored
    assert not [name for name in thin if name.endswith(".dll")]


def test_each_vendored_dll_brings_its_licence():
    library = files_of(support.pair("cpu", "win-amd64")[0])
    (sbom,) = [data for name, data in library.items() if name.endswith("splitwheel.cdx.json")]
    vendored = [item for item in json.loads(sbom)["components"] if ".libs/" in item["bom-ref"]]
    assert vendored
    for component in vendored:
        assert component["licenses"]
        folder = f"/licenses/vendored/{names.unmangled(component['name'])}/"
        assert any(folder in name for name in library)


def test_our_dll_keeps_its_name_and_has_an_import_library():
    library, thin = map(files_of, support.pair("cpu", "win-amd64"))
    exports = set((support.ROOT / "libpkg" / "exports.txt").read_text().split())
    assert pe.read(io.BytesIO(library["libpkg/bin/pkg.dll"])).exports == exports
    assert library["libpkg/lib/pkg.lib"].startswith(b"!<arch>\n")
    assert b"pkg.dll\0" in library["libpkg/lib/pkg.lib"]
    (extension,) = [data for name, data in thin.items() if name.endswith(".pyd")]
    assert {"pkg.dll", "python3.dll"} <= set(pe.read(io.BytesIO(extension)).needed)


def test_the_audit_passes_the_pair():
    assert audit(*support.pair("cpu", "win-amd64")) == (0, [])


def test_the_audit_and_verify_fail_a_pair_whose_runtime_was_not_vendored(tmp_path):
    wine.host()
    source = 'extern "C" int tiny_answer() { try { throw 42; } catch (int n) { return n; } }'
    (tmp_path / "tiny.cpp").write_text(source)
    wine.compile("-shared", "tiny.cpp", "-o", "tiny.dll", cwd=tmp_path, cxx=True)
    dll, dist = (tmp_path / "tiny.dll").read_bytes(), tmp_path / "dist"
    tiny_pairs.library_wheel(dist, dll, platform="win-amd64", path="bin/tiny.dll")
    tiny_pairs.thin_wheel(dist)

    status, errors = audit(dist)
    assert status == 1
    assert {each["code"] for each in errors} == {"undeclared-library"}
    assert any("libstdc++-6.dll" in each["message"] for each in errors)

    verified = support.splitwheel("verify", dist, check=False)
    assert verified.returncode == 1
    assert RUNTIME.search(verified.stdout)
