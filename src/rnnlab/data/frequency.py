"""Regular time grids. A time is an int64: microseconds since 1970, or the user's own step number."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from rnnlab.utils.typing import JsonObject

IntArray = NDArray[np.int64]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
YEAR = round(365.2425 * DAY)
FIRST_MONDAY = 4 * DAY
LAST_DAY_OF_MONTH = 31


class Frequency(ABC):
    """The rule that leads from one time of a series to the next."""

    kind: ClassVar[str]
    has_dates: ClassVar[bool] = True

    @property
    @abstractmethod
    def mean_step(self) -> float:
        """The mean difference between consecutive times."""

    @property
    @abstractmethod
    def seasons(self) -> tuple[int, ...]:
        """The periods of the calendar's cycles in steps, shortest first."""

    @abstractmethod
    def count_steps(self, earlier: IntArray, later: IntArray) -> IntArray:
        """Return the number of steps from each time of `earlier` to that of `later`."""

    @abstractmethod
    def add_steps(self, times: IntArray, steps: IntArray) -> IntArray:
        """Return `times` advanced by `steps`, which may be negative. The shapes broadcast."""

    def contains(self, times: IntArray) -> NDArray[np.bool_]:
        """Return which `times` can be assigned to a step."""
        return np.ones(len(times), bool)

    def describe_step(self) -> str:
        """Return the step's size for a message."""
        return f"{self.mean_step / DAY:.3g} day(s)" if self.has_dates else f"{self.mean_step:g}"

    def format_times(self, times: IntArray) -> list[str] | list[int]:
        """Return ISO dates for `times`, with the time of day and fractional seconds only where they vary or are set."""
        distinct, codes = np.unique(times, return_inverse=True)
        resolution = np.gcd.reduce(distinct, initial=min(DAY, round(self.mean_step)))
        unit: Literal["D", "s", "us"] = "D" if resolution == DAY else "us" if resolution % SECOND else "s"
        texts = [text.replace("T", " ") for text in np.datetime_as_string(distinct.view("M8[us]"), unit).tolist()]
        return [texts[code] for code in codes.tolist()]

    def to_dict(self) -> JsonObject:
        """Return the JSON form, which `load_frequency` reads."""
        return {"kind": self.kind, **asdict(self)}  # type: ignore[call-overload]


@dataclass(frozen=True)
class FixedFrequency(Frequency):
    """Steps of one duration. A time slightly off the grid takes the nearest step."""

    kind = "fixed"

    step: int

    @property
    def mean_step(self) -> float:
        return self.step

    @property
    def seasons(self) -> tuple[int, ...]:
        cycles = (period / self.step for period in (HOUR, DAY, WEEK, 365 * DAY))
        return tuple(round(cycle) for cycle in cycles if cycle >= 2)

    def count_steps(self, earlier: IntArray, later: IntArray) -> IntArray:
        return np.round((later - earlier) / self.step).astype(np.int64)

    def add_steps(self, times: IntArray, steps: IntArray) -> IntArray:
        return times + steps * self.step


@dataclass(frozen=True)
class IntegerFrequency(FixedFrequency):
    """Step numbers without a calendar."""

    kind = "integer"
    has_dates = False

    @property
    def seasons(self) -> tuple[int, ...]:
        return ()

    def format_times(self, times: IntArray) -> list[str] | list[int]:
        return [int(time) for time in times.tolist()]


@dataclass(frozen=True)
class WeeklySchedule(Frequency):
    """The open `slots` of each week, such as business days or opening hours, in `unit`s since Monday 00:00."""

    kind = "weekly_schedule"

    unit: int
    slots: tuple[int, ...]

    @property
    def mean_step(self) -> float:
        return WEEK / len(self.slots)

    @property
    def seasons(self) -> tuple[int, ...]:
        slots_per_day = set(np.bincount(np.array(self.slots) * self.unit // DAY).tolist()) - {0}
        daily = slots_per_day if len(slots_per_day) == 1 else set()
        return tuple(sorted(season for season in {*daily, len(self.slots)} if season > 1))

    def contains(self, times: IntArray) -> NDArray[np.bool_]:
        return np.isin((times - FIRST_MONDAY) % WEEK // self.unit, self.slots)

    def count_steps(self, earlier: IntArray, later: IntArray) -> IntArray:
        return self._get_indices(later) - self._get_indices(earlier)

    def add_steps(self, times: IntArray, steps: IntArray) -> IntArray:
        weeks, slot_indices = np.divmod(self._get_indices(times) + steps, len(self.slots))
        offsets = np.array(self.slots, np.int64)[slot_indices] * self.unit + times % self.unit
        return np.asarray(FIRST_MONDAY + weeks * WEEK + offsets)

    def _get_indices(self, times: IntArray) -> IntArray:
        weeks, offsets = np.divmod(times - FIRST_MONDAY, WEEK)
        return np.asarray(weeks * len(self.slots) + np.searchsorted(self.slots, offsets // self.unit))


@dataclass(frozen=True)
class MonthlyFrequency(Frequency):
    """Every `months` months on `days`, each limited to the month's length; without `days`, on the series' own day.

    `roll` moves a day that falls on a weekend to the next or the previous business day.
    """

    kind = "monthly"

    months: int
    days: tuple[int, ...] = ()
    roll: Literal["forward", "backward"] | None = None

    @property
    def mean_step(self) -> float:
        return YEAR / 12 * self.months / self._steps_per_period

    @property
    def seasons(self) -> tuple[int, ...]:
        season, remainder = divmod(12 * self._steps_per_period, self.months)
        return (season,) if season > 1 and not remainder else ()

    def count_steps(self, earlier: IntArray, later: IntArray) -> IntArray:
        return (self._get_indices(later) - self._get_indices(earlier)) // self.months

    def add_steps(self, times: IntArray, steps: IntArray) -> IntArray:
        months, day_indices = np.divmod(self._get_indices(times) + steps * self.months, self._steps_per_period)
        days = np.array(self.days, np.int64)[day_indices] if self.days else split_months(times)[1]
        first_days = months.astype("M8[M]").astype("M8[D]")
        last_days = (months + 1).astype("M8[M]").astype("M8[D]") - np.timedelta64(1, "D")
        dates = np.minimum(first_days + (days - 1).astype("m8[D]"), last_days)
        if self.roll:
            dates = np.busday_offset(dates, 0, roll=self.roll)
        return np.asarray(dates.astype(np.int64) * DAY + times % DAY)

    @property
    def _steps_per_period(self) -> int:
        return max(1, len(self.days))

    def _get_indices(self, times: IntArray) -> IntArray:
        months, days = split_months(times)
        return np.asarray(months * self._steps_per_period + np.searchsorted(self.days[:-1], days))


@dataclass(frozen=True)
class TimeNotation:
    """How a table writes its times."""

    is_year: bool = False
    utc_offset: int | None = None  # of every time, in microseconds
    time_zone: str | None = None  # of a typed column

    def format_times(self, times: IntArray, frequency: Frequency) -> list[str] | list[int]:
        """Return `times` as years or as `frequency` writes them, with `utc_offset` after any time of day."""
        if self.is_year:
            return [int(year) for year in split_months(times)[0] // 12 + 1970]
        texts = frequency.format_times(times)
        if self.utc_offset is None or ":" not in str(texts[0]):
            return texts
        hours, minutes = divmod(abs(self.utc_offset) // MINUTE, 60)
        return [f"{text}{'-' if self.utc_offset < 0 else '+'}{hours:02}:{minutes:02}" for text in texts]


def split_months(times: IntArray) -> tuple[IntArray, IntArray]:
    """Return the months since January 1970, and the days of the month from 1."""
    months = times.astype("M8[us]").astype("M8[M]")
    return months.astype(np.int64), times // DAY - months.astype("M8[D]").astype(np.int64) + 1


def load_frequency(stored: JsonObject) -> Frequency:
    """Return the frequency that `Frequency.to_dict` wrote."""
    if stored["kind"] == WeeklySchedule.kind:
        return WeeklySchedule(stored["unit"], tuple(stored["slots"]))
    if stored["kind"] == MonthlyFrequency.kind:
        return MonthlyFrequency(stored["months"], tuple(stored["days"]), stored["roll"])
    return (IntegerFrequency if stored["kind"] == IntegerFrequency.kind else FixedFrequency)(stored["step"])
