"""`splitwheel init`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splitwheel import config
from splitwheel.cli.options import ProjectOption
from splitwheel.cli.output import TerminalProgress, say
from splitwheel.errors import InputError, SplitwheelError

if TYPE_CHECKING:
    from splitwheel.init.render import Draft


def init(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="Gives libNAME and NAME.")
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--source", metavar="CMAKE_DIR", help="The CMake project.")
    ] = None,
    folder: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Where to write. May be its own repository."),
    ] = None,
    variants: Annotated[
        str,
        typer.Option(metavar="LIST", help="Such as cpu,cu12.", show_default="what it can build"),
    ] = "",
    defines: Annotated[
        list[str] | None,
        typer.Option(
            "-D",
            metavar="[VARIANT:]NAME=VALUE",
            help="A CMake option. As VARIANT, `cuda` means all but cpu.",
        ),
    ] = None,
    python: Annotated[
        Path | None,
        typer.Option(metavar="PACKAGE_DIR", help="An existing package, in place of the starter."),
    ] = None,
    splitwheel_from: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the workflows install splitwheel from."),
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Fail if a managed file differs.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Refresh the managed files.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Let --update discard edits.")] = False,
    project: ProjectOption = Path(),
) -> None:
    """Wrap a CMake library in a library package and a thin package, or refresh managed files."""
    creating = any((name, source, folder, variants, defines, python, splitwheel_from))
    if check != update and not creating and (update or not force):
        _refresh(config.load(project), update=update, force=force)
    elif name is not None and source and folder and not (check or update or force):
        from splitwheel.init import create, request

        asked = request.parse(
            name, source, folder, variants, defines or [], python, splitwheel_from
        )
        _report(create.create(asked, TerminalProgress()))
    else:
        raise InputError(
            "These arguments do not make one of init's forms.",
            "  splitwheel init NAME --source CMAKE_DIR --out DIR [OPTION]...\n"
            "  splitwheel init --check [--project DIR]\n"
            "  splitwheel init --update [--force] [--project DIR]",
        )


def _refresh(project: config.Project, *, update: bool, force: bool) -> None:
    from splitwheel.init import managed

    found = managed.update(project, force=force) if update else managed.drift(project)
    for each in found:
        say(f"{each.state:>9}  {each.file.relative_to(project.root).as_posix()}")
    if found and not update:
        raise SplitwheelError(
            "The managed files differ from this splitwheel's.", "Run `splitwheel init --update`."
        )
    say("Updated the files above." if found else "The managed files are up to date.")


def _report(draft: "Draft") -> None:
    from splitwheel.init import advice

    layout = draft.layout
    for variant, facts in advice.found(draft):
        say(f"lib{draft.request.name}-{variant} {draft.version}")
        say("".join(f"  {label:<12} {text}\n" for label, text in facts.items()))
    written = [
        f"{layout.library.name}/",
        f"{layout.thin.name}/",
        "dependencies.yaml",
        *(() if layout.version else ["VERSION"]),
        layout.readme.relative_to(layout.root).as_posix(),
        ".github/workflows/",
    ]
    say(f"Wrote in {advice.shown(layout.root)}: {' '.join(written)}")
    for title, items in (("Mind", advice.warnings(draft)), ("Next", [*advice.next_steps(draft)])):
        if items:
            say(f"\n{title}:")
        for item in items:
            say("  - " + textwrap.indent(item, "    ").lstrip())
