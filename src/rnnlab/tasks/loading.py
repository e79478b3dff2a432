"""Read a task's files or named source into examples.

The readers are imported on use: they load PyArrow, which predicting for one text doesn't need.
"""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from rnnlab.config.schema import FileConfig, TaskConfig
from rnnlab.data.detection.encoding import detect_encoding
from rnnlab.data.examples import SPLITS, Audio, Examples, RawSplits, Record
from rnnlab.data.overlap import group_overlapping_windows
from rnnlab.data.preprocessing.base import Splits
from rnnlab.data.readers.files import extract_if_archive, is_archive, is_ignored
from rnnlab.data.readers.source import DataSource
from rnnlab.data.schema import EMPTY_SCHEMA, DataSchema
from rnnlab.data.splitting import split_examples, split_folds
from rnnlab.errors import InputError

_SPLIT_BY_DIRECTORY = {"train": "train", "test": "test", **dict.fromkeys(("val", "valid", "validation", "dev"), "val")}
# These keys describe one file. The others describe its values, and hold for later files too.
_FILE_SPECIFIC_KEYS = {"input", "target", "header", "sep", "encoding", "sheet", "id", "group"}


class ExampleLoader:
    """Reads examples for one command. Without a stored `schema`, the first file that it reads sets one."""

    def __init__(self, config: TaskConfig, schema: DataSchema | None = None, known_tags: Collection[str] = ()) -> None:
        self.config = config
        self.schema = schema
        self._known_tags = known_tags

    def load_splits(self) -> Splits:
        """Return the training, validation and test examples."""
        return self._create_splits(self.read_raw_splits())

    def load_folds(self) -> Iterator[Splits]:
        """Return the splits of each of `task.folds` folds of the training data. A given test split is in none."""
        raw = self.read_raw_splits()
        stratify = self.config.kind == "classify"
        folds = split_folds(raw.train, self.config.folds or 1, self.config.split_seed, stratify)

        def create_fold(test_rows: list[int]) -> Splits:
            train_rows = sorted(set(range(len(raw.train))).difference(test_rows))
            return self._create_splits(replace(raw, train=raw.train.take(train_rows), test=raw.train.take(test_rows)))

        return map(create_fold, folds)

    def read_raw_splits(self) -> RawSplits:
        """Return the splits that the files or the source provide."""
        from rnnlab.data.detection.applicability import require_applicable_keys
        from rnnlab.data.sources.registry import open_source

        config = self.config
        with ExitStack() as stack:
            source: RawSplits | dict[str, Path]
            if config.path and is_archive(Path(config.path)):
                source = _find_split_paths(stack.enter_context(extract_if_archive(Path(config.path))))
            else:
                source = _find_split_paths(Path(config.path)) if config.path else open_source(config)
            paths = dict(source) if isinstance(source, dict) else {}
            paths |= {name: Path(path) for name, path in (("val", config.val_path), ("test", config.test_path)) if path}
            if self.schema is None:
                require_applicable_keys(paths.values(), config)
            examples = {name: self.read_file(path, config) for name, path in paths.items()}
        alphabet = None
        if isinstance(source, RawSplits):
            alphabet = source.alphabet
            generated = {name: self.normalize_targets(split) for name in SPLITS if (split := getattr(source, name))}
            examples = generated | examples
        train = examples["train"]
        is_split_here = config.folds or len(examples) < len(SPLITS)
        if config.group_windows and is_split_here and self._has_arrays(train) and train.groups is None:
            train = group_overlapping_windows(train)
        return RawSplits(train, examples.get("val"), examples.get("test"), alphabet)

    def _create_splits(self, raw: RawSplits) -> Splits:
        splits = self.complete_splits(raw)
        return Splits(splits["train"], splits["val"], splits["test"], self.schema, raw.alphabet)

    def read_examples(self, source: DataSource, options: FileConfig) -> Examples:
        """Return the examples in `source`, given after training with the user's `options`."""
        self.schema = self.schema or self._get_default_schema()
        return self.read_file(source, self.resolve_options(source, options))

    def read_records(self, source: DataSource, options: FileConfig) -> Iterator[Record]:
        """Yield the inputs in `source`, given after training with the user's `options`."""
        return self.read_file_records(source, self.resolve_options(source, options))

    def get_training_file(self) -> Path:
        """Return the path of the training data."""
        from rnnlab.data.sources.registry import open_source

        source = {"train": Path(self.config.path)} if self.config.path else open_source(self.config)
        if not isinstance(source, dict):
            raise InputError(f"task.source={self.config.source} has no training file. Give path=FILE.")
        return source["train"]

    def resolve_options(self, source: DataSource, options: FileConfig) -> FileConfig:
        """Fill the nulls in `options` from training: all keys for the run's own files, else those about values."""
        from rnnlab.data.detection.applicability import require_applicable_keys

        config = self.config
        if isinstance(source, Path):
            require_applicable_keys([source], options)
        defaults = {field.name: getattr(config, field.name) for field in fields(FileConfig)}
        configured_paths = [Path(name) for name in (config.path, config.val_path, config.test_path) if name]
        if not (isinstance(source, Path) and source.absolute() in configured_paths):
            # The schema holds the names of the columns that these keys chose.
            ignored_keys = _FILE_SPECIFIC_KEYS if config.kind == "forecast" else _FILE_SPECIFIC_KEYS | {"date"}
            defaults = {name: value for name, value in defaults.items() if name not in ignored_keys}
            if config.encoding and isinstance(source, Path) and source.is_file() and not is_archive(source):
                defaults["encoding"] = detect_encoding(source, stored=config.encoding)
        return replace(options, **{name: value for name, value in defaults.items() if getattr(options, name) is None})

    def read_file(self, source: DataSource, options: FileConfig) -> Examples:
        """Return the examples in `source`, given resolved `options`."""
        from rnnlab.data.readers import dispatch

        examples, schema = dispatch.read_examples(source, self.config.kind, options, self.schema)
        self.schema = self.schema or schema
        return self.normalize_targets(examples)

    def read_file_records(self, source: DataSource, options: FileConfig) -> Iterator[Record]:
        """Yield the inputs in `source`, given resolved `options`."""
        from rnnlab.data.readers import dispatch

        schema = self.schema or self._get_default_schema()
        reads_words = self.config.tokens == "word"
        return dispatch.read_records(source, self.config.kind, options, schema, self._known_tags, reads_words)

    def normalize_targets(self, examples: Examples) -> Examples:
        """Return `examples` with each target in its canonical form."""
        return examples

    def complete_splits(self, splits: RawSplits) -> dict[str, Examples]:
        """Return all three splits, taking any that `splits` lacks from its training examples."""
        config = self.config
        train = splits.train
        is_numeric = self._has_arrays(train) or isinstance(train.inputs[0], Audio)
        is_per_step = config.kind == "tag" or getattr(train.targets[0], "ndim", 0) == 2
        min_val_size = config.min_val_size if is_numeric and not is_per_step else 0
        return split_examples(splits, config.split_seed, config.kind == "classify", min_val_size)

    @staticmethod
    def _has_arrays(examples: Examples) -> bool:
        return isinstance(examples.inputs[0], np.ndarray) and examples.inputs[0].dtype == np.float32

    def _get_default_schema(self) -> DataSchema:
        """Return the schema of a model that stores none: one of named data, or of CoNLL in format 1."""
        if self.config.kind != "tag":
            return EMPTY_SCHEMA
        inputs, targets = ((name,) if name else () for name in (self.config.input, self.config.target))
        return DataSchema(inputs, targets, 0, has_header=False, input_layout="conll")


def _find_split_paths(path: Path) -> dict[str, Path]:
    """Return the path of each split: the subdirectories of `path` if they are all named as splits, else `path`."""
    if not (path / "train").is_dir():
        return {"train": path}
    names = {child.name for child in path.iterdir() if child.is_dir() and not is_ignored(child.name)}
    if {name for name in names if not name.startswith("_")} - _SPLIT_BY_DIRECTORY.keys():
        return {"train": path}
    return {split: path / name for name, split in _SPLIT_BY_DIRECTORY.items() if name in names}
