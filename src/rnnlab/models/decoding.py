"""Beam search over a sequence-to-sequence model."""

import torch
from torch import Tensor

from rnnlab.backends.packing import PackedLayout
from rnnlab.models.seq2seq import END_ID, UNKNOWN_ID, Seq2SeqModel


def beam_search(
    model: Seq2SeqModel, inputs: Tensor, layout: PackedLayout, beam_size: int, max_lengths: Tensor
) -> list[list[int]]:
    """Return each input's most probable output, of at most `max_lengths[row]` ids. A `beam_size` of 1 is greedy."""
    device = inputs.device
    encoded, state = model.encode(inputs, layout)
    rows = torch.arange(layout.batch_size, device=device)  # the inputs whose search has not finished
    hypotheses = torch.full((layout.batch_size, 1, 1), END_ID, device=device)  # (rows, width, length)
    scores = torch.zeros(layout.batch_size, 1, device=device)
    results: dict[int, list[int]] = {}
    while len(rows):
        logits, state, _ = model.decode_step(hypotheses[..., -1].flatten(), state, encoded)
        log_probabilities = logits.log_softmax(1).view(*scores.shape, -1)
        _restrict_next_tokens(log_probabilities, hypotheses, max_lengths[rows])

        _, width, vocabulary_size = log_probabilities.shape
        candidate_scores = (scores[..., None] + log_probabilities).flatten(1)
        scores, candidates = candidate_scores.topk(min(beam_size, width * vocabulary_size))
        parents = candidates // vocabulary_size + width * torch.arange(len(rows), device=device)[:, None]
        hypotheses = torch.cat([hypotheses.flatten(0, 1)[parents], candidates[..., None] % vocabulary_size], 2)

        is_active = hypotheses[:, 0, -1] != END_ID  # scores only decrease, so a best hypothesis that ends is final
        state = state.index_select(2, parents[is_active].flatten())
        if not is_active.all():
            results.update(zip(rows[~is_active].tolist(), hypotheses[~is_active, 0, 1:].tolist(), strict=True))
            active_indices = is_active.nonzero().flatten()
            rows = rows[active_indices]
            hypotheses = hypotheses[active_indices]
            scores = scores[active_indices]
            encoded = encoded.select_rows(active_indices)
    return [results[row][: results[row].index(END_ID)] for row in range(layout.batch_size)]


def _restrict_next_tokens(log_probabilities: Tensor, hypotheses: Tensor, max_lengths: Tensor) -> None:
    """Exclude the unknown token in place, and continue each finished hypothesis with `END_ID` alone, at no cost."""
    length = hypotheses.shape[2] - 1
    has_ended = (hypotheses[..., -1] == END_ID) & (length > 0)
    is_finished = has_ended | (max_lengths[:, None] <= length)
    log_probabilities[..., UNKNOWN_ID] = -torch.inf
    log_probabilities.masked_fill_(is_finished[..., None], -torch.inf)
    log_probabilities[..., END_ID].masked_fill_(is_finished, 0)
