"""What a plain `import` of a wheel's package does, read from its source."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from splitwheel.audit.source import syntax, values
from splitwheel.audit.source.dry_run import DryRun
from splitwheel.audit.source.values import Group, Need
from splitwheel_backend.model import names
from splitwheel_backend.wheel.reader import Member, Wheel

GENERIC_PACKAGES = ("test", "tests", "docs", "doc", "examples", "benchmarks", "scripts", "src")
MAX_FILE_BYTES = 2**22

_MAX_TOTAL_BYTES = 2**22


@dataclass
class Imported:
    """Dotted names, of any distribution. `from a import b` gives "a" and "a.b"."""

    tops: list[str]
    inner: list[str]  # what users import of a package that imports next to nothing itself
    needs: dict[str, Group]  # of each of its modules that the import reaches
    always: set[str]
    sometimes: set[str]  # under `if`, `try` or `def`
    changes_the_search: bool  # so it may import what no wheel has at that name


def sources_of(members: Mapping[str, Member]) -> dict[str, Member]:
    """Name the modules among `members`, which are keyed by their installed paths."""
    return {
        path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): member
        for path, member in members.items()
        if path.endswith(".py") and re.fullmatch(r"[\w/]+", path.removesuffix(".py"))
    }


def module_at(path: str) -> str:
    return re.sub(r"\.[^/]*$", "", path).replace("/", ".")


def package_of(module: str, member: Member) -> str:
    return module if member.name.endswith("/__init__.py") else module.rpartition(".")[0]


def read(
    wheel: Wheel,
    sources: Mapping[str, Member],
    extensions: Collection[str],
    markers: Mapping[str, str],
    *,
    with_inner: bool,
) -> Imported:
    """`with_inner` also reads the modules that only other packages may import."""
    budget = _MAX_TOTAL_BYTES

    def source_of(module: str) -> tuple[bytes, str] | None:
        nonlocal budget
        member = sources.get(module)
        if not member or module in extensions or budget < 0 or member.size > MAX_FILE_BYTES:
            return None
        budget -= member.size
        source = b"".join(piece for piece, _ in archive.chunks(member.name))
        return source, package_of(module, member)

    run, tops = DryRun(source_of, values.facts(markers)), _tops(wheel.name, sources, extensions)
    with wheel.open() as archive:
        for top in tops:
            run.load(top)
        always = _always(tops, run.needs)
        inner = [name for name in sources if name.rpartition(".")[0] in tops and "._" not in name]
        inner = [it for it in inner if it not in run.needs and (not extensions or _is_namesake(it))]
        is_bare = len(always & {*sources, *extensions}) <= len(tops) + 2
        for name in inner if is_bare or with_inner else ():
            run.load(name)
        inner = inner if is_bare else []
        sometimes = with_parents([*run.mentioned, *inner])
        queue = sorted(sometimes - run.needs.keys()) if extensions else []
        while queue:  # to find the extensions that are imported later
            source, package = source_of(queue.pop()) or (b"", "")
            for _, body in syntax.pieces(source):
                new = with_parents(syntax.imported_anywhere(body or [], package))
                queue += sorted(new - sometimes)
                sometimes |= new
    return Imported(tops, inner, run.needs, always, sometimes - always, run.changes_the_search)


def _always(tops: Iterable[str], needs: Mapping[str, Group]) -> set[str]:
    found: set[str] = set()
    pending: list[Need] = list(tops)
    while pending:
        match pending.pop():
            case str(name) if name and name not in found:
                found.add(name)
                pending += [name.rpartition(".")[0], needs.get(name)]
            case Group(inner, is_sure=True, unless=(), given=()):
                pending += inner
    return found


def _is_namesake(module: str) -> bool:
    return module.split(".")[-1] == module.split(".")[-2]


def with_parents(modules: Iterable[str]) -> set[str]:
    return {name.rsplit(".", cut)[0] for name in modules for cut in range(name.count(".") + 1)}


def _tops(
    distribution: str, sources: Mapping[str, Member], extensions: Collection[str]
) -> list[str]:
    """Choose the module that is named as the distribution, or else all the outermost."""
    tops = [name for name in (*sources, *extensions) if "." not in name] or [
        name
        for name, member in sources.items()
        if member.name.endswith("/__init__.py") and name.rpartition(".")[0] not in sources
    ]
    tops = [name for name in tops if name.partition(".")[0] not in (*GENERIC_PACKAGES, "setup")]
    main = names.module_name(names.split_name(distribution)[0])
    return [name for name in tops if names.module_name(name).lower() == main] or tops
