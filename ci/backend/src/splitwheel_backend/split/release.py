"""One release's ordinary wheels, checked, and grouped by platform and label."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from packaging.utils import canonicalize_name

from splitwheel_backend.model import manifest, names, nvidia, providers, pythons, variants
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.split.contents import File, Scratch
from splitwheel_backend.split.targets import Target
from splitwheel_backend.wheel import reader, writer
from splitwheel_backend.wheel.reader import Wheel

K = TypeVar("K")
V = TypeVar("V")

_OLDEST_PYTHON = pythons.Python(7)  # that the line which we add runs on


@dataclass(frozen=True)
class Label:
    variant: str
    torch: str | None = None  # the release of PyTorch that it was built against, such as "2.11"

    def __str__(self) -> str:
        return f"{self.variant}-torch{self.torch}" if self.torch else self.variant

    @classmethod
    def parse(cls, text: str) -> "Label":
        match = re.fullmatch(r"(\w+)(?:-torch(\d+\.\d+))?", text)
        if not match or match[1] not in variants.NAMES:
            raise InputError(
                f"{text!r} is no label.",
                f"Use one of {', '.join(variants.NAMES)}, or one with a release of PyTorch, such "
                "as cu13-torch2.11.",
            )
        return cls(match[1], match[2])


@dataclass(frozen=True)
class Ordinary:
    wheel: Wheel
    label: Label | None = None  # None: read the variant from the binaries

    def __post_init__(self) -> None:
        if re.search(r"torch|(?<![a-z])pt\d", self.wheel.version.local or ""):
            object.__setattr__(self, "label", _from_local_version(self.wheel, self.label))

    @property
    def version(self) -> str:
        """That of its release. Wheels for several PyTorch releases differ in the local part."""
        has_torch = self.label and self.label.torch
        return self.wheel.version.public if has_torch else str(self.wheel.version)


def _from_local_version(wheel: Wheel, given: Label | None) -> Label:
    """Read +cu12torch2.11cxx11abitrue or +pt211cu130. In torch210, 2.1.0 and 2.10 look alike."""
    local = str(wheel.version.local)
    found = re.search(r"torch\.?(\d+)\.(\d+)", local) or re.search(r"pt(\d)(\d+)", local)
    shown = found and f"{found[1]}.{found[2]}"
    device = re.search(r"cu\d\d|cpu", local)
    torch = (given and given.torch) or shown
    variant = given.variant if given else device and device[0]
    if not (torch and variant) or shown not in (None, torch):
        raise InputError(
            f"The local version of {wheel.path.name} "
            + (
                f"is not for {given}."
                if torch and variant
                else "is no variant and PyTorch release."
            ),
            "Give it the label of what it was built for, as in cu13-torch2.11=WHEEL.",
        )
    return Label.parse(f"{variant}-torch{torch}")


@dataclass(frozen=True, eq=False)
class Source:
    """An ordinary wheel that has been read."""

    wheel: Wheel
    label: Label
    target: Target
    files: Sequence[File]

    @property
    def pythons(self) -> frozenset[tuple[str, str]]:
        return frozenset((tag.interpreter, tag.abi) for tag in self.wheel.tags)


@dataclass(frozen=True)
class Names:
    """Those of a thin distribution and of all that goes with it."""

    thin: str
    stem: str  # without the suffix of a variant

    @property
    def chooser(self) -> str:
        return names.module_name(names.library_name(canonicalize_name(self.stem)))

    def library(self, variant: str) -> str:
        return names.distribution_name(names.library_name(canonicalize_name(self.stem)), variant)

    def home(self, variant: str) -> str:
        """Return the one folder that a library wheel owns."""
        return names.module_name(self.library(variant))


def grouped(items: Iterable[V], key: Callable[[V], K]) -> dict[K, list[V]]:
    groups: dict[K, list[V]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def check(ordinary: Sequence[Ordinary]) -> None:
    """Raise InputError unless these are the ordinary wheels of one release."""
    if len(releases := sorted({f"{item.wheel.name} {item.version}" for item in ordinary})) != 1:
        raise InputError(
            f"These wheels are of {len(releases)} releases: {', '.join(releases)}.",
            "Give the wheels of one name and one version at a time.",
        )
    seen: dict[object, Wheel] = {}
    for item in ordinary:
        if sign := sign_of_split(wheel := item.wheel):
            raise InputError(
                f"{wheel.path.name} is split already: it {sign}.", "Give the ordinary wheels."
            )
        for tag in sorted(wheel.tags, key=str):
            if (other := seen.setdefault((item.label, tag), wheel)) is not wheel:
                raise InputError(
                    f"{other.path} and {wheel.path} are both for {tag}.",
                    "Leave one out. If they are different variants, give each its label, as in "
                    "cpu=DIR cu12=DIR.",
                )
            only = pythons.only_one_for(tag)
            if tag.interpreter.startswith(("cp2", "pp2")) or (only and only < _OLDEST_PYTHON):
                raise InputError(
                    f"{wheel.path.name} is for a Python older than {_OLDEST_PYTHON}.",
                    "Leave it out.",
                )


def sign_of_split(wheel: Wheel) -> str | None:
    """Return what shows it to be a thin wheel or a library wheel, if anything does."""
    stems = {names.library_name(name) for name in (wheel.name, names.split_name(wheel.name)[0])}
    for name in (canonicalize_name(requirement.name) for requirement in wheel.requirements):
        stem, variant = names.split_name(name)
        if variant and stem in stems:
            return f"requires {name}"
    tops = {name.partition("/")[0] for name in wheel.members}
    if any({f"{t}/{manifest.FILE}", f"{t}/_loader.py"} <= wheel.members.keys() for t in tops):
        return "is a library wheel"
    return None


def with_version(item: Ordinary, version: str, folder: Path) -> Ordinary:
    """Copy a wheel into a new `folder`, as one of another version."""
    wheel = item.wheel
    wheel.require_whole()
    name, _, tags = wheel.path.name.split("-", 2)
    stem, before = f"{name}-{version}", wheel.dist_info.removesuffix(".dist-info")
    folders = re.compile(rf"^{re.escape(before)}(?=\.(data|dist-info)/)")
    entries = {folders.sub(stem, path): entry for path, entry in writer.entries_of(wheel).items()}
    text = entries[listing := f"{stem}.dist-info/METADATA"].read()
    line = f"Version: {version}".encode()
    entries[listing] = writer.Entry(re.sub(rb"(?im)^Version:[^\r\n]*", line, text, count=1))
    folder.mkdir()
    return Ordinary(reader.load(writer.write(folder / f"{stem}-{tags}", entries)), item.label)


def read(item: Ordinary, scratch: Scratch) -> list[File]:
    item.wheel.require_whole()
    return scratch.files(item.wheel, Target.of(item.wheel).split_as)


def labelled(read: dict[Ordinary, list[File]]) -> list[Source]:
    """Give a platform's wheels that have no label the variant that their binaries show."""
    bare: dict[Target, list[File]] = {}
    for item, files in read.items():
        if item.label is None:
            bare.setdefault(Target.of(item.wheel), []).extend(files)
    wheel = next(iter(read)).wheel
    shown = {target: Label(_variant_of(wheel, target, files)) for target, files in bare.items()}
    sources = []
    for item, files in read.items():
        target = Target.of(item.wheel)
        sources.append(Source(item.wheel, item.label or shown[target], target, files))
        _check_label(sources[-1])
    if bare:
        check([Ordinary(source.wheel, source.label) for source in sources])
    return sources


def _variant_of(wheel: Wheel, target: Target, files: list[File]) -> str:
    if (suffix := names.split_name(wheel.name)[1]) in variants.NAMES:
        return str(suffix)
    binaries = {file.unpacked for file in files if file.unpacked}
    entries = [entry for item in binaries for code in item.gpu_code for entry in code.entries]
    versions = {entry.version[0] for entry in entries if entry.kind == "ptx"}
    majors = _linked_majors(files) or {
        number for number, major in nvidia.MAJORS.items() if major.ptx in versions
    }
    if entries and not majors:
        raise InputError(
            f"The wheels for {target} hold GPU code, and do not show which CUDA built it.",
            "Put that major's label in front of them, as in cu12=DIR or cu12=NAME==VERSION.",
        )
    return names.cuda_variant(max(majors)) if majors else names.CPU


def _linked_majors(files: Iterable[File], part: str = "") -> set[int]:
    """Return the CUDA majors of the NVIDIA libraries that they link, with `part` in their names."""
    linked = {(n, f.binary.system) for f in files if f.binary for n in f.needed if part in n}
    holders = ({p.major for p in providers.of_library(names.unmangled(n), s)} for n, s in linked)
    return {major for each in holders if len(each) == 1 for major in each}


def _check_label(source: Source) -> None:
    """The loader would ask for the wrong driver, and look for the wrong NVIDIA wheels."""
    majors, named = _linked_majors(source.files, "cudart"), names.cuda_major(source.label.variant)
    if named and majors and named not in majors:
        raise InputError(
            f"{source.wheel.path} is taken for {source.label}, and links the runtime of CUDA "
            f"{max(majors)}.",
            f"Give it the label {names.cuda_variant(max(majors))}.",
        )
