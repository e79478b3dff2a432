"""Write and read tables of series."""

from pathlib import Path

import numpy as np
import pandas as pd

from rnnlab.config.schema import TaskConfig
from rnnlab.data.readers.series import read_series
from tests.helpers.datasets import write_rows


def read_source(source, stored=None, **keys):
    """Read a path or a DataFrame with the `task.` `keys`."""
    task = TaskConfig(kind="forecast", **keys)
    return read_series(source, task, task, stored)


def read_rows(rows, header=("date", "value"), separator=",", **keys):
    return read_source(write_rows(Path("a.csv"), rows, header, separator), **keys)


def read_frame(frame, stored=None, **keys):
    """Read `frame` after saving it as CSV."""
    return read_source(write_frame(frame), stored, **keys)


def write_frame(frame, name="a.csv"):
    frame.to_csv(name, index=False)
    return Path(name)


def get_next_times(table, count=1, group=0):
    """Return the `count` times after the last observation of `group`."""
    times = table.get_times(np.array([group]), table.lengths[group] + np.arange(count))
    return table.format_times(times)


def generate_sales(store_count=3, item_count=4, day_count=84, seed=0):
    """Return a long table whose `units` have a weekly cycle, and double on the days of a `promotion`."""
    rng = np.random.default_rng(seed)
    days = pd.date_range("2024-01-01", periods=day_count).strftime("%Y-%m-%d")
    index = pd.MultiIndex.from_product(
        [[f"s{store}" for store in range(store_count)], range(101, 101 + item_count), days],
        names=["store", "item", "date"],
    )
    frame = index.to_frame(index=False)
    levels = np.repeat(rng.uniform(20, 200, store_count * item_count), day_count)
    cycle = 1 + 0.3 * np.sin(2 * np.pi * (frame.index % day_count) / 7)
    frame["promotion"] = (rng.random(len(frame)) < 0.25).astype(int)
    frame["units"] = (levels * cycle * (1 + frame["promotion"]) * rng.normal(1, 0.03, len(frame))).to_numpy().round(1)
    return frame
