"""Sample tokens from a language model."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray

from rnnlab.config.options import SamplingOptions
from rnnlab.data.datasets import Batch
from rnnlab.models.sequence import SequenceModel

_TOKENS_PER_CHUNK = 8  # entering inference mode for each token would be slow


def generate_token_ids(model: SequenceModel, prompt: Batch, options: SamplingOptions, banned_id: int) -> Iterator[int]:
    """Yield an endless continuation of the one sequence in `prompt`, never `banned_id`."""
    rng = np.random.default_rng(options.seed)
    with torch.inference_mode():
        features, state = model.encode(prompt.inputs, prompt.layout)
        features = features[-1:]
        advance = model.create_stepper(state)
        head = model.backend.specialize_function(model.head, model, features)
    while True:
        token_ids = []
        with torch.inference_mode():
            for _ in range(_TOKENS_PER_CHUNK):
                logits = head(features).numpy(force=True)[0].astype(np.float64)
                logits[banned_id] = -np.inf
                token_ids.append(sample_token_id(logits, options, rng))
                features = advance(token_ids[-1])
        yield from token_ids


def sample_token_id(logits: NDArray[np.float64], options: SamplingOptions, rng: np.random.Generator) -> int:
    """Sample from `logits`, (vocabulary_size,), after applying `temperature`, `top_k` and `top_p` in that order."""
    if options.temperature == 0:
        return int(logits.argmax())
    weights = np.exp((logits - logits.max()) / max(options.temperature, 1e-30))
    if options.top_k or options.top_p < 1:
        order = np.argsort(-weights, kind="stable")
        weights[order[options.top_k or len(order) :]] = 0
        preceding_weights = np.cumsum(weights[order]) - weights[order]
        weights[order[preceding_weights >= options.top_p * weights.sum()]] = 0
    cumulative_weights = weights.cumsum()
    return int(cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1], "right"))
