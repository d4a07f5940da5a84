"""`splitwheel init`."""

import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from splitwheel.cli.options import FindLinksOption, ProjectOption, VerboseOption
from splitwheel.cli.output import TerminalProgress, say
from splitwheel.common.errors import InputError, SplitwheelError
from splitwheel.common.phrases import listed

if TYPE_CHECKING:
    from splitwheel.init.managed import Outcome
    from splitwheel.init.needs import Needs
    from splitwheel.init.report import Report

_SHARED = "--source --variants -D --exclude --needs --find-links --splitwheel-from"
# Each form, with the options that it takes.
_FORMS = {
    "init --check": "--check",
    "init --update": "--update --force --splitwheel-from --vendor",
    "init NAME": f"NAME --out {_SHARED} --python --no-thin --vendor",
    "init": f"{_SHARED} --torch",
}


def init(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="For a new pair, libNAME and NAME.")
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
    no_thin: Annotated[
        bool, typer.Option("--no-thin", help="Make only library wheels, and no Python package.")
    ] = False,
    needs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[VARIANT:]REQUIREMENT",
            help="A library wheel to stand on, such as libfoo-{variant}. Repeatable.",
        ),
    ] = None,
    find_links: FindLinksOption = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="SONAME", help="A library to leave to the host. Repeatable."),
    ] = None,
    torch: Annotated[
        str,
        typer.Option(metavar="LIST", help="For an extension of PyTorch, its releases: 2.11,2.12."),
    ] = "",
    index_url: Annotated[
        str | None,
        typer.Option(
            "--index",
            metavar="URL",
            envvar="SPLITWHEEL_INDEX",
            help="Where the project's last release is.",
            show_default="pip's index",
        ),
    ] = None,
    splitwheel_from: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the workflows and plain pip get splitwheel."),
    ] = None,
    vendor: Annotated[
        bool, typer.Option("--vendor", help="Keep a copy of the backend in the repository.")
    ] = False,
    check: Annotated[bool, typer.Option("--check", help="Fail if a managed file differs.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Refresh the managed files.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Let --update discard edits.")] = False,
    project: ProjectOption = Path(),
    _verbose: VerboseOption = False,
) -> None:
    """Adopt the project in this folder, wrap a CMake library as NAME, or refresh managed files."""
    from splitwheel.common import index
    from splitwheel.init import adopt, changes, create, managed, request

    given = {
        "NAME": name is not None,
        "--source": source,
        "--out": folder,
        "--variants": variants,
        "-D": defines,
        "--python": python,
        "--no-thin": no_thin,
        "--needs": needs,
        "--exclude": exclude,
        "--torch": torch,
        "--find-links": find_links,
        "--splitwheel-from": splitwheel_from is not None,
        "--vendor": vendor,
        "--check": check,
        "--update": update,
        "--force": force,
    }
    _check_form([option for option, value in given.items() if value])
    progress = TerminalProgress()
    if not check and changes.recover(folder or project):
        progress.warn("An earlier init was killed halfway. Its changes were undone.")
    if check:
        if _listed(outcome := managed.check(project)):
            raise SplitwheelError(
                "The managed files differ from this splitwheel's.",
                managed.FORCE if outcome.edited else "Run `splitwheel init --update`.",
            )
    elif update:
        origin = splitwheel_from and splitwheel_from.strip()
        done = managed.update(project, force=force, source=origin, vendor=vendor, progress=progress)
        if _listed(done):
            say("\n".join(["Updated the files above.", *done.notes]))
    else:
        with _needs(needs or [], find_links or [], folder or project) as needed:
            asked = request.parse(
                folder or project,
                name,
                source,
                variants=variants,
                defines=defines or (),
                python=python,
                splitwheel_from=splitwheel_from,
                vendor=vendor,
                has_thin=not no_thin,
                exclude=exclude or (),
                needs=needed,
                torch=torch,
            )
            if name is None:
                report = adopt.adopt(asked, index_url or index.configured(), progress)
            else:
                report = create.create(asked, progress)
        _show(report)
        is_kept = (report.request.origin, report.request.vendor) == (asked.origin, vendor)
        if not is_kept and (vendor or splitwheel_from is not None):
            progress.warn(
                "The folder's projects keep their source and their backend. To change those, give "
                "that option to `splitwheel init --update`."
            )


def _check_form(used: list[str]) -> None:
    form = next(form for form in _FORMS if {*form.split()[1:]} <= {*used})
    if foreign := [option for option in used if option not in _FORMS[form].split()]:
        homes = [f"`{other}`" for other, taken in _FORMS.items() if foreign[0] in taken.split()]
        raise InputError(
            f"`{form}` does not take {foreign[0]}, which is for {listed(homes)}.", "Leave it out."
        )
    if "NAME" in used and not {"--source", "--out"} <= {*used}:
        raise InputError(
            "`init NAME` wraps a CMake library, and needs both --source and --out.",
            "In the library's folder, add `--source . --out .`. To adopt a Python package, leave "
            "out the name.",
        )


@contextmanager
def _needs(texts: list[str], links: list[Path], folder: Path) -> Iterator["Needs"]:
    """Parse --needs. A project is configured against real wheels, so its repository's are built."""
    from splitwheel.cli.build import build_onto
    from splitwheel.common.wheelhouse import Wheelhouse
    from splitwheel.init.needs import Needs
    from splitwheel_backend.model import projects, stacks

    here = folder.resolve()
    is_wanted = texts or projects.is_root(here)
    around = (stacks.repository(here) or stacks.find(here)) if is_wanted else None
    wheelhouse = Wheelhouse.of(links, around)
    with tempfile.TemporaryDirectory(prefix="splitwheel-init-") as scratch:
        if around:
            wheelhouse.build = lambda name: build_onto(wheelhouse, around, name, Path(scratch))
        yield Needs.parse(texts, wheelhouse)


def _listed(outcome: "Outcome") -> bool:
    for item in outcome.drift:
        say(f"{item.state:>9}  {item.file.relative_to(outcome.root).as_posix()}")
    if not outcome.drift:
        say("The managed files are up to date.")
    return bool(outcome.drift)


def _show(report: "Report") -> None:
    from splitwheel.init.report import shown

    for name, facts in report.blocks().items():
        say(name + "".join(f"\n  {label:<12} {text}" for label, text in facts.items()) + "\n")
    paths = (file.relative_to(report.request.out).parts for file in report.written)
    tops = dict.fromkeys(top + "/" * bool(rest) for top, *rest in paths)
    place = shown(report.request.out)
    say(f"Wrote {listed(tops, len(tops))}" + f" in {place}" * (place != "."))
    for title, items in (("Warnings", report.warnings()), ("Next", report.next_steps())):
        if items:
            say(f"\n{title}:")
        for item in items:
            say("  - " + textwrap.indent(item, "    ").lstrip())
