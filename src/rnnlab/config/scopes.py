"""Conditions under which a key has an effect."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from rnnlab.config.schema import Config

InputType = Literal["text", "image", "numeric", "audio"]


@dataclass(frozen=True)
class Scope:
    """`condition` completes "It applies only if ..."; `predicate` gets None as the input type until data is read."""

    condition: str
    predicate: Callable[[Config, InputType | None], bool]


def only_if(condition: str, predicate: Callable[[Config], object]) -> Scope:
    """Return the scope of the configs for which `predicate` is true."""
    return Scope(condition, lambda config, input_type: bool(predicate(config)))


def for_kinds(*kinds: str) -> Scope:
    """Return the scope of the tasks of `kinds`."""
    return only_if(f"task.kind is {_join_alternatives(kinds)}", lambda config: config.task.kind in kinds)


def for_sources(*sources: str) -> Scope:
    """Return the scope of the tasks that read one of the named `sources`, or a custom one, which may use any key."""
    return only_if(
        f"task.source is {_join_alternatives(sources)}",
        lambda config: config.task.used_source in sources or config.task.has_custom_source,
    )


def for_inputs(*input_types: InputType) -> Scope:
    """Return the scope of the tasks whose inputs have one of `input_types`."""
    condition = f"the input type is {_join_alternatives(input_types)}"
    return Scope(condition, lambda config, input_type: input_type is None or input_type in input_types)


def any_of(*scopes: Scope) -> Scope:
    """Return the union of `scopes`."""
    condition = ", or ".join(scope.condition for scope in scopes)
    return Scope(condition, lambda config, input_type: any(scope.predicate(config, input_type) for scope in scopes))


def _join_alternatives(names: Sequence[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} or {names[-1]}"
