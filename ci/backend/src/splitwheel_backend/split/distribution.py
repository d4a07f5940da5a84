"""Plans and writes one thin distribution and its library wheels, for every platform."""

import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement

from splitwheel_backend.model import platforms
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.split import (
    library_archive,
    nvidia_overlap,
    placement,
    pytorch,
    search_paths,
    thin_wheel,
    trees,
)
from splitwheel_backend.split.contents import Scratch
from splitwheel_backend.split.library_wheel import LibraryWheel
from splitwheel_backend.split.options import Options, Progress
from splitwheel_backend.split.release import Label, Names, Source, grouped
from splitwheel_backend.split.report import Note, Report
from splitwheel_backend.split.requirements import Requirements
from splitwheel_backend.split.targets import Target
from splitwheel_backend.split.trees import Tree
from splitwheel_backend.wheel import writer
from splitwheel_backend.wheel.reader import Wheel
from splitwheel_backend.wheel.writer import Entry


@dataclass
class _Platform:
    """The wheels of one distribution for one target."""

    target: Target
    layout: dict[Label, Tree]
    thin: list[list[Source]]  # for each thin wheel, one source of each label
    libraries: dict[str, LibraryWheel] = field(default_factory=dict)  # none if it is not split


class Distribution:
    """Its library wheels are made of what moves out of the ordinary wheels."""

    is_written = False

    def __init__(
        self,
        naming: Names,
        sources: list[Source],
        options: Options,
        report: Report,
        scratch: Scratch,
    ) -> None:
        self.naming, self.sources, self.options, self.report = naming, sources, options, report
        self.scratch = scratch
        self.requirements = Requirements(naming, options.suffixed, report)
        by_target = grouped(sources, lambda source: source.target)
        report.notes += [note for group in by_target.values() for note in pytorch.check(group)]
        self.platforms = [self.plan(target, group) for target, group in by_target.items()]
        # For each target that has library wheels, their variants, the default first.
        self.offered = self.variants_by_target()
        for item in self.platforms:
            if len(self.offered.get(item.target, ())) > 1:
                required = {v: self.brought_by(item, v) for v in self.offered[item.target]}
                report.notes += nvidia_overlap.check(naming.thin, required, item.target.places[0])

    def variants_by_target(self) -> dict[Target, list[str]]:
        return {item.target: list(item.libraries) for item in self.platforms if item.libraries}

    def brought_by(self, item: _Platform, variant: str) -> list[Requirement]:
        required = item.libraries[variant].required
        return [Requirement(each.requirement) for each in required if not each.extra]

    def lay_out(self, target: Target, sources: list[Source]) -> _Platform:
        layout = trees.lay_out(sources, self.options.default, self.naming)
        default, *others = layout
        item = _Platform(target, layout, [])
        for source in (source for source in sources if source.label == default):
            fitting = [other for other in sources if other.pythons == source.pythons]
            fitting.sort(key=_glibc)
            fitting.sort(key=lambda other: other.wheel.tags != source.wheel.tags)
            by_label = grouped(fitting, lambda other: other.label)
            item.thin.append(
                [source, *(by_label[label][0] for label in others if label in by_label)]
            )
            if lacking := [str(label) for label in others if label not in by_label]:
                message = f"{source.wheel.path.name} gets no {' and no '.join(lacking)}."
                self.report.notes.append(Note("no-tree", message, "Build that for this Python."))
            if _glibc(older := min(item.thin[-1], key=_glibc)) < _glibc(source):
                message = f"{older.label} runs on an older glibc than {default}, whose tag it gets."
                self.report.notes.append(Note("newer-tag", message, "Build them for the same one."))
        return item

    def plan(self, target: Target, sources: list[Source]) -> _Platform:
        item = self.lay_out(target, sources)
        default, *others = layout = item.layout
        if not target.split_as:
            if others:
                raise InputError(
                    f"There are wheels of {len(layout)} labels for {target}, which is not split.",
                    "Give that platform's wheels under one label.",
                )
            return item
        by_variant = grouped(sources, lambda source: source.label.variant)
        for variant in dict.fromkeys(label.variant for label in layout):
            placed = placement.place(by_variant[variant], self.options)
            library = LibraryWheel(self.naming, by_variant[variant], placed, self.options)
            item.libraries[variant] = library = library.with_gpu_code(layout, self.scratch)
            where, notes = f"{variant}, {target}: ", (*placed.notes, *library.gpu.notes)
            self.report.notes += [replace(n, message=where + n.message) for n in notes]
        first = item.libraries[default.variant]
        if not (others or default.torch or first.placement.moved or first.gpu.path):
            item.libraries.clear()
        return item

    def write(self, out: Path, progress: Progress) -> None:
        thin = [(item, sources) for item in self.platforms for sources in item.thin]
        if not (self.offered or self.options.suffixed or any(s.label.torch for s in self.sources)):
            wheels = (sources[0].wheel.path for _, sources in thin)
            self.report.thin += [shutil.copyfile(file, out / file.name) for file in wheels]
            return
        editor = search_paths.Editor(self.scratch)
        self.write_libraries(out, editor)
        lists = self.requirements.of_thin_wheels([sources for _, sources in thin])
        version = self.sources[0].wheel.version
        pins = self.requirements.pins(self.offered, version, is_written=self.is_written)
        extras = [extra for source in self.sources for extra in source.wheel.extras]
        extras += [] if self.options.suffixed else [s.label.variant for s in self.sources]
        for (item, sources), requirements in zip(thin, lists, strict=True):
            wheel, entries = sources[0].wheel, self.thin_entries(item, sources, editor)
            listed = [*requirements, *pins]
            file = thin_wheel.write(wheel, entries, self.naming, listed, dict.fromkeys(extras), out)
            self.report.thin.append(file)
            progress.advance(len(self.report.thin), len(thin))

    def thin_entries(
        self, item: _Platform, sources: list[Source], editor: search_paths.Editor
    ) -> dict[str, Entry]:
        if not item.libraries:
            return writer.entries_of(sources[0].wheel)
        return thin_wheel.entries(sources, item.layout, item.libraries, editor)

    def write_libraries(self, out: Path, editor: search_paths.Editor) -> None:
        for variant in dict.fromkeys(v for each in self.offered.values() for v in each):
            having = [item for item in self.platforms if variant in item.libraries]
            # Where the pin's marker holds all the same, something must answer it.
            mistaken = [
                item
                for item in self.platforms
                if item not in having and any(item.target.is_taken_for(x.target) for x in having)
            ]
            lists = self.requirements.of_library_wheels(
                [(item.libraries[variant], item.thin) for item in having],
                [item.thin[0] for item in mistaken],
            )
            for item, requirements in zip([*having, *mistaken], lists, strict=True):
                entries, like = {}, [sources[0].wheel for sources in item.thin]
                if library := item.libraries.get(variant):
                    siblings = {name: each.variant_entry for name, each in item.libraries.items()}
                    tree = next(t for t in item.layout.values() if t.label.variant == variant)
                    entries = library.entries(tree.place, siblings, editor)
                    self.report.notes += library.notes
                    like = [source.wheel for source in library.sources]
                name = self.naming.library(variant)
                self.report.libraries.append(
                    library_archive.write(name, like, entries, requirements, out)
                )


class BesideBuiltLibraries(Distribution):
    """Pure Python whose library wheels were built apart. Nothing moves, and it gains a chooser."""

    is_written = True

    def built(self) -> list[tuple[str, Wheel]]:
        """Return each library wheel with its variant, the default's first."""
        variants = dict.fromkeys(source.label.variant for source in self.sources)
        return [
            (variant, wheel)
            for variant in sorted(variants, key=lambda each: each != self.options.default)
            for wheel in self.options.libraries
            if wheel.name == self.naming.library(variant)
        ]

    def variants_by_target(self) -> dict[Target, list[str]]:
        by_target = grouped(self.built(), lambda pair: Target.of(pair[1]))
        return {target: list(dict(pairs)) for target, pairs in by_target.items()}

    def brought_by(self, item: _Platform, variant: str) -> list[Requirement]:
        wheels = (w for v, w in self.built() if (v, Target.of(w)) == (variant, item.target))
        return [requirement for wheel in wheels for requirement in wheel.requirements]

    def plan(self, target: Target, sources: list[Source]) -> _Platform:
        return self.lay_out(target, _without_repeats(sources))

    def thin_entries(
        self, item: _Platform, sources: list[Source], editor: search_paths.Editor
    ) -> dict[str, Entry]:
        chooser = thin_wheel.chooser(self.naming, sources, list(dict(self.built())), {}, {})
        return writer.entries_of(sources[0].wheel) | chooser

    def write_libraries(self, out: Path, editor: search_paths.Editor) -> None:
        files = (wheel.path for _, wheel in self.built())
        self.report.libraries += [shutil.copyfile(file, out / file.name) for file in files]


def _glibc(source: Source) -> int:
    return platforms.oldest_glibc(source.wheel.tags) or 0


def _without_repeats(sources: list[Source]) -> list[Source]:
    """Beside library wheels that are written already, each label's wheel must be the same one."""
    distinct: dict[str, Source] = {}
    for source in sources:
        first = distinct.setdefault(source.wheel.path.name, source)
        ours, theirs = ({file.path: file.digest for file in s.files} for s in (source, first))
        if differing := sorted({path for path, _ in ours.items() ^ theirs.items()}):
            raise InputError(
                f"{first.label} and {source.label} give {source.wheel.path.name} different "
                f"files, such as {differing[0]}.",
                "Make them the same, or write `suffixed = true` in place of default-variant.",
            )
    return [replace(source, label=sources[0].label) for source in distinct.values()]
