"""The pins against the facts in nvidia.toml."""

import pytest

from splitwheel.toolkit import parts, pins
from splitwheel_backend.model import nvidia, providers


@pytest.mark.parametrize("major", nvidia.MAJORS)
def test_every_component_of_a_default_release_is_pinned(major):
    pinned = pins.WHEELS[nvidia.MAJORS[major].toolkit] | pins.SEPARATE_WHEELS[str(major)]
    for name, component in providers.of_major(major, "linux").items():
        (requirement,) = pinned[name]
        assert requirement.startswith(f"{component.distribution}==")


@pytest.mark.parametrize("major", nvidia.MAJORS)
def test_a_library_has_one_linker_name_on_both_systems(major):
    linux = providers.of_major(major, "linux")
    for name, component in providers.of_major(major, "win32").items():
        assert parts.stem_of(component) == parts.stem_of(linux[name])
        assert parts.stem_of(component).lower() == name
