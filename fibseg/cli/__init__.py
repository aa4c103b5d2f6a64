"""The command line: argument parsing and printing only.

A command imports the numeric stack inside its function, so that ``--help`` answers at once.
"""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from fibseg import __version__
from fibseg._base.errors import InputError
from fibseg.cli._terminal import escape_unprintable_text, plain_warnings, say

_COMMANDS = (
    "view",
    "tracts",
    "run",
    "track",
    "segment",
    "convert",
    "series",
    "send",
    "batch",
    "atlas",
    "ensemble",
)


class _Commands(click.Group):
    """Each command is the function ``command`` of the module that bears its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"fibseg.cli.{cmd_name}").command if cmd_name in _COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="fibseg")
def _fibseg() -> None:
    """Divide a brain's white-matter fibers into bundles.

    Research software, not a medical device.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    # The libraries make many objects and little garbage. Searching them for it, as they load
    # and once more at the exit, would take a tenth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    escape_unprintable_text()
    try:
        with plain_warnings():
            status = _fibseg.main(arguments, prog_name="fibseg", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except (InputError, click.ClickException) as error:
        say("error", error.format_message() if isinstance(error, click.ClickException) else error)
        status = 2
    except MemoryError:
        say("error", "the memory ran out; close other programs, or run this where there is more")
        status = 2
    except click.Abort:
        say("error", "interrupted")
        status = 130
    sys.exit(status or 0)
