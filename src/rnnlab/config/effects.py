"""Find the keys that a user set and that have no effect."""

from collections.abc import Iterable, Mapping

from rnnlab.config.overrides import format_override_value
from rnnlab.config.schema import KEYS, Config
from rnnlab.config.scopes import InputType
from rnnlab.errors import InputError


def find_unmet_condition(config: Config, name: str, input_type: InputType | None = None) -> str | None:
    """Return the condition that keeps the key `name` from having an effect under `config`, or None."""
    return next((scope.condition for scope in KEYS[name].scopes if not scope.predicate(config, input_type)), None)


def find_ineffective_keys(config: Config, names: Iterable[str], input_type: InputType | None = None) -> dict[str, str]:
    """Return a message for each of `names` that has no effect. A key at its default asks for none, and passes."""
    values = config.to_flat_dict()
    messages = {}
    for name in names:
        condition = find_unmet_condition(config, name, input_type)
        if condition and values[name] != KEYS[name].default:
            override = f"{name}={format_override_value(values[name])}"
            messages[name] = f"{override} has no effect here: it applies only if {condition}. Remove it."
    return messages


def require_effective_keys(config: Config, names: Iterable[str], input_type: InputType | None = None) -> None:
    """Raise an `InputError` if one of `names` has no effect under `config`."""
    require_effect_in_some_job([(config, input_type)], names)


def require_effect_in_some_job(jobs: Iterable[tuple[Config, InputType | None]], names: Iterable[str]) -> None:
    """Raise an `InputError` if one of `names` has an effect in none of `jobs`, each a config and its input type."""
    candidates = list(names)
    messages: Mapping[str, str] = {}
    for config, input_type in jobs:
        candidates = [name for name in candidates if find_unmet_condition(config, name, input_type)]
        messages = {**find_ineffective_keys(config, candidates, input_type), **messages}
    for name in candidates:
        if name in messages:
            raise InputError(messages[name])
