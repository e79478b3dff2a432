"""Report the progress of long work. The command line sets `display` to draw bars; by default nothing is shown."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], object]


@contextmanager
def _create_hidden_bar(title: str, total: int | None, unit: str, initial: int) -> Iterator[Advance]:
    yield lambda amount: None


display: Callable[[str, int | None, str, int], AbstractContextManager[Advance]] = _create_hidden_bar


def create_bar(title: str, total: int | None, unit: str, initial: int = 0) -> AbstractContextManager[Advance]:
    """Return a context that yields a function to advance a bar of `total` units, which starts at `initial`."""
    return display(title, total, unit, initial)
