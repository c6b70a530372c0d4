"""Field types of the study file. YAML scalars arrive as text and are converted here, once."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticCustomError

from dpsweep.errors import suggest

Item = TypeVar("Item")


def key_error(key: str, message: str) -> PydanticCustomError:
    """An error about one key of the section under validation."""
    return PydanticCustomError("key", "{message}", {"key": key, "message": message})


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise key_error(key, f"unknown key. {suggest(str(key), cls.model_fields)}")
        return value

    def overridden_by(self, other: "Section") -> Self:
        """A copy that takes the keys which `other` states, section by section."""
        changes = {}
        for key in other.model_fields_set & type(self).model_fields.keys():
            ours, theirs = getattr(self, key), getattr(other, key)
            nested = isinstance(ours, Section) and isinstance(theirs, Section)
            changes[key] = ours.overridden_by(theirs) if nested else theirs
        return self.model_copy(update=changes)


def parse_number(value: Any) -> Any:
    """Read numbers as people write them: 1e-4, inf, .inf, ∞ and the fraction 1e-4/7000."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text in (".inf", "+.inf", "∞"):
        return math.inf
    try:
        numerator, slash, denominator = text.partition("/")
        return float(numerator) / float(denominator) if slash else float(text)
    except (ValueError, ZeroDivisionError):
        advice = " Use a decimal point, and [a, b] for a list." if "," in text else ""
        raise ValueError(f"'{value}' is not a number.{advice}") from None


def number_or(number: Any, *words: str) -> BeforeValidator:
    """For a union of `number` and `words`, which would else complain of a bad value once for each."""

    def read(value: Any) -> Any:
        if value in words:
            return value
        try:
            value = parse_number(value)
        except ValueError as error:
            raise ValueError(f"{error} Write a number, or {' or '.join(words)}.") from None
        return TypeAdapter(number).validate_python(value)

    return BeforeValidator(read)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | dict) else value


def _distinct(values: Sequence[Any]) -> Sequence[Any]:
    seen = set()
    for value in values:
        if repr(value) in seen:  # Sections cannot be hashed.
            shown = getattr(value, "name", value)
            raise ValueError(f"{shown} is listed twice. Remove one.")
        seen.add(repr(value))
    return values


def _from_study_folder(path: Path, info: ValidationInfo) -> Path:
    folder = info.context["folder"] if info.context else Path.cwd()
    return (folder / path.expanduser()).resolve()


def _existing(path: Path) -> Path:
    if path.exists():
        return path
    neighbours = sorted(entry.name for entry in path.parent.iterdir()) if path.parent.is_dir() else []
    hint = suggest(path.name, neighbours)
    advice = hint if hint.startswith("Did") else "Paths are relative to the study file."
    raise ValueError(f"{path} does not exist. {advice}")


def from_name(value: Any) -> Any:
    """Let a bare name stand for `{name: ...}`."""
    return {"name": value} if isinstance(value, str) else value


_number = BeforeValidator(parse_number)
Epsilon = Annotated[float, Field(gt=0), _number]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _number]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _number]
Delta = Annotated[float, Field(gt=0, lt=1), _number]
Fraction = Annotated[float, Field(ge=0, lt=1), _number]
Count = Annotated[int, Field(gt=0, le=2**53), _number]
Natural = Annotated[int, Field(ge=0, le=2**53), _number]
Name = Annotated[str, Field(min_length=1, max_length=500)]
Location = Annotated[Path, AfterValidator(_from_study_folder)]
ExistingPath = Annotated[Location, AfterValidator(_existing)]
Several = Annotated[list[Item], AfterValidator(_distinct), BeforeValidator(_as_list)]
Some = Annotated[list[Item], Field(min_length=1), AfterValidator(_distinct), BeforeValidator(_as_list)]
