"""Losses and evaluation metrics."""
