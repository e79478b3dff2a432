"""Report a missing optional dependency."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rnnlab.errors import InputError


def create_missing_extra_error(extra: str, feature: str, module: str | None) -> InputError:
    """Return the error for a `feature` whose `module` is in `extra`.

    Its command names this interpreter, whose pip then takes the extra from the installed rnnlab, whatever its origin.
    """
    return InputError(
        f"{feature} requires the module {module}, which is in the extra rnnlab[{extra}]. "
        f'Install it with: {sys.executable} -m pip install "rnnlab[{extra}]"'
    )


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Turn a missing module in the block into an `InputError` that names `feature` and the `extra` to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise create_missing_extra_error(extra, feature, error.name) from error
