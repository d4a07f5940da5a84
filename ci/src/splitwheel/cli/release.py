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
    """Copy wheels into DESTINATION/library and DESTINATION/thin, to be uploaded in that order."""
    loaded = projects.load(project)
    if destination.exists() and any(destination.iterdir()):
        raise InputError(f"{destination} is not empty.", "Name a new folder.")
    placed = {}
    for file in verify.wheels_in(folder):
        package = loaded.package_of(wheel.load(file).name)
        if package is None:
            raise InputError(f"{file} is not a wheel of this project.", f"Remove it from {folder}.")
        placed[file] = destination / package.role
    for file, place in placed.items():
        place.mkdir(parents=True, exist_ok=True)
        say(str(shutil.copy(file, place)))
