"""Registers the verbs, and turns errors into messages and exit statuses."""

import errno
import signal
import sys
from types import FrameType

import typer

from splitwheel import cache
from splitwheel.cli import verify
from splitwheel.cli.audit import audit
from splitwheel.cli.build import build
from splitwheel.cli.hook import hook
from splitwheel.cli.matrix import matrix
from splitwheel.cli.init import init
from splitwheel.cli.output import print_error
from splitwheel.cli.toolkit import toolkit
from splitwheel.errors import SplitwheelError

app = typer.Typer(
    help="Build, audit and verify split wheels: a library wheel and a thin wheel per CUDA major.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(verify.verify)
app.command()(build)
app.command()(audit)
app.command()(toolkit)
app.command()(init)
app.command()(matrix)
app.add_typer(hook, name="hook", hidden=True)


@app.callback()
def _common() -> None:
    pass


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
        app(prog_name="splitwheel")
    except (SplitwheelError, OSError) as caught:
        error = _explain(caught) if isinstance(caught, OSError) else caught
        print_error(error)
        sys.exit(error.exit_code)
