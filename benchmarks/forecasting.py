"""The default forecaster on public data, beside its peers, and on 30,000 series.

python -m benchmarks.forecasting [m4 tourism nord_pool ett orange_juice bike peers scale]

The files are read from $RNNLAB_DATA/series; docs/results.md lists their origins. The peers run in the Python that
RNNLAB_PEER_PYTHON names, or else in this one: pip install neuralforecast statsforecast.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scale import FIRST_STEP_LOG, print_row
from benchmarks.timing import RNNLAB_COMMAND, run_process

SEEDS = (0, 1, 2)
COMPETITIONS = {"m4": ("m4_hourly", 48, 24), "tourism": ("tourism_monthly", 24, 12)}  # file, horizon and season
NORD_POOL_TRAINING_DAYS = 1456
HISTORY_HOURS = 336


def get_path(name):
    return Path(os.environ["RNNLAB_DATA"], "series", name)


def train(directory, seed, *overrides):
    """Return the result of a run in `directory`, with the seconds of its whole process."""
    process = run_process([*RNNLAB_COMMAND, "train", *overrides, f"seed={seed}", f"out={directory}/run", "--json"])
    return json.loads(process.output) | {"seconds": process.seconds}


def predict(directory, *overrides):
    """Return the predicted rows of the run in `directory`, and the seconds of the process."""
    output_path = directory / "predicted.csv"
    process = run_process([*RNNLAB_COMMAND, "predict", f"ckpt={directory}/run", f"out={output_path}", *overrides])
    return pd.read_csv(output_path), process.seconds


def get_coverage(predicted, actual):
    return (predicted.iloc[:, -2].to_numpy() <= actual) & (actual <= predicted.iloc[:, -1].to_numpy())


def compute_mase(name, ids, forecasts):
    """Return the MASE of `forecasts` on a competition's test horizon, given each one's series in `ids`."""
    stem, _, season = COMPETITIONS[name]
    history, future = (
        pd.read_csv(get_path(f"{stem}_{part}.csv.gz"), header=0, names=["id", "time", "y"])
        for part in ("history", "future")
    )
    steps = pd.Series(0, ids).groupby(level=0).cumcount().to_numpy()
    actual = future.set_index(["id", future.groupby("id").cumcount()]).y[list(zip(ids, steps, strict=True))].to_numpy()
    assert len(actual) == len(future)
    scales = history.groupby("id").y.diff(season).abs().groupby(history.id).mean()
    return (pd.Series(abs(forecasts - actual), ids).groupby(level=0).mean() / scales).mean(), actual


def score_competition(name, directory, seed):
    stem, horizon, _ = COMPETITIONS[name]
    path = get_path(f"{stem}_history.csv.gz")
    result = train(directory, seed, "task=forecast", f"task.path={path}", f"task.horizon={horizon}")
    predicted, seconds = predict(directory)
    mase, actual = compute_mase(name, predicted.iloc[:, 0].to_numpy(), predicted.iloc[:, 2].to_numpy())
    return {"mase": mase, "coverage": get_coverage(predicted, actual).mean(), "seconds": result["seconds"] + seconds}


def forecast_each_day(directory, seed, frame, target, covariates, training_days):
    """Train once on the first days of an hourly `frame`, then forecast each later day from the hours before it."""
    frame[: training_days * 24].to_csv(directory / "history.csv", index=False)
    keys = [f"task.target={target}", f"task.future_covariates={covariates}", "task.horizon=24"]
    result = train(directory, seed, "task=forecast", f"task.path={directory}/history.csv", *keys)
    origins = np.arange(training_days * 24, len(frame), 24)
    offsets = np.arange(-HISTORY_HOURS, 24)
    days = frame.iloc[(origins[:, None] + offsets).ravel()].assign(origin=np.repeat(origins, len(offsets)))
    days[target] = days[target].where(np.tile(offsets < 0, len(origins)))
    days.to_csv(directory / "days.csv", index=False)
    predicted, _ = predict(directory, f"path={directory}/days.csv", "task.id=origin")
    actual = frame[target].to_numpy()[training_days * 24 :]
    is_covered = get_coverage(predicted, actual)
    scores = {
        "mae": abs(predicted[target] - actual).mean(),
        "coverage": is_covered.mean(),
        "seconds": result["seconds"],
    }
    return scores, is_covered.reshape(-1, 24)


def score_nord_pool(directory, seed):
    frame = pd.read_csv(get_path("nord_pool.csv.gz"))
    return forecast_each_day(directory, seed, frame, "OT", "2:3", NORD_POOL_TRAINING_DAYS)[0]


def score_bike(directory, seed):
    frame = pd.read_csv(get_path("bike_sharing.csv.gz"))
    scores, is_covered = forecast_each_day(directory, seed, frame, "users", "holiday,workingday,weather,temp", 621)
    return scores | {"night": is_covered[:, :5].mean(), "rush_hour": is_covered[:, [7, 8, 17, 18]].mean()}


def score_ett(directory, seed):
    result = train(directory, seed, "task=ett")
    return {name: (result["test"] | result)[name] for name in ("scaled_mse", "coverage", "seconds")}


def score_orange_juice(directory, seed):
    keys = ["task.target=units", "task.future_covariates=price,deal,feat", "task.horizon=4"]
    result = train(directory, seed, "task=forecast", f"task.path={get_path('orange_juice.csv')}", *keys)
    scores = {name: (result["test"] | result)[name] for name in ("mse", "coverage", "seconds")}
    return scores | {"regression": score_price_regression(4, False), "log_regression": score_price_regression(4, True)}


def score_price_regression(horizon, is_logarithmic):
    """Return the MSE on the test windows of least squares on price and promotion, fitted before them per series."""
    errors = []
    for _, series in pd.read_csv(get_path("orange_juice.csv")).groupby(["store", "brand"]):
        start = len(series) - round(0.15 * len(series))
        inputs = series[["price", "deal", "feat"]].assign(intercept=1.0).to_numpy()
        units = series.units.to_numpy()
        fitted = (
            inputs
            @ np.linalg.lstsq(inputs[:start], (np.log(units) if is_logarithmic else units)[:start], rcond=None)[0]
        )
        residuals = ((np.exp(fitted) if is_logarithmic else fitted) - units)[start:]
        errors.append(np.lib.stride_tricks.sliding_window_view(residuals, horizon))
    return np.mean(np.square(errors))


def score_peer(peer, directory, seed, name="m4"):
    stem, horizon, season = COMPETITIONS[name]
    python = os.environ.get("RNNLAB_PEER_PYTHON", sys.executable)
    arguments = [peer, get_path(f"{stem}_history.csv.gz"), horizon, season, seed, directory / "peer.csv"]
    process = run_process([python, Path(__file__).with_name("forecast_peer.py"), *arguments])
    predicted = pd.read_csv(directory / "peer.csv")
    mase, _ = compute_mase(name, predicted.unique_id.to_numpy(), predicted[peer].to_numpy())
    return {"mase": mase, "seconds": process.seconds}


def print_scores(title, score, seeds=SEEDS):
    """Print the mean over `seeds` of each value that `score` returns, and the range of the first."""
    rows = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as directory:
            rows.append(score(Path(directory), seed))
    table = pd.DataFrame(rows)
    means = ", ".join(f"{name} {value:.4g}" for name, value in table.mean().items())
    print(
        f"{title:14}{means} ({table.columns[0]} {table.iloc[:, 0].min():.4g} to {table.iloc[:, 0].max():.4g})",
        flush=True,
    )


def write_daily_counts(path, series_count, step_count=1000):
    """Write a long CSV table of counts with a weekly cycle."""
    import pyarrow as pa
    import pyarrow.csv

    rng = np.random.default_rng(0)
    rates = rng.lognormal(2, 1, (series_count, 1)) * (1 + 0.4 * np.sin(2 * np.pi * np.arange(step_count) / 7))
    ids = pa.array([f"item_{index}" for index in range(series_count)])
    columns = {
        "unique_id": ids.take(np.repeat(np.arange(series_count), step_count)),
        "ds": np.tile(np.datetime64("2021-01-01") + np.arange(step_count), series_count),
        "y": rng.poisson(rates).ravel(),
    }
    pyarrow.csv.write_csv(pa.table(columns), path)


def print_scale():
    for series_count in (3000, 30_000):
        with tempfile.TemporaryDirectory() as directory:
            write_daily_counts(Path(directory, "sales.csv"), series_count)
            argv = ["train", "task=forecast", f"task.path={directory}/sales.csv", "task.horizon=28"]
            title = f"{series_count:,} series of 1,000 steps"
            print_row(f"{title}, to the first step", [*argv, f"out={directory}/start"], FIRST_STEP_LOG)
            print_row(f"{title}, the whole run", [*argv, f"out={directory}/run"])


SCORES = {
    "m4": lambda directory, seed: score_competition("m4", directory, seed),
    "tourism": lambda directory, seed: score_competition("tourism", directory, seed),
    "nord_pool": score_nord_pool,
    "ett": score_ett,
    "orange_juice": score_orange_juice,
    "bike": score_bike,
}


def main(names=()):
    for name in names or (*SCORES, "peers", "scale"):
        if name == "peers":
            for peer in ("NHITS", "LSTM", "AutoETS"):
                print_scores(f"m4, {peer}", lambda directory, seed, peer=peer: score_peer(peer, directory, seed), [0])
        elif name == "scale":
            print_scale()
        else:
            print_scores(name, SCORES[name])


if __name__ == "__main__":
    main(sys.argv[1:])
