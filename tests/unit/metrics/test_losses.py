import pytest
import torch
from torch.nn.functional import cross_entropy

from rnnlab.metrics.losses import CrossEntropyLoss


@pytest.mark.parametrize("loss", [CrossEntropyLoss(0.2), CrossEntropyLoss(0, torch.tensor([0.5, 1.0, 4.0]))])
def test_the_reported_loss_has_no_smoothing_or_class_weights(loss):
    logits = torch.randn(20, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    targets = torch.arange(20) % 3
    output = loss(logits, targets)
    assert output.reported_loss == cross_entropy(logits, targets) != output.loss
    assert not output.reported_loss.requires_grad
