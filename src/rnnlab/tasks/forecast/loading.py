"""Read a forecast's files, and split them by time."""

import logging
from collections.abc import Iterator
from dataclasses import replace

from rnnlab.config.schema import FileConfig, TaskConfig
from rnnlab.data.examples import SPLITS, Examples, RawSplits, Record
from rnnlab.data.preprocessing.base import Splits
from rnnlab.data.preprocessing.series import choose_window_and_season, require_slice
from rnnlab.data.readers.series import read_series
from rnnlab.data.readers.source import DataSource
from rnnlab.data.series import SeriesSchema, SeriesSlice, SeriesTable
from rnnlab.data.series_splitting import count_seen_steps, split_series
from rnnlab.errors import InputError
from rnnlab.tasks.loading import ExampleLoader

logger = logging.getLogger(__name__)


class ForecastLoader(ExampleLoader):
    """Without a stored `series_schema`, the first file that it reads sets one."""

    def __init__(self, config: TaskConfig, series_schema: SeriesSchema | None = None) -> None:
        super().__init__(config)
        self.series_schema = series_schema

    def read_table(self, source: DataSource) -> SeriesTable:
        """Return the series in `source`, which is given after training."""
        return self.read_file(source, self.resolve_options(source, FileConfig())).table

    def read_file(self, source: DataSource, options: FileConfig) -> SeriesSlice:
        table = read_series(source, options, self.config, self.series_schema)
        self.series_schema = self.series_schema or table.schema
        return SeriesSlice.from_table(table)

    def read_file_records(self, source: DataSource, options: FileConfig) -> Iterator[Record]:
        yield Record(self.read_file(source, options).table, {})

    def complete_splits(self, splits: RawSplits) -> dict[str, Examples]:
        tables = {name: require_slice(split).table for name in SPLITS if (split := getattr(splits, name)) is not None}
        return dict(split_series(tables, self.config.horizon, self._split_at))

    def load_folds(self) -> Iterator[Splits]:
        """Return backtests of the training file, oldest first. Each one's test period ends where the next starts."""
        tables = {"train": require_slice(self.read_raw_splits().train).table}
        fold_count = self.config.folds or 1
        folds = [
            split_series(tables, self.config.horizon, self._split_at, fold_count, fold_index)
            for fold_index in reversed(range(fold_count))
        ]
        try:
            choose_window_and_season(self.config, folds[0]["train"])  # the shortest training period
        except InputError as error:
            raise InputError(f"Fold 1 of task.folds={fold_count}: {error}") from error
        return (Splits(fold["train"], fold["val"], fold["test"]) for fold in folds)

    def read_examples(self, source: DataSource, options: FileConfig) -> SeriesSlice:
        """Return the steps of `source` to score. Those that the run trained or validated on are history only."""
        examples = self.read_file(source, self.resolve_options(source, options))
        try:
            seen = require_slice(self.load_splits().val)
        except InputError:  # the run's data is no longer there
            return examples
        starts = count_seen_steps(examples.table, seen)
        if not starts.any():
            return examples
        overlap = f"{starts.sum():,} step(s) of this file are in the run's training and validation periods"
        if (examples.stops - starts).max() < self.config.horizon:
            logger.warning(f"{overlap}, and too few follow them. The scores are not those of unseen data.")
            return examples
        logger.warning(f"{overlap}. They are read as history, and not scored.")
        return replace(examples, starts=starts, train_stops=starts)

    @property
    def _split_at(self) -> list[int] | None:
        return [int(step) for step in self.config.split_at.split(",")] if self.config.split_at else None
