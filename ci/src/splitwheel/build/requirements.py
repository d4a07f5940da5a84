"""A package's requirement lists for one target, as dependencies.yaml generates them."""

import contextlib
import dataclasses
import io
import tomllib
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import rapids_dependency_file_generator as generator
import yaml
from packaging.requirements import InvalidRequirement, Requirement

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
    parsed = _parse(file)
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


def _parse(file: Path) -> generator.Config:
    try:
        document = yaml.safe_load(config.read_text(file))
        # Checked here because the generator prints its complaint and raises a bare one.
        jsonschema.validate(document, _schema())
    except yaml.YAMLError as error:
        raise InputError(f"{file} is not valid YAML: {error}", "Correct that line.") from error
    except jsonschema.ValidationError as error:
        raise InputError(
            f"{file} cannot be used at {error.json_path}: {error.message}.",
            "Correct it; its format is that of rapids-dependency-file-generator.",
        ) from error
    return generator.parse_config(document, file)


def _schema() -> dict[str, object]:
    text = Path(generator.__file__).with_name("schema.json").read_text(encoding="utf-8")
    return dict(yaml.safe_load(text))


def _generate(parsed: generator.Config, key: str, target: Target) -> list[str]:
    """The generator's only public output is text, so read the list back from that."""
    entry = parsed.files[key]
    as_dependencies = dataclasses.replace(entry, extras=generator.FileExtras("project"))
    matrix = matrix_entry(target.toolkit, target.platform.name)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as text:
            generator.make_dependency_files(
                parsed_config=dataclasses.replace(parsed, files={key: as_dependencies}),
                file_keys=[key],
                output={generator.Output.PYPROJECT},
                matrix={name: [value] for name, value in matrix.items()},
                prepend_channels=[],
                to_stdout=True,
            )
        return [
            str(Requirement(each))
            for each in tomllib.loads(text.getvalue())["project"]["dependencies"]
        ]
    except KeyError as error:
        problem = f"it includes {error}, which is not under `dependencies`"
    except (InvalidRequirement, ValueError, TypeError) as error:
        problem = str(error)
    raise InputError(
        f"files.{key} in dependencies.yaml gives no list for {target}: {problem}",
        "Correct that list. One with `matrices` needs an entry for each variant, or a fallback.",
    )
