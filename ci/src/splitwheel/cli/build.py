"""`splitwheel build`."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.filesize import decimal
from rich.table import Column, Table

from splitwheel.build import pipeline, sdist
from splitwheel.cli.audit import gate
from splitwheel.cli.options import PlatformOption, ProjectOption, VerboseOption, chosen_platform
from splitwheel.cli.output import TerminalProgress, out, say
from splitwheel.cli.verify import verify_and_report
from splitwheel.errors import InputError
from splitwheel_backend.model import builds, projects, pythons
from splitwheel_backend.model.settings import Waiver


def build(
    variants: Annotated[
        list[str] | None,
        typer.Argument(metavar="[VARIANT]...", help="cpu, cu12, ...", show_default="all"),
    ] = None,
    platform: PlatformOption = None,
    python: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help="Such as 3.12,3.14t.", show_default="the project's"),
    ] = None,
    folder: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="Where the finished wheels go.")
    ] = Path("dist"),
    verify: Annotated[bool, typer.Option("--verify", help="Then verify the wheels.")] = False,
    project: ProjectOption = Path(),
    no_cache: Annotated[
        bool, typer.Option("--no-cache", help="Compile everything anew, as a release must.")
    ] = False,
    cibuildwheel: Annotated[
        bool, typer.Option("--cibuildwheel", help="Let cibuildwheel build and test the wheels.")
    ] = False,
    debug: Annotated[
        bool, typer.Option("--debug", help="Keep symbols and debug information in the wheels.")
    ] = False,
    debug_files: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write separate debug files there.")
    ] = None,
    source_archive: Annotated[
        bool, typer.Option("--sdist", help="Write the source archive, and no wheel.")
    ] = False,
    _verbose: VerboseOption = False,
) -> None:
    """Build, repair and audit a library wheel and its thin wheels for each variant."""
    loaded = projects.load(project)
    if source_archive:
        if variants or platform or python or verify or cibuildwheel:
            raise InputError(
                "--sdist writes one archive for every variant and platform, and no wheel.",
                "Build the wheels with a command of their own.",
            )
        say(f"Source: {sdist.build(loaded, folder, TerminalProgress())}")
        return
    asked = pythons.named(python or ())
    targets = builds.select(loaded, variants or [], chosen_platform(platform), asked)
    options = pipeline.Options(folder, not no_cache, cibuildwheel, debug, debug_files)
    judged = _without_budgets(loaded) if debug else loaded
    results = pipeline.build(targets, options, lambda pair: gate(pair, judged), TerminalProgress())
    _print_table(results, folder, cached=not no_cache)
    if verify:
        verify_and_report([built.wheel for built in results], loaded, asked, strict=False)


def _without_budgets(project: projects.Project) -> projects.Project:
    waiver = Waiver(code="too-large", wheel="*", file="*", reason="It holds debug information.")
    settings = project.settings.model_copy(update={"waivers": [*project.settings.waivers, waiver]})
    return dataclasses.replace(project, settings=settings)


def _print_table(results: list[pipeline.Built], folder: Path, *, cached: bool) -> None:
    numbers = ("Size", "Budget", "Time", "Compiled", "Cache hits")
    table = Table(
        Column("Wheel", overflow="fold"),
        *(Column(title, justify="right", no_wrap=True) for title in numbers),
        box=box.SIMPLE_HEAD,
    )
    for built in results:
        size = built.wheel.stat().st_size
        table.add_row(
            built.wheel.name,
            decimal(size),
            f"{size / built.budget:.0%} of {decimal(built.budget, precision=0)}",
            f"{built.seconds:.0f} s",
            *(str(count) if cached else "-" for count in (built.compiled, built.cache_hits)),
        )
    out.print(table)
    say(f"Wheels: {folder}\nLogs:   {results[0].log.parent}")
