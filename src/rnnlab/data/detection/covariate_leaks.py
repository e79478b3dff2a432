"""Find future covariates that reveal the target, because they are recorded only where it is not zero."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from rnnlab.data.series import SeriesSchema, SeriesTable

_MIN_BLANK_FRACTION = 0.05  # of the observed steps
_MIN_ZERO_FRACTION_GAP = 0.5  # between the steps where a covariate is blank and those where it is filled
_MIN_CHANGE_FRACTION = 0.1  # of the filled steps

logger = logging.getLogger(__name__)


def demote_leaking_covariates(table: SeriesTable) -> SeriesSchema:
    """Return the schema of `table`, with each future covariate that reveals the target as a past covariate."""
    schema = table.schema
    names = tuple(name for name in schema.future_covariates if _reveals_zeros(table, name))
    if names:
        logger.warning(
            f"The model reads only past values of {', '.join(names)}, which would reveal the target: there is no "
            "value where the target is 0. To use the future values, record them for those steps too."
        )
    future_names = tuple(name for name in schema.future_covariates if name not in names)
    return replace(schema, future_covariates=future_names, past_covariates=schema.past_covariates + names)


def _reveals_zeros(table: SeriesTable, name: str) -> bool:
    """A blank repeats the value before it. If the blanks are the target's zeros, each change reveals a nonzero."""
    column = table.covariates[name]
    is_observed = ~np.isnan(table.values).all(1)
    is_blank = pd.isna(column) & is_observed
    is_filled = is_observed & ~is_blank
    if is_blank.sum() <= _MIN_BLANK_FRACTION * is_observed.sum() or not is_filled.any():
        return False
    is_zero = (table.values == 0).any(1)
    if is_zero[is_blank].mean() - is_zero[is_filled].mean() <= _MIN_ZERO_FRACTION_GAP:
        return False
    values = column[is_filled]
    groups = np.repeat(np.arange(len(table.sizes)), table.sizes)[is_filled]
    is_change = (values[1:] != values[:-1]) & (groups[1:] == groups[:-1])
    return bool(is_change.sum() > _MIN_CHANGE_FRACTION * len(values))
