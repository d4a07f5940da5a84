"""A package's requirement lists for one target, as dependencies.yaml generates them."""

import dataclasses
import functools
import json
import tempfile
import tomllib
import warnings
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import rapids_dependency_file_generator as generator
import yaml
from packaging.requirements import Requirement

from splitwheel import config
from splitwheel.config import Package
from splitwheel.errors import InputError
from splitwheel.plan import Target
from splitwheel.templates.backend.naming import matrix_entry


@dataclass(frozen=True)
class Requirements:
    build: list[str]
    run: list[str]


def requirements_of(package: Package, target: Target) -> Requirements:
    file = target.project.root / "dependencies.yaml"
    parsed = _parse(file, config.read_text(file))
    lists = {
        "build-system": package.pyproject.get("build-system", {}).get("requires", []),
        "project": package.pyproject["project"].get("dependencies", []),
    }
    for key, entry in parsed.files.items():
        ours = (file.parent / entry.pyproject_dir).resolve() == package.folder
        if ours and entry.extras and generator.Output.PYPROJECT in entry.output:
            lists[entry.extras.table] = _generate(parsed, key, target)
    backend = package.pyproject.get("tool", {}).get("rapids-build-backend", {})
    build = lists.get("tool.rapids-build-backend", backend.get("requires", []))
    return Requirements([*lists["build-system"], *build], lists["project"])


@functools.lru_cache(maxsize=1)  # every wheel asks, and checking the schema is slow
def _parse(file: Path, text: str) -> generator.Config:
    schema = Path(generator.__file__).with_name("schema.json").read_text(encoding="utf-8")
    try:
        document = yaml.safe_load(text)
        # Checked here because the generator prints its complaint and raises a bare one.
        jsonschema.validate(document, json.loads(schema))
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {error}", "Correct that line.") from error
    except jsonschema.ValidationError as error:
        raise InputError(
            f"{file} cannot be used at {error.json_path}: {error.message}.",
            "Correct it; its format is that of rapids-dependency-file-generator.",
        ) from error
    with warnings.catch_warnings(action="ignore"):  # the backend's log has them
        return generator.parse_config(document, file)


def _generate(parsed: generator.Config, key: str, target: Target) -> list[str]:
    """The generator's only public output is a file, so have it write one and read that."""
    matrix = matrix_entry(target.toolkit, target.platform.name)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pyproject.toml")
        file.write_text("[project]\n")
        entry = dataclasses.replace(
            parsed.files[key], pyproject_dir=file.parent, extras=generator.FileExtras("project")
        )
        try:
            generator.make_dependency_files(
                # It takes a relative path to its config, which on Windows cannot cross drives.
                parsed_config=dataclasses.replace(parsed, path=file, files={key: entry}),
                file_keys=[key],
                output={generator.Output.PYPROJECT},
                matrix={name: [value] for name, value in matrix.items()},
                prepend_channels=[],
                to_stdout=False,
            )
            listed = tomllib.loads(file.read_text())["project"]["dependencies"]
            return [str(Requirement(each)) for each in listed]
        except KeyError as error:
            problem = f"it includes {error}, which is not under `dependencies`"
        except (ValueError, TypeError) as error:
            problem = str(error)
    raise InputError(
        f"files.{key} in dependencies.yaml gives no list for {target}: {problem}",
        "Correct that list. One with `matrices` needs an entry for each variant, or a fallback.",
    )
