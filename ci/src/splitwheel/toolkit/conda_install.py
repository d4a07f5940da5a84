"""Solves and installs one conda prefix. It runs in the environment that holds py-rattler.

python conda_install.py REQUEST
"""

import asyncio
import json
import os
import shutil
import sys
from pathlib import Path

import rattler


async def install(
    specs: list[str],
    subdir: str,
    system: dict[str, str] | None,
    folder: str,
    downloads: str,
) -> None:
    """`system` holds the virtual packages to assume. With None, they are this machine's."""
    if system is None:
        virtual = [package.into_generic() for package in rattler.VirtualPackage.detect()]
    else:
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in system.items()
        ]
    # Read here, since it may hold a password and `-v` shows commands.
    mirror = os.environ.get("CONDA_CHANNEL_ALIAS", "").rstrip("/")
    records = await rattler.solve(
        [f"{mirror}/conda-forge" if mirror else "conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
        platforms=[rattler.Subdir(subdir), "noarch"],
        virtual_packages=virtual,
    )
    for package in Path(downloads, "packages").glob("*/"):
        if package.name in {f"{r.name.normalized}-{r.version}-{r.build}" for r in records}:
            _drop_if_damaged(package)
    await rattler.install(
        records,
        folder,
        cache_dir=Path(downloads, "packages"),
        platform=rattler.Subdir(subdir),
        execute_link_scripts=False,
        show_progress=False,
    )


def _drop_if_damaged(package: Path) -> None:
    """rattler trusts an unpacked package, and would fail on it again and again."""
    try:
        paths = json.loads((package / "info/paths.json").read_bytes())["paths"]
        names = ["info/index.json", *(entry["_path"] for entry in paths)]
        if all(os.path.lexists(package / name) for name in names):
            return
    except (OSError, ValueError):
        pass
    shutil.rmtree(package, ignore_errors=True)


if __name__ == "__main__":
    try:
        asyncio.run(install(**json.loads(sys.argv[1])))
    except Exception as error:  # rattler's exceptions have no common base
        sys.exit(str(error).strip() or repr(error))
    os._exit(0)  # on a busy machine, rattler's threads can crash an interpreter that shuts down
