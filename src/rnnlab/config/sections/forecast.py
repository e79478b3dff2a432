"""The `task.` keys of a forecast."""

from dataclasses import dataclass
from typing import Literal

from rnnlab.config.keys import key
from rnnlab.config.scopes import for_kinds

_FORECAST = for_kinds("forecast")


@dataclass(frozen=True)
class ForecastConfig:
    horizon: int = key(1, "Forecast: the number of steps ahead.", _FORECAST, at_least=1)
    split_at: str | None = key(
        None, "Forecast: the rows at which training, validation and test end, with commas.", _FORECAST
    )
    future_covariates: str | None = key(
        None, "Forecast: the columns, with commas, whose values are known ahead; `none` for no covariates.", _FORECAST
    )
    past_covariates: str | None = key(None, "Forecast: the columns whose values are known up to now.", _FORECAST)
    static_covariates: str | None = key(None, "Forecast: the columns that are constant for a series.", _FORECAST)
    season: int | None = key(None, "Forecast: the seasonal period in steps; 1 is none.", _FORECAST, at_least=1)
    interval: float = key(0.9, "Forecast: the coverage of the prediction interval.", _FORECAST, above=0, below=1)
    missing: Literal["unknown", "zero"] | None = key(None, "Forecast: what an absent row means.", _FORECAST)
