"""The backend that rapids-build-backend wraps. It completes pyproject.toml for scikit-build-core.

rapids-build-backend has generated the requirements by then, and puts the file back afterwards.
"""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import tomlkit

from splitwheel_backend.hooks import pyproject
from splitwheel_backend.model import files
from splitwheel_backend.model.builds import Build
from splitwheel_backend.model.job import Job

_WORK: ContextVar[tuple[Build, Job] | None] = ContextVar("work", default=None)


@contextmanager
def building(build: Build, job: Job) -> Iterator[None]:
    token = _WORK.set((build, job))
    try:
        yield
    finally:
        _WORK.reset(token)


def _hook(name: str) -> Callable[..., Any]:
    def hook(*arguments: object) -> Any:
        if (work := _WORK.get()) is None:
            raise SystemExit(
                f"error: {__name__} cannot build a package by itself.\n"
                "Run `splitwheel init --update`, which sets build-system.build-backend."
            )
        build, job = work
        document = files.toml(build.package.file)
        if build.library.project.is_adopted:
            derived = copy.deepcopy(build.package.pyproject)
            document |= derived | {"tool": document["tool"] | derived["tool"]}
        os.environ.update(pyproject.complete(document, build, job))
        build.package.file.write_text(tomlkit.dumps(document), encoding="utf-8")
        return getattr(import_module("scikit_build_core.build"), name)(*arguments)

    return hook


get_requires_for_build_wheel = _hook("get_requires_for_build_wheel")
get_requires_for_build_editable = _hook("get_requires_for_build_editable")
prepare_metadata_for_build_wheel = _hook("prepare_metadata_for_build_wheel")
prepare_metadata_for_build_editable = _hook("prepare_metadata_for_build_editable")
build_wheel = _hook("build_wheel")
build_editable = _hook("build_editable")
