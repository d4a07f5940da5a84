"""`splitwheel hook`: the steps that cibuildwheel and the generated workflows call."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from splitwheel import config, installer
from splitwheel import verify as verifier
from splitwheel.build import cibuildwheel, job
from splitwheel.build.repair import repair as repair_wheel
from splitwheel.cli.options import ProjectOption
from splitwheel.cli.output import TerminalProgress, say
from splitwheel.cli.verify import conclude
from splitwheel.errors import InputError
from splitwheel.formats import wheel as wheels
from splitwheel.templates.backend.naming import split_name

hook = typer.Typer(help="Steps for cibuildwheel and the generated workflows.")

Staged = Annotated[Path, typer.Option(envvar="SPLITWHEEL_STAGE")]
Python = Annotated[Path, typer.Option(envvar="SPLITWHEEL_PYTHON")]


@hook.command()
def prepare(staged: Staged) -> None:
    """Find the toolchain, and tell the backend what to build."""
    target, library, use_cache = cibuildwheel.take_over(staged)
    toolchain = job.toolchain_for(target, TerminalProgress())
    job.write(job.job_for(target, toolchain, library, use_cache=use_cache), target)


@hook.command()
def repair(wheel: Path, destination: Path, staged: Staged) -> None:
    """Repair a wheel, exactly as a local build does."""
    target, library, _ = cibuildwheel.take_over(staged)
    toolchain = job.toolchain_for(target, TerminalProgress())
    repair_wheel(wheel, target, toolchain, destination, library=library)


@hook.command()
def install_library(staged: Staged, python: Python) -> None:
    """Install this run's library wheel, so that pip asks no index for it."""
    if library := cibuildwheel.take_over(staged)[1]:
        installer.uv("pip", "install", "--python", python, library, what="Installing the library")


@hook.command()
def test(wheel: Path, staged: Staged, python: Python) -> None:
    """Run verify's checks on one interpreter."""
    library = cibuildwheel.take_over(staged)[1]
    pair = [library, wheel] if library else [wheel]
    conclude(verifier.check_wheels(pair, python, TerminalProgress()), strict=False)


@hook.command()
def sort(folder: Path, destination: Path, project: ProjectOption = Path()) -> None:
    """Copy wheels into DESTINATION/library and DESTINATION/thin, to be uploaded in that order."""
    loaded = config.load(project)
    kinds = {loaded.library.normalised: "library", loaded.thin.normalised: "thin"}
    if destination.exists() and any(destination.iterdir()):
        raise InputError(f"{destination} is not empty.", "Name a new folder.")
    placed = {}
    for file in verifier.wheels_in(folder):
        kind = kinds.get(split_name(wheels.load(file).name)[0])
        if kind is None:
            raise InputError(f"{file} is not a wheel of this project.", f"Remove it from {folder}.")
        placed[file] = destination / kind
    for file, place in placed.items():
        place.mkdir(parents=True, exist_ok=True)
        say(str(shutil.copy(file, place)))
