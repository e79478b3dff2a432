"""Tokenizers and encoders, fitted on the training split."""
