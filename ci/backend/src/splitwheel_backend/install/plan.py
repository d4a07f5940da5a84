"""What a hook tells the install step, through CMake: all that is known before anything is built."""

from collections.abc import Collection
from typing import TypedDict

from splitwheel_backend.model.manifest import Manifest, NvidiaEntry

VARIABLE = "SPLITWHEEL_PLAN"  # holds it as JSON
FILE = "splitwheel-plan.json"  # where wheel.cmake keeps it, in the build folder


class Supplied(TypedDict):
    """A provider that the wheel requires, with the fields of `Provider` and of `Required`."""

    name: str
    distribution: str
    folder: str
    libraries: list[str]
    opens: str | None
    needs: list[str]
    requirement: str
    extra: str | None
    is_named: bool


class Plan(TypedDict):
    system: str
    providers: list[Supplied]  # in load order
    load_at_import: list[str]
    manifest: Manifest


def preloads(providers: list[Supplied], linked: Collection[str]) -> list[NvidiaEntry]:
    """The libraries to load first, given all that the wheel's binaries link.

    A provider that the project named and does not link is one that it opens by name.
    """
    entries: list[NvidiaEntry] = []
    needed: set[str] = set()
    for provider in reversed(providers):
        libraries = provider["libraries"]
        used = [index for index, name in enumerate(libraries) if name in linked]
        if used or provider["is_named"] or provider["name"] in needed:
            needed.update(provider["needs"])
            # A provider's libraries need only those before them.
            entries[:0] = [
                NvidiaEntry(
                    name=name,
                    folder=provider["folder"],
                    distribution=provider["distribution"],
                    requirement=provider["requirement"],
                    extra=provider["extra"],
                    opens=provider["opens"],
                )
                for name in libraries[: max(used, default=len(libraries)) + 1]
            ]
    return entries
