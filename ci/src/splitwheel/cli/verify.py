"""splitwheel verify"""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from splitwheel.cli.options import FindLinksOption, JsonOption, VerboseOption
from splitwheel.cli.output import TerminalProgress, out, print_json, printable

if TYPE_CHECKING:
    from splitwheel.common.wheelhouse import Wheelhouse
    from splitwheel.verify import Pair, Report, Run
    from splitwheel_backend.model.pythons import Python
    from splitwheel_backend.split.release import Ordinary

_CELLS = {
    "passed": ("ok", "green"),
    "failed": ("FAILED", "bold red"),
    "skipped": ("skipped", "yellow"),
}


def _repeatable(flag: str, metavar: str, text: str, *short: str) -> Any:
    return typer.Option(flag, *short, metavar=metavar, help=f"{text} Repeatable.")


Texts = list[str] | None


def verify(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="DIR|WHEEL|REQUIREMENT...",
            help="A folder of pairs. Or anyone's wheels, each to be installed and imported alone.",
        ),
    ],
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on a skip, or a fault of the ordinary wheels.")
    ] = False,
    ordinary: Annotated[
        Texts, _repeatable("--ordinary", "[LABEL=]DIR|WHEEL", "What to compare with.")
    ] = None,
    pythons: Annotated[
        Texts, _repeatable("--python", "EXE|LIST", "Run on this too, or fetch 3.12,3.14t.")
    ] = None,
    find_links: FindLinksOption = None,
    test_command: Annotated[
        str | None, typer.Option(metavar="COMMAND", help='Such as "pytest tests". "" for none.')
    ] = None,
    requires: Annotated[Texts, _repeatable("--test-requires", "REQUIREMENT", "For tests.")] = None,
    extras: Annotated[Texts, _repeatable("--test-extra", "EXTRA", "For tests.")] = None,
    imports: Annotated[Texts, _repeatable("--import", "MODULE", "It must import too.")] = None,
    constraints: Annotated[
        list[Path] | None, _repeatable("--constraints", "FILE", "For every install.", "-c")
    ] = None,
    as_json: JsonOption = False,
    _verbose: VerboseOption = False,
) -> None:
    """Install each pair into clean environments, run it, and compare it with its ordinary wheel."""
    from splitwheel import verify as verifier  # here, so that other verbs start sooner
    from splitwheel.common.wheelhouse import Wheelhouse
    from splitwheel.verify import inputs as sorting
    from splitwheel_backend.model import stacks

    options = verifier.Options(
        test_command,
        test_requires=tuple(requires or ()),
        test_extras=tuple(extras or ()),
        imports=tuple(imports or ()),
        constraints=tuple(constraints or ()),
        strict=strict,
    )
    wheelhouse = Wheelhouse.of(find_links or (), stacks.find(Path.cwd()))
    files, lone = sorting.wheels(inputs, wheelhouse.workspace)
    sources = sorting.ordinary(ordinary or (), files)
    report = verifier.verify(
        files, pythons or (), TerminalProgress(), options, wheelhouse, ordinary=sources, lone=lone
    )
    conclude(report, strict=strict, as_json=as_json)


def verify_and_report(
    wheels: Sequence[Path],
    wheelhouse: Wheelhouse,
    pythons: Sequence[Python],
    *,
    ordinary: Sequence[Ordinary] = (),
    exclude: Sequence[str] = (),
    quiet: bool = False,
) -> Report:
    """Verify and conclude. If `quiet`, the caller prints `as_json()` and raises `error()`."""
    from splitwheel import verify as verifier
    from splitwheel.verify import inputs

    named, options = [*map(str, pythons)], verifier.Options(exclude=tuple(exclude))
    ordinary = ordinary or inputs.ordinary((), wheels)
    report = verifier.verify(
        wheels, named, TerminalProgress(), options, wheelhouse, ordinary=ordinary
    )
    if not quiet:
        conclude(report, strict=False)
    return report


def conclude(report: Report, *, strict: bool, as_json: bool = False) -> None:
    """Print the report, and raise SplitwheelError unless the wheels count as verified."""
    if as_json:
        print_json(report.as_json(strict=strict))
    else:
        out.print(_table(report))
        _print_details(report)
    if error := report.error(strict=strict):
        raise error


def _table(report: Report) -> Table:
    kinds = {run.name: run.kind for run in report.runs}
    names = sorted(kinds, key=lambda name: kinds[name].value)
    table = Table(box=None, pad_edge=False, header_style="bold")
    for title in ("Pair", "Platform", *names):
        table.add_column(Text(printable(title)), overflow="fold")
    rows: dict[tuple[object, ...], list[tuple[Pair, list[Text]]]] = defaultdict(list)
    for pair in report.pairs:  # those that differ only in their Python share a row
        runs = {run.name: run for run in report.runs if run.pair is pair}
        first = next(iter(runs.values()))
        version = pair.wheels[-1].version if pair.wheels else first.version or ""
        where = pair.platform.name + (f" ({first.emulator})" if first.emulator else "")
        cells = [Text(where), *(_cell(runs.get(name)) for name in names)]
        rows[f"{pair.requirement()} {version}", *map(str, cells)].append((pair, cells))
    for (name, *_), alike in rows.items():
        table.add_row(printable(f"{name}{_builds([pair for pair, _ in alike])}"), *alike[0][1])
    return table


def _cell(run: Run | None) -> Text:
    if run is None:
        return Text("-", "dim")
    shows_version = run.status != "skipped" and run.kind.chooses_versions
    version = next(iter(run.nvidia.values()), "") if shows_version else ""
    return Text.assemble(_CELLS[run.status], printable(f" {version}".rstrip()))


def _print_details(report: Report) -> None:
    def say(label: str, style: str, text: str) -> None:
        out.print(Text.assemble((label, style), " ", printable(text)), soft_wrap=True)

    out.print()
    for wheel in report.ignored:
        say("Ignored", "yellow", f"{wheel.path.name}: it is part of no pair.")
    said: dict[tuple[str, str, str], list[Run]] = defaultdict(list)
    for run in report.runs:
        if run.status != "passed":
            said[run.status.title(), _CELLS[run.status][1], run.reason or ""].append(run)
        for text in (*_remarks(run), *run.notes):
            said["Note", "yellow" if text in run.notes else "bold", text].append(run)
    for (label, style, text), runs in sorted(said.items(), key=lambda i: i[0][0] == "Failed"):
        reason = textwrap.indent(text, "    ").strip() if "\n" in text else text.rstrip(".") + "."
        say(f"{label}:", style, "\n  in ".join([reason, *_describe(runs)]))
    out.print(", ".join(f"{len(report.with_status(status))} {status}" for status in _CELLS) + ".")


def _remarks(run: Run) -> Iterator[str]:
    if run.status == "passed" and run.kind.runs_tests and not run.is_repeat:
        if "libraries" in run.passed:
            yield "its paths, imports and loaded libraries are those of the ordinary wheel"
        if "tests" in run.passed:
            yield "the test command passed"
        elif run.pair.thin and not run.pair.smoke_tests:
            yield "it has no smoke test, so no value was checked"
    if run.driver_stub:
        yield "it links NVIDIA's driver, and ran on its stub"
    if run.gpu:
        yield f"the GPU is {run.gpu}"


def _describe(runs: Sequence[Run]) -> list[str]:
    """List such as "a-cu12 (cp312, cp313) on linux-aarch64: newest, lowest"."""
    grouped: dict[tuple[str, str, str], list[Pair]] = defaultdict(list)
    for pair in dict.fromkeys(run.pair for run in runs):
        names = ", ".join(run.name for run in runs if run.pair is pair)
        grouped[names, pair.requirement(), pair.platform.name].append(pair)
    return [f"{r}{_builds(pairs)} on {p}: {n}" for (n, r, p), pairs in grouped.items()]


def _builds(pairs: Sequence[Pair]) -> str:
    return f" ({', '.join(p.build or 'others' for p in pairs)})" * any(p.build for p in pairs)
