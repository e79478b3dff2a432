"""The .ts format of the UCR and UEA archives: on each line, channels between colons, and then the target."""

import math
from pathlib import Path

import numpy as np

from rnnlab.data.examples import Examples, FloatArray, Target
from rnnlab.data.numbers import MAX_MAGNITUDE
from rnnlab.data.readers.arrays import trim_padding
from rnnlab.data.readers.decoding import iterate_lines
from rnnlab.data.readers.files import require_memory_for
from rnnlab.errors import InputError


def read_ts(path: Path, encoding: str, kind: str | None) -> Examples:
    """Return the sequences in `path`, with targets for a task of `kind`, or none if that is None."""
    lines = enumerate(map(str.strip, iterate_lines(path, encoding)), 1)
    header = {}
    for _, text in lines:
        if text.lower() == "@data":
            break
        if text.startswith("@"):
            key, *values = text.lower().split()
            header[key] = values[:1] == ["true"]
    if header.get("@timestamps"):
        raise InputError(f"{path} has @timeStamps true, which is not supported. Save it as a long table.")
    has_targets = header.get("@classlabel") or header.get("@targetlabel")

    inputs: list[FloatArray] = []
    targets: list[Target] = []
    numbers = []
    byte_count = 0
    for line, text in lines:
        if not text or text.startswith("#"):
            continue
        byte_count += len(text)
        if line % 1000 == 0:
            require_memory_for(path, byte_count)
        channels = text.split(":")
        target = channels.pop().strip() if has_targets else ""
        try:
            inputs.append(_parse_channels(channels))
            targets.append(_parse_target(target, kind))
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {str(error)[:200]}. Correct or remove that line.") from error
        if inputs[-1].shape[1] != inputs[0].shape[1]:
            raise InputError(
                f"{path}, line {line}: {len(channels)} channels, where the first has {inputs[0].shape[1]}."
            )
        numbers.append(line)
    if not inputs:
        raise InputError(f"{path} is empty: it has no sequences after a line @data.")
    return Examples(inputs, targets, numbers)


def _parse_channels(channels: list[str]) -> FloatArray:
    """Return an array of shape (steps, channels); the end of a shorter channel is missing."""
    columns = [np.array(channel.replace("?", "nan").split(","), np.float64) for channel in channels]
    if not columns or any((abs(column) >= MAX_MAGNITUDE).any() for column in columns):
        raise ValueError("expected finite numbers with commas, a colon and the target")
    step_count = max(map(len, columns))
    if step_count * len(columns) > 100 * sum(map(len, columns)):
        raise ValueError("the channels' lengths differ too much")
    sequence = np.full((step_count, len(columns)), np.nan, np.float32)
    for index, column in enumerate(columns):
        sequence[: len(column), index] = column
    sequence = trim_padding(sequence)
    if not len(sequence):
        raise ValueError("every value is missing")
    return sequence


def _parse_target(text: str, kind: str | None) -> Target:
    if kind is None:
        return None
    if not text:
        raise ValueError("the target is missing, or the header lacks @classLabel true")
    if kind != "regress":
        return text
    if math.isnan(number := float(text)) or abs(number) >= MAX_MAGNITUDE:
        raise ValueError(f"the target {text} is not a finite number")
    return number
