"""The pins against the facts in nvidia.toml."""

import pytest

from splitwheel.templates.backend import facts
from splitwheel.toolkit import parts, pins


@pytest.mark.parametrize("major", facts.majors())
def test_every_component_of_a_default_release_is_pinned(major):
    pinned = pins.WHEELS[facts.majors()[major].toolkit] | pins.SEPARATE_WHEELS[str(major)]
    for name, component in facts.components(major, "linux").items():
        (requirement,) = pinned[name]
        assert requirement.startswith(f"{component.distribution}==")


@pytest.mark.parametrize("major", facts.majors())
def test_a_library_has_one_linker_name_on_both_systems(major):
    linux = facts.components(major, "linux")
    for name, component in facts.components(major, "win32").items():
        assert parts.stem_of(component) == parts.stem_of(linux[name])
        assert parts.stem_of(component).lower() == name
