"""The one caller of the PEP 517 hooks: runs a source tree's own backend, as pip would."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import build
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from splitwheel.common import installer, process, tools
from splitwheel.common.errors import CommandError, InputError, SplitwheelError
from splitwheel.common.progress import SILENT, Progress

Kind = Literal["wheel", "sdist"]

_TORCH_CURE = (
    "Name the releases of PyTorch: `splitwheel init --torch 2.11`, or tool.splitwheel.torch."
)


@dataclass(frozen=True)
class Frontend:
    """Backends write into `source`, so give it a copy. Build environments are cached."""

    source: Path  # the folder of pyproject.toml or setup.py
    progress: Progress = SILENT
    python: Path | None = None  # the interpreter; by default, the running one
    config_settings: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)  # over `tools.environment()`
    path: Sequence[Path] = ()  # goes first on PATH
    requirements: Sequence[str] = ()  # to install beside those that the project lists
    supplied: Mapping[str, str] = field(default_factory=dict)  # versions that `environment` brings
    log: Path | None = None
    on_line: Callable[[str], None] | None = None
    what: str = "The project's build backend"  # names the step in an error

    def wheel(self, out: Path) -> Path:
        with self._builder("wheel") as builder:
            return Path(builder.build("wheel", out, self.config_settings))

    def sdist(self, out: Path) -> Path:
        with self._builder("sdist") as builder:
            return Path(builder.build("sdist", out, self.config_settings))

    def metadata(self, out: Path) -> Path | None:
        """Return a .dist-info folder, or None if the backend can tell only by building a wheel."""
        with self._builder("wheel") as builder:
            folder = builder.prepare("wheel", out, self.config_settings)
        return Path(folder) if folder else None

    def asked_for(self) -> set[str]:
        """Return what the backend needs for a wheel, beyond build-system.requires."""
        with self._builder("wheel") as builder:
            return builder.get_requires_for_build("wheel", self.config_settings)

    @contextmanager
    def _builder(self, kind: Kind) -> Iterator[build.ProjectBuilder]:
        """Install what is listed, and then what the backend asks for."""
        try:
            listed = {*build.ProjectBuilder(self.source).build_system_requires, *self.requirements}
            with self._logging_warnings():
                asked = self._with(listed).get_requires_for_build(kind, self.config_settings)
                yield self._with(listed | asked)
        except (build.BuildBackendException, build.BuildException) as error:
            if isinstance(cause := getattr(error, "exception", None), SplitwheelError | OSError):
                if isinstance(cause, CommandError) and "No module named 'torch'" in cause.output:
                    cause.remedy = _TORCH_CURE
                raise cause from None
            raise InputError(
                f"The build backend of {self.source.name} cannot be used: {error}",
                "Correct [build-system] in its pyproject.toml.",
            ) from error

    @contextmanager
    def _logging_warnings(self) -> Iterator[None]:
        """Keep the backend's Python warnings with the rest of what it prints."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        if self.log and caught:
            with self.log.open("a", encoding="utf-8") as file:
                file.writelines(dict.fromkeys(f"warning: {each.message}\n" for each in caught))

    def _is_lacking(self, text: str) -> bool:
        if not self.supplied:
            return True
        requirement = Requirement(text)
        version = self.supplied.get(canonicalize_name(requirement.name))
        if version and not requirement.marker and version not in requirement.specifier:
            raise InputError(
                f"The project's build requires {text}, and this build is for version {version}.",
                "Widen that requirement in [build-system], or leave that version out.",
            )
        return version is None

    def _with(self, requirements: set[str]) -> build.ProjectBuilder:
        listed = sorted(filter(self._is_lacking, requirements))
        venv = installer.cached_venv("build requirements", listed, self.progress, self.python)
        environment = tools.environment() | dict(self.environment)
        first = [*self.path, installer.scripts_of(venv)]
        environment["PATH"] = os.pathsep.join([*map(str, first), environment["PATH"]])

        def run(
            cmd: Sequence[str],
            cwd: str | None = None,
            extra_environ: Mapping[str, str] | None = None,
        ) -> None:
            env = {**environment, **(extra_environ or {})}
            process.run(
                cmd, what=self.what, cwd=self.source, env=env, log=self.log, on_line=self.on_line
            )

        return build.ProjectBuilder(self.source, os.fspath(installer.python_of(venv)), run)
