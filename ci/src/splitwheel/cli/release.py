"""`splitwheel hook sort`: the step of the release workflow that comes before the upload."""

import shutil
from pathlib import Path

from splitwheel import verify
from splitwheel.cli.options import ProjectOption, VerboseOption
from splitwheel.cli.output import say
from splitwheel.errors import InputError
from splitwheel.formats import wheel
from splitwheel_backend.model import projects


def sort(
    folder: Path,
    destination: Path,
    project: ProjectOption = Path(),
    _verbose: VerboseOption = False,
) -> None:
    """Copy wheels into DESTINATION/library and DESTINATION/thin, to be uploaded in that order.

    The source archive goes to DESTINATION/source, and with the thin wheels if it is published.
    """
    loaded = projects.load(project)
    if destination.exists() and any(destination.iterdir()):
        raise InputError(f"{destination} is not empty.", "Name a new folder.")
    placed = []
    for file in verify.wheels_in(folder):
        package = loaded.package_of(wheel.load(file).name)
        if package is None:
            raise InputError(f"{file} is not a wheel of this project.", f"Remove it from {folder}.")
        placed.append((file, destination / package.role))
    archives = list(folder.glob(loaded.sdist_name("*")))
    if loaded.settings.publish_sdist and not archives:
        raise InputError(
            f"publish-sdist is set, but {folder} holds no source archive.",
            "Write it with `splitwheel build --sdist`.",
        )
    for role in ("source", *["thin"] * loaded.settings.publish_sdist):
        placed += [(file, destination / role) for file in archives]
    for file, place in placed:
        place.mkdir(parents=True, exist_ok=True)
        say(str(shutil.copy(file, place)))
