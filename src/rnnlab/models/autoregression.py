"""Linear forecasts in closed form. Each is a matrix (lags, horizon) on a window's differences from its last value."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

MAX_LAGS = 512
MAX_CANDIDATES = 24  # two for each ridge strength, and for each of up to six seasons
_RIDGE_STRENGTHS = (3, 0.3, 0.03, 3e-3, 1e-4, 1e-6)  # relative to the mean of the Gram matrix's diagonal


def fit_candidates(histories: Tensor, futures: Tensor, seasons: Sequence[int]) -> Tensor:
    """Return naive rules and ridge regressions of `futures` on `histories`: (candidates, lags, horizon).

    Both arguments are float64 and in units of each series' scale. `futures` has NaN where a value is missing.
    """
    lag_count, horizon = histories.shape[1], futures.shape[1]
    last_value = functional.one_hot(torch.tensor(lag_count - 1), lag_count).double()
    one_step_rules = [
        *_create_naive_rules(lag_count, seasons),
        *(rule[:, 0] for rule in _fit_ridge(histories, futures[:, :1], last_value)),
    ]
    direct = _fit_ridge(histories, futures, torch.full_like(last_value, 1 / lag_count))
    candidates = torch.cat([_roll_out(torch.stack(one_step_rules), horizon), torch.stack(list(direct))])
    return candidates.nan_to_num(0, 0, 0).clamp(-1e6, 1e6).float()


def _fit_ridge(histories: Tensor, futures: Tensor, anchor: Tensor) -> Iterator[Tensor]:
    """Yield a matrix for each strength, which shrinks the forecast towards `histories @ anchor`."""
    is_complete = ~futures.isnan().any(1)
    levels = (histories[is_complete] @ anchor)[:, None]
    inputs = histories[is_complete] - levels
    gram = inputs.t() @ inputs
    moments = inputs.t() @ (futures[is_complete] - levels)
    identity = torch.eye(len(gram), dtype=torch.float64)
    for strength in _RIDGE_STRENGTHS:
        matrix = torch.linalg.solve(gram + (strength * gram.trace() / len(gram) + 1e-9) * identity, moments)
        yield matrix + anchor[:, None] * (1 - matrix.sum(0))


def _create_naive_rules(lag_count: int, seasons: Sequence[int]) -> Iterator[Tensor]:
    """Yield the weights of the value one season ago, and of that plus the last season's change."""
    identity = torch.eye(lag_count, dtype=torch.float64)
    for season in sorted({1, *seasons}):
        if season < lag_count:
            yield identity[-season]
            yield identity[-season] + identity[-1] - identity[-season - 1]


def _roll_out(rules: Tensor, horizon: int) -> Tensor:
    """Apply one-step `rules`, (rules, lags), to their own forecasts: (rules, lags, horizon)."""
    steps = [rules]
    for _ in range(horizon - 1):
        steps.append(functional.pad(steps[-1][:, :-1], (1, 0)) + steps[-1][:, -1:] * rules)
    return torch.stack(steps, 2)
