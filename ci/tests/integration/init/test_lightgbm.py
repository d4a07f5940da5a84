"""The documented adoption of LightGBM, as far as it goes with no GPU."""

import shlex

import pytest

import support
from splitwheel_backend.thin_wheel import Contents

pytestmark = pytest.mark.long

EXAMPLE = support.ROOT / "ci/examples/lightgbm"


def metadata_lines(wheel):
    return wheel.below(wheel.info)["METADATA"].content.decode().splitlines()


def test_lightgbm_keeps_what_is_published_and_trains(tmp_path):
    launcher = tmp_path / "splitwheel"
    launcher.write_text(f'#!/bin/sh\nexec {shlex.join(support.SPLITWHEEL)} "$@"\n')
    launcher.chmod(0o755)
    support.run(EXAMPLE / "build.sh", tmp_path / "lightgbm", "cpu", env={"SPLITWHEEL": launcher})
    library, thin = sorted(tmp_path.glob("lightgbm/dist/*.whl"))

    ours, published = Contents.of(thin), Contents.of(support.download("lightgbm==4.7.0"))
    added = [line for line in metadata_lines(ours) if line not in metadata_lines(published)]
    assert added == [
        "Requires-Dist: liblightgbm-cpu==4.7.0",
        "Provides-Extra: cpu",
        'Requires-Dist: liblightgbm-cpu==4.7.0; extra == "cpu"',
        "Provides-Extra: cu13",
        'Requires-Dist: liblightgbm-cu13==4.7.0; extra == "cu13"',
    ]
    assert [line for line in metadata_lines(ours) if line not in added] == metadata_lines(published)
    assert {*published.below("lightgbm")} ^ {*ours.below("lightgbm")} == {"lib/lib_lightgbm.so"}

    venv = support.Venv.create(tmp_path / "venv").install(library, thin)
    assert "4.7.0 on cpu" in venv.run(EXAMPLE / "train.py", "--without-gpu").stdout
