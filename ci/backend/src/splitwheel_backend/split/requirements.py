"""Which wheel of a split release gets each requirement, and the pins that join the wheels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from splitwheel_backend.model.errors import InputError
from splitwheel_backend.split import metadata, pytorch, targets
from splitwheel_backend.split.library_wheel import LibraryWheel
from splitwheel_backend.split.metadata import Where
from splitwheel_backend.split.release import Names, Source, grouped
from splitwheel_backend.split.report import Note, Report
from splitwheel_backend.split.targets import Target

Thin = Sequence[Source]  # what one thin wheel joins, the default label first


@dataclass(frozen=True)
class Requirements:
    naming: Names
    suffixed: bool
    report: Report

    def of_thin_wheels(self, thin: Sequence[Thin]) -> list[list[str]]:
        return self._unified([(Where.of(each[0].wheel), self._kept(each)) for each in thin])

    def of_library_wheels(
        self, libraries: Sequence[tuple[LibraryWheel, Sequence[Thin]]], empty: Sequence[Thin]
    ) -> list[list[str]]:
        """Return those of one variant's library wheels, and then those of its empty ones."""
        wanted = [(Where(thin[0][0].target), self._moved(each, thin)) for each, thin in libraries]
        texts = dict.fromkeys(text for _, each in wanted for text in each)
        for sources in empty:  # it takes only what its platform has anyway
            present = self._of_source(sources[0], sources)
            wanted.append((Where(sources[0].target), [text for text in texts if text in present]))
        return self._unified(wanted)

    def pins(
        self, offered: Mapping[Target, Sequence[str]], version: Version, *, is_written: bool
    ) -> list[str]:
        """Pin each target's first variant, and each of its variants in an extra."""
        found = []
        for extra in (False,) if self.suffixed else (False, True):
            pairs = [(v, t) for t, each in offered.items() for v in each[: None if extra else 1]]
            for variant, group in grouped(pairs, lambda pair: pair[0]).items():
                # A thin wheel that is of no use alone should not install alone.
                is_everywhere = is_written and len(group) == len(offered)
                where = [] if is_everywhere else targets.marker(target for _, target in group)
                pin = f"{self.naming.library(variant)}=={version}"
                found.append(metadata.conditional(pin, where, [f'extra == "{variant}"'] * extra))
        return found

    def _kept(self, sources: Thin) -> list[str]:
        first, *others = lists = [self._of_source(source, sources) for source in sources]
        by_variant = grouped(zip(sources, lists, strict=True), lambda pair: pair[0].label.variant)
        for (one, texts), *rest in by_variant.values():
            for other, theirs in rest:
                if differing := sorted(set(texts) ^ set(theirs)):
                    raise InputError(
                        f"{one.label} and {other.label} differ in requiring {differing[0]}.",
                        "One library wheel serves both, so give them the same requirements.",
                    )
        # An extra cannot ask for another, so it stays that of the default variant.
        return [t for t in first if metadata.extras_of(t) or all(t in other for other in others)]

    def _moved(self, library: LibraryWheel, thin: Sequence[Thin]) -> list[str]:
        """Return what only its variant requires, and what its libraries do."""
        wanted = []
        for sources in thin:
            for source in [each for each in sources if each.label.variant == library.variant][:1]:
                kept = self._kept(sources)
                texts = [text for text in self._of_source(source, sources) if text not in kept]
                wanted.append((Where.of(source.wheel), texts))
        moved = [text for texts in metadata.unified(wanted) for text in texts]
        for extra in (extra for text in moved for extra in metadata.extras_of(text)):
            message = f"The extra {extra} does not bring what only {library.variant} lists in it."
            cure = f"Its users must add {self.naming.library(library.variant)}[{extra}]."
            self.report.notes.append(Note("extra-moved", message, cure))
        return list(dict.fromkeys(str(Requirement(t)) for t in (*moved, *library.requirements)))

    def _of_source(self, source: Source, among: Thin) -> list[str]:
        found = [Requirement(str(requirement)) for requirement in source.wheel.requirements]
        # An extra may require the project's other extras, by a name that a suffix changes.
        for requirement in found:
            if canonicalize_name(requirement.name) == source.wheel.name and self.suffixed:
                requirement.name = self.naming.thin
        return pytorch.requirements(list(map(str, found)), among)

    def _unified(self, wanted: Sequence[tuple[Where, list[str]]]) -> list[list[str]]:
        lists = metadata.unified(wanted)
        every = {text for texts in lists for text in texts}
        if odd := sorted(every - set.intersection(*map(set, lists))):
            message = f"No marker tells the wheels that require {odd[0]} from those that do not."
            cure = "uv and Poetry read only one wheel's requirements. Give them all the same."
            self.report.notes.append(Note("metadata-differs", message, cure))
        return lists
