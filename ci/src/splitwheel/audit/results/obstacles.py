"""What stands between a plain install on a slim system and a wheel's code being loaded."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache

from splitwheel.audit.checks import gpus, loading, tags
from splitwheel.audit.contents.scanned import Native, Scanned
from splitwheel.audit.linker import reach, system
from splitwheel.audit.linker.linkage import Link, Linkage
from splitwheel.audit.results.at_import import AtImport
from splitwheel.audit.results.verdict import Installer, Obstacle, Verdict, summary
from splitwheel.audit.source import imports
from splitwheel.common import policy
from splitwheel.common import wheels as relations
from splitwheel.common.phrases import listed
from splitwheel_backend.model import nvidia, pytorch
from splitwheel_backend.model.names import SHARED_LIBRARY

_BACKEND = re.compile(r"[_-](cpu|cuda|cu|rocm|hip|xpu|sycl|avx|sse)\d*(?=[._])")


class Judge:
    def __init__(self, linkage: Linkage, machine: gpus.Machine) -> None:
        self.linkage, self.machine = linkage, machine
        self.has_driver = bool(machine.driver or machine.gpus)
        self._known: dict[Native, list[Obstacle]] = {}
        self._at_import: Callable[[Scanned], AtImport] = cache(
            lambda it: AtImport(it, self._at_import, linkage, has_driver=self.has_driver)
        )
        self._judged: dict[Scanned, list[Obstacle]] = {}

    def verdict(self, scanned: Scanned) -> Verdict:
        """Judge a wheel with what it requires. In a whole environment each answers for itself."""
        installation = self.linkage.installation
        is_alone = installation.is_project or scanned not in self.linkage.given
        found = list(self.obstacles(scanned))
        for other in self.linkage.required(scanned):
            if not is_alone or relations.is_library_of(other.name, scanned.wheel):
                found += [
                    replace(each, reason=f"It requires {other.name}. {each.reason}")
                    for each in self.obstacles(other)
                    if each.state != "loads"
                ]
        for name in sorted(self.linkage.supply(scanned).names & installation.unread.keys()):
            if not is_alone and scanned in installation.followed:
                reason = f"It requires {name}, which {installation.unread[name]}."
                found.append(Obstacle("unknown", reason))
        return summary(found)

    def obstacles(self, scanned: Scanned) -> list[Obstacle]:
        """List those of the wheel itself. The first says why it loads, should no other count."""
        if scanned not in self._judged:
            counted: list[Obstacle] = []
            natives, view = self.linkage.joins.code(scanned), self.linkage.joins.view(scanned)
            reason = "Every library and symbol that its binaries need was traced."
            # Reading the Python source, to learn what is essential, is slow and seldom needed.
            if self._behind(natives) or reach.is_in_doubt(scanned, self.linkage):
                counted, stuck = self._that_count(scanned)
                wanted = listed((found.need for found in self._behind(stuck) if found.need), 3)
                if stuck:
                    reason = (
                        "Everything that it needs was traced. Only "
                        f"{listed((native.name for native in stuck), 2)}, which it can do "
                        f"without, {f'would need {wanted}' if wanted else 'may not load'}."
                    )
            elif not natives:
                reason = "It holds only headers." if scanned.manifest else "It has no native code."
            found = [*self._of_the_wheel(scanned), *counted]
            if any(each.state == "fails" for each in found) and _may_import_without_binaries(view):
                found = list(map(_softened, found))
            self._judged[scanned] = [
                Obstacle("loads", reason),
                *(Obstacle("fails", f"It lacks {path}.") for path in scanned.absent),
                *(
                    Obstacle("fails", f"{forwarder.name} forwards to a library {problem}.")
                    for forwarder, problem in loading.broken_forwarders(view, self.linkage)
                ),
                *found,
                *self._of_its_imports(view),
            ]
        return self._judged[scanned]

    def _of_its_imports(self, scanned: Scanned) -> Iterator[Obstacle]:
        yield from self._at_import(scanned).obstacles()
        if scanned.whole in self.linkage.installation.followed and not self.linkage.host:
            for other in self.linkage.required(scanned):  # what is optional there may not be here
                modules = self.linkage.joins.view(other).modules
                names = sorted(scanned.imported.always & modules.keys())
                yield from self._behind(modules[name] for name in names)

    def _that_count(self, scanned: Scanned) -> tuple[list[Obstacle], list[Native]]:
        """The obstacles that decide the verdict, and the optional binaries that have one."""
        start = self.linkage.start(scanned)
        counted = self._behind(sorted(start.certain, key=lambda native: native.path))
        for root in start.roots:
            if root in start.certain and (lost := reach.lost(root, self.linkage)):
                reason = f"No search path or preload leads from {root.name} to {listed(lost, 3)}."
                counted.append(Obstacle("needs", reason, f"{listed(lost, 3)} on LD_LIBRARY_PATH"))

        optional = {root: self._behind([root]) for root in start.roots if root not in start.certain}
        stuck = {root: found for root, found in optional.items() if found}
        # Code for the GPU is allowed to wait for a machine that has one.
        lacking = {
            root: kept
            for root, found in stuck.items()
            if (kept := [obstacle for obstacle in found if obstacle.installer != "driver"])
        }
        for found in lacking.values():
            counted += [o for o in found if o.extra or (o.state == "unknown" and o.need)]
        using_cuda = [root for root in start.roots if gpus.cuda_major(root)]
        # Where the source imports a module, the libraries beside it are its plug-ins or spares.
        modules = [root for root in start.roots if root.is_extension or root.python]
        named = [r for r in start.roots if r in modules or r in using_cuda or not start.guarded]
        if not start.certain and len(stuck) == len(start.roots):
            # Nothing works, though the import may survive that.
            choices = {root: stuck[root] for root in [*self._without_spares(named, stuck)] or named}
        elif not start.certain:  # any of them may be the one that is opened
            needed = (it for it in self._without_spares(named, lacking) if not _is_a_bridge(it))
            choices = {root: lacking[root] for root in needed}
        elif set(using_cuda) <= lacking.keys() and not any(map(gpus.cuda_major, start.certain)):
            choices = {root: lacking[root] for root in using_cuda}  # it works, but never on a GPU
        else:
            choices = {}
        # A module that waits for the driver counts too, if it may be chosen by a computed name.
        builds = {_build_of(root) for root in named if root not in stuck}
        for root in (
            it for it in modules if it in stuck and it not in lacking and it.suits_the_tag
        ):
            if _build_of(root) not in builds and not (start.certain and root in start.guarded):
                choices[root] = stuck[root]
        curable = {
            root: found for root, found in choices.items() if all(o.installer for o in found)
        }
        for root, found in (curable or choices).items():
            counted += found if root in start.essential else map(_softened, found)
        return counted, list(stuck)

    def _without_spares(self, roots: list[Native], lacking: Collection[Native]) -> Iterator[Native]:
        """Yield those of `lacking` that no other build of the same code can stand in for."""
        builds: dict[str, list[Native]] = {}
        for root in (root for root in roots if root.suits_the_tag):
            builds.setdefault(_build_of(root), []).append(root)
        has_no_gpu = self.linkage.host and not self.has_driver
        for group in builds.values():
            for_cuda = [root for root in group if gpus.cuda_major(root)]
            if all(root in lacking for root in group) and not for_cuda:
                yield from group
            elif for_cuda and all(root in lacking for root in (group if has_no_gpu else for_cuda)):
                yield max(for_cuda, key=lambda root: gpus.cuda_major(root) or 0)
                yield from (root for root in group if root in lacking and "cpu" in root.name)

    def _of_the_wheel(self, scanned: Scanned) -> Iterator[Obstacle]:
        for path in scanned.dropped:
            yield Obstacle("unknown", f"It lacks {path}, which its RECORD lists.")
        if scanned in self.linkage.installation.unresolved:
            yield Obstacle("unknown", "Its requirements cannot be resolved.")
        elif (
            scanned.trees or not scanned.natives
        ) and scanned not in self.linkage.installation.followed:
            for name in sorted(self.linkage.supply(scanned).names):
                if relations.is_library_of(name, scanned.wheel) and not self.linkage.named(name):
                    yield Obstacle("unknown", f"Its code is in {name}, which was not seen.")
        for path, reason in scanned.damaged.items():
            if loading.is_broken_library(scanned, path):
                yield Obstacle("fails", f"{path} cannot be read: {reason}.")
        systems = {platform.system for platform in scanned.platforms}
        if scanned.mach_o and not scanned.natives and systems <= {"darwin"}:
            yield Obstacle("unknown", "What Mach-O files link is not checked.")
        elif (scanned.binaries or scanned.mach_o) and not scanned.has_its_platform:
            yield Obstacle("fails", "None of its binaries is for the platform of its tag.")
        if python := tags.only_python(scanned):
            reason = f"Its modules are for Python {python} alone, whatever its tag says."
            yield Obstacle("needs", reason, f"Python {python}")

    def _behind(self, natives: Iterable[Native]) -> list[Obstacle]:
        found = []
        for native in self.linkage.closure(natives):
            if native not in self._known:
                self._known[native] = list(self._of(native))
            found += self._known[native]
        return found

    def _of(self, native: Native) -> Iterator[Obstacle]:
        for link in self.linkage.links(native):
            if obstacle := self._of_link(native, link):
                yield obstacle
                if obstacle.installer == "pip" and reach.misses_nvidias(link, native, self.linkage):
                    need = "the folders of NVIDIA's wheels on LD_LIBRARY_PATH"
                    yield Obstacle("needs", obstacle.reason, need)
        for fault in loading.faults(native, self.linkage):
            if fault.state != "loads":
                found = Obstacle(fault.state, f"{native.name}: {fault.message}", fault.need)
                yield replace(found, installer="pip", package=fault.pin) if fault.pin else found
        if not self.linkage.host and (
            beyond := tags.beyond_the_tag(native, self.linkage, in_use=True)
        ):
            reason = f"{native.name} needs a newer system than the wheel's tag says."
            yield Obstacle("needs", reason, f"a system with {listed(beyond, 3)}")

    def _of_link(self, native: Native, link: Link) -> Obstacle | None:
        name, host = link.name, self.linkage.host

        def needs(why: str, installer: Installer, package: str = "") -> Obstacle:
            return Obstacle(
                "needs", f"{native.name} needs {name}, {why}.", name, installer, package
            )

        if link.extra and link.source != "unknown":
            found = needs(
                "which only an extra installs", "pip", self.linkage.joins.package(native).name
            )
            return replace(found, extra=link.extra)
        if link.source in ("wheel", "sibling") and not link.target:
            return Obstacle("fails", f"{native.name} needs {name}, which cannot be read.")
        if link.source in ("wheel", "sibling", "requirement"):
            return None
        if link.source == "unknown":
            reason = f"{native.name} needs {name}. Whether {link.provider} supplies it was not "
            advice = loading.how_to_see(native.owner, self.linkage)
            unseen = (link.extra,) if link.extra else ()
            return Obstacle("unknown", f"{reason}checked. {advice}", name, unseen_extras=unseen)
        if host and host.has(name, native.binary.search_paths):
            return None
        if link.source == "driver":
            is_there = self.has_driver and not host
            return None if is_there else needs("which comes with NVIDIA's driver", "driver")
        if package := system.package_of(name):
            lacks = "this machine" if host else "a slim container"
            return needs(f"which {lacks} lacks", "apt-get", package)
        if link.source == "platform":
            return None
        if policy.is_msvc_runtime(name):
            runtime = "Microsoft.VCRedist.2015+." + {"i686": "x86", "aarch64": "arm64"}.get(
                native.binary.machine, "x64"
            )
            return needs("which is part of Microsoft's C++ runtime", "winget", runtime)
        if distribution := loading.distribution_of(name, native, self.linkage):
            return needs("which it does not require", "pip", distribution)
        if self.linkage.is_left_to_the_host(name):
            return Obstacle("needs", f"{native.name} needs the host's own {name}.", name)
        if link.candidates:
            extras = listed(f"[{extra}]" for extra in link.candidates)
            reason = f"{native.name} needs {name}, which may come with {extras}."
            reason += f" {loading.how_to_see(native.owner, self.linkage)}"
            return Obstacle("unknown", reason, unseen_extras=link.candidates)
        if others := self.linkage.holders(name, native.platform):
            reason = (
                f"{native.name} needs {name}, and finds it only once {others[0].name} is loaded."
            )
            return Obstacle("needs", reason, f"an import of {others[0].name} first")
        whose = "one of NVIDIA's that" if nvidia.LIBRARY_NAME.match(name) else "which"
        reason = f"{native.name} needs {name}, {whose} no wheel or requirement supplies."
        return Obstacle("fails", reason, name)


def _may_import_without_binaries(scanned: Scanned) -> bool:
    """Tell whether it has Python code that is not seen to import a compiled module."""
    if scanned.is_own or scanned.manifest or not scanned.sources:
        return False
    compiled = {imports.module_at(path) for path in scanned.files if SHARED_LIBRARY.search(path)}
    return compiled.isdisjoint(scanned.imported.always)


def _is_a_bridge(native: Native) -> bool:
    """Tell whether it takes PyTorch's C interface unlinked, from a caller who has loaded that."""
    is_linked = any(map(pytorch.is_library, native.binary.needed))
    return not is_linked and any(it.name.startswith("aoti_torch_") for it in native.binary.imports)


def _build_of(native: Native) -> str:
    """Name what all builds of one module or library have in common."""
    return _BACKEND.sub("", f"{native.module}." if native.is_extension else native.path)


def _softened(obstacle: Obstacle) -> Obstacle:
    """A binary that is not sure to be loaded cannot make its wheel fail."""
    if obstacle.state != "fails":
        return obstacle
    return replace(obstacle, state="needs" if obstacle.need else "unknown")
