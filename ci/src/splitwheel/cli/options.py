"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

from splitwheel.cli import output
from splitwheel_backend.model import platforms

ProjectOption = Annotated[
    Path, typer.Option("--project", metavar="DIR", help="The project, or any folder inside it.")
]
PlatformOption = Annotated[
    str | None,
    typer.Option(
        "--platform",
        metavar="NAME",
        help=f"One of {', '.join(platforms.PLATFORMS)}.",
        show_default="this machine's",
    ),
]
FindLinksOption = Annotated[
    list[Path] | None,
    typer.Option(
        "--find-links", metavar="DIR", help="Wheels that no index is asked for. Repeatable."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
VerboseOption = Annotated[
    bool,
    typer.Option(
        "-v",
        "--verbose",
        callback=lambda is_on: output.show_commands() if is_on else None,
        help="Show each command that runs, and what it prints.",
    ),
]


def chosen_platform(name: str | None) -> platforms.Platform:
    return platforms.native() if name is None else platforms.named(name)
