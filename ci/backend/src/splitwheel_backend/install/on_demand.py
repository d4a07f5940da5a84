"""Which of a wheel's libraries wait until they are asked for by name."""

from splitwheel_backend.install.binaries import Linked, split_name
from splitwheel_backend.model.errors import SplitwheelError


def choose(libraries: list[Linked], at_import: list[str]) -> set[str]:
    """File names. `libraries` are in dependency order, and `at_import` is the project's setting."""
    by_name = {split_name(library.path)[0]: library for library in libraries}
    if unknown := [name for name in at_import if name not in by_name]:
        raise SplitwheelError(
            f"load-at-import names {', '.join(unknown)}, which this variant does not install.",
            f"Name some of these: {', '.join(by_name)}. A variant's table can add its own.",
        )
    names = at_import or [name for name in by_name if not _is_alternative(name, by_name)]
    loaded = {by_name[name].path.name for name in names}
    for library in reversed(libraries):
        if library.path.name in loaded:
            loaded.update(library.needed)
    return {library.path.name for library in libraries} - loaded


def _is_alternative(name: str, libraries: dict[str, Linked]) -> bool:
    """As libfoo_avx512 is to libfoo: the same functions again, of which a process wants one set."""
    library = libraries[name]
    return any(
        name != other_name
        and name.startswith(other_name)
        and other.name not in library.needed
        and 2 * len(other.exports & library.exports) > len(other.exports)
        for other_name, other in libraries.items()
    )
