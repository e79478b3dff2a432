"""Forecast a long table with neuralforecast or statsforecast, which may live in an environment without rnnlab.

python benchmarks/forecast_peer.py NHITS|LSTM|AutoETS HISTORY.csv HORIZON SEASON SEED OUTPUT.csv
"""

import sys

import pandas as pd


def forecast(name, history, horizon, season, seed):
    """Return the peer's forecast of `history`. The networks have their defaults, a scaler, and several horizons."""
    if name == "AutoETS":
        from statsforecast import StatsForecast
        from statsforecast.models import AutoETS

        return StatsForecast([AutoETS(season_length=season)], freq=1, n_jobs=-1).forecast(df=history, h=horizon)

    from neuralforecast import NeuralForecast, models

    model = getattr(models, name)(
        h=horizon,
        input_size=(5 if name == "NHITS" else 3) * horizon,
        scaler_type="robust",
        random_seed=seed,
        accelerator="cpu",
        enable_progress_bar=False,
        logger=False,
    )
    peer = NeuralForecast([model], freq=1)
    peer.fit(history)
    return peer.predict()


def main(name, history_path, horizon, season, seed, output_path):
    history = pd.read_csv(history_path, header=0, names=["unique_id", "ds", "y"])
    history["ds"] = history.groupby("unique_id").cumcount()
    forecasts = forecast(name, history, int(horizon), int(season), int(seed))
    forecasts[["unique_id", "ds", name]].to_csv(output_path, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
