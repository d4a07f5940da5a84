"""The order of a split: read, decide, join the metadata, write."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from splitwheel_backend.model import names
from splitwheel_backend.split import (
    cut_down,
    pytorch,
    release,
)
from splitwheel_backend.split.contents import Scratch
from splitwheel_backend.split.distribution import BesideBuiltLibraries, Distribution
from splitwheel_backend.split.options import Options, Progress
from splitwheel_backend.split.release import Names, Ordinary, Source, grouped
from splitwheel_backend.split.report import Note, Report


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
                needed = {naming.library(source.label.variant) for source in group}
                is_built = any(wheel.name in needed for wheel in options.libraries)
                kind = BesideBuiltLibraries if is_built else Distribution
                kind(naming, group, options, report, scratch).write(out, progress)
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
