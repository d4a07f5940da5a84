"""Reads what CMake's file API says of a configured project: what it would build and install."""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path, PurePosixPath
from typing import Any

from splitwheel.init import bindings, cuda

INSTALL_TARGETS = "SPLITWHEEL_INSTALL_TARGETS"

_HEADERS = {".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl"}

Json = dict[str, Any]


@dataclass(frozen=True)
class Library:
    target: str
    file: str
    version: str | None


@dataclass(frozen=True)
class Survey:
    version: str | None
    description: str
    libraries: list[Library]  # the shared ones that are installed, in load order
    uninstalled: dict[str, list[str]]  # the other shared ones, each with those that it needs
    modules: list[bindings.Module]  # Python's extension modules, installed or not
    archives: list[str]
    programs: list[str]
    headers: int
    configs: dict[str, list[str]]  # each package for find_package, with its imported targets
    pc_files: list[str]
    languages: set[str]
    includes_cuda: bool  # as a library must that opens the driver itself
    cuda_options: list[str]
    separable: list[str]  # targets whose device code is linked
    link_items: list[str]  # what the installed binaries link from outside the project
    compile_flags: set[str]
    names: frozenset[str]  # the identifiers in its sources, and in the project's headers
    missing: list[Path]  # named by an install rule, but not among the sources
    absolute: list[str]  # install destinations outside the prefix
    compiles_libraries: bool  # of any kind, installed or not

    @property
    def is_headers_only(self) -> bool:
        return self.headers > 0 and not self.compiles_libraries


def ask(build: Path) -> None:
    query = build / ".cmake/api/v1/query"
    query.mkdir(parents=True)
    (query / "codemodel-v2").touch()


def cache_of(build: Path) -> dict[str, tuple[str, str]]:
    """Each variable's type and value. The file API has no cache for a configure that failed."""
    text = _text(build / "CMakeCache.txt")
    return {n: (kind, v) for n, kind, v in re.findall(r"^([\w.+-]+):(\w+)=(.*)", text, re.M)}


def commands_of(build: Path) -> str:
    """Its custom commands."""
    return "\n".join(re.findall(r"(?m)^  COMMAND = .*", _text(build / "build.ninja")))


def read(source: Path, build: Path, components: Collection[str] = ()) -> Survey:
    """`components` are those to install. With none, all are."""
    folder = build / ".cmake/api/v1/reply"

    def load(entry: Json) -> Json:
        return dict(json.loads(_text(folder / entry["jsonFile"])))

    index = load({"jsonFile": max(folder.glob("index-*.json")).name})["reply"]
    (model,) = load(index["codemodel-v2"])["configurations"]
    targets = {entry["id"]: load(entry) for entry in model["targets"]}
    cache = {name: value for name, (_, value) in cache_of(build).items()}
    reached = _installing_folders(build)
    rules = [
        rule
        for directory in model["directories"]
        if build / directory["build"] in reached
        for rule in load(directory)["installers"]
        if (rule["component"] in components if components else not rule.get("isExcludeFromAll"))
    ]
    rules += [
        {"type": "target", "targetId": id, "paths": [target["nameOnDisk"]]}
        for id, target in targets.items()
        if target["name"] in cache.get(INSTALL_TARGETS, "").split(";")
        or _is_copied(target, rules, build)
    ]
    folders = [build / directory["build"] for directory in model["directories"]]
    own = [targets[t["id"]] for t in model["targets"] if folders[t["directoryIndex"]] in reached]
    installed = [targets[id] for id in _in_load_order(targets) if _files_of(id, rules)]
    used = [targets[id] for id in _closure(targets, [each["id"] for each in installed])]
    modules = [
        bindings.describe(
            target,
            lambda user: [targets[id] for id in _closure(targets, _needs(user))],
            own,
            is_installed=target in installed,
        )
        for target in own
        if bindings.is_module(target)
    ]
    linked = list(dict.fromkeys(item for target in installed for item in _link_items(target)))
    own, installed = ([t for t in some if not bindings.is_module(t)] for some in (own, installed))
    groups = [group for target in used for group in target.get("compileGroups", ())]
    named = [
        (rule, build / path if rule["type"] == "export" else path)
        for rule in rules
        if rule["type"] in ("file", "directory", "fileSet", "export")
        for path in _paths(rule)
    ]
    files = [file for _, path in named for file in _expanded(source / path)]
    return Survey(
        version=cache.get("CMAKE_PROJECT_VERSION") if _states_a_version(source, model) else None,
        description=cache.get("CMAKE_PROJECT_DESCRIPTION", ""),
        libraries=[_library(each, rules) for each in _of_type(installed, "SHARED_LIBRARY")],
        uninstalled={
            target["name"]: [
                needed["name"]
                for needed in (targets[id] for id in _closure(targets, _needs(target)))
                if needed["type"] == "SHARED_LIBRARY"
            ]
            for target in _of_type(own, "SHARED_LIBRARY")
            if target not in installed
        },
        modules=sorted(modules, key=lambda module: module.name),
        archives=[each["nameOnDisk"] for each in _of_type(installed, "STATIC_LIBRARY")],
        programs=[each["nameOnDisk"] for each in _of_type(installed, "EXECUTABLE")],
        headers=sum(file.suffix in _HEADERS for file in set(files)),
        configs=_configs([(rule, source / path) for rule, path in named]),
        pc_files=[file.name for file in files if file.suffix == ".pc"],
        languages={group["language"] for group in groups},
        includes_cuda=any(
            Path(folder["path"], "cuda_runtime_api.h").is_file()
            for group in groups
            for folder in group.get("includes", ())
        ),
        cuda_options=sorted(
            (name for name in cache if re.fullmatch(r"(?!CMAKE_)(\w+_)?CUDA", name)), key=len
        ),
        separable=[each["name"] for each in used if _is_separable(each, build)],
        link_items=linked,
        compile_flags={
            flag.strip('"')
            for group in groups
            for fragment in group.get("compileCommandFragments", ())
            for flag in fragment["fragment"].split()
        },
        names=cuda.names_in(
            {source / each["path"] for target in used for each in target.get("sources", ())}
            | {file for file in source.rglob("*") if file.suffix in _HEADERS}
        ),
        missing=[
            path
            for rule, path in named
            if not (path.is_absolute() or (source / path).exists() or rule.get("isOptional"))
        ],
        compiles_libraries=any(
            re.fullmatch(r"(SHARED|STATIC|MODULE)_LIBRARY", target["type"])
            for target in (*own, *installed)
        ),
        absolute=sorted(
            {
                place
                for rule in rules
                if Path(place := rule.get("destination", "")).is_absolute()
                and not place.startswith(cache["CMAKE_INSTALL_PREFIX"])
                and not (modules and re.search(r"/(site|dist)-packages", place))  # redirected
            }
        ),
    )


def _is_copied(target: Json, rules: list[Json], build: Path) -> bool:
    """As by install(FILES $<TARGET_FILE:name>)."""
    copied = {build / path for rule in rules if rule["type"] == "file" for path in _paths(rule)}
    files = [(build / artifact["path"]).as_posix() for artifact in target.get("artifacts", ())]
    # The real file of a library has its version behind the artifact's name.
    return any(re.sub(r"(\.\d+)*$", "", path.as_posix()) in files for path in copied)


def _installing_folders(build: Path) -> set[Path]:
    """`cmake --install` passes over a folder that is EXCLUDE_FROM_ALL. The file API does not."""
    found = [build]
    for folder in found:
        script = _text(folder / "cmake_install.cmake")
        found += map(Path, re.findall(r'include\("(.+)/cmake_install\.cmake"\)', script))
    return set(found)


def _states_a_version(source: Path, model: Json) -> bool:
    """If the top project() has no VERSION, CMake reports that of the first subproject with one."""
    text = re.sub(r"#.*", "", _text(source / "CMakeLists.txt"))
    is_stated = re.search(r"(?i:\bproject)\s*\([^)]*\bVERSION\b", text)
    return bool(is_stated) or len(model["projects"]) == 1


def _text(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""


def _of_type(targets: list[Json], kind: str) -> list[Json]:
    return [target for target in targets if target["type"] == kind]


def _needs(target: Json) -> list[str]:
    return [dependency["id"] for dependency in target.get("dependencies", ())]


def _in_load_order(targets: dict[str, Json]) -> list[str]:
    # Static libraries may need one another in a circle, so look through them.
    graph = {
        id: [n for n in _closure(targets, _needs(t)) if targets[n]["type"] == "SHARED_LIBRARY"]
        for id, t in targets.items()
    }
    return list(TopologicalSorter(graph).static_order())


def _closure(targets: dict[str, Json], roots: list[str]) -> list[str]:
    found = [id for id in roots if id in targets]
    for id in found:
        found += [each for each in _needs(targets[id]) if each in targets and each not in found]
    return found


def _paths(rule: Json) -> list[Path]:
    return [Path(each if isinstance(each, str) else each["from"]) for each in rule.get("paths", ())]


def _expanded(path: Path) -> list[Path]:
    return list(path.rglob("*")) if path.is_dir() else [path]


def _files_of(id: str, rules: list[Json]) -> list[str]:
    return [path.name for rule in rules if rule.get("targetId") == id for path in _paths(rule)]


def _library(target: Json, rules: list[Json]) -> Library:
    """Its files are the real one, the link named as its SONAME, and the unversioned link."""
    names = sorted(_files_of(target["id"], rules), key=len)
    versioned = [name for name in names if re.search(r"\.so\.\d|\.\d+\.dylib", name)]
    version = re.search(r"\.(\d+(\.\d+)+)(\.dylib)?$", names[-1])
    return Library(target["name"], (*versioned, target["nameOnDisk"])[0], version and version[1])


def _configs(named: list[tuple[Json, Path]]) -> dict[str, list[str]]:
    installed = [
        (PurePosixPath(rule["destination"]), name, _text(file))
        for rule, path in named
        for file in _expanded(path)
        if (name := _installed_name(rule, file)).endswith(".cmake")
    ]
    return {
        match[1]: [
            target
            for place, _, text in installed
            if place == folder
            for target in re.findall(r"add_library\(\s*([\w:.+-]+)\s+\w+\s+IMPORTED", text)
        ]
        for folder, name, _ in installed
        if (match := re.fullmatch(r"([\w.+-]+)(?:Config|-config)\.cmake", name))
    }


def _installed_name(rule: Json, file: Path) -> str:
    (first, *_) = rule["paths"]
    return str(first["to"]) if rule["type"] == "file" and isinstance(first, dict) else file.name


def _is_separable(target: Json, build: Path) -> bool:
    """The file API leaves out this flag, so ask the generator's own file."""
    if all(group["language"] != "CUDA" for group in target.get("compileGroups", ())):
        return False
    rule = rf"^rule CUDA_COMPILER__{re.escape(target['name'])}_(un)?scanned\w*\n(  .*\n)*"
    found = re.search(rule, _text(build / "CMakeFiles/rules.ninja"), re.M)
    return bool(found and "-rdc=true" in found[0])


def _link_items(target: Json) -> list[str]:
    fragments = target.get("link", {}).get("commandFragments", ())
    items = [each["fragment"].strip('"') for each in fragments if each["role"] == "libraries"]
    return [item for item in items if item.startswith("-l") or Path(item).is_absolute()]
