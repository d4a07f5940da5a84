"""The documented adoption of LightGBM, as far as it goes with no GPU."""

import shlex

import pytest

import support
from splitwheel_backend.wheel import reader

pytestmark = pytest.mark.long

EXAMPLE = support.ROOT / "ci/examples/lightgbm"


def metadata_lines(wheel):
    with wheel.open() as archive:
        return archive.text(f"{wheel.dist_info}/METADATA").splitlines()


def package_of(wheel):
    return {name for name in wheel.members if name.startswith("lightgbm/")}


def test_lightgbm_keeps_what_is_published_and_trains(tmp_path):
    launcher = tmp_path / "splitwheel"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(support.SPLITWHEEL)} "$@"\n')
    launcher.chmod(0o755)
    support.run(EXAMPLE / "build.sh", tmp_path / "lightgbm", "cpu", env={"SPLITWHEEL": launcher})
    library, thin = sorted(tmp_path.glob("lightgbm/dist/*.whl"))

    ours, published = reader.load(thin), reader.load(support.download("lightgbm==4.7.0"))
    changed = set(metadata_lines(ours)) ^ set(metadata_lines(published))
    changed = {line for line in changed if not line.startswith("License-File: vendored/libgomp")}
    assert {line for line in changed if "liblightgbm-" not in line} == {"Provides-Extra: cpu"}
    assert package_of(ours) == package_of(published)

    venv = support.Venv.create(tmp_path / "venv").install(library, thin)
    assert "4.7.0 on cpu" in venv.run(EXAMPLE / "train.py", "--without-gpu").stdout
