import pytest
import torch

from rnnlab.backends.cuda.optimizer import FusedOptimizer
from rnnlab.backends.optimizer import Optimizer
from rnnlab.config.schema import TrainerConfig
from tests.helpers.cuda import DEVICE, requires_triton

pytestmark = requires_triton  # a build of torch that comes with Triton also has these optimizers' arguments


def train_weights(optimizer_class, config):
    generator = torch.Generator().manual_seed(0)
    shapes = {"matrix": (3, 5), "vector": (8,), "scalar": (), "large": (300, 301)}
    weights = {
        name: torch.randn(shape, generator=generator).to(DEVICE).requires_grad_() for name, shape in shapes.items()
    }
    optimizer = optimizer_class(weights.items(), config)
    norms = []
    for step in range(1, 5):
        for weight in weights.values():
            weight.grad = torch.randn(weight.shape, generator=generator).to(DEVICE)
        norms.append(float(optimizer.step(0.1 / step, step)))
    return weights, optimizer.state_dict(), torch.tensor(norms)


@pytest.mark.parametrize("name", ["adam", "adamw", "sgd"])
@pytest.mark.parametrize(("clip", "clip_by"), [(0, "norm"), (1.5, "norm"), (1e4, "norm"), (0.5, "value")])
def test_fused_update_matches_general_update(name, clip, clip_by):
    config = TrainerConfig(optimizer=name, weight_decay=0.1, clip=clip, clip_by=clip_by)
    actual = train_weights(FusedOptimizer, config)
    torch.testing.assert_close(actual, train_weights(Optimizer, config), rtol=1e-4, atol=1e-4)
