"""The order of a split: read, decide, join the metadata, write."""

import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import Requirement

from splitwheel_backend.model import names, platforms
from splitwheel_backend.model.errors import InputError
from splitwheel_backend.split import (
    cut_down,
    library_wheel,
    nvidia_overlap,
    placement,
    pytorch,
    release,
    search_paths,
    thin_wheel,
    trees,
)
from splitwheel_backend.split.contents import Scratch
from splitwheel_backend.split.library_wheel import LibraryWheel
from splitwheel_backend.split.options import Options, Progress
from splitwheel_backend.split.release import Label, Names, Ordinary, Source, grouped
from splitwheel_backend.split.report import Note, Report
from splitwheel_backend.split.requirements import Requirements
from splitwheel_backend.split.targets import Target
from splitwheel_backend.split.trees import Tree
from splitwheel_backend.wheel import writer


def split(ordinary: Sequence[Ordinary], out: Path, options: Options, progress: Progress) -> Report:
    """Write a release's thin wheels and library wheels into `out`. The inputs are only read."""
    release.check(ordinary)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as folder:
        scratch, read = Scratch(Path(folder)), {}
        with progress.step(f"Reading {len(ordinary)} wheel{'s' * (len(ordinary) > 1)}"):
            for given in ordinary:
                item = pytorch.without_local_version(given, scratch.new())
                item = cut_down.with_local_version(item, options.gpus, scratch.new())
                read[item] = release.read(item, scratch)
                progress.advance(len(read), len(ordinary))
        sources = release.labelled(read)
        cut_down.require_code_to_cut(sources, options.gpus)
        report = Report(
            [Ordinary(g.wheel, s.label) for g, s in zip(ordinary, sources, strict=True)]
        )
        report.notes += _unused_globs(sources, options)
        with progress.step("Splitting"):
            for naming, group in _distributions(sources, options).items():
                _Distribution(naming, group, options, report, scratch).write(out, progress)
    report.notes = sorted(dict.fromkeys(report.notes), key=lambda note: -note.size)
    return report


def _distributions(sources: Sequence[Source], options: Options) -> dict[Names, list[Source]]:
    name = sources[0].wheel.metadata["name"]
    if options.suffixed:
        return grouped(
            sources, lambda s: Names(names.distribution_name(name, s.label.variant), name)
        )
    stem, suffix = names.split_name(sources[0].wheel.name)
    has_suffix = all(source.label.variant == suffix for source in sources)
    return {Names(name, stem if has_suffix else name): list(sources)}


def _unused_globs(sources: Sequence[Source], options: Options) -> list[Note]:
    return [
        Note("no-match", f"{option} {glob} matches no file.", "Correct it, or leave it out.")
        for option, globs in (("--keep", options.keep), ("--share", options.share))
        for glob in globs
        if not any(file.matches(glob) for source in sources for file in source.files)
    ]


@dataclass
class _Platform:
    """The wheels of one distribution for one target."""

    target: Target
    layout: dict[Label, Tree]
    thin: list[list[Source]]  # for each thin wheel, one source of each label
    libraries: dict[str, LibraryWheel] = field(default_factory=dict)  # none if it is not split


class _Distribution:
    """A thin distribution and its library wheels."""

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
        variants = list(dict.fromkeys(source.label.variant for source in sources))
        self.written = [
            wheel for wheel in options.libraries if wheel.name in map(naming.library, variants)
        ]
        by_target = grouped(sources, lambda source: source.target)
        self.platforms = [self.plan(target, group) for target, group in by_target.items()]
        # For each target that has library wheels, their variants, the default first.
        self.offered = {
            item.target: list(item.libraries) for item in self.platforms if item.libraries
        }
        for target, wheels in grouped(self.written, Target.of).items():
            present = [v for v in variants if naming.library(v) in (wheel.name for wheel in wheels)]
            self.offered[target] = sorted(present, key=lambda variant: variant != options.default)
        for item in self.platforms:
            if len(self.offered.get(item.target, ())) > 1:
                required = {v: self.brought_by(item, v) for v in self.offered[item.target]}
                report.notes += nvidia_overlap.check(naming.thin, required, item.target.places[0])

    def brought_by(self, item: _Platform, variant: str) -> list[Requirement]:
        if library := item.libraries.get(variant):
            return [Requirement(each.requirement) for each in library.required if not each.extra]
        named = (wheel for wheel in self.written if wheel.name == self.naming.library(variant))
        return [r for wheel in named if Target.of(wheel) == item.target for r in wheel.requirements]

    def plan(self, target: Target, sources: list[Source]) -> _Platform:
        self.report.notes += pytorch.check(sources)
        if self.written:
            sources = _without_repeats(sources)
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
        if self.written:
            return item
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
        self.report.libraries += [shutil.copyfile(w.path, out / w.path.name) for w in self.written]
        if not self.written:
            self.write_libraries(out, editor)
        lists = self.requirements.of_thin_wheels([sources for _, sources in thin])
        version = self.sources[0].wheel.version
        pins = self.requirements.pins(self.offered, version, is_written=bool(self.written))
        extras = [extra for source in self.sources for extra in source.wheel.extras]
        extras += [] if self.options.suffixed else [s.label.variant for s in self.sources]
        for (item, sources), requirements in zip(thin, lists, strict=True):
            wheel = sources[0].wheel
            if item.libraries:
                entries = thin_wheel.entries(sources, item.layout, item.libraries, editor)
            else:
                entries = writer.entries_of(wheel)
            if self.written:
                variants = list(dict.fromkeys(v for each in self.offered.values() for v in each))
                variants.sort(key=lambda variant: variant != self.options.default)
                entries |= thin_wheel.chooser(self.naming, sources, variants, {}, {})
            listed = [*requirements, *pins]
            file = thin_wheel.write(wheel, entries, self.naming, listed, dict.fromkeys(extras), out)
            self.report.thin.append(file)
            progress.advance(len(self.report.thin), len(thin))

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
                    library_wheel.write(name, like, entries, requirements, out)
                )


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
