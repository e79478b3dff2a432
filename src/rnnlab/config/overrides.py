"""Sort a command line's overrides by what they set. This imports no Hydra."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rnnlab.config.keys import split_override
from rnnlab.config.presets import GROUPS
from rnnlab.config.schema import KEYS
from rnnlab.errors import InputError, create_unknown_name_error

NO_PRESET = "~"  # the value of a group after `~model`


@dataclass(frozen=True)
class Overrides:
    values: dict[str, str]  # each group's choice and each key's value, as typed
    hydra: tuple[str, ...] = ()  # those of `hydra.` and `hydra/`, whole

    @property
    def groups(self) -> dict[str, str]:
        return {name: text for name, text in self.values.items() if name in GROUPS}

    @property
    def key_values(self) -> dict[str, str]:
        return {name: text for name, text in self.values.items() if name not in GROUPS}

    def with_values(self, values: dict[str, str]) -> "Overrides":
        return replace(self, values=self.values | values)


def parse_overrides(argv: Sequence[str]) -> Overrides:
    """Parse `key=value`, `+key=value` and `~key`, which restores the key's default. A later override wins."""
    values = {}
    hydra_overrides = []
    for override in argv:
        if override.lstrip("+~").startswith(("hydra.", "hydra/")):
            hydra_overrides.append(override)
        elif override.startswith("~") and ("=" in override or "/" not in override):
            name = override[1:].partition("=")[0]
            _require_known_name(name)
            if "=" in override:
                raise InputError(f"{override} takes no value. Use ~{name}, which restores the default.")
            values[name] = NO_PRESET if name in GROUPS else format_override_value(KEYS[name].default)
        else:
            name, text = split_override(override)
            _require_known_name(name.lstrip("+"))
            values[name.lstrip("+")] = text
    return Overrides(values, tuple(hydra_overrides))


def format_override_value(value: object) -> str:
    """Return the text that sets a key to `value`."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _require_known_name(name: str) -> None:
    if name.startswith("search."):
        raise InputError(f"{name} is a key of `rnnlab tune`. Use that command, or remove the key.")
    if name not in KEYS and name not in GROUPS:
        raise create_unknown_name_error("key", name, [*GROUPS, *KEYS])
