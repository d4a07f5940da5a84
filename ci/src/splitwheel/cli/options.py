"""Options that several verbs share."""

from pathlib import Path
from typing import Annotated

import typer

from splitwheel import platforms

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
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


def chosen_platform(name: str | None) -> platforms.Platform:
    return platforms.native() if name is None else platforms.named(name)
