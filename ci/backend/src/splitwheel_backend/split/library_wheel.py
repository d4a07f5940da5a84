"""A library wheel: one variant's libraries for one platform, with the loader and the doctor."""

import posixpath
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath

from splitwheel_backend.model import (
    gpus,
    manifest,
    names,
    nvidia,
    providers,
    pytorch,
    variants,
)
from splitwheel_backend.model.errors import SplitwheelError
from splitwheel_backend.model.manifest import LibraryEntry, Manifest, VariantEntry
from splitwheel_backend.model.platforms import OsArch
from splitwheel_backend.model.providers import Required
from splitwheel_backend.split import (
    consumers,
    gpu_code,
    gpu_differences,
    load_order,
    metadata,
    packages,
    placement,
    preloads,
    runtime_files,
    search_paths,
)
from splitwheel_backend.split.contents import File, Scratch
from splitwheel_backend.split.forwarders import Moved
from splitwheel_backend.split.options import Declared, Options
from splitwheel_backend.split.placement import Placement
from splitwheel_backend.split.release import Label, Names, Source
from splitwheel_backend.split.report import Note
from splitwheel_backend.split.trees import Tree
from splitwheel_backend.wheel.writer import Entry


@dataclass(frozen=True, eq=False)
class _Linked:
    """A moved library, as `load_order` sees it."""

    moved: Moved
    path: PurePosixPath
    name: str
    needed: Sequence[str]
    exports: Set[str]


@dataclass(frozen=True, eq=False)
class LibraryWheel:
    naming: Names
    sources: Sequence[Source]  # of one variant, for one platform
    placement: Placement
    options: Options
    gpu: gpu_code.GpuCode = field(default_factory=gpu_code.GpuCode)
    notes: list[Note] = field(default_factory=list)  # `entries` adds these

    @property
    def variant(self) -> str:
        return self.sources[0].label.variant

    @property
    def where(self) -> OsArch:
        return self.sources[0].target.places[0]

    @property
    def home(self) -> str:
        return self.naming.home(self.variant)

    @property
    def declared(self) -> Declared:
        return self.options.declared.get((self.variant, self.where), Declared())

    @cached_property
    def moved(self) -> dict[File, Moved]:
        """By each file that gives way to a forwarder."""
        has_headers = any(placement.is_header(file.path) for file in self.sources[0].files)
        real = {
            file: Moved(file, self.naming.chooser, has_headers) for file in self.placement.libraries
        }
        return {file: real[chosen] for file, chosen in self.placement.moved.items()}

    @cached_property
    def folders(self) -> set[str]:
        """Those of the ordinary wheel from which a library has moved."""
        return {file.folder for file in self.moved}

    def _places(self, folder: str, place: Callable[[str], str]) -> list[str]:
        """Outside a regular package, other wheels may fill a folder, or add to ours."""
        inside, top = f"{folder}/".lstrip("/"), folder.partition("/")[0]
        if any(inside.startswith(f"{p}/") for each in self.sources for p in packages.all_of(each)):
            return [place(folder)]
        if not any(file.path.startswith(inside) for each in self.sources for file in each.files):
            return [folder]
        required = (names.module_name(r.name.lower()) for r in self.sources[0].wheel.requirements)
        is_shared = top and any(f"{name}_".startswith(f"{top}_") for name in (*required, "nvidia"))
        return list(dict.fromkeys([place(folder), *[folder] * bool(is_shared)]))

    def now_at(self, place: Callable[[str], str]) -> Callable[[str], list[str]]:
        """Return where a folder's libraries are, given where its tree lies."""
        return lambda folder: [
            *[posixpath.join(self.home, folder).removesuffix("/")] * (folder in self.folders),
            *self._places(folder, place),
        ]

    def with_gpu_code(self, layout: Mapping[Label, Tree], scratch: Scratch) -> "LibraryWheel":
        """Take the fatbins of the binaries that stay, and with --gpu of those that move."""
        places = {
            file: (posixpath.dirname(layout[source.label].place(file.path)), layout[source.label])
            for source in self.sources
            for file in source.files
            if file.binary and file not in self.moved
        }
        first = next(tree for tree in layout.values() if tree.label.variant == self.variant)
        for file in self.placement.libraries if self.options.gpus else ():
            places[file] = f"{self.home}/{file.folder}", first
        paths = {
            file: [
                *search_paths.rewritten(file, origin, self.now_at(tree.place)),
                search_paths.entry_for(f"{self.home}/{gpu_code.FOLDER}", origin),
            ]
            for file, (origin, tree) in places.items()
        }
        code = gpu_code.take(paths, self.home, self.options, scratch)
        differences = [
            found
            for label in dict.fromkeys(source.label for source in self.sources)
            for found in gpu_differences.find(
                code,
                [s.wheel for s in self.sources if s.label == label],
                is_cut=bool(self.options.gpus),
            )
        ]
        if staying := {file for _, files in differences for file in files}:
            rest = {file: listed for file, listed in paths.items() if file not in staying}
            code = gpu_code.take(rest, self.home, self.options, scratch)
        code.notes += [note for note, _ in differences]
        return replace(self, gpu=code)

    @cached_property
    def required(self) -> list[Required]:
        """NVIDIA's wheels among the requirements."""
        texts = [*map(str, self.sources[0].wheel.requirements), *self.declared.requirements]
        return metadata.nvidia_wheels(texts, self.variant, self.where)

    @property
    def links_torch(self) -> bool:
        return any(pytorch.is_library(n) for file in self.placement.libraries for n in file.needed)

    @property
    def requirements(self) -> list[str]:
        """What its own libraries need, so that a C program can do without the thin wheel."""
        linked = {name for file in self.placement.libraries for name in file.needed}
        return [
            *self.declared.requirements,
            *["torch"] * self.links_torch,  # the thin wheel says which releases
            *(need["requirement"] for need in self.declared.needs),
            *(
                item.requirement
                for item in self.required
                if not item.extra and linked & set(item.provider.libraries)
            ),
        ]

    @property
    def variant_entry(self) -> VariantEntry:
        variant = variants.named(self.variant)
        files = [f for source in self.sources for f in source.files if f not in self.moved]
        files += self.placement.libraries
        code = [each for file in files for each in self.gpu.of(file) if not each.relocatable]
        entries = {(entry.kind, entry.arch) for each in code for entry in each.entries}
        if variant.toolkit and not entries:  # it leaves the kernels to NVIDIA's libraries
            entries = {("sass", target) for target in nvidia.toolkit_targets(variant.toolkit)}
        is_zstd = any(entry.codec == "zstd" for each in code for entry in each.entries)
        system = self.where.system
        described = VariantEntry(
            distribution=self.naming.library(self.variant),
            thin=self.naming.thin,
            sass=sorted((arch for kind, arch in entries if kind == "sass"), key=_numerically),
            ptx=sorted((arch for kind, arch in entries if kind == "ptx"), key=_numerically),
            driver=nvidia.driver_floor(variant.major, system, zstd=is_zstd)
            if variant.major
            else None,
        )
        if self.options.gpus and self.gpu.path:
            described["cut_down_to"] = list(map(gpus.capability, sorted(set(self.options.gpus))))
        return described

    def entries(
        self,
        place: Callable[[str], str],
        siblings: Mapping[str, VariantEntry],
        editor: search_paths.Editor,
    ) -> dict[str, Entry]:
        """Return all but the metadata. `place` says where this variant's tree lies."""
        found: dict[str, Entry] = {}
        for file in (*self.placement.copied, *self.placement.libraries):
            path = self.moved[file].path if file in self.moved else file.path
            paths = search_paths.rewritten(file, f"{self.home}/{file.folder}", self.now_at(place))
            is_cut = file in self.moved and file in self.gpu.edited
            found[path] = self.gpu.edited[file] if is_cut else editor.entry(file, paths)
        for file, moved in self.moved.items():
            if file is moved.file:
                found |= moved.helpers()
            elif file.wheel is moved.file.wheel:  # another of its names
                found[file.path] = moved.forwarder(file, f"{self.home}/{file.folder}", self.home)
        document = self._manifest(siblings)
        if self.gpu.path and self.gpu.library:
            document["gpu_code"], found[self.gpu.path] = self.gpu.path, self.gpu.library
        found |= self._for_consumers(document, found, editor.scratch.new() / self.home)
        package = runtime_files.library_files(self.home, self.naming.chooser)
        package[manifest.FILE] = manifest.render(document).encode()
        found |= {name: Entry(content) for name, content in package.items()}
        return {f"{self.home}/{path}": entry for path, entry in found.items()}

    def _manifest(self, siblings: Mapping[str, VariantEntry]) -> Manifest:
        linked = {name for source in self.sources for file in source.files for name in file.needed}
        needed = preloads.needed(self.declared.needs, linked)
        supplied = preloads.nvidia(list(map(preloads.supplied, self.required)), linked)
        at_hand = {item["name"] for item in supplied if not item["extra"]}
        at_hand |= {item["name"] for need in needed for item in need["libraries"]}
        return Manifest(
            schema=manifest.SCHEMA,
            name=self.home,
            distribution=self.naming.library(self.variant),
            version=str(self.sources[0].wheel.version),
            variant=self.variant,
            version_function=self.declared.version_function,
            thin={"name": self.naming.thin, "distribution": self.naming.thin},
            variants=dict(siblings),
            libraries=self._libraries(at_hand),
            cmake_dir=None,
            cmake_needs=[],
            pkgconfig_dir=None,
            nvidia=supplied,
            chooser=self.naming.chooser,
            needs=needed,
            has_thin=True,
            links_torch=self.links_torch,
        )

    def _libraries(self, at_hand: set[str]) -> list[LibraryEntry]:
        """`at_hand` are the libraries that the wheel's requirements install."""
        key = partial(providers.library_key, system=self.where.system)
        distinct: dict[str, _Linked] = {}
        twins = []  # as builds for several processors are, which have one name
        for file in sorted(
            self.placement.libraries,
            key=lambda f: (not names.is_vendored(f.path), f.path.count("/")),
        ):
            assert file.binary
            name = key(file.binary.soname or file.name)
            needed, exports = list(map(key, file.needed)), file.binary.exports or set()
            item = _Linked(self.moved[file], PurePosixPath(file.path), name, needed, exports)
            if distinct.setdefault(name, item) is not item:
                twins.append(item)
        try:
            ordered = load_order.ordered(list(distinct.values()), self.naming.stem)
        except SplitwheelError:  # a circle, which the system's loader follows by itself
            ordered = list(distinct.values())
        waiting = load_order.waiting(ordered, self.declared.load_at_import)
        known = {key(name) for name in (*at_hand, *(file.name for file in self.moved), *distinct)}
        optional: set[str] = set()  # they need what the package may load first, or do without
        for item in ordered:
            lacking = [name for name in item.needed if name not in known or name in optional]
            if not all(self.options.is_on_host(name, self.where) for name in lacking):
                optional.add(item.name)
        if self.declared.load_at_import:
            optional.clear()
        elif ordered and (
            len(optional) == len(ordered) or load_order.is_named(ordered[-1], self.naming.stem)
        ):
            optional.discard(ordered[-1].name)
        return [
            LibraryEntry(
                name=item.path.name,
                path=item.moved.path,
                link=self._link_file(item.moved),
                on_demand=item in twins or item.path.name in waiting or item.name in optional,
                instructions=[],
                moved={
                    "alias": item.moved.alias,
                    "stand_in": item.moved.stand_in,
                    "ordinary": sorted({f.path for f, m in self.moved.items() if m is item.moved}),
                    "is_alternative": item in twins or item.path.name in waiting,
                },
            )
            for item in (*twins, *ordered)
        ]

    def _link_file(self, moved: Moved) -> str | None:
        if not moved.is_dll:
            return moved.path
        stem = names.split_library(moved.file.name)[0]
        imports = (file for file in self.placement.copied if file.name.endswith((".lib", ".a")))
        return next(
            (f.path for f in imports if names.split_library(f.name)[0] == stem), moved.alias
        )

    def _for_consumers(
        self, document: Manifest, found: Mapping[str, Entry], prefix: Path
    ) -> dict[str, Entry]:
        """Return the CMake and pkg-config files, and name them in the manifest."""
        if not document["libraries"]:
            return {}
        prefix.mkdir(parents=True)
        for path in (path for path in found if path.endswith((".cmake", ".pc"))):
            (prefix / path).parent.mkdir(parents=True, exist_ok=True)
            (prefix / path).write_bytes(found[path].read())
        present = {posixpath.basename(path) for path in found}
        compiled = (f for f in self.sources[0].files if f.binary or f.name.endswith((".a", ".lib")))
        if dropped := consumers.unexport(prefix, {file.name for file in compiled} - present):
            message = (
                f"The CMake package in {self.naming.library(self.variant)} leaves out "
                f"{', '.join(dropped)}, whose files stay in the thin wheel."
            )
            cure = "Link a shared library that has moved, or use the package in the thin wheel."
            self.notes.append(Note("not-for-consumers", message, cure))
        document["include_dirs"] = _include_folders([file.path for file in self.placement.copied])
        listed = document["libraries"]
        tree = consumers.Tree(
            prefix,
            self.where.system,
            self.naming.stem,
            document["version"],
            {prefix / item["path"]: prefix / (item["link"] or item["path"]) for item in listed},
            {posixpath.basename(item["path"]) for item in listed if item["on_demand"]},
            document["needs"],
            includes=document["include_dirs"],
        )
        # A config that was written by hand names a library without its private postfix.
        plain = {names.unmangled(path.name): path.name for path in tree.links}
        renamed = {old: new for old, new in plain.items() if old not in present}
        document["cmake_dir"] = tree.relative(consumers.fix_cmake(tree, renamed))
        document["pkgconfig_dir"] = tree.relative(consumers.fix_pkgconfig(tree))
        return {tree.relative(file): Entry(file) for file in prefix.rglob("*") if file.is_file()}


def _numerically(target: str) -> tuple[int, str]:
    return int(target.rstrip("af")), target


def _include_folders(paths: Sequence[str]) -> list[str]:
    """Return the outermost folders named include, or else the one that holds all headers."""
    headers = [f"/{path}" for path in paths if placement.is_header(path)]
    named = sorted(
        {path[1 : path.index("/include/") + 8] for path in headers if "/include/" in path}
    )
    if named or not headers:
        return named or ["include"]
    return [posixpath.commonpath([posixpath.dirname(path) for path in headers])[1:] or "."]
