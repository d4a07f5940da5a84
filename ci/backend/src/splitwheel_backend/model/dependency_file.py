"""Reads dependencies.yaml, and refuses what its generator would pass over in silence."""

import functools
import json
import re
from collections.abc import Iterator
from fnmatch import fnmatch
from importlib import resources
from pathlib import Path
from typing import Any

import jsonschema
import rapids_dependency_file_generator as generator
import yaml

from splitwheel_backend.model import files, platforms
from splitwheel_backend.model.errors import InputError

Document = dict[str, Any]

NO_CUDA = "none"
_RELEASES = [f"{major}.{minor}" for major in range(10, 20) for minor in range(20)]
_TABLES = re.compile(
    r"build-system|project|project\.optional-dependencies|dependency-groups|tool\..+"
)


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # Here, since keys that `<<` merges in later may rightly repeat.
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            where = f"line {key.start_mark.line + 1}"
            if key.tag == "tag:yaml.org,2002:merge":
                continue
            if key.tag != "tag:yaml.org,2002:str":
                name = f" {key.value}" if isinstance(key.value, str) else ""
                raise yaml.YAMLError(f"the key{name} on {where} is no string; put it in quotes.")
            if key.value in seen:
                raise yaml.YAMLError(f"the key {key.value!r} on {where} repeats an earlier one.")
            seen.add(key.value)
        return node


@functools.lru_cache(maxsize=1)  # every wheel asks, and checking the schema is slow
def parse(file: Path, content: bytes) -> Document:
    schema = json.loads((resources.files(generator) / "schema.json").read_bytes())
    try:
        parsed = yaml.load(content, _Loader)
        # YAML takes one for part of a word, so a pasted matrix would silently match nothing.
        if "\\xa0" in ascii(parsed):
            raise yaml.YAMLError("it holds a no-break space.")
        # Checked here because the generator prints its complaint and raises a bare one.
        jsonschema.validate(parsed, schema)
    except (yaml.YAMLError, ValueError) as error:  # ValueError is for a date such as 2024-13-01
        raise InputError(f"{file} is not valid YAML: {error}", files.PLAIN_TEXT) from error
    except jsonschema.ValidationError as error:
        cause = error
        while cause.context:  # of the forms that a value may have, the first names the choices
            cause = cause.context[0]
        raise InputError(
            f"{file} cannot be used at {error.json_path}: {cause.message}.",
            "Correct it; its format is that of rapids-dependency-file-generator.",
        ) from error
    return dict(parsed)


def check(file: Path, document: Document, folder: Path, cuda: str) -> None:
    """For the package in `folder`, when it is built with the CUDA release `cuda`."""
    problems = [*_misplaced_lists(file, document), *_dead_entries(file, document, folder, cuda)]
    if problems:
        listed = "".join(f"\n  {text}" for text in dict.fromkeys(problems))
        raise InputError(f"{file} would lose requirements:{listed}", "Correct it.")


def _for_pyproject(file: Path, document: Document) -> Iterator[tuple[str, Document, Path]]:
    for key, entry in document["files"].items():
        if "pyproject" in entry["output"]:
            yield key, entry, (file.parent / entry.get("pyproject_dir", "python")).resolve()


def _misplaced_lists(file: Path, document: Document) -> Iterator[str]:
    taken: dict[object, str] = {}
    for key, entry, folder in _for_pyproject(file, document):
        extras = entry.get("extras", {})
        table = extras.get("table", "")
        if not (folder / "pyproject.toml").is_file():
            name = entry.get("pyproject_dir", "python")
            yield f"files.{key}.pyproject_dir is {name!r}, which holds no pyproject.toml"
        if not _TABLES.fullmatch(table):
            yield f"files.{key}.extras.table is {table!r}, which is no table of requirements"
        elif (table in ("project", "build-system")) == ("key" in extras):
            article = "no" if "key" in extras else "a"
            yield f"files.{key}.extras must have {article} `key` for {table}"
        if (first := taken.setdefault((folder, table, extras.get("key")), key)) != key:
            yield f"files.{key} would replace the list of files.{first}; merge their `includes`"


def _dead_entries(file: Path, document: Document, folder: Path, cuda: str) -> Iterator[str]:
    # A key that another output gives values to is meant for that output.
    keys = {"cuda", "arch"}.union(*(e.get("matrix", ()) for e in document["files"].values()))
    ours = [entry for _, entry, place in _for_pyproject(file, document) if place == folder]
    for name in (name for entry in ours for name in entry["includes"] if isinstance(name, str)):
        for specific in document["dependencies"].get(name, {}).get("specific", ()):
            if "pyproject" in specific["output_types"]:
                matrices = [item["matrix"] or {} for item in specific["matrices"]]
                for problem in _dead_matrices(matrices, keys, cuda):
                    yield f"dependencies.{name} has {problem}"


def _dead_matrices(matrices: list[Document], keys: set[str], cuda: str) -> Iterator[str]:
    architectures = sorted({platform.os_arch.arch for platform in platforms.PLATFORMS.values()})
    patterns = [str(matrix["cuda"]) for matrix in matrices if "cuda" in matrix]
    for matrix in matrices:
        for key, value in matrix.items():
            if key not in keys:
                yield f"the matrix key {key!r}, and a wheel's build sets only cuda and arch"
            elif key == "cuda" and not any(fnmatch(r, str(value)) for r in (*_RELEASES, NO_CUDA)):
                yield f'`cuda: "{value}"`, which matches no release; write "12.*" or "{NO_CUDA}"'
            elif key == "arch" and not any(fnmatch(name, str(value)) for name in architectures):
                yield f"`arch: {value}`, which is none of {', '.join(architectures)}"
    major = cuda.partition(".")[0]
    near = [pattern for pattern in patterns if pattern.startswith(f"{major}.")]
    if near and not any(fnmatch(cuda, pattern) for pattern in patterns):
        yield f'`cuda: "{near[0]}"` but nothing for this build\'s {cuda}; add "{major}.*" after it'
