"""What a model predicts: each target's encoding, loss and metrics."""
