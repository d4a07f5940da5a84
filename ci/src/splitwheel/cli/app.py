"""Registers the verbs, and turns errors into messages and exit statuses."""

import errno
import signal
import sys
from importlib import import_module
from types import FrameType
from typing import Annotated

import typer

from splitwheel import cache
from splitwheel.cli.options import VerboseOption
from splitwheel.cli.output import print_error, say
from splitwheel.errors import SplitwheelError
from splitwheel_backend.model.version import VERSION

# Each is a module of this package with a function of the same name.
_VERBS = ("build", "verify", "audit", "init", "toolkit", "matrix", "hook")


def _app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback()
    def splitwheel(
        _version: Annotated[
            bool,
            typer.Option("--version", callback=_show_version, help="Print the version and exit."),
        ] = False,
        _verbose: VerboseOption = False,
    ) -> None:
        """Build, audit and verify split wheels: a library and a thin wheel per CUDA major."""

    # Importing every verb would double the start-up time of the one that is asked for.
    for name in [verb for verb in arguments[:1] if verb in _VERBS] or _VERBS:
        verb = getattr(import_module(f"splitwheel.cli.{name}"), name)
        if isinstance(verb, typer.Typer):
            app.add_typer(verb, name=name, hidden=True)
        else:
            app.command()(verb)
    return app


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"splitwheel {VERSION}")
        raise typer.Exit


def _exit_on_signal(number: int, _frame: FrameType | None) -> None:
    # An exception, unlike the default action, stops our children and removes partial files.
    raise SystemExit(128 + number)


def _explain(error: OSError) -> SplitwheelError:
    if error.errno == errno.ENOSPC:
        remedy = f"Free some space, or move the cache ({cache.root()}) with SPLITWHEEL_CACHE."
    else:
        remedy = "Check the path and its permissions, then run the command again."
    return SplitwheelError(str(error), remedy)


def main() -> None:
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        _app(sys.argv[1:])(prog_name="splitwheel")
    except (SplitwheelError, OSError) as caught:
        error = _explain(caught) if isinstance(caught, OSError) else caught
        print_error(error)
        sys.exit(error.exit_code)
