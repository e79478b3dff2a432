"""Find the highest-scoring tag sequence that is valid in its scheme: BIO, BIOES, BILOU or BMES."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]

MIN_MARGINAL = -50.0
_PENALTY = -1e4  # finite, so that there is a best sequence even if the tags allow no valid one
_CONTINUING_PREFIXES = "IMEL"
_OPEN_PREFIXES = "BIM"


class TagConstraints(NamedTuple):
    """Additive scores: 0 where the scheme allows something, and otherwise a large penalty."""

    start: Scores  # (tag_count,)
    transitions: Scores  # (previous tag, next tag)
    end: Scores  # (tag_count,)


def create_constraints(tags: Sequence[str]) -> TagConstraints:
    """Return the constraints of the scheme whose prefixes `tags` have."""
    types = np.array([tag[2:] for tag in tags])
    continues = np.array([tag[0] in _CONTINUING_PREFIXES for tag in tags])
    is_open = np.array([tag[0] in _OPEN_PREFIXES for tag in tags])
    must_continue = is_open & any(tag[0] in "EL" for tag in tags)
    is_continuation = is_open[:, None] & (types[:, None] == types)
    is_allowed = np.where(continues, is_continuation, ~must_continue[:, None])
    return TagConstraints(_PENALTY * continues, _PENALTY * ~is_allowed, _PENALTY * must_continue)


def decode_tags(logits: Scores, lengths: NDArray[np.int64], constraints: TagConstraints) -> NDArray[np.int64]:
    """Return the best valid tag ids, (time, batch), for padded `logits`, (time, batch, tag_count)."""
    tag_ids: NDArray[np.int64] = logits.argmax(2)
    is_step = np.arange(len(logits))[:, None] < lengths
    penalties = constraints.start[tag_ids[0]] + constraints.end[tag_ids[lengths - 1, np.arange(len(lengths))]]
    penalties += (constraints.transitions[tag_ids[:-1], tag_ids[1:]] * is_step[1:]).sum(0)
    if (is_invalid := penalties < 0).any():
        tag_ids[:, is_invalid] = compute_max_marginals(logits[:, is_invalid], lengths[is_invalid], constraints).argmax(
            2
        )
    return tag_ids


def compute_max_marginals(logits: Scores, lengths: NDArray[np.int64], constraints: TagConstraints) -> Scores:
    """Return the score of the best valid sequence through each tag of each step, less that of the best of all.

    The shape is that of `logits`, (time, batch, tag_count). The zero at each step is on the Viterbi path.
    """
    is_step = np.arange(len(logits))[:, None] < lengths
    forward = _pass_messages(logits, is_step, constraints.start, constraints.transitions)
    backward = _pass_messages(logits[::-1], is_step[::-1], constraints.end, constraints.transitions.T)[::-1]
    scores = forward + logits + backward
    marginals: Scores = (scores - scores.max(2, keepdims=True)).clip(min=MIN_MARGINAL)
    return marginals


def _pass_messages(logits: Scores, is_step: NDArray[np.bool_], initial: Scores, transitions: Scores) -> Scores:
    """Return, for each tag of each step, the best score of the steps before it."""
    messages = np.empty_like(logits)
    message = np.broadcast_to(initial, logits.shape[1:])
    for step, step_logits in enumerate(logits):
        messages[step] = message
        next_message = ((message + step_logits)[:, :, None] + transitions).max(1)
        message = np.where(is_step[step, :, None], next_message, message)
    return messages
