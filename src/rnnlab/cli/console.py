"""Print tables, progress bars and log messages. A user's text is never interpreted as markup or escape sequences."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from rnnlab.cli.streams import is_terminal, write_stderr, write_stdout
from rnnlab.reporting.figures import Figure, Table
from rnnlab.utils import progress
from rnnlab.utils.formatting import escape_control_characters, format_value
from rnnlab.utils.serialization import dump_json

_REDIRECTED_WIDTH = 200


def is_rank_zero() -> bool:
    """Return whether this process prints; under torchrun the other ranks don't."""
    return os.environ.get("RANK", "0") == "0"


def print_json(value: object, indent: int | None = 2) -> None:
    write_stdout(dump_json(value, indent=indent) + "\n")


def print_tables(figures: Iterable[Figure]) -> None:
    """Print the non-empty tables among `figures`."""
    import rich.box
    import rich.console
    import rich.table
    from rich.text import Text

    def to_text(value: object, style: str = "") -> Text:
        return Text(escape_control_characters(format_value(value)), style)

    console = rich.console.Console(width=None if is_terminal(sys.stdout) else _REDIRECTED_WIDTH, highlight=False)
    with console.capture() as capture:
        for figure in figures:
            if not isinstance(figure, Table) or not figure.rows:
                continue
            table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for name, is_numeric in zip(figure.columns, figure.find_numeric_columns(), strict=True):
                table.add_column(to_text(name), justify="right" if is_numeric else "left", overflow="fold")
            for row in figure.rows:
                table.add_row(*map(to_text, row))
            console.print(to_text(figure.title, "bold"))
            console.print(table, "")
    write_stdout(capture.get(), flush=True)


def print_message(message: str) -> None:
    """Print `message` to standard error, above any progress bars."""
    if not is_rank_zero():
        return
    line = escape_control_characters(message) + "\n"
    if is_terminal(sys.stderr):
        from tqdm import tqdm

        with tqdm.external_write_mode(sys.stderr):
            write_stderr(line)
    else:
        write_stderr(line)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print_message(prefix + record.getMessage())


@contextmanager
def _create_bar(title: str, total: int | None, unit: str, initial: int) -> Iterator[progress.Advance]:
    from tqdm import tqdm

    with tqdm(
        desc=title, total=total, unit=unit, initial=initial, unit_scale=unit == "B", leave=False, dynamic_ncols=True
    ) as bar:
        yield bar.update


@contextmanager
def show_progress() -> Iterator[None]:
    """Print the `rnnlab` logger's messages within the block and, on a terminal, draw progress bars."""
    logger = logging.getLogger("rnnlab")
    handler = _ConsoleHandler()
    previous_display = progress.display
    logger.addHandler(handler)
    if is_terminal(sys.stderr) and is_rank_zero():
        progress.display = _create_bar
    try:
        yield
    finally:
        logger.removeHandler(handler)
        progress.display = previous_display
