import pytest
import torch

from rnnlab.models.ensemble import fit_sigmoid_ensemble

LABEL_RATES = torch.tensor([0.5, 0.02, 0.02, 0.02, 0.02])


def fit_weights(rare_label_signal):
    """Return the targets, logits and weights for a network whose signal is 2 on the frequent label."""
    generator = torch.Generator().manual_seed(0)
    targets = torch.rand(3000, 5, generator=generator) < LABEL_RATES
    signals = torch.tensor([[2.0, 1.0], *[[rare_label_signal, 2.0]] * 4])
    logits = (targets[..., None].float() - 0.5) * signals + torch.randn(3000, 5, 2, generator=generator)
    return targets, logits, fit_sigmoid_ensemble(logits, targets, LABEL_RATES.logit())


@pytest.mark.parametrize(("rare_label_signal", "min_ratio", "max_ratio"), [(0.0, 0.0, 0.25), (2.0, 0.7, 2.0)])
def test_the_network_weight_follows_its_signal_on_rare_labels(rare_label_signal, min_ratio, max_ratio):
    network_weight, svm_weight = fit_weights(rare_label_signal)[2].components
    assert min_ratio < network_weight / svm_weight < max_ratio


def test_probabilities_stay_calibrated_after_the_network_weight_is_lowered():
    targets, logits, weights = fit_weights(0.0)
    probabilities = (logits @ weights.components + weights.offsets).sigmoid()
    torch.testing.assert_close(probabilities.mean(0), targets.float().mean(0), atol=0.01, rtol=0)
