"""The one way to declare and check settings.

A subclass declares each setting once, as a pydantic field with its default, its range and a
description. The flags, the app's forms and the TOML file are all made from those fields.
"""

from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from fibseg._base.errors import InputError


class Settings(BaseModel):
    """Frozen, checked settings. A wrong name or value raises `InputError`, which names it."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    noun: ClassVar[str] = "setting"  # what messages call one of them

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise InputError(self._explain(error)) from None

    def replace(self, **changes: Any) -> Self:
        """Return a copy with these changes, checked like the original."""
        return type(self)(**(dict(self) | changes))

    @model_validator(mode="before")
    @classmethod
    def _as_plain_values(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Take numpy's numbers, and keep Python's, which JSON and TOML can store."""
        return {
            name: value.item() if getattr(value, "ndim", None) == 0 else value
            for name, value in values.items()
        }

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors()[0]
        if first["type"] == "value_error":  # a validator's own message
            return str(first["ctx"]["error"])
        name = str(first["loc"][0])
        if name not in cls.model_fields:
            return f"{name!r} is no {cls.noun}; they are {', '.join(cls.model_fields)}"
        wanted = first["msg"].removeprefix("Input ")
        low, high = range_of(cls.model_fields[name])
        if low is not None and first["type"] != "literal_error":
            upper = "up" if high is None else f"to {high:,}"
            whole = "whole " if cls.model_fields[name].annotation in (int, int | None) else ""
            wanted = f"must be a {whole}number from {low:,} {upper}"
        return f"{name} {wanted}, not {first['input']!r}"


def range_of(field: FieldInfo) -> tuple[float | None, float | None]:
    """Return the least and the greatest value that a field takes, where it has such limits."""
    low, high = (
        next((getattr(rule, bound) for rule in field.metadata if hasattr(rule, bound)), None)
        for bound in ("ge", "le")
    )
    return low, high
