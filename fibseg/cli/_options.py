"""Flags for the declared options."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from fibseg._base.options import Option
from fibseg.pipeline.recipe import options_of
from fibseg.results.writing import WRITING_OPTIONS

F = TypeVar("F", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)

# Those of every command that makes one case. Only `fibseg tracts` names it.
CASE_OPTIONS = options_of("cluster", "place", "plan", "describe") | WRITING_OPTIONS

out_option = click.option(
    "-o", "--out", required=True, type=PATH, metavar="DIR", help="Folder for the results."
)


def flags(options: Mapping[str, Option]) -> Callable[[F], F]:
    """Add a flag for each option. Pass what the command receives through `given`."""
    decorators = [_flag(one) for one in options.values() if one.flag is not None]

    def decorate(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def given(values: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that the user gave, as Python keywords."""
    keywords = {name: value for name, value in values.items() if value not in (None, ())}
    if keywords.get("n_points") == 0:
        keywords["n_points"] = None
    return keywords


def _flag(one: Option) -> Callable[[Any], Any]:
    flag, text = one.flag or f"--{one.name.replace('_', '-')}", one.help
    if one.takes is bool:
        if one.flag and one.default:  # it has only the flag that turns it off
            text = f"Do not {text[0].lower()}{text[1:]}"
            return click.option(flag, one.name, flag_value=False, default=None, help=text)
        both = f"{flag}/--no-{flag[2:]}" if one.default else flag
        return click.option(both, one.name, is_flag=True, default=None, help=text)
    if usual := one.usual or (one.default not in (None, ()) and str(one.default)):
        text += f"  [default: {usual}]"
    return click.option(
        flag,
        one.name,
        type=_type(one),
        metavar=one.metavar,
        multiple=one.repeats,
        callback=_named_maps if one.name == "maps" else None,
        help=text + " Repeatable." * one.repeats,
    )


def _type(one: Option) -> Any:
    if one.choices:
        return click.Choice(one.choices, case_sensitive=False)
    return PATH if one.takes is Path else one.takes


def _named_maps(_context: object, _flag: object, texts: tuple[str, ...]) -> dict[str, Any] | None:
    if not texts:
        return None
    from fibseg.pipeline.further_maps import add_map

    maps: dict[str, Any] = {}
    for text in texts:
        named = "=" in text and not os.path.lexists(text)
        add_map(maps, *(text.split("=", 1) if named else ("", text)))
    return maps
