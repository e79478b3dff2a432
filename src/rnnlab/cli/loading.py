"""Load the model and open the inputs that a command's arguments name."""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from rnnlab.cli.streams import is_terminal
from rnnlab.config.keys import create_section, get_keys, split_override
from rnnlab.config.options import FILE_KEYS, EvalOptions, InputOptions, Options, check_use_keys
from rnnlab.errors import InputError
from rnnlab.runs.discovery import find_checkpoint
from rnnlab.utils.filesystem import expand_user_path

if TYPE_CHECKING:
    from rnnlab.data.examples import Record
    from rnnlab.inference.predictor import Predictor

OptionsT = TypeVar("OptionsT", bound=Options)


def load_predictor(section: type[OptionsT], argv: Sequence[str]) -> tuple[Predictor, OptionsT]:
    """Return the model that `argv` names, and the command's own keys as an instance of `section`."""
    values = dict(map(split_override, argv))
    command_keys = get_keys(cast(type, section))
    check_use_keys(values, command_keys)
    options = create_section(section, {name: value for name, value in values.items() if name in command_keys})
    for name in FILE_KEYS:
        if name in values and not _reads_named_file(options):
            raise InputError(f"{name}={values[name]} has no effect: it applies only to a file in path=. Remove it.")
    checkpoint_path = find_checkpoint(options.ckpt)  # fails before the slow import

    from rnnlab.inference.predictor import Predictor

    overrides = [f"{name}={value}" for name, value in values.items() if name not in command_keys]
    return Predictor(checkpoint_path, overrides), options


def _reads_named_file(options: Options) -> bool:
    """Return whether the command reads a file that the keys in `FILE_KEYS` can describe."""
    if isinstance(options, InputOptions):
        return options.text is None
    return isinstance(options, EvalOptions) and options.path is not None


def get_input_path(predictor: Predictor, options: InputOptions) -> Path:
    """Return `options.path`. The default is the training file for a forecast, and otherwise `-`, standard input."""
    if not options.path and options.text is None and predictor.config.task.kind == "forecast":
        return predictor.task.loader.get_training_file()
    return expand_user_path(options.path or "-")


@contextmanager
def open_records(predictor: Predictor, options: InputOptions) -> Iterator[Iterator[Record]]:
    """Yield the inputs in `options.text`, `options.path` or standard input."""
    from rnnlab.data.examples import Record

    path = get_input_path(predictor, options)
    if options.text is not None:
        if predictor.config.task.kind == "forecast":
            raise InputError("A forecast continues a file. Give path=FILE instead of text=.")
        if options.path:
            raise InputError("Give text= or path=, not both.")
        yield iter([Record(options.text, {"text": options.text})])
    elif path != Path("-") and not path.is_fifo():
        yield predictor.read(path)
    elif sys.stdin is None or (is_terminal(sys.stdin) and not options.path):
        raise InputError("Give an input: text=..., path=FILE, or lines on standard input.")
    else:
        with _spool_stream(path) as spooled_path:
            yield predictor.read(spooled_path)


@contextmanager
def _spool_stream(path: Path) -> Iterator[Path]:
    """Copy the named pipe `path`, or standard input for `-`, to a temporary file: readers make several passes."""
    with tempfile.TemporaryDirectory() as directory:
        spooled_path = Path(directory, "standard input")
        with spooled_path.open("wb") as file:
            if path.is_fifo():
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, file)
            else:
                shutil.copyfileobj(sys.stdin.buffer, file)
        yield spooled_path
