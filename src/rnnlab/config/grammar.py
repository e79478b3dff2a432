"""Read a value in Hydra's override grammar. Text, paths and mappings bypass it: it would change `0011` or `评论`."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, IntervalSweep, Override, QuotedString, RangeSweep
from hydra.errors import HydraException

from rnnlab.config.presets import GROUPS
from rnnlab.config.schema import KEYS
from rnnlab.errors import InputError
from rnnlab.utils.filesystem import expand_user_path

MAX_SWEEP_JOBS = 10_000

_SWEEP_PREFIXES = ("'", '"', "choice(")
_UNSWEPT_KEYS = ("out", "resume", "task.sep")  # a comma in them is text


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high` that `interval(...)` or `range(...)` gives a search."""

    low: float
    high: float
    is_log: bool = False
    step: float | None = None


def is_verbatim(name: str) -> bool:
    """Return whether the value of the key `name` is taken as typed."""
    return name in KEYS and (KEYS[name].is_text or KEYS[name].is_mapping)


def parse_value(name: str, text: str) -> object:
    """Return the single value that `text` gives the key `name`."""
    if is_verbatim(name):
        return text
    override = _parse_override(name, text)
    if override.is_sweep_override():
        raise InputError(f"{name}={text} gives several values. Add -m to sweep over them.")
    return override.value()


def expand_value(name: str, text: str, presets: Sequence[str] = ()) -> list[str]:
    """Return each value that `text` sweeps `name` over. A `glob(...)` chooses among a group's `presets`."""
    if name in KEYS and KEYS[name].is_mapping:
        return re.split(r"(?<=\}),(?=\{|null\Z)|(?<=\Anull),", text)
    if is_verbatim(name) and not text.startswith(_SWEEP_PREFIXES):
        is_one_value = name in _UNSWEPT_KEYS or (KEYS[name].is_path and expand_user_path(text).exists())
        return [text] if is_one_value else text.split(",")
    if name in GROUPS and "(" not in text:
        return [choice.strip(" '\"") for choice in text.split(",")]
    override = _parse_override(name, text)
    value = override.value()
    if isinstance(value, Glob):
        return value.filter(list(presets))
    if isinstance(value, IntervalSweep):
        raise InputError(f"{name}={text} has no list of values. Use range(...), or search it with `rnnlab tune`.")
    if not override.is_sweep_override():
        return [str(value) if is_verbatim(name) else text]
    return list(itertools.islice(_iterate_choices(override), MAX_SWEEP_JOBS + 1))


def parse_interval(name: str, text: str) -> Interval | None:
    """Return the interval that `text` gives the numeric key `name`, or None if it lists values."""
    if name not in KEYS or KEYS[name].value_type not in (int, float):
        return None
    value = _parse_override(name, text).value()
    if isinstance(value, IntervalSweep):
        return Interval(value.start or 0, value.end or 0, "log" in value.tags)
    if isinstance(value, RangeSweep) and value.step > 0:
        start = value.start or 0
        step_count = math.ceil(round(((value.stop or 0) - start) / value.step, 9))  # as in Python, without `stop`
        return Interval(start, start + (step_count - 1) * value.step, "log" in value.tags, value.step)
    return None


def _iterate_choices(override: Override) -> Iterator[str]:
    if not is_verbatim(override.key_or_group) and override.key_or_group not in GROUPS:
        return override.sweep_string_iterator()
    return (choice.text if isinstance(choice, QuotedString) else str(choice) for choice in override.sweep_iterator())


def _parse_override(name: str, text: str) -> Override:
    try:
        return OverridesParser.create().parse_override(f"{name}={text}")
    except HydraException as error:
        if name in KEYS:
            KEYS[name].validate(text)  # its message is more specific
        raise InputError(f"Can't parse {name}={text}. Put quotes around the text in it.") from error
