"""Numeric sequences in NumPy files: `x` of shape (samples, steps, features), `y`, and optionally `lengths`."""

import logging
import math
import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np
from numpy.typing import NDArray

from rnnlab.config.schema import FileConfig
from rnnlab.data.examples import Examples, FloatArray, Target
from rnnlab.data.numbers import MAX_MAGNITUDE
from rnnlab.data.readers.files import open_binary
from rnnlab.errors import InputError
from rnnlab.utils.limits import require_memory

ARRAY_SUFFIXES = frozenset({".npz", ".npy"})

_MEMORY_PER_VALUE = 32  # bytes: the array, its float32 copy, and the encoded features
_READ_ERRORS = (OSError, ValueError, EOFError, TypeError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error)

logger = logging.getLogger(__name__)

Array = NDArray[np.generic]


def read_arrays(path: Path, kind: str | None, options: FileConfig) -> Examples:
    """Return the sequences in an .npz or .npy file, with targets for a task of `kind`, or none if that is None."""
    arrays = _load_npz(path, kind, options) if path.suffix.lower() == ".npz" else _load_npy_pair(path, kind, options)
    x = arrays["x"][..., None] if arrays["x"].ndim == 2 else arrays["x"]
    if x.ndim != 3 or not x.size:
        raise InputError(f"{path}: x must have the shape (samples, steps, features), not {x.shape}.")
    inputs = list(_to_float32(path, x))
    if (lengths := arrays.get("lengths")) is None:
        inputs = list(map(trim_padding, inputs))
    elif lengths.shape == (len(x),) and np.isin(lengths, np.arange(1, x.shape[1] + 1)).all():
        inputs = [sample[: int(length)] for sample, length in zip(inputs, lengths, strict=True)]
    else:
        raise InputError(f"{path}: lengths must give each of the {len(x)} samples an integer from 1 to {x.shape[1]}.")
    for row, sample in enumerate(inputs):
        if not len(sample) or np.isinf(sample).any():
            raise InputError(f"{path}: x[{row}] holds infinity, or nothing but NaN. Correct or remove that sample.")

    targets = _convert_targets(path, arrays["y"], kind, inputs, x.shape[1]) if kind else [None] * len(x)
    groups = arrays.get("group")
    if groups is not None and groups.shape != (len(x),):
        raise InputError(f"{path}: task.group={options.group} must have the shape ({len(x)},), not {groups.shape}.")
    return Examples(inputs, targets, range(1, len(x) + 1), None if groups is None else _to_labels(groups))


def read_sequence(path: Path) -> FloatArray:
    """Return the single sequence, of shape (steps,) or (steps, features), in the .npy file `path`."""
    array = _load_npy(path)
    if array.ndim not in (1, 2) or not array.size or np.isinf(sequence := _to_float32(path, array)).any():
        raise InputError(f"{path} must hold finite numbers of the shape (steps, features), not {array.shape}.")
    return trim_padding(sequence.reshape(len(array), -1))


def is_single_sequence(path: Path) -> bool:
    return path.suffix.lower() == ".npy" and _load_npy(path).ndim == 1


def trim_padding(sequence: FloatArray) -> FloatArray:
    """Return `sequence`, of shape (steps, features), without the trailing steps in which every value is missing."""
    if len(sequence) and not math.isnan(sequence[-1, 0]):
        return sequence
    return sequence[: np.flatnonzero(~np.isnan(sequence).all(1)).max(initial=-1) + 1]


def _load_npz(path: Path, kind: str | None, options: FileConfig) -> dict[str, Array]:
    required = {"x": options.input or "x"}
    if kind:
        required["y"] = options.target or "y"
        required |= {"group": options.group} if options.group else {}
    try:
        with zipfile.ZipFile(path) as archive:
            members = {name.removesuffix(".npy").lower(): name for name in archive.namelist()}
            if any(name.lower() not in members for name in required.values()):
                raise InputError(
                    f"{path} needs the arrays {' and '.join(required.values())}, and has: {', '.join(members)}. "
                    "task.input and task.target name others."
                )
            arrays = {}
            for role, name in ({"lengths": "lengths"} | required).items():
                if name.lower() in members:
                    with archive.open(members.pop(name.lower())) as member:
                        arrays[role] = _read_array(path, member)
    except _READ_ERRORS as error:
        raise InputError(f"Can't read {path} ({error}). Save plain arrays with numpy.savez(path, x=x, y=y).") from error
    if kind and members:
        logger.info(f"Unused array(s): {', '.join(members)}")
    return arrays


def _load_npy_pair(path: Path, kind: str | None, options: FileConfig) -> dict[str, Array]:
    """The targets of X_train.npy are in y_train.npy beside it, or in the file that `task.target` names."""
    if not kind:
        return {"x": _load_npy(path)}
    if options.group:
        raise InputError(f"task.group names an array or a column, and {path} has none. Save the arrays as one .npz.")
    names = [re.sub(r"(?<![A-Za-z])[xX](?![a-z])", letter, path.name, count=1) for letter in "yY"]
    candidates = [path.parent / name for name in names if name != path.name]
    if options.target:
        candidates = [path.parent / options.target, Path(options.target)]
    target_path = next((candidate for candidate in candidates if candidate.is_file()), None)
    if target_path is None:
        raise InputError(
            f"{path} holds only inputs. Name the .npy file of their targets with task.target=, or save both as "
            "x.npy and y.npy in one directory."
        )
    logger.info(f"Read the targets of {path.name} from {target_path.name}.")
    return {"x": _load_npy(path), "y": _load_npy(target_path)}


def _load_npy(path: Path) -> Array:
    with open_binary(path) as file:
        try:
            return _read_array(path, file)
        except _READ_ERRORS as error:
            raise InputError(f"Can't read {path} ({error}). Save a plain array with numpy.save.") from error


def _read_array(path: Path, file: IO[bytes]) -> Array:
    """Read one array, after checking the size that its header declares."""
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    shape, _, dtype = (np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0)(
        file
    )
    size = math.prod(shape) * max(_MEMORY_PER_VALUE, dtype.itemsize)
    require_memory(size, f"Reading an array of shape {shape} from {path}", "Use a part of it.")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def _to_float32(path: Path, array: Array) -> FloatArray:
    """Convert `array`; a value beyond `MAX_MAGNITUDE` becomes infinite."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: the sequences must be numbers, not {array.dtype}.")
    with np.errstate(over="ignore"):
        values = array.astype(np.float32)
    values[abs(values) >= MAX_MAGNITUDE] = np.inf
    return values


def _convert_targets(path: Path, y: Array, kind: str, inputs: list[FloatArray], step_count: int) -> Sequence[Target]:
    if y.ndim not in (1, 2, 3) or len(y) != len(inputs) or not y.size or y.dtype.kind not in "biufUS":
        raise InputError(
            f"{path}: y must hold a target for each of the {len(inputs)} samples, not {y.dtype} of {y.shape}."
        )
    if kind == "regress" and y.dtype.kind not in "biuf":
        raise InputError(f"{path}: y must be numbers. For labels, use task=classify.")
    is_per_step = y.ndim > 1 and y.shape[1] == step_count > 1
    if kind == "tag" and not (is_per_step and y.size == len(y) * step_count):
        raise InputError(
            f"{path}: y must hold a tag for each step, in the shape {(len(y), step_count)}, not {y.shape}."
        )

    if is_per_step and kind != "classify":
        steps = [row.reshape(step_count, -1)[: len(sample)] for row, sample in zip(y, inputs, strict=True)]
        if kind == "tag":
            return [
                " ".join("_".join(tag.split()) for tag in _to_labels(_require_finite(path, row.ravel())))
                for row in steps
            ]
        return [_require_finite(path, row, allow_nan=True).astype(np.float64) for row in steps]
    y = _require_finite(path, y).reshape(len(y), -1)
    if kind == "regress":
        numbers = y.astype(np.float64)
        return list(numbers[:, 0].tolist() if y.shape[1] == 1 else numbers)
    if y.shape[1] == 1:
        return _to_labels(y[:, 0])
    if y.dtype.kind in "US" or not np.isin(y, (0, 1)).all():
        raise InputError(
            f"{path}: y must hold one label, or a row of 0 and 1, for each sample, not {y.shape[1]} other values. "
            "For a label at each step, use task=tag."
        )
    label_sets = [tuple(sorted(map(str, np.flatnonzero(row).tolist()))) for row in y]
    return [labels[0] for labels in label_sets] if set(map(len, label_sets)) == {1} else label_sets


def _require_finite(path: Path, y: Array, allow_nan: bool = False) -> Array:
    if y.dtype.kind == "f":
        magnitudes = abs(y.astype(np.float64))
        if ((magnitudes >= MAX_MAGNITUDE) | (np.isnan(magnitudes) & (not allow_nan))).any():
            raise InputError(f"{path}: y holds NaN or infinity. Remove those samples.")
    return y


def _to_labels(values: Array) -> list[str]:
    items = values.tolist()
    if values.dtype.kind == "S":
        return [item.decode(errors="replace") for item in items]
    if values.dtype.kind == "f" and all(item.is_integer() for item in items):
        return [str(int(item)) for item in items]
    return list(values.astype(str).tolist())
