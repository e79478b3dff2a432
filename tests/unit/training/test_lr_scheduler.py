"""Learning-rate schedules."""

import numpy as np
import pytest

from rnnlab.config.schema import TrainerConfig
from rnnlab.training.lr_scheduler import get_learning_rate


def test_cosine_schedule_warms_up_and_decays():
    config = TrainerConfig(lr=1, schedule="cosine", warmup=0.1)
    rates = [get_learning_rate(config, step, 100) for step in range(100)]
    assert rates[:10] == pytest.approx(np.arange(1, 11) / 10)
    assert rates[10:] == sorted(rates[10:], reverse=True)
    assert rates[55] == pytest.approx(0.5)
    assert 0 < rates[-1] < 0.001
