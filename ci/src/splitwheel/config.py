"""`[tool.splitwheel]`: one typed model, in which an unknown key is an error."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from splitwheel import nvidia
from splitwheel.errors import InputError
from splitwheel.platforms import PLATFORMS
from splitwheel.templates.backend.project import BACKUP_FILE

PYPI_FILE_LIMIT = 100 * 2**20

_UNITS = {"b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _size(value: object) -> object:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*", value.lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f'{value!r} is not a size; write it like "300 kB", "10 MB" or "100 MiB"')
    return int(float(match[1]) * _UNITS[match[2]])


def _platform(name: str) -> str:
    if name not in PLATFORMS:
        raise ValueError(f"unknown platform {name!r}; valid ones: {', '.join(PLATFORMS)}")
    return name


def _architecture(value: str) -> str:
    if not re.fullmatch(r"\d{2,3}[af]?(-real|-virtual)?", value):
        raise ValueError(
            f'{value!r} is not a GPU architecture; write "80-real" for machine code, '
            '"90-virtual" for PTX, or "90" for both'
        )
    return value


Size = Annotated[int, BeforeValidator(_size), Field(gt=0)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Defines = dict[str, bool | int | str]


def _key(field: str) -> str:
    return field.replace("_", "-")


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(alias_generator=_key, frozen=True, strict=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: object) -> object:
        valid = [_key(field) for field in cls.model_fields]
        for key in table if isinstance(table, dict) else ():
            if key not in valid:
                raise ValueError(f"unknown key {key!r}; valid keys: {', '.join(valid)}")
        return table


class Budgets(_Table):
    library: Size = PYPI_FILE_LIMIT
    thin: Size = PYPI_FILE_LIMIT


class Waiver(_Table):
    """An audit finding that the project accepts. `wheel` and `file` are glob patterns."""

    code: Text
    reason: Text
    wheel: str = "*"
    file: str = "*"


class Variant(_Table):
    platforms: list[Annotated[str, AfterValidator(_platform)]] = Field(
        ["linux-x86_64"], min_length=1
    )
    toolkit: str | None = None
    architectures: list[Annotated[str, AfterValidator(_architecture)]] = []
    cmake_defines: Defines = {}


class Settings(_Table):
    thin: Text
    source: str = ""  # where the workflows install splitwheel from
    manage_workflows: bool = True
    extra_sources: list[Text] = []  # staged too, for a build that reads outside its own folder
    variants: dict[str, Variant] = Field(min_length=1)
    cuda_libraries: list[str] = []
    version_function: Annotated[str, StringConstraints(pattern=r"^[A-Za-z_]\w*$")] | None = None
    cmake_defines: Defines = {}
    budgets: Budgets = Budgets()
    waivers: list[Waiver] = []

    @pydantic.model_validator(mode="after")
    def _agree_with_nvidia(self) -> Self:
        for name, variant in self.variants.items():
            nvidia.check_variant(name, variant.toolkit, variant.architectures)
        for component in self.cuda_libraries:
            nvidia.check_component(component)
        return self


@dataclass(frozen=True)
class Package:
    """One half of a pair. `name` has no variant suffix."""

    name: str
    folder: Path
    pyproject: dict[str, Any]

    @property
    def normalised(self) -> str:
        return canonicalize_name(self.name)


@dataclass(frozen=True)
class Project:
    root: Path
    version: str
    library: Package
    thin: Package
    settings: Settings


def read_text(file: Path) -> str:
    """A file that people edit: with any line ends, and with or without a byte-order mark."""
    try:
        data = file.read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.", "Restore the file.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8: {error}.", "Save it as UTF-8.") from error
    # Text pasted from a web page has no-break spaces. Before any quote they can only mean spaces.
    text = re.sub(r"\r\n?", "\n", text)
    return re.sub(r"""(?m)^[^"'\n]*\xa0""", lambda start: start[0].replace("\xa0", " "), text)


def find(start: Path) -> Project | None:
    """The project that holds the folder `start`, if there is one."""
    start = start.resolve()
    for root in (start, *start.parents):
        if (root / "dependencies.yaml").is_file():
            files = sorted(root.glob("*/pyproject.toml"))
            if ours := [file for file in files if "tool.splitwheel" in read_text(file)]:
                return _load(root, ours)
    return None


def load(start: Path) -> Project:
    if not start.is_dir():
        raise InputError(f"{start} is not a folder.", "Give --project the project's folder.")
    if project := find(start):
        return project
    raise InputError(
        f"No project at or above {start.resolve()}: that is a folder with dependencies.yaml and "
        "a */pyproject.toml that has [tool.splitwheel].",
        "Name the project with --project, or make one with `splitwheel init`.",
    )


def _load(root: Path, files: list[Path]) -> Project | None:
    packages = [_package(file.parent) for file in files]
    libraries = [each for each in packages if "splitwheel" in each.pyproject.get("tool", {})]
    if not libraries:
        return None
    if len(libraries) > 1:
        raise InputError(
            f"{libraries[0].folder} and {libraries[1].folder} both have [tool.splitwheel].",
            "Keep the table in the library package alone.",
        )
    (library,) = libraries
    settings = _settings(library)
    thin = (library.folder / settings.thin).resolve()
    if thin == library.folder or not thin.is_relative_to(root) or not thin.is_dir():
        raise InputError(
            f"tool.splitwheel.thin is {settings.thin!r}, which is no other folder inside {root}.",
            f"Give the thin package's folder, relative to {library.folder}.",
        )
    return Project(root, read_version(root / "VERSION"), library, _package(thin), settings)


def _package(folder: Path) -> Package:
    file = folder / "pyproject.toml"
    if (original := folder / BACKUP_FILE).exists():
        raise InputError(
            f"A build was killed, or is running, and has {file} edited.",
            f"If none is running, move {original} back over it.",
        )
    try:
        pyproject = tomllib.loads(read_text(file))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.", "Correct that line.") from error
    name = pyproject.get("project", {}).get("name")
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name):
        raise InputError(
            f"{file} has no valid project.name.", "Set it to the name without a variant suffix."
        )
    return Package(name, folder, pyproject)


def _settings(library: Package) -> Settings:
    try:
        return Settings.model_validate(library.pyproject["tool"]["splitwheel"])
    except pydantic.ValidationError as error:
        problems = "".join(
            f"\n  {'.'.join(map(str, ('tool.splitwheel', *problem['loc'])))}: "
            + problem["msg"].removeprefix("Value error, ")
            for problem in error.errors()
        )
        raise InputError(
            f"{library.folder / 'pyproject.toml'} has settings that cannot be used:{problems}",
            "Correct them; docs/splitwheel/reference/configuration.md describes each key.",
        ) from error


def read_version(file: Path) -> str:
    text = read_text(file).strip()
    try:
        return str(Version(text))
    except InvalidVersion as error:
        raise InputError(
            f"{file} holds {text!r}, which is not a version.", "Write one like 1.2.3."
        ) from error
