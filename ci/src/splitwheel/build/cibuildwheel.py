"""Hands the staged tree to cibuildwheel, with hooks that call back into splitwheel."""

import dataclasses
import importlib.metadata
import json
import os
import shutil
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

from splitwheel import cache, config, plan, platforms, process, tools
from splitwheel.build.stage import Stage
from splitwheel.errors import InputError
from splitwheel.plan import Target
from splitwheel.sources import PRIVATE_FOLDER

_PACKAGE = Path(__file__).parents[1]
_HOOK = f'python "{{project}}/{PRIVATE_FOLDER}/hook.py"'
_SYSTEMS = {"linux": "linux", "win32": "windows", "darwin": "macos"}

# Set for each system too, since cibuildwheel prefers a system's setting to the general one.
_COMMANDS = {
    "BEFORE_BUILD": f"{_HOOK} prepare",
    "REPAIR_WHEEL_COMMAND": f'{_HOOK} repair "{{wheel}}" "{{dest_dir}}"',
    "BEFORE_TEST": f"{_HOOK} install-library",
    "TEST_COMMAND": f'{_HOOK} test "{{wheel}}"',
}


@dataclass(frozen=True)
class Handover:
    """What the hooks need to know. Paths are relative to the staged tree, which may be moved."""

    root: str
    variant: str
    library: str | None
    use_cache: bool
    cache: str
    toolkit_mode: str


@dataclass(frozen=True)
class Invocation:
    command: list[str]
    folder: Path
    environment: dict[str, str]


def check_usable(target: Target) -> None:
    if not target.platform.is_native:
        raise InputError(
            f"cibuildwheel cannot build for {target.platform.name} on this machine.",
            "Run it on that platform, or cross-compile by leaving out --cibuildwheel.",
        )


def hand_over(target: Target, stage: Stage, library: Path | None, *, use_cache: bool) -> Invocation:
    """cibuildwheel copies only its working folder into a container, so all goes beneath that."""
    private = stage.folder / PRIVATE_FOLDER
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(_PACKAGE, private / "src" / "splitwheel", ignore=ignore, dirs_exist_ok=True)
    shutil.copy(Path(__file__).with_name("hook_launcher.py"), private / "hook.py")
    (private / "requirements.txt").write_text("\n".join(_own_requirements()), encoding="utf-8")
    if library:
        shutil.copy(library, private)
    # A manylinux image holds no toolkit, so it takes the pinned one from this machine's cache.
    mode = "pinned" if sys.platform == "linux" else os.environ.get("SPLITWHEEL_TOOLKIT", "")
    handover = Handover(
        target.project.root.relative_to(stage.folder).as_posix(),
        target.variant,
        f"{PRIVATE_FOLDER}/{library.name}" if library else None,
        use_cache,
        str(cache.root()),
        mode,
    )
    (private / "handover.json").write_text(json.dumps(dataclasses.asdict(handover)))

    system = _SYSTEMS[target.platform.system]
    settings = {
        f"CIBW_{name}{suffix}": command
        for name, command in _COMMANDS.items()
        for suffix in ("", f"_{system.upper()}")
    }
    package = target.project.thin if library else target.project.library
    command = [sys.executable, "-m", "cibuildwheel", "--platform", system, "--archs", "native"]
    folder = os.path.join(".", package.folder.relative_to(stage.folder))
    return Invocation([*command, folder], stage.folder, tools.environment() | settings)


def run(invocation: Invocation, scratch: Path, destination: Path, log: Path) -> Path:
    process.run(
        [*invocation.command, "--output-dir", scratch],
        what="cibuildwheel",
        cwd=invocation.folder,
        env=invocation.environment,
        log=log,
    )
    wheels = sorted(scratch.glob("*.whl"))
    if len(wheels) != 1:
        raise InputError(
            f"cibuildwheel made {len(wheels)} wheels where one must serve every Python.",
            "Set tool.scikit-build.wheel.py-api, and keep musllinux and free-threaded Pythons "
            "out of tool.cibuildwheel.build.",
        )
    return wheels[0].replace(destination / wheels[0].name)


def take_over(staged: Path) -> tuple[Target, Path | None, bool]:
    """In a hook: the target, the library wheel if this is its thin wheel's turn, and use_cache."""
    handover = Handover(**json.loads(config.read_text(staged / PRIVATE_FOLDER / "handover.json")))
    project = config.load(staged / handover.root)
    (target,) = plan.select(project, [handover.variant], platforms.native())
    return target, staged / handover.library if handover.library else None, handover.use_cache


def _own_requirements() -> list[str]:
    checkout = _PACKAGE.parents[1] / "pyproject.toml"
    if _PACKAGE.parent.name == "src" and checkout.is_file():
        return list(tomllib.loads(config.read_text(checkout))["project"]["dependencies"])
    return importlib.metadata.requires("splitwheel") or []
