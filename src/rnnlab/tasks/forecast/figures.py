"""A forecast's charts and tables."""

from collections.abc import Callable, Collection

import numpy as np

from rnnlab.data.frequency import IntArray
from rnnlab.data.preprocessing.window_encoder import CALENDAR, WindowEncoder
from rnnlab.data.series import DoubleArray
from rnnlab.data.window_datasets import ScoringWindows
from rnnlab.data.windows import Windows
from rnnlab.reporting.figures import Chart, Figure, Table
from rnnlab.tasks.forecast.metrics import average_by_key, get_coverage_indicators

Forecast = Callable[[Windows, Collection[str]], DoubleArray]  # with the named covariates hidden

_MAX_TABLE_ROWS = 50
_MAX_ABLATED_WINDOWS = 2048
_MAX_ABLATED_COVARIATES = 16


def create_score_figures(
    data: ScoringWindows, forecasts: DoubleArray, coverage: float, forecast: Forecast
) -> list[Figure]:
    """Return the best, typical and worst series, the error by step ahead, and what each covariate adds."""
    scaled_errors = np.abs(forecasts[0] - data.actuals) / data.naive_errors
    figures: list[Figure] = [*_create_series_charts(data, forecasts, scaled_errors, coverage)]
    if data.encoder.horizon > 1:
        counts = np.count_nonzero(~np.isnan(scaled_errors), 0)
        steps = np.flatnonzero(counts)
        errors = np.nansum(scaled_errors, 0)[steps] / counts[steps]
        figures.append(Chart("Error by horizon", "steps ahead", {"mase": ((steps + 1).tolist(), errors.tolist())}))
    figures.append(_create_column_table(data, forecasts, scaled_errors, coverage))
    return [*figures, *_create_covariate_tables(data, forecast)]


def _create_series_charts(
    data: ScoringWindows, forecasts: DoubleArray, scaled_errors: DoubleArray, coverage: float
) -> list[Chart]:
    """Return the newest scored window of the series with the lowest, the median and the highest MASE."""
    series, mases = average_by_key(scaled_errors, data.windows.series)
    ranking = np.argsort(mases, kind="stable")
    labels = {ranking[0]: "Best series", ranking[len(ranking) // 2]: "Typical series", ranking[-1]: "Worst series"}
    charts = []
    for index, label in labels.items():
        rows = np.flatnonzero(data.windows.series == series[index])[-1:]
        prefix = f"{label} (mase {mases[index]:.3g}): " if len(series) > 1 else ""
        charts.append(
            create_forecast_chart(data.windows.take(rows), forecasts[:, rows], data.encoder, coverage, prefix)
        )
    return charts


def create_forecast_chart(
    window: Windows, forecasts: DoubleArray, encoder: WindowEncoder, coverage: float, prefix: str = ""
) -> Chart:
    """Return a chart of one `window`: its recent history, `forecasts` (3, 1, horizon), and any actual values."""
    history_size = min(max(encoder.context_size, encoder.horizon), int(window.origins[0]))
    history = window.gather(window.table.values, window.origins[:, None] + np.arange(-history_size, 0))
    actual = [*history[0].tolist(), *window.get_future(encoder.horizon)[0].tolist()]
    prediction, lower, upper = forecasts[:, 0].tolist()
    future = range(history_size, len(actual))
    observed_count = int(np.flatnonzero(~np.isnan(actual)).max(initial=-1)) + 1
    name = window.table.get_series_name(int(window.groups[0]), int(window.targets[0]))
    return Chart(
        f"{prefix}{name}, with its {coverage * 100:g}% interval",
        "",
        {"forecast": (future, prediction), "actual": (range(observed_count), actual[:observed_count])},
        band=(future, lower, upper),
        x_names=format_steps(window, np.arange(-history_size, encoder.horizon, dtype=np.int64)),
    )


def format_steps(window: Windows, offsets: IntArray) -> list[str]:
    """Return the times at `offsets` from the origin of one `window`."""
    times = window.table.get_times(window.groups, window.origins + offsets)
    return list(map(str, window.table.format_times(times)))


def _create_column_table(
    data: ScoringWindows, forecasts: DoubleArray, scaled_errors: DoubleArray, coverage: float
) -> Table:
    errors = np.abs(forecasts[0] - data.actuals)
    targets, mases = average_by_key(scaled_errors, data.windows.targets)
    others = (errors**2, errors, get_coverage_indicators(data, forecasts))
    columns = [mases, *(average_by_key(values, data.windows.targets)[1] for values in others)]
    shown = np.sort(np.argsort(-mases)[:_MAX_TABLE_ROWS]).tolist()
    names = data.windows.table.schema.targets
    return Table(
        "Each column" if len(shown) == len(targets) else f"The {len(shown)} columns with the highest mase",
        ["column", "mase", "mse", "mae", f"inside the {coverage * 100:g}% interval"],
        [(names[targets[index]], *(float(column[index]) for column in columns)) for index in shown],
    )


def _create_covariate_tables(data: ScoringWindows, forecast: Forecast) -> list[Table]:
    """Return the MASE of a sample of `data` when the model is not given each covariate, if it has any."""
    encoder = data.encoder
    covariates = (*encoder.future_covariates, *encoder.past_covariates, *encoder.static_covariates)
    names = [covariate.name for covariate in covariates]
    hidden_names = {name: [name] for name in names[:_MAX_ABLATED_COVARIATES]}
    if len(names) > 1:
        hidden_names["all covariates"] = names
    if encoder.cycles:
        hidden_names[CALENDAR] = [CALENDAR]
    if not hidden_names:
        return []
    observed_rows = np.flatnonzero(~np.isnan(data.actuals).all(1))
    rows = np.sort(np.random.default_rng(0).permutation(observed_rows)[:_MAX_ABLATED_WINDOWS])

    def compute_mase(hidden: Collection[str]) -> float:
        errors = np.abs(forecast(data.windows.take(rows), hidden)[0] - data.actuals[rows])
        return float(np.nanmean(errors / data.naive_errors[rows]))

    reference = compute_mase(())
    mases = {label: compute_mase(hidden) for label, hidden in hidden_names.items()}
    table_rows = [("nothing", reference, 0.0), *((label, mase, mase - reference) for label, mase in mases.items())]
    return [Table("What the covariates add", ["hidden from the model", "mase", "increase"], table_rows)]
