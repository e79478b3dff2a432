"""Declare typed, documented and bounded keys as dataclass fields, and validate their values.

pydantic is not used: importing it and building the validator takes 0.13 s, which every `--cfg job` would pay.
"""

import dataclasses
import functools
import math
import operator
import re
import types
import typing
from collections.abc import Mapping
from typing import Annotated, Literal, TypeVar, cast

from rnnlab.config.scopes import Scope
from rnnlab.errors import InputError, create_unknown_name_error

Section = TypeVar("Section")
Value = TypeVar("Value")
FilePath = Annotated[str, "path"]

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_COMPARISONS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}
_MAX_INTEGER = 2**31 - 1
_LITERAL_NULL_KEYS = ("text", "prompt")  # here "null" is the user's text
_MAPPING_ITEM = re.compile(r"""\s*("[^"]*"|'[^']*'|[^,:]+?)\s*:\s*("[^"]*"|'[^']*'|[^,]+?)\s*(?:,|\Z)""")


@dataclasses.dataclass(frozen=True)
class Key:
    """The declaration of one dotted key."""

    name: str
    value_type: object
    optional: bool
    default: object
    doc: str
    scopes: tuple[Scope, ...]
    bounds: Mapping[str, float]

    @property
    def is_path(self) -> bool:
        return self.value_type == FilePath

    @property
    def is_text(self) -> bool:
        return self.value_type is str or self.is_path

    @property
    def is_mapping(self) -> bool:
        return typing.get_origin(self.value_type) is dict

    @property
    def choices(self) -> tuple[str, ...]:
        """The values that the key accepts; empty if they can't be listed."""
        if self.value_type is bool:
            return ("true", "false")
        return typing.get_args(self.value_type) if typing.get_origin(self.value_type) is Literal else ()

    def validate(self, value: object) -> object:
        """Return `value` converted to the key's type. It may be text from a command line."""
        if self.optional and (value is None or (value == "null" and self.name not in _LITERAL_NULL_KEYS)):
            return None
        if self.value_type is bool:
            return self._validate_boolean(value)
        if self.value_type in (int, float):
            return self._validate_number(value)
        if self.is_text:
            return self._validate_text(value)
        if self.is_mapping:
            return self._validate_mapping(value)
        if value not in self.choices:
            raise create_unknown_name_error(self.name, str(value), self.choices)
        return value

    def _validate_boolean(self, value: object) -> bool:
        if str(value).lower() not in _BOOLEANS:
            raise self._create_type_error("true or false", value)
        return _BOOLEANS[str(value).lower()]

    def _validate_number(self, value: object) -> float:
        is_integer = self.value_type is int
        try:
            number = int(str(value)) if is_integer else float(str(value))
        except ValueError:
            number = math.nan
        if isinstance(number, float) and not math.isfinite(number):
            raise self._create_type_error("an integer" if is_integer else "a number", value)
        for comparison, bound in {"at_most": _MAX_INTEGER, **self.bounds}.items():
            if not _COMPARISONS[comparison](number, bound):
                raise InputError(f"{self.name} must be {comparison.replace('_', ' ')} {bound}, not {value}.")
        return number

    def _validate_text(self, value: object) -> str:
        if not isinstance(value, str | int) or (self.is_path and value == ""):
            raise self._create_type_error("a path" if self.is_path else "text", value)
        return str(value)

    def _validate_mapping(self, value: object) -> dict[str, str]:
        mapping = _parse_mapping(value) if isinstance(value, str) else value
        if not isinstance(mapping, Mapping):
            raise self._create_type_error("a mapping such as {a:b,c:d}", value)
        if any(item is None or isinstance(item, bool) for item in (*mapping, *mapping.values())):
            raise InputError(f"{self.name} holds a word that YAML reads as true, false or null: {value}. Quote it.")
        return {str(source): str(target) for source, target in mapping.items()}

    def _create_type_error(self, expected: str, value: object) -> InputError:
        return InputError(f"{self.name} must be {expected}, not '{value}'.")


def _parse_mapping(text: str) -> dict[str, str] | None:
    """Parse `{a:b,c:d}`, keeping each side as typed apart from its quotes. Return None if it is malformed."""
    if not (text.startswith("{") and text.endswith("}")):
        return None
    body = text[1:-1].strip()
    mapping = {}
    position = 0
    while position < len(body):
        match = _MAPPING_ITEM.match(body, position)
        if match is None:
            return None
        mapping[_strip_quotes(match[1])] = _strip_quotes(match[2])
        position = match.end()
    return mapping


def _strip_quotes(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def key(default: Value, doc: str, *scopes: Scope, **bounds: float) -> Value:
    """Declare a field. It has an effect where all `scopes` hold; `bounds` are at_least, above, at_most and below."""
    return dataclasses.field(default=default, metadata={"doc": doc, "scopes": scopes, "bounds": bounds})


@functools.cache
def get_keys(section: type, prefix: str = "") -> dict[str, Key]:
    """Return the keys of the dataclass `section` and of those nested in it, by dotted name."""
    keys: dict[str, Key] = {}
    for field in dataclasses.fields(section):
        name = prefix + field.name
        if dataclasses.is_dataclass(field.type):
            keys |= get_keys(cast(type, field.type), f"{name}.")
            continue
        optional = typing.get_origin(field.type) in (types.UnionType, typing.Union)
        value_type = typing.get_args(field.type)[0] if optional else field.type
        keys[name] = Key(name, value_type, optional, field.default, **field.metadata)
    return keys


def flatten_values(section: type, values: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """Return nested `values` by dotted name. A mapping that is the value of one of `section`'s keys stays whole."""
    flat: dict[str, object] = {}
    for name, value in values.items():
        dotted_name = f"{prefix}{name}"
        if isinstance(value, Mapping) and dotted_name not in get_keys(section):
            flat |= flatten_values(section, value, f"{dotted_name}.")
        else:
            flat[dotted_name] = value
    return flat


def replace_values(instance: Section, values: Mapping[str, object]) -> Section:
    """Return a copy of the dataclass `instance` with `values`, given by dotted name and not validated."""
    changes: dict[str, object] = {}
    nested_values: dict[str, dict[str, object]] = {}
    for name, value in values.items():
        field_name, dot, nested_name = name.partition(".")
        if dot:
            nested_values.setdefault(field_name, {})[nested_name] = value
        else:
            changes[name] = value
    for field_name, field_values in nested_values.items():
        changes[field_name] = replace_values(getattr(instance, field_name), field_values)
    return type(instance)(**(vars(instance) | changes))


def create_section(section: type[Section], values: Mapping[str, object], prefix: str = "") -> Section:
    """Return a validated `section` from `values`, nested or by dotted name; `prefix` starts each name."""
    keys = get_keys(cast(type, section), prefix)
    validated = {}
    for name, value in flatten_values(section, values).items():
        if name not in keys:
            raise create_unknown_name_error("key", name, keys)
        validated[name.removeprefix(prefix)] = keys[name].validate(value)
    return replace_values(section(), validated)


def split_override(override: str) -> tuple[str, str]:
    """Return the name and the value of `key=value`."""
    name, equals, value = override.partition("=")
    if not equals:
        raise InputError(f"'{override}' is not key=value. Put quotes around a value with spaces in it.")
    return name, value
