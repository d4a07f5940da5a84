"""`splitwheel init`."""

from pathlib import Path
from typing import Annotated

import typer

from splitwheel import config
from splitwheel.cli.options import ProjectOption
from splitwheel.cli.output import out, printable
from splitwheel.errors import InputError, SplitwheelError


def init(
    check: Annotated[bool, typer.Option("--check", help="Fail if a managed file differs.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Refresh the managed files.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Let --update discard edits.")] = False,
    project: ProjectOption = Path(),
) -> None:
    """Wrap a CMake library in a library package and a thin package, or refresh managed files."""
    if check == update:
        raise InputError("Nothing to do.", "Give either --check or --update.")
    _refresh(config.load(project), update=update, force=force)


def _refresh(project: config.Project, *, update: bool, force: bool) -> None:
    from splitwheel.init import managed

    found = managed.update(project, force=force) if update else managed.drift(project)
    for each in found:
        _say(f"{each.state:>9}  {each.file.relative_to(project.root).as_posix()}")
    if found and not update:
        raise SplitwheelError(
            "The managed files differ from this splitwheel's.", "Run `splitwheel init --update`."
        )
    _say("Updated the files above." if found else "The managed files are up to date.")


def _say(text: str) -> None:
    out.print(printable(text), soft_wrap=True)
