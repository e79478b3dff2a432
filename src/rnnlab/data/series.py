"""Time series on a regular grid, and the ranges of them that form a split."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rnnlab.data.examples import Examples
from rnnlab.data.frequency import (
    DAY,
    FixedFrequency,
    Frequency,
    IntArray,
    IntegerFrequency,
    TimeNotation,
    load_frequency,
)
from rnnlab.data.schema import FileFormat
from rnnlab.utils.typing import JsonObject

DoubleArray = NDArray[np.float64]
ColumnArray = NDArray[np.float64 | np.object_]  # numbers with NaN, or categories as strings with None


class Covariate(NamedTuple):
    """A column as numbers, with NaN where missing. Those of a categorical column are indices into `categories`."""

    values: DoubleArray
    categories: tuple[str, ...] = ()

    @staticmethod
    def from_column(column: ColumnArray) -> Covariate:
        if column.dtype != object:
            return Covariate(np.asarray(column, np.float64))
        codes, categories = pd.factorize(column)
        return Covariate(np.where(codes < 0, np.nan, codes), tuple(categories))


@dataclass(frozen=True)
class SeriesSchema:
    """The role of each column of a forecast's table, and how its times were read."""

    targets: tuple[str, ...]
    time_columns: tuple[str, ...] = ()
    time_name: str = "row"  # the time's key in a predicted row
    ids: tuple[str, ...] = ()
    future_covariates: tuple[str, ...] = ()
    past_covariates: tuple[str, ...] = ()
    static_covariates: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # the covariates that are not numbers
    is_time_across: bool = False  # whether each row is a series, with the times in the header
    day_first: bool | None = None
    missing: Literal["unknown", "zero"] | None = None
    frequency: Frequency | None = None  # None without a time column
    format: FileFormat | None = None

    @property
    def dynamic_covariates(self) -> tuple[str, ...]:
        return self.future_covariates + self.past_covariates

    def to_dict(self) -> JsonObject:
        """Return the stored form. Its keys are part of the checkpoint format."""
        return asdict(self) | {"frequency": self.frequency and self.frequency.to_dict()}

    @staticmethod
    def from_dict(stored: JsonObject) -> SeriesSchema:
        return SeriesSchema(
            targets=tuple(stored["targets"]),
            time_columns=tuple(stored["time_columns"]),
            time_name=stored["time_name"],
            ids=tuple(stored["ids"]),
            future_covariates=tuple(stored["future_covariates"]),
            past_covariates=tuple(stored["past_covariates"]),
            static_covariates=tuple(stored["static_covariates"]),
            categorical=tuple(stored["categorical"]),
            is_time_across=stored["is_time_across"],
            day_first=stored["day_first"],
            missing=stored["missing"],
            frequency=stored["frequency"] and load_frequency(stored["frequency"]),
            format=stored["format"] and FileFormat.from_dict(stored["format"]),
        )


@dataclass(frozen=True, eq=False)
class SeriesTable:
    """Groups of consecutive steps, stored end to end. A group has one id; a series is one target of one group."""

    schema: SeriesSchema
    values: DoubleArray  # (step_count, target_count), NaN where missing
    sizes: IntArray  # each group's steps, including those after its last observation
    end_times: IntArray  # the time of each group's last step
    ids: list[tuple[str | int, ...]]
    covariates: Mapping[str, ColumnArray] = field(default_factory=dict)  # (step_count,)
    static_covariates: Mapping[str, ColumnArray] = field(default_factory=dict)  # (group_count,)
    notation: TimeNotation = field(default_factory=TimeNotation)

    @staticmethod
    def from_array(schema: SeriesSchema, values: DoubleArray) -> SeriesTable:
        """Return the table of one group with `values`, (step_count, target_count), whose rows count from 1."""
        sizes = np.array([len(values)], np.int64)
        return SeriesTable(schema, np.ascontiguousarray(values), sizes, sizes, [()])

    @property
    def frequency(self) -> Frequency:
        return self.schema.frequency or IntegerFrequency(1)

    @property
    def target_count(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def offsets(self) -> IntArray:
        """The index in `values` of each group's first step."""
        return np.cumsum(self.sizes) - self.sizes

    def iterate_groups(self) -> Iterator[slice]:
        """Yield each group's rows of `values`."""
        return map(slice, self.offsets.tolist(), (self.offsets + self.sizes).tolist())

    @cached_property
    def observed_ranges(self) -> tuple[IntArray, IntArray]:
        """Each series' first observed step and the step after its last, (group_count, target_count); 0 if empty."""
        ranges = np.zeros((2, len(self.sizes), self.target_count), np.int64)
        for group, rows in enumerate(self.iterate_groups()):
            is_observed = ~np.isnan(self.values[rows])
            ranges[0, group] = is_observed.argmax(0)
            ranges[1, group] = (len(is_observed) - is_observed[::-1].argmax(0)) * is_observed.any(0)
        return ranges[0], ranges[1]

    @cached_property
    def lengths(self) -> IntArray:
        """Each group's steps up to its last observation."""
        return np.asarray(self.observed_ranges[1].max(1))

    @cached_property
    def filled_values(self) -> DoubleArray:
        """`values`, with each gap filled by the observation before it."""
        return self.fill_forward(self.values)

    @cached_property
    def filled_covariates(self) -> dict[str, Covariate]:
        """`covariates`, with each gap filled by the value before it."""
        covariates = {name: Covariate.from_column(column) for name, column in self.covariates.items()}
        return {
            name: covariate._replace(values=self.fill_forward(covariate.values[:, None])[:, 0])
            for name, covariate in covariates.items()
        }

    @cached_property
    def coded_static_covariates(self) -> dict[str, Covariate]:
        return {name: Covariate.from_column(column) for name, column in self.static_covariates.items()}

    @cached_property
    def first_negative_steps(self) -> IntArray:
        """Each series' first step below zero, or else its group's size: (group_count, target_count)."""
        negatives = (self.values[rows] < 0 for rows in self.iterate_groups())
        return np.array([np.where(mask.any(0), mask.argmax(0), len(mask)) for mask in negatives], np.int64)

    def fill_forward(self, values: DoubleArray) -> DoubleArray:
        """Replace each NaN of `values`, (step_count, columns), by the last number before it in its group, if any."""
        if not np.isnan(values).any():
            return values
        filled = np.empty_like(values)
        for rows in self.iterate_groups():
            steps = np.where(np.isnan(values[rows]), 0, np.arange(rows.stop - rows.start)[:, None])
            filled[rows] = np.take_along_axis(values[rows], np.maximum.accumulate(steps), 0)
        return filled

    def get_times(self, groups: IntArray, steps: IntArray) -> IntArray:
        """Return the times of `steps` in `groups`. The shapes broadcast, and a step may lie outside its group."""
        return self.frequency.add_steps(self.end_times[groups], steps - self.sizes[groups] + 1)

    def format_times(self, times: IntArray) -> list[str] | list[int]:
        """Return `times` in the notation of the table's file."""
        return self.notation.format_times(times, self.frequency)

    def convert_utc_offset(self, reference: SeriesTable) -> SeriesTable:
        """Return the table at the UTC offset of `reference`, unless its steps follow the local calendar."""
        old_offset, new_offset = self.notation.utc_offset, reference.notation.utc_offset
        is_intraday = isinstance(self.frequency, FixedFrequency) and self.frequency.step < DAY
        if old_offset is None or new_offset is None or not is_intraday:
            return self
        return replace(self, end_times=self.end_times + new_offset - old_offset, notation=reference.notation)

    def get_series_name(self, group: int, target: int) -> str:
        """Return a series' id, and its column unless that is the only target of a long table."""
        column = [self.schema.targets[target]] if self.target_count > 1 or not self.ids[group] else []
        return ", ".join(map(str, [*self.ids[group], *column]))


@dataclass(frozen=True, kw_only=True)
class SeriesSlice(Examples):
    """The steps `starts` to `stops` of each group, to be forecast from all the steps before them."""

    inputs: tuple[()] = ()
    targets: tuple[()] = ()
    table: SeriesTable
    starts: IntArray
    stops: IntArray
    train_stops: IntArray  # the end of the period that `scaled_mse` and `scaled_mae` are standardized by
    has_partial_horizons: bool = False  # whether to include the forecasts that extend past `stops`
    val: SeriesSlice | None = None  # selects each series' baseline

    @staticmethod
    def from_table(table: SeriesTable, has_partial_horizons: bool = False) -> SeriesSlice:
        """Return all of `table`."""
        return SeriesSlice(
            table=table,
            starts=0 * table.lengths,
            stops=table.lengths,
            train_stops=table.lengths,
            has_partial_horizons=has_partial_horizons,
        )

    def __len__(self) -> int:
        return int((self.stops - self.starts).sum())

    def compute_fingerprint(self) -> str:
        """Return a hash of the ranges and all data up to their ends. Checkpoints store it: its definition is fixed."""
        table = self.table
        digest = hashlib.sha256()
        covariates = [pd.util.hash_array(column) for column in table.covariates.values()]
        for offset, start, stop in zip(table.offsets.tolist(), self.starts.tolist(), self.stops.tolist(), strict=True):
            if start < stop:
                digest.update(repr(range(start, stop)).encode())
                for array in (table.values, *covariates):
                    digest.update(array[offset : offset + stop].tobytes())
        for column in table.static_covariates.values():
            digest.update(pd.util.hash_array(column).tobytes())
        return digest.hexdigest()[:16]
