"""What a hook tells the install step, through CMake: all that is known before anything is built."""

from collections.abc import Collection
from typing import TypedDict

from splitwheel_backend.model.manifest import Manifest, NeedEntry, NvidiaEntry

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


class Lower(TypedDict):
    """A library wheel that the wheel needs."""

    site: str  # where the build has it installed
    entry: NeedEntry  # with all of its libraries


class Plan(TypedDict):
    system: str
    providers: list[Supplied]  # in load order
    lower: list[Lower]  # in load order
    load_at_import: list[str]
    headers_only: bool
    is_adopted: bool
    has_modules: bool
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


def needs(lower: list[Lower], linked: Collection[str]) -> list[NeedEntry]:
    """Each with only the libraries to load first, given all that the wheel's binaries link.

    A wheel that the project named and does not link is one that it opens by name, or one that the
    code in its headers calls.
    """
    wanted, entries = set(map(str.lower, linked)), []
    for entry in (item["entry"] for item in reversed(lower)):
        libraries = entry["libraries"]
        if entry["is_direct"] and wanted.isdisjoint(item["name"].lower() for item in libraries):
            wanted.update(item["name"].lower() for item in libraries if not item["on_demand"])
        for library in reversed(libraries):
            if library["name"].lower() in wanted:
                wanted.update(map(str.lower, library["needed"]))
        entries.append(entry.copy())
        entries[-1]["libraries"] = [item for item in libraries if item["name"].lower() in wanted]
    return entries[::-1]
