"""conda-forge's packages in the user cache, through py-rattler: no conda is needed."""

import asyncio
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from splitwheel import cache, platforms
from splitwheel.errors import SplitwheelError
from splitwheel.progress import SILENT, Progress

# What the solver may assume of a platform that is not this machine's.
_FOREIGN_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"},
    "win": {"__win": "10"},
    "osx": {"__unix": "0", "__osx": "11.0"},
}


def prefix(
    label: str,
    specs: Sequence[str],
    subdir: str,
    progress: Progress = SILENT,
    *,
    finish: Callable[[Path], None] | None = None,
    revision: int = 0,
) -> Path:
    """A prefix with `specs` for `subdir` ("linux-64"), made once and usable offline from then on.

    `finish` adjusts the new prefix before anyone else sees it. Its files are hard links into the
    package cache, so it must replace them, not write to them. Raise `revision` when it changes.
    """

    def fill(folder: Path) -> None:
        with progress.step(f"Installing {label}"):
            asyncio.run(_install(label, specs, subdir, folder))
            if finish:
                finish(folder)

    key = cache.digest(subdir, str(revision), *sorted(specs))
    return cache.filled(f"conda/{label.replace(' ', '-')}-{key}", fill, progress)


async def _install(label: str, specs: Sequence[str], subdir: str, folder: Path) -> None:
    import rattler  # slow to import, and a warm cache never needs it

    downloads = cache.root() / "downloads" / "conda"
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
    if subdir == platforms.native().conda_subdir:
        system = [each.into_generic() for each in rattler.VirtualPackage.detect()]
    else:
        system = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in _FOREIGN_SYSTEMS[subdir.partition("-")[0]].items()
        ]
    try:
        records = await rattler.solve(
            [f"{mirror}/conda-forge" if mirror else "conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            platforms=[rattler.Subdir(subdir), "noarch"],
            virtual_packages=system,
        )
        await rattler.install(
            records,
            folder,
            cache_dir=downloads / "packages",
            platform=rattler.Subdir(subdir),
            execute_link_scripts=False,
            show_progress=False,
        )
    except Exception as error:  # rattler's exceptions have no common base
        raise SplitwheelError(
            f"Could not install {label} ({', '.join(specs)}) for {subdir} from conda-forge:\n"
            + str(error).strip(),
            "The first use needs the network and room in the cache; check both, and run it again.",
        ) from error
