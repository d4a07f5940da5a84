"""Wheels from the package index. Nothing is built, and the project's names are never asked for."""

import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitwheel import installer, process
from splitwheel.audit import own, supply
from splitwheel.audit.findings import Finding, listed
from splitwheel.audit.linkage import Linkage, Resolved
from splitwheel.audit.rules import Rule
from splitwheel.audit.scan import scan
from splitwheel.audit.scanned import Scanned
from splitwheel.errors import CommandError, InputError
from splitwheel.formats import wheel
from splitwheel.progress import Progress
from splitwheel_backend.model import platforms, providers, pythons, variants
from splitwheel_backend.model.names import distribution_name
from splitwheel_backend.model.platforms import OsArch
from splitwheel_backend.model.projects import Project

_THIS_PYTHON = pythons.running().version
_NEWEST_GLIBC = 40


@dataclass
class Index:
    folder: Path  # temporary
    project: Project | None
    progress: Progress
    _scanned: dict[tuple[str, str, str], Scanned] = field(default_factory=dict)

    def download(
        self, requirement: Requirement, platform: platforms.Platform, python: str = _THIS_PYTHON
    ) -> Path:
        if own.owns(self.project, requirement.name):
            raise InputError(
                f"{requirement.name} is one of this project's names, and is not looked up: on an "
                "index it may be someone else's.",
                "Give the path of the wheel, or of its folder.",
            )
        destination = Path(tempfile.mkdtemp(dir=self.folder))
        text = f"{requirement.name}{requirement.specifier}"
        with self.progress.step(f"Downloading {text}"):
            process.run(
                [
                    *(sys.executable, "-m", "pip", "download", "--no-deps", "--no-input"),
                    *("--only-binary=:all:", "--disable-pip-version-check"),
                    *(f"--platform={tag}" for tag in _tags(platform)),
                    *(f"--python-version={python}", "--dest", destination, "--", text),
                ],
                what=f"Downloading {text}",
                cwd=destination,  # or pip would take a folder of that name
            )
        (path,) = destination.glob("*.whl")
        return path

    def resolve(self, wheels: Sequence[Scanned]) -> tuple[dict[Scanned, Resolved], list[Finding]]:
        resolved, findings = {}, []
        for scanned in wheels:
            if scanned.natives:
                try:
                    resolved[scanned] = self._resolve(scanned, wheels)
                except (CommandError, InputError) as error:
                    message = f"Its requirements were not followed. {error.message}"
                    fix = "Check the requirement and the index, or pass the required wheels too."
                    findings.append(scanned.finding(Rule.UNRESOLVED, message, fix))
        return resolved, findings

    def _resolve(self, scanned: Scanned, wheels: Sequence[Scanned]) -> Resolved:
        where = scanned.natives[0].platform
        platform, python = _platform(where), _python(scanned)
        known = supply.gather(scanned, where, wheels)
        never = self._never_asked(wheels)
        resolved = Resolved()

        def fetch(pins: Sequence[Requirement]) -> None:
            for pin in pins:
                key = (str(pin), platform.name, python)
                if key not in self._scanned:
                    self._scanned[key] = scan(wheel.load(self.download(pin, platform, python)))
                resolved.wheels.append(self._scanned[key])

        # NVIDIA's wheels are known by name, but only their oldest admitted release shows whether
        # every symbol is there.
        linked = {
            holder
            for native in scanned.natives
            for name in native.binary.needed
            for holder in providers.of_library(name, where.system)
        }
        floors = [
            declared.requirement
            for component, declared in known.nvidia.items()
            if component in linked
            and declared.extra is None
            and declared.name in (component.distribution, providers.TOOLKIT)
            and any(each.operator in (">=", "==", "~=") for each in declared.requirement.specifier)
        ]
        oldest = self._compile(floors, platform, python, never, "--resolution=lowest")
        wanted = {each.distribution for each in linked}
        fetch([pin for pin in oldest if canonicalize_name(pin.name) in wanted])
        resolved.pins += oldest

        if _has_open_links(scanned, wheels, resolved):
            unseen = [each.requirement for each in known.unseen.values() if each.extra is None]
            resolved.pins += self._compile(unseen, platform, python, never)
        if _has_open_links(scanned, wheels, resolved):
            unseen_now = supply.gather(scanned, where, wheels, resolved.pins).unseen
            fetch([pin for pin in resolved.pins if canonicalize_name(pin.name) in unseen_now])
        return resolved

    def _never_asked(self, wheels: Sequence[Scanned]) -> set[str]:
        names = {each.name for each in wheels}
        for package in self.project.packages if self.project else ():
            names |= {
                package.name,
                *(distribution_name(package.name, each) for each in variants.NAMES),
            }
        return set(map(canonicalize_name, names))

    def _compile(
        self,
        requirements: Sequence[Requirement],
        platform: platforms.Platform,
        python: str,
        never: set[str],
        *options: str,
    ) -> list[Requirement]:
        """Exact versions for `requirements` and all that they require, from metadata alone."""
        lines = [
            f"{each.name}[{','.join(each.extras)}]{each.specifier}".replace("[]", "")
            for each in requirements
            # A URL in a wheel's metadata is that wheel's choice, not the user's.
            if not each.url
            and canonicalize_name(each.name) not in never
            and not own.owns(self.project, each.name)
            and not re.search(r"\.(whl|zip|gz|tar|tgz|bz2|xz|zst)$", each.name)  # read as a path
        ]
        if not lines:
            return []
        wanted, excluded = self.folder / "requirements.in", self.folder / "excluded.txt"
        wanted.write_text("\n".join(lines), encoding="utf-8")
        excluded.write_text("\n".join(never), encoding="utf-8")
        with self.progress.step(f"Resolving {listed(lines, 3)}"):
            result = installer.uv(
                *("pip", "compile", wanted, "--excludes", excluded, "--only-binary=:all:"),
                *("--python", sys.executable, "--python-version", python),
                *(
                    "--python-platform",
                    platform.uv_name.replace(f"2_{platforms.GLIBC_MINOR}", f"2_{_NEWEST_GLIBC}"),
                ),
                *("--no-header", "--no-annotate", *options),
                what="Resolving",
            )
        return [Requirement(line) for line in result.stdout.splitlines() if "==" in line]


def _has_open_links(scanned: Scanned, wheels: Sequence[Scanned], resolved: Resolved) -> bool:
    linkage = Linkage(wheels, {scanned: resolved})
    links = (link for native in scanned.natives for link in linkage.links(native))
    return any(link.source == "unknown" for link in links)


def _platform(where: OsArch) -> platforms.Platform:
    if platform := platforms.among([where]):
        return platform
    raise InputError(f"--resolve knows {', '.join(platforms.PLATFORMS)}, but not {where}.")


def _python(scanned: Scanned) -> str:
    """The one Python that the wheel is for, or else the one that is running."""
    named = filter(None, map(pythons.only_one_for, scanned.wheel.tags))
    return next(named, pythons.running()).version


def _tags(platform: platforms.Platform) -> list[str]:
    if platform.system == "darwin":
        return [f"macosx_26_0_{platform.machine}"]  # pip adds the older ones
    if platform.system != "linux":
        return [platform.wheel_tag]
    eras = [*(f"_2_{minor}" for minor in range(_NEWEST_GLIBC, 4, -1)), "2014"]
    return [f"manylinux{era}_{platform.machine}" for era in eras]
