"""The PEP 517 backend of split wheels, for library packages and thin packages alike.

A hook runs rapids-build-backend, which generates the package's requirements and calls `inner`,
which adds all that follows from the variant and calls scikit-build-core.
"""

from typing import Any, NoReturn

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]

_Settings = dict[str, Any] | None


def get_requires_for_build_wheel(config_settings: _Settings = None) -> Any:
    return _call("get_requires_for_build_wheel", config_settings)


def get_requires_for_build_editable(config_settings: _Settings = None) -> Any:
    return _call("get_requires_for_build_editable", config_settings)


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: _Settings = None
) -> Any:
    return _call("prepare_metadata_for_build_wheel", metadata_directory, config_settings)


def prepare_metadata_for_build_editable(
    metadata_directory: str, config_settings: _Settings = None
) -> Any:
    return _call("prepare_metadata_for_build_editable", metadata_directory, config_settings)


def build_wheel(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> Any:
    return _call("build_wheel", wheel_directory, config_settings, metadata_directory)


def build_editable(
    wheel_directory: str, config_settings: _Settings = None, metadata_directory: str | None = None
) -> Any:
    return _call("build_editable", wheel_directory, config_settings, metadata_directory)


def build_sdist(sdist_directory: str, config_settings: _Settings = None) -> NoReturn:
    raise SystemExit(
        "error: This package has no source distribution: it needs the rest of its repository.\n"
        "Build a wheel (`python -m build --wheel`), or use `splitwheel build`."
    )


def _call(hook: str, *arguments: object) -> Any:
    # Imported here, so that splitwheel can use the model without the build's requirements.
    from splitwheel_backend import outer

    return outer.call(hook, *arguments)
