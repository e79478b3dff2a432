"""Forecasting: series to their next values, with intervals."""
