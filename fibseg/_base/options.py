"""An option is declared once, where its value is kept.

`setting` declares a field of a `Settings` class, and `option` one of a dataclass. The flags, the
Python keywords, the app's forms and a batch's resuming are all made from these declarations.
"""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import Field

from fibseg._base.settings import Settings, range_of

R = TypeVar("R")

# In the order in which they run. Fibers from a file are loaded, in place of the first four.
Stage = Literal[
    "read",
    "correct",
    "fit",
    "track",
    "load",
    "cluster",
    "place",
    "name",
    "plan",
    "describe",
    "write",
]
STAGES: tuple[Stage, ...] = get_args(Stage)


@dataclass(frozen=True, kw_only=True)
class Option:
    """All that is known of one option.

    Attributes
    ----------
    stage
        The first stage whose result it changes.
    takes
        What a flag or a form takes: a type, or the choices.
    usual
        The default in words, where the value itself does not tell it.
    flag, metavar, repeats
        On the command line. The flag is made from the name unless given, and None means no flag.
    label
        In a form. The default is made from the name.
    lifts_check
        It overrules a check of one scan, so the app does not carry it over to the next.
    like_controls
        It changes the measures, so a patient is compared only with controls who share its value.
    """

    name: str
    annotation: Any
    default: Any
    help: str
    stage: Stage
    takes: Any = str
    limits: tuple[float | None, float | None] = (None, None)
    usual: str = ""
    flag: str | None = ""
    metavar: str | None = None
    repeats: bool = False
    label: str = ""
    lifts_check: bool = False
    like_controls: bool = False

    @property
    def title(self) -> str:
        return self.label or self.name.replace("_", " ").capitalize()

    @property
    def choices(self) -> tuple[str, ...]:
        return self.takes if isinstance(self.takes, tuple) else ()


def setting(
    default: Any,
    help: str,
    *,
    stage: Stage,
    ge: float | None = None,
    le: float | None = None,
    **facts: Any,
) -> Any:
    """Declare a checked value. The ``facts`` are those of an `Option`."""
    facts["stage"] = stage
    return Field(default, description=help, ge=ge, le=le, json_schema_extra=facts)


def option(default: Any, help: str, *, stage: Stage, **facts: Any) -> Any:
    """Declare a value that its stage checks, such as a file."""
    return dataclasses.field(default=default, metadata={"help": help, "stage": stage, **facts})


def declared_in(*holders: Any) -> dict[str, Option]:
    """Return the options of these classes. Of two with one name, the first counts."""
    options: dict[str, Option] = {}
    for holder in holders:
        for one in _settings(holder) if issubclass(holder, Settings) else _options(holder):
            options.setdefault(one.name, one)
    return options


def with_keywords(options: Mapping[str, Option]) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Name and describe the ``**options`` of a function, and refuse any other keyword."""

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        own = inspect.signature(function)
        kept = [p for p in own.parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [one for name, one in options.items() if name not in own.parameters]
        signature = own.replace(parameters=[*kept, *map(_parameter, added)])

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> R:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **keywords)

        entries = "".join(map(_entry, added))
        text = inspect.cleandoc(function.__doc__ or "")
        checked.__doc__ = text.replace("\n\nReturns\n", f"{entries}\n\nReturns\n", 1)
        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def _settings(holder: type[Settings]) -> Iterable[Option]:
    for name, field in holder.model_fields.items():
        if isinstance(facts := field.json_schema_extra, dict):
            kind = field.annotation
            takes = get_args(kind) if get_origin(kind) is Literal else _widest(kind)
            known: dict[str, Any] = {"takes": takes, "limits": range_of(field), **facts}
            text = field.description or ""
            yield Option(name=name, annotation=kind, default=field.default, help=text, **known)


def _widest(annotation: Any) -> type:
    """Of a union such as ``int | float | None``, a flag takes the type that holds the others."""
    members = get_args(annotation) or (annotation,)
    return float if float in members else members[0]


def _options(holder: Any) -> Iterable[Option]:
    for field in dataclasses.fields(holder):
        if field.metadata:
            takes = bool if isinstance(field.default, bool) else str
            known = {"annotation": field.type, "takes": takes, **field.metadata}
            yield Option(name=field.name, default=field.default, **known)


def _parameter(one: Option) -> inspect.Parameter:
    default, annotation = one.default, one.annotation
    if one.usual and not isinstance(annotation, str):  # a case file keeps what is not given
        default, annotation = None, annotation | None
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(one.name, kind, default=default, annotation=annotation)


def _entry(one: Option) -> str:
    text = one.help + f" The default is {one.usual}." * bool(one.usual)
    return f"\n{one.name}\n" + textwrap.fill(
        text, 96, initial_indent="    ", subsequent_indent="    "
    )
