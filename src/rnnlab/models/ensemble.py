"""Fit the weights that combine a network's logits with an SVM's margins."""

from typing import NamedTuple

import torch
from torch import Tensor

from rnnlab.metrics.multilabel import compute_mean_average_precision

_NETWORK_WEIGHT_FACTORS = (1.0, 0.5, 0.25, 0.125)
_MAX_NEWTON_STEPS = 15
_TOLERANCE = 1e-4  # of a step, in prior deviations
_MAX_LOGIT_COUNT = 500_000  # a few weights need no more, however many classes there are


class EnsembleWeights(NamedTuple):
    components: Tensor  # (2,): of the network's logits, and of the SVM's margins
    offsets: Tensor  # (class_count,)


def fit_softmax_ensemble(
    component_logits: Tensor, class_ids: Tensor, class_counts: Tensor, class_weights: Tensor | None
) -> EnsembleWeights:
    """Fit to `class_ids`, given `component_logits`, (example_count, class_count, 2).

    The offsets are a multiple of the logarithm of the training split's `class_counts`.
    """
    rows = _sample_rows(component_logits)
    log_counts = class_counts.log()
    features = torch.cat([component_logits[rows], log_counts.expand(len(rows), -1)[..., None]], 2)
    example_weights = torch.ones(len(rows)) if class_weights is None else class_weights[class_ids[rows]]
    weights = _maximize_posterior(features, class_ids[rows], example_weights, (0.3, 3.0, 0.0), (0.15, 1.0, 0.5))
    return EnsembleWeights(weights[:2], weights[2] * log_counts)


def fit_sigmoid_ensemble(component_logits: Tensor, multi_hot: Tensor, prior_logits: Tensor) -> EnsembleWeights:
    """Fit to `multi_hot`, (example_count, label_count). The offsets are affine in the labels' `prior_logits`.

    Frequent labels dominate the likelihood, and on rare ones the network is the weaker component. Its weight is
    therefore lowered as far as that raises the mean average precision, and the sum is calibrated again.
    """
    rows = _sample_rows(component_logits)
    logits = component_logits[rows]
    targets = multi_hot[rows]
    most_probable = _fit_sigmoid(logits, targets, prior_logits, (0.3, 3.0), (0.15, 1.0)).components
    components = max(
        (most_probable * torch.tensor([factor, 1.0]) for factor in _NETWORK_WEIGHT_FACTORS),
        key=lambda weights: compute_mean_average_precision((logits @ weights).numpy(), targets.numpy()),
    )
    scale, offsets = _fit_sigmoid((logits @ components)[..., None], targets, prior_logits, (1.0,), (0.5,))
    return EnsembleWeights(scale * components, offsets)


def _fit_sigmoid(
    logits: Tensor, multi_hot: Tensor, prior_logits: Tensor, mean: tuple[float, ...], std: tuple[float, ...]
) -> EnsembleWeights:
    """Return the most probable weights of the components of `logits`, whose prior has `mean` and `std`."""
    offset_features = torch.stack([prior_logits, torch.ones_like(prior_logits)], 1)
    positive = torch.cat([logits, offset_features.expand(len(logits), -1, -1)], 2).flatten(0, 1)
    features = torch.stack([torch.zeros_like(positive), positive], 1)  # a sigmoid is a softmax over (0, logit)
    outcomes = multi_hot.flatten().long()
    weights = _maximize_posterior(features, outcomes, torch.ones(len(outcomes)), (*mean, 0, 0), (*std, 0.5, 1))
    return EnsembleWeights(weights[:-2], offset_features @ weights[-2:])


def _sample_rows(component_logits: Tensor) -> Tensor:
    example_count, class_count, _ = component_logits.shape
    if example_count * class_count <= _MAX_LOGIT_COUNT:
        return torch.arange(example_count)
    return torch.randperm(example_count, generator=torch.Generator().manual_seed(0))[: _MAX_LOGIT_COUNT // class_count]


def _maximize_posterior(
    features: Tensor, class_ids: Tensor, example_weights: Tensor, mean: tuple[float, ...], std: tuple[float, ...]
) -> Tensor:
    """Return the most probable weights, given `class_ids` from `softmax(features @ weights)` and a Gaussian prior.

    `features` is (example_count, class_count, weight_count). The prior, of `mean` and `std`, steadies a small
    validation split. Each Newton step moves a weight by at most one prior deviation.
    """
    prior_mean = torch.tensor(mean).double()
    prior_std = torch.tensor(std).double()
    prior_precision = (prior_std**-2).diag()
    features = features.double()
    rows = torch.arange(len(class_ids))
    weights = prior_mean
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities = (features @ weights).softmax(1)[..., None]
        centered = features - (probabilities * features).sum(1, keepdim=True)
        gradient = prior_precision @ (weights - prior_mean) - example_weights.double() @ centered[rows, class_ids]
        weighted = centered * probabilities * example_weights[:, None, None]
        hessian = prior_precision + weighted.flatten(0, 1).t() @ centered.flatten(0, 1)
        step = torch.linalg.solve(hessian, gradient)
        step_size = (step / prior_std).abs().max()
        weights = weights - step / step_size.clamp(min=1)
        if step_size < _TOLERANCE:
            break
    return weights.float()
