"""Refuses a build that took a needed wheel's library into itself, with a state of its own."""

import re
from pathlib import Path

from splitwheel_backend.install.binaries import Linked, split_name
from splitwheel_backend.install.buildtree import BuildTree
from splitwheel_backend.install.plan import Lower
from splitwheel_backend.model.errors import SplitwheelError


def refuse(found: list[Linked], lower: list[Lower], build: BuildTree) -> None:
    """By the link command, as the copy's symbols may be hidden. The audit finds other kinds."""
    linked = {name for binary in found for name in binary.needed}
    for binary in found if lower else ():
        target = build.target_of(binary.path)
        for need in (item["entry"] for item in lower):
            for library in need["libraries"]:
                name = re.escape(split_name(Path(library["name"]))[0])
                archive = rf"(?<![\w.-])(lib)?{name}([-_]static)?\.a\b"
                match = target and re.search(archive, target.link_flags)
                if match and library["name"] not in linked:
                    raise SplitwheelError(
                        f"{binary.path.name} links {match[0]}, and so holds a private copy of "
                        f"{library['name']}, which {need['distribution']} supplies.",
                        "Link the shared library of that wheel's CMake package, and turn off the "
                        "project's own copy.",
                    )
