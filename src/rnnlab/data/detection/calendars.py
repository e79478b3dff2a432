"""Learn a table's frequency from its times: a fixed step, days of the month, or opening days and hours."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rnnlab.data.frequency import (
    DAY,
    FIRST_MONDAY,
    LAST_DAY_OF_MONTH,
    MINUTE,
    WEEK,
    FixedFrequency,
    Frequency,
    IntArray,
    IntegerFrequency,
    MonthlyFrequency,
    WeeklySchedule,
    split_months,
)

MAX_OFF_SCHEDULE_FRACTION = 0.02
_MIN_DAY_RULE_FRACTION = 0.8  # holidays may move the other dates
_MAX_FALSE_CLOSURE_PROBABILITY = 0.15
_RARE_SLOT_FRACTION = 0.1
_RECENT_WEEKS = 4


@dataclass(frozen=True)
class Transitions:
    """The distinct pairs of consecutive times within a series, and how often each pair occurs."""

    earlier: IntArray
    later: IntArray
    counts: IntArray

    @property
    def gaps(self) -> IntArray:
        return self.later - self.earlier

    @property
    def times(self) -> IntArray:
        """The distinct times, in order."""
        return np.union1d(self.earlier, self.later)

    def get_typical_gap(self) -> int:
        """Return the most frequent gap, or the median if few gaps repeat."""
        gaps, codes = np.unique(self.gaps, return_inverse=True)
        counts = np.bincount(codes, self.counts)
        if len(gaps) < counts.sum() / 2:
            return int(gaps[counts.argmax()])
        return int(gaps[np.searchsorted(counts.cumsum(), counts.sum() / 2)])


def infer_frequency(transitions: Transitions, has_dates: bool, is_sparse: bool) -> Frequency:
    """Return the frequency that explains `transitions` with the fewest absent steps.

    `is_sparse` says that absent rows are expected, as they are with task.missing=zero.
    """
    common_gap = int(np.gcd.reduce(transitions.gaps))
    if not has_dates:
        return IntegerFrequency(common_gap)
    typical_gap = transitions.get_typical_gap()
    if monthly := _infer_monthly_frequency(transitions, typical_gap):
        return monthly
    fixed = FixedFrequency(common_gap if is_sparse and common_gap >= MINUTE else typical_gap)
    schedule = _infer_schedule(transitions, fixed.step, is_sparse)
    if schedule is None:
        return fixed
    fixed_steps, scheduled_steps = (
        frequency.count_steps(transitions.earlier, transitions.later) for frequency in (fixed, schedule)
    )
    if fixed_steps.min() == 0:
        return schedule if np.average(scheduled_steps, weights=transitions.counts) < 2 else fixed
    return schedule if (scheduled_steps - fixed_steps) @ transitions.counts < 0 else fixed


def _infer_monthly_frequency(transitions: Transitions, typical_gap: int) -> MonthlyFrequency | None:
    times = transitions.times
    days = split_months(times)[1]
    if 13 * DAY <= typical_gap <= 17 * DAY and len(times) > 3:
        last_days = (LAST_DAY_OF_MONTH, int(days.max()))
        rules = (MonthlyFrequency(1, (int(days.min()), last_day)) for last_day in last_days)
        return next((rule for rule in rules if _get_matching_fraction(rule, times) == 1), None)
    if typical_gap < 28 * DAY:
        return None
    month_gaps = split_months(transitions.later)[0] - split_months(transitions.earlier)[0]
    months = max(1, int(np.gcd.reduce(month_gaps)))
    candidates = [
        MonthlyFrequency(months, (LAST_DAY_OF_MONTH,)),
        MonthlyFrequency(months, (int(days.max()),)),
        MonthlyFrequency(months, (int(np.bincount(days).argmax()),)),
        MonthlyFrequency(months, (LAST_DAY_OF_MONTH,), "backward"),
        MonthlyFrequency(months, (1,), "forward"),
    ]
    best = max(candidates, key=lambda rule: _get_matching_fraction(rule, times))
    if _get_matching_fraction(best, times) > _MIN_DAY_RULE_FRACTION:
        return best
    return MonthlyFrequency(months) if (transitions.gaps % typical_gap).any() else None


def _get_matching_fraction(frequency: Frequency, times: IntArray) -> float:
    return float(np.mean(frequency.add_steps(times, np.zeros_like(times)) == times))


def _infer_schedule(transitions: Transitions, step: int, is_sparse: bool) -> WeeklySchedule | None:
    """Return the weekly schedule without the days, hours and single slots that the data shows to be closed."""
    unit = DAY if step > 0.9 * DAY else int(np.gcd.reduce(transitions.gaps, initial=DAY))
    cells = np.unique((transitions.times - FIRST_MONDAY) // unit)
    if step >= 6 * DAY or unit < MINUTE or len(cells) <= 7:
        return None
    slot_count = WEEK // unit
    slots = np.arange(slot_count)
    observed = np.bincount(cells % slot_count, minlength=slot_count).reshape(7, -1)
    possible = ((cells[-1] - slots) // slot_count - (cells[0] - 1 - slots) // slot_count).reshape(7, -1)
    recent_cells = cells[cells > cells[-1] - _RECENT_WEEKS * slot_count]
    recent = np.bincount(recent_cells % slot_count, minlength=slot_count).reshape(7, -1)
    open_days = observed.any(1, keepdims=True)
    fill_rate = len(cells) / possible[open_days & observed.any(0)].sum()

    def find_closed(axis: int | tuple[()], mask: NDArray[np.bool_], min_possible: int) -> NDArray[np.bool_]:
        """Return the slots, summed over `axis`, that are too seldom observed for chance to explain it."""
        seen, total, seen_recently = ((mask * count).sum(axis, keepdims=True) for count in (observed, possible, recent))
        is_rare = (seen < _RARE_SLOT_FRACTION * fill_rate * total) & (seen_recently < 2) & (not is_sparse)
        hypothesis_count = seen.size if min_possible > 1 else 1
        is_unlikely = (1 - fill_rate) ** (total - seen) * hypothesis_count < _MAX_FALSE_CLOSURE_PROBABILITY
        return np.asarray(((seen == 0) | is_rare) & is_unlikely & (total >= min_possible))

    is_open = np.ones_like(observed, bool)
    is_open &= ~find_closed(0, is_open & open_days, min_possible=2)
    is_open &= ~find_closed(1, is_open, min_possible=1)
    is_open &= ~find_closed((), is_open, min_possible=3)
    if observed[~is_open].sum() > MAX_OFF_SCHEDULE_FRACTION * len(cells):
        is_open |= observed > 0
    return None if is_open.all() else WeeklySchedule(unit, tuple(np.flatnonzero(is_open).tolist()))
