"""Does the oldest NVIDIA wheel that a requirement admits export what is imported from it?"""

from collections.abc import Iterator

from splitwheel.audit.contents.scanned import Scanned
from splitwheel.audit.findings import Finding
from splitwheel.audit.linker.linkage import Linkage
from splitwheel.audit.rules import Rule
from splitwheel.common.phrases import listed
from splitwheel_backend.model import providers


def check(scanned: Scanned, linkage: Linkage) -> Iterator[Finding]:
    for native in scanned.natives:
        system = native.platform.system
        linked = {
            each for name in native.binary.needed for each in providers.of_library(name, system)
        }
        imported = {each.name for each in native.binary.imports} if linked else set()
        for provider, declared in linkage.supply(scanned, native.platform).nvidia.items():
            if provider not in linked or declared.name != provider.distribution:
                continue
            from splitwheel.toolkit import floors  # that package is slow to import

            needed, specifier = floors.lowest(provider, imported), declared.requirement.specifier
            if any(specifier.contains(release) for release in needed.lacking):
                yield native.finding(
                    Rule.FLOOR_TOO_LOW,
                    f"It imports {listed(needed.because)}, which {declared.name} has since "
                    f"{needed.version}, but the requirement is {declared.name}{specifier}.",
                    f"Require {declared.name}>={needed.version}.",
                )
