"""A user's own data source: `task.source=file.py:function`."""

import os
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rnnlab.config.schema import TaskConfig
from rnnlab.config.trust import require_trusted_source
from rnnlab.data.examples import SPLITS, Examples, Input, RawSplits, Target
from rnnlab.errors import InputError
from rnnlab.utils.filesystem import expand_user_path
from rnnlab.utils.user_code import load_user_object

_KINDS_WITH_PAIRS = ("classify", "regress", "tag", "transduce")


def load_custom_source(task: TaskConfig) -> RawSplits | dict[str, Path]:
    """Call the function that `task.source` names with `task`, and return its examples or its files by split."""
    name = str(task.source)
    require_trusted_source(name)
    try:
        function = load_user_object(name)
        if not callable(function):
            raise TypeError("it is not a function")
        splits = function(task)
    except Exception as error:
        raise InputError(
            f"task.source={name} failed ({type(error).__name__}: {error}). {_describe_next_step(error, name)}"
        ) from error
    try:
        return _convert_splits(splits, task.kind)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"task.source={name} returned invalid data: {error}. See docs/python.md.") from error


def _describe_next_step(error: Exception, name: str) -> str:
    """Return the line of the function in `name` that raised `error` or, if it never ran, how to name one."""
    function_name = name.rpartition(":")[2]
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.name == function_name:
            return f"See line {frame.lineno} of {frame.filename}."
    return "It must name a function of one argument, as file.py:function or module:function."


def _convert_splits(splits: object, kind: str) -> RawSplits | dict[str, Path]:
    if not isinstance(splits, Mapping) or "train" not in splits or splits.keys() - set(SPLITS):
        raise ValueError("expected a dict with the key 'train', and optionally 'val' and 'test'")
    if all(isinstance(split, str | os.PathLike) for split in splits.values()):
        return {name: expand_user_path(splits[name]) for name in SPLITS if name in splits}
    if kind not in _KINDS_WITH_PAIRS:
        raise ValueError(f"each split of a {kind} task must be a path")
    examples = {name: _convert_examples(name, split, kind) for name, split in splits.items()}
    if len({_describe_step(item) for split in examples.values() for item in split.inputs}) > 1:
        raise ValueError("the inputs must be all texts, all images, or all arrays with the same number of features")
    return RawSplits(examples["train"], examples.get("val"), examples.get("test"))


def _convert_examples(name: str, split: object, kind: str) -> Examples:
    if not isinstance(split, tuple) or len(split) != 2:
        raise ValueError(f"'{name}' must be a tuple (inputs, targets), or else every split a path")
    inputs, targets = split
    if len(inputs) != len(targets) or not len(inputs):
        raise ValueError(f"'{name}' has {len(inputs)} inputs and {len(targets)} targets; expected as many, at least 1")
    converted_inputs = [_convert_input(item) for item in inputs]
    if kind == "transduce" and not isinstance(converted_inputs[0], str):
        raise ValueError("each input of a transduce task must be a text")
    converted_targets = [_convert_target(target, kind) for target in targets]
    if kind == "tag":
        for index, (item, tags) in enumerate(zip(converted_inputs, targets, strict=True)):
            _require_aligned_tags(f"input {index} of '{name}'", item, tags)
    return Examples(converted_inputs, converted_targets)


def _require_aligned_tags(location: str, item: Input, tags: object) -> None:
    """Require a tag for each word, character or step of `item`."""
    tag_counts = _count_tokens(tags) if isinstance(tags, str) else (np.asarray(tags).size,)
    step_counts = _count_tokens(item) if isinstance(item, str) else (len(item),)
    if set(step_counts).isdisjoint(tag_counts) and _describe_step(item) != ("image",):
        size = (
            f"{step_counts[0]} word(s) in {len(item)} character(s)" if isinstance(item, str) else f"{len(item)} step(s)"
        )
        raise ValueError(f"{location} has {size} and {tag_counts[0]} tag(s); expected one for each")


def _count_tokens(text: str) -> tuple[int, ...]:
    """Return the number of words, of characters, and of characters other than whitespace."""
    return len(text.split()), len(text), len("".join(text.split()))


def _convert_input(item: object) -> Input:
    if isinstance(item, str):
        return str(item)
    array = np.asarray(item)
    if array.size and array.dtype == np.uint8 and array.ndim >= 2 and array.shape[2:] in ((), (3,)):
        return array
    if array.dtype.kind == "U" and array.ndim:
        raise ValueError("each input must be one text, not a list of tokens; join the tokens with spaces")
    values = array.astype(np.float32)
    if not values.size or values.ndim not in (1, 2) or not np.isfinite(values).all():
        raise ValueError(f"expected an array of finite numbers, (steps,) or (steps, features), got {values.shape}")
    return values.reshape(len(values), -1)


def _convert_target(target: object, kind: str) -> Target:
    array = np.asarray(target)
    if kind == "regress":
        if array.size != 1 or not np.isfinite(number := float(array.item())):
            raise ValueError(f"each target must be one finite number, got {target!r}")
        return number
    symbols = array.reshape(-1).tolist()
    has_missing_value = any(symbol is None or symbol != symbol for symbol in symbols)
    if has_missing_value or array.ndim > (0 if kind == "classify" else 1):
        expected = "one label" if kind == "classify" else "a text or a list of symbols"
        raise ValueError(f"each target must be {expected}, got {target!r}")
    return " ".join(map(str, symbols))


def _describe_step(item: Input) -> Sequence[object]:
    """Return what all inputs of one data set must have in common."""
    if not isinstance(item, np.ndarray):
        return ("text",)
    return ("image",) if item.dtype == np.uint8 else item.shape[1:]
