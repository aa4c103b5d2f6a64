"""The options of every command that tracks."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from fibseg.diffusion.settings import TrackingSettings

Command = TypeVar("Command", bound=Callable[..., Any])

_FILES = {
    "bval": "b-values, if they are not beside the scan.",
    "bvec": "Gradient vectors in FSL's convention, if they are not beside the scan.",
    "mask": "Brain mask, in place of the one found from the scan.",
    "seed_mask": "Start fibers only here.",
}


def scan_options(command: Command) -> Command:
    """Add the files that belong to one scan: ``bval``, ``bvec``, ``mask`` and ``seed_mask``."""
    for name, text in reversed(_FILES.items()):
        path = click.Path(path_type=Path)
        command = click.option(_flag(name), type=path, metavar="FILE", help=text)(command)
    return command


def tracking_options(command: Command) -> Command:
    """Add an option for each tracking setting. One that is not given arrives as None."""
    for name, field in reversed(TrackingSettings.model_fields.items()):
        flag, text = _flag(name), field.description
        if field.annotation is bool:
            flags = f"{flag}/--no-{flag[2:]}" if name == "correct_motion" else flag
            option = click.option(flags, is_flag=True, default=None, help=text)
        else:
            choices = get_args(field.annotation)
            kind = click.Choice(choices) if choices else field.annotation
            option = click.option(flag, type=kind, help=f"{text}  [default: {field.default}]")
        command = option(command)
    return command


def pop_tracking(options: dict[str, Any]) -> dict[str, Any]:
    """Take the options of both decorators out; return those given, as `fibseg.track` keywords."""
    names = [*_FILES, *TrackingSettings.model_fields]
    values = {name: options.pop(name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
