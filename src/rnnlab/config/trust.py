"""No stored file can make rnnlab run code: the user must name a run's own data source again."""

from collections.abc import Mapping

from rnnlab.errors import InputError

CODE_KEYS = ("model.cell", "task.source")  # these may name a function

_UNTRUSTED_PREFIX = "untrusted:"


def list_named_code(values: Mapping[str, str]) -> list[str]:
    """Return the cells and sources in the typed `values` of a sweep, which may list several."""
    return [name for key in CODE_KEYS for name in values.get(key, "").split(",")]


def is_custom_source(source: str | None) -> bool:
    """Return whether `task.source` names a function."""
    return source is not None and ":" in source


def require_named_source(stored_source: str | None, named_source: str | None) -> None:
    """Require that the user names a stored run's custom source again."""
    require_trusted_source(select_source(stored_source, named_source))


def select_source(stored_source: str | None, named_source: str | None) -> str | None:
    """Return a loaded model's `task.source`. A custom one that isn't named again fails only if its data is read."""
    if not is_custom_source(stored_source):
        if named_source not in (None, stored_source):
            raise InputError("task.source was fixed when the model trained. Remove it, or train again.")
        return stored_source
    return named_source or f"{_UNTRUSTED_PREFIX}{stored_source}"


def require_trusted_source(source: str | None) -> None:
    """Raise an `InputError` if `select_source` returned `source` without the user's naming it."""
    if source and source.startswith(_UNTRUSTED_PREFIX):
        name = source.removeprefix(_UNTRUSTED_PREFIX)
        raise InputError(
            f"This run has its own data source, {name}, and a file can't make rnnlab run code. "
            f"If you trust that code, name it again: task.source={name}"
        )
